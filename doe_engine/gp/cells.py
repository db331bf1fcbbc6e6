"""Dividing space into cells of well-correlated runs, knowing nothing of a kernel but its values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from doe_engine.gp.arrays import Array, Indices
from doe_engine.gp.kernels import Kernel


class _Cut(NamedTuple):
    poles: Array
    """Two runs far apart, of shape (2, d)."""
    threshold: float
    """On the correlation with the second pole less that with the first."""
    below: _Cut | int
    above: _Cut | int


class Cells:
    """A binary tree whose leaves hold at most `size` runs each.

    For a radial kernel, a cut between two poles is close to a plane across the longest extent of the runs in
    its latent space. So cells ignore idle inputs, and are thin across a front.
    """

    def __init__(self, kernel: Kernel, theta: Array, X: Array, size: int) -> None:
        self._kernel, self._theta = kernel, theta
        self.members: list[Indices] = []
        """The rows of X in each cell."""
        self._root = self._grow(X, np.arange(len(X)), size)

    def locate(self, X: Array) -> Indices:
        """The cell of each point."""
        cells = np.empty(len(X), dtype=np.int64)
        waiting = [(self._root, np.arange(len(X)))]
        while waiting:
            node, rows = waiting.pop()
            if isinstance(node, int):
                cells[rows] = node
            elif len(rows):
                above = self._leaning(X[rows], node.poles) > node.threshold
                waiting += [(node.below, rows[~above]), (node.above, rows[above])]
        return cells

    def _grow(self, X: Array, rows: Indices, size: int) -> _Cut | int:
        if len(rows) <= size:
            self.members.append(rows)
            return len(self.members) - 1
        points = X[rows]
        first = self._correlations(points, points[:1]).argmin()
        poles = points[[first, self._correlations(points, points[[first]]).argmin()]]
        leaning = self._leaning(points, poles)
        order = np.argsort(leaning)
        # Cutting at the widest gap near the median keeps a grid's equal values on one side.
        least = len(rows) * 2 // 5
        middle = leaning[order[least : len(rows) - least]]
        gap = int(np.diff(middle).argmax())
        below, above = np.split(rows[order], [least + gap + 1])
        threshold = float(middle[gap : gap + 2].mean())
        return _Cut(poles, threshold, self._grow(X, below, size), self._grow(X, above, size))

    def _leaning(self, X: Array, poles: Array) -> Array:
        return np.diff(self._correlations(X, poles))[:, 0]

    def _correlations(self, X: Array, poles: Array) -> Array:
        kernel = self._kernel
        a, b = kernel.embed(self._theta, X), kernel.embed(self._theta, poles)
        correlations: Array = kernel.cross(a, b) / np.sqrt(np.outer(kernel.diagonal(a), kernel.diagonal(b)))
        return correlations
