"""A mixture of normals that is fitted to particles, to propose points like them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, ndtri

from doe_engine.design.problem import Array, Indices

_MOST_CLUSTERS = 8
_PARTICLES_PER_INPUT = 8  # In a cluster, for its covariance to be more than noise.
_ROUNDS = 6  # Of Lloyd's algorithm. A proposal needs no converged clusters.
_INFLATION = 1.2  # Of each cluster's deviations: a proposal must be wider than its target.
_PRIOR_SHARE = 0.1  # It bounds the importance weights, also in a mode that the particles missed.


@dataclass(frozen=True)
class Mixture:
    """Over the inputs' normal scores."""

    shares: Array
    centres: Array
    roots: Array
    """Shape (components, k, k): the lower Cholesky factors of the covariances."""

    @classmethod
    def fit(cls, Z: Array, rng: np.random.Generator) -> Mixture:
        """A normal for each cluster of the particles (n, k)."""
        count, dim = Z.shape
        labels = _clustered(Z, int(np.clip(count // (_PARTICLES_PER_INPUT * dim), 1, _MOST_CLUSTERS)), rng)
        clusters = [Z[labels == label] for label in np.unique(labels)]
        centres = np.array([cluster.mean(axis=0) for cluster in clusters])
        sizes = np.array([len(cluster) for cluster in clusters])
        gaps = [cluster - centre for cluster, centre in zip(clusters, centres, strict=True)]
        scatter = np.array([gap.T @ gap for gap in gaps])
        # A small cluster borrows k particles' worth of the pooled covariance, and that of its own diagonal.
        pooled = scatter.sum(axis=0) / count
        pooled += np.diag((dim / count) ** 2 * pooled.diagonal() + np.finfo(float).eps)
        covariances = (scatter + dim * pooled) / (sizes + dim)[:, None, None]
        return cls(sizes / count, centres, _INFLATION * np.linalg.cholesky(covariances))

    def defended(self) -> Mixture:
        """With the prior, and a copy of it at each centre, so that no target has heavier tails."""
        count, dim = self.centres.shape
        return Mixture(
            np.append(np.tile(self.shares, 2) * (1 - _PRIOR_SHARE) / 2, _PRIOR_SHARE),
            np.vstack([self.centres, self.centres, np.zeros(dim)]),
            np.concatenate([self.roots, np.broadcast_to(np.eye(dim), (count + 1, dim, dim))]),
        )

    def draw(self, uniform: Array) -> Array:
        """From uniform numbers (m, 1 + k), of which the first picks the component, to scores (m, k)."""
        picked, Z = np.searchsorted(np.cumsum(self.shares)[:-1], uniform[:, 0]), normal_scores(uniform[:, 1:])
        for component, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            Z[picked == component] = centre + Z[picked == component] @ root.T
        return Z

    def log_ratio(self, Z: Array) -> Array:
        """Of the prior's density to its own."""
        own = [
            np.log(share)
            - np.log(root.diagonal()).sum()
            + log_prior(solve_triangular(root, (Z - centre).T, lower=True).T)
            for share, centre, root in zip(self.shares, self.centres, self.roots, strict=True)
        ]
        return np.asarray(log_prior(Z) - logsumexp(own, axis=0))


def log_prior(Z: Array) -> Array:
    """Of standard normal scores, up to a constant."""
    return np.asarray(-np.vecdot(Z, Z) / 2)


def sobol(dim: int, count: int, rng: np.random.Generator) -> Array:
    """Evenly spread uniform numbers, which are scrambled independently at each call."""
    from scipy.stats import qmc  # It takes most of a second to import, and predicting does not need it.

    return np.asarray(qmc.Sobol(dim, rng=rng).random(count))


def normal_scores(uniform: Array) -> Array:
    return np.asarray(ndtri(uniform.clip(np.finfo(float).eps, 1 - np.finfo(float).eps)))


def _clustered(Z: Array, count: int, rng: np.random.Generator) -> Indices:
    """Labels by k-means, with narrow scores stretched to the prior's spread."""
    Z = Z / Z.std(axis=0).clip(np.finfo(float).eps, 1)
    centres = Z[rng.choice(len(Z), count, replace=False)]
    for _ in range(_ROUNDS):
        labels = cdist(Z, centres).argmin(axis=1)
        centres = np.array([Z[labels == label].mean(axis=0) for label in np.unique(labels)])
    return np.asarray(labels)
