"""The Voronoi cells of the target's runs, shared among experts, with a boundary that moves at random."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.spatial import Delaunay, KDTree, QhullError
from scipy.special import softmax

from doe_engine.gp.arrays import Indices
from doe_engine.plugin import Array

_NEIGHBOURS = 48  # A longer Gabriel edge than to this neighbour is very rare.


def mean_edge(X: Array) -> float:
    """The mean length of the Delaunay edges, or of the Gabriel edges where those fail or take too long."""
    X = np.unique(X, axis=0)
    count, dim = X.shape
    if count == 1:
        return 1.0
    try:
        edges = _delaunay(X) if 2 <= dim <= (6 if count <= 100 else 4) else _gabriel(X)
    except QhullError:
        edges = _gabriel(X)
    first, second = np.unique(np.sort(edges, axis=1), axis=0).T
    return float(np.linalg.norm(X[first] - X[second], axis=1).mean())


def _delaunay(X: Array) -> Indices:
    simplices = Delaunay(X).simplices
    return np.concatenate([simplices[:, pair] for pair in combinations(range(X.shape[1] + 1), 2)])


def _gabriel(X: Array) -> Indices:
    """The pairs with no other point inside the sphere that they span."""
    edges = []
    for row, near in enumerate(KDTree(X).query(X, min(len(X), _NEIGHBOURS))[1][:, 1:]):
        products = (X[near] - X[row]) @ (X[near] - X[row]).T
        edges += [(row, other) for other in near[(products <= products.diagonal()).all(axis=1)]]
    return np.array(edges)


class Partition:
    """Run i's cell belongs to expert `labels[i]`. The whole partition is shifted by σε, for each of some ε.

    With `softness`, a point near a boundary belongs to both sides, over about that distance. Few shifts then
    still give a prediction with useful gradients.
    """

    def __init__(
        self, X: Array, labels: Indices, sigma: float, shifts: int, edge: float, softness: float
    ) -> None:
        self._X = X
        self._rows = [np.flatnonzero(labels == expert) for expert in range(labels.max() + 1)]
        self._trees = [KDTree(X[rows]) for rows in self._rows]
        half = np.random.default_rng(0).standard_normal(((shifts + 1) // 2, X.shape[1]))
        self.shifts = sigma * np.concatenate([half, -half])[:shifts]
        # At a distance t from a boundary, the squared distances to its two runs differ by 2t · edge.
        self._temperature = max(2 * softness * edge, 1e-100)

    def memberships(self, X: Array) -> Array:
        """Shape (experts, m, shifts). Shifting the cells is the same as classifying x − σε."""
        points = X[:, None, :] - self.shifts
        return self._share(np.array([tree.query(points)[0] for tree in self._trees]))

    def held_out(self) -> Array:
        """Each run's probabilities (experts, n) if it had no cell."""
        points, own, nearest = self._X[:, None, :] - self.shifts, np.arange(len(self._X))[:, None], []
        for tree, rows in zip(self._trees, self._rows, strict=True):
            distances, found = tree.query(points, 2)
            nearest.append(np.where(rows[found[..., 0]] == own, distances[..., 1], distances[..., 0]))
        return np.asarray(self._share(np.minimum(nearest, 1e50)).mean(axis=2))

    def _share(self, distances: Array) -> Array:
        return np.asarray(softmax(-(distances**2) / self._temperature, axis=0))
