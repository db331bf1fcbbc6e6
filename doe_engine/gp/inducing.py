"""Inducing points: the few runs through which a process is carried over long distances."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas, lapack

from doe_engine.gp.arrays import Array, Indices
from doe_engine.gp.likelihood import solve_lower
from doe_engine.gp.process import Process, jitter

_NEGLIGIBLE = 0.01  # Of the noise variance. A remainder below this adds nothing.
_FEWEST = 250
_GAIN = 16  # Fewer of them must, with a cell's runs, leave this many times less variance than all alone.
_TOLERATED = 0.05  # Of the noise variance, which they may leave on top of that.
_TRIAL_CELLS = 4


class InducingPoints:
    """Up to `most` runs from all cells, and the basis φ = (v, f − G′v) of their interpolant and the trend.

    With L the factor of their covariance, v = L⁻¹k and G = L⁻¹F. A smooth kernel nearly reproduces the
    trend f, and leaving that part out keeps the equations for the weights ξ of φ well posed.
    """

    def __init__(
        self, process: Process, theta: Array, noise: float, X: Array, cells: list[Indices], most: int
    ) -> None:
        """θ is the kernel's, and `noise` a usual run's variance over σ²."""
        self._kernel, self._theta, self._noise = process.kernel, theta, noise
        candidates = X[_evenly(np.concatenate(cells), most)]
        K = self._covariance(candidates)
        least = max(_NEGLIGIBLE * self._noise, jitter(0) * K.diagonal().max())
        # Pivoting puts first the candidates that those before them predict worst.
        factor, order, rank, _ = lapack.dpstrf(K.T, lower=True, tol=least, overwrite_a=True)
        self._keep(candidates[order - 1], factor, rank)
        trial_cells = [X[cells[number]] for number in _evenly(np.arange(len(cells)), _TRIAL_CELLS)]
        self._keep(self.X, self.L, self._needed(trial_cells))
        self.G = solve_lower(self.L, process.trend(self.X))

    def __len__(self) -> int:
        return len(self.X)

    def links(self, embedded: object) -> Array:
        """The covariances k of embedded points with the inducing points, of shape (points, m)."""
        return self._kernel.cross(embedded, self._embedded)

    def basis(self, k: Array, F: Array) -> Array:
        """φ (m + f, points), from the links (points, m) and the trend (points, f)."""
        v = solve_lower(self.L, k.T)
        return np.concatenate([v.T, F - v.T @ self.G], axis=1).T

    def prior_precision(self) -> Array:
        """Of ξ = (u + Gβ, β), where u is standard normal and nothing is known of β."""
        return np.block([[np.eye(len(self)), -self.G], [-self.G.T, self.G.T @ self.G]])

    def weights(self, xi: Array) -> tuple[Array, Array]:
        """w and β such that φ′ξ = k′w + f′β."""
        whole, beta = np.split(xi, [len(self)])
        return blas.dtrsv(self.L, whole - self.G @ beta, lower=True, trans=1), beta

    def _covariance(self, X: Array) -> Array:
        embedded = self._kernel.embed(self._theta, X)
        return self._kernel.cross(embedded, embedded)

    def _keep(self, X: Array, factor: Array, count: int) -> None:
        self.X, self.L = X[:count], np.asfortranarray(np.tril(factor[:count, :count]))
        self._embedded = self._kernel.embed(self._theta, self.X)

    def _needed(self, cells: list[Array]) -> int:
        """How many to keep. Time grows as their square, and in few inputs cells need little help."""
        trials = [
            (self._covariance(X), solve_lower(self.L, self.links(self._kernel.embed(self._theta, X)).T))
            for X in cells
        ]
        left_by_all = np.mean([np.mean(K.diagonal() - np.square(v).sum(axis=0)) for K, v in trials])
        count = _FEWEST
        while count < len(self):
            left = np.mean([self._left_by_others(K - v[:count].T @ v[:count]) for K, v in trials])
            if left <= left_by_all / _GAIN + _TOLERATED * self._noise:
                return count
            count *= 2
        return len(self)

    def _left_by_others(self, remainder: Array) -> float:
        """The mean variance of the remainder at a run, given the other runs of its cell."""
        values, vectors = np.linalg.eigh(remainder)
        precisions = vectors**2 @ (1 / (np.abs(values) + self._noise))
        return float(np.mean(1 / precisions)) - self._noise


def _evenly(items: Indices, count: int) -> Indices:
    return items.take(np.unique(np.linspace(0, len(items) - 1, count).astype(int)))
