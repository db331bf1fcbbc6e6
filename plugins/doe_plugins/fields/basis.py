"""The principal components of the runs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from doe_engine.plugin import Array

MOST_COMPONENTS = 256
"""What further ones hold counts as noise. Time then grows with runs times values, and no faster."""
_NEGLIGIBLE = 1e-7  # Of the largest singular value. Its square is lost to rounding in a Gram matrix.
_COLUMNS = 2048  # Centred at a time, so that a large field is never copied whole.


class Basis:
    """Y ≈ centre + scores @ vectors for Y (n, v), from the largest component to the smallest.

    Each score's long tail points up, so that it keeps its sign as runs are added.
    """

    def __init__(self, Y: Array) -> None:
        self._Y, self.centre, frame = Y, Y.mean(axis=0), None
        if len(Y) > MOST_COMPONENTS:
            # A randomised range finder with one power iteration (Halko, Martinsson and Tropp 2011).
            probes = np.random.default_rng(0).standard_normal((MOST_COMPONENTS, len(Y)))
            frame = np.linalg.qr(sum(block @ (probes @ block).T for block in self._centred()))[0]
        reduced = (block if frame is None else frame.T @ block for block in self._centred())
        squares, left = (each[..., ::-1] for each in np.linalg.eigh(sum(part @ part.T for part in reduced)))
        rounding = np.finfo(float).eps ** 2 * len(Y) ** 3 * (self.centre @ self.centre)
        kept = squares > max(_NEGLIGIBLE**2 * squares[0], rounding)
        directions = left[:, kept] if frame is None else frame @ left[:, kept]
        self._directions = directions * np.where((directions**3).sum(axis=0) < 0, -1, 1)
        self._sizes = np.sqrt(squares[kept])
        self.scores: Array = self._directions * self._sizes
        """Shape (n, r)."""

    @cached_property
    def vectors(self) -> Array:
        """Orthonormal rows, (r, v)."""
        vectors, weights = np.empty((len(self._sizes), len(self.centre))), (self._directions / self._sizes).T
        for start, block in zip(range(0, len(self.centre), _COLUMNS), self._centred(), strict=True):
            vectors[:, start : start + _COLUMNS] = weights @ block
        return vectors

    @cached_property
    def dropped(self) -> Array:
        """The mean square that the components leave of each entry, (v,)."""
        if len(self._sizes) < MOST_COMPONENTS:
            return np.zeros(len(self.centre))
        whole = np.concatenate([np.vecdot(block.T, block.T) for block in self._centred()])
        kept = np.einsum("r,rv,rv->v", self._sizes**2, self.vectors, self.vectors)
        return np.asarray((whole - kept).clip(min=0) / len(self._Y))

    def _centred(self) -> Iterator[Array]:
        for start in range(0, len(self.centre), _COLUMNS):
            yield self._Y[:, start : start + _COLUMNS] - self.centre[start : start + _COLUMNS]
