"""Kriging that also counts the uncertainty of its hyperparameters, by Laplace's approximation."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from doe_engine.gp.arrays import Array, Mask
from doe_engine.gp.kernels import Gram
from doe_engine.gp.kriging import Kriging, KrigingBelief
from doe_engine.gp.likelihood import cholesky, solve_lower
from doe_engine.gp.process import Process


class LaplaceKriging(Kriging):
    """The covariance gains J (I + information)⁻¹ J′, where J = ∂mean/∂θ in units of θ's prior deviations.

    `held` (p,) marks parameters whose uncertainty is far from linear, and is left to the caller.
    """

    def __init__(self, process: Process, theta: Array, X: Array, y: Array, held: Mask | None = None) -> None:
        super().__init__(process, theta, X, y)
        self._free = np.ones(len(theta), dtype=bool) if held is None else ~held

    def at(self, X: Array, source: int = 0, /) -> LaplaceBelief:
        return LaplaceBelief(self, X)

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """The whitened tangents, and the Cholesky factor of θ's posterior precision."""
        tangents = self.tangents * self._free
        precision = self.likelihood.information(tangents)
        precision += np.diag(1 + self.jitter * precision.diagonal())
        return self.likelihood.whitener @ tangents, cholesky(precision)

    def slopes(self, gram: Gram) -> Array:
        """Of the functions k(x)′α by θ, (p, m), from the kernel between the points and the runs."""
        process, alpha = self.process, self.likelihood.alpha
        slopes = np.zeros((len(self.theta), len(gram.K)))
        slopes[: len(self.of_kernel)] = gram.jvp(alpha).T
        if (scaling := process.prior.where.get("log_variance")) is not None:
            slopes[scaling] = gram.K @ alpha
        return slopes * (process.prior.spread * self._free)[:, None]

    def deviations(self, slopes: Array, v: Array, h: Array) -> Array:
        """D (p, m) with D′D the added covariance, given a belief's factors.

        ∂mean/∂θⱼ is what kriging from the runs misses of those slopes.
        """
        white, factor = self._factors
        J = slopes - white.T @ v - (self.likelihood.trend_basis.T @ white).T @ h
        D = solve_lower(factor, J)
        # A linearisation overshoots on a steep front, which moves the response by about its spread at most.
        bounded: Array = D / np.sqrt(1 + np.einsum("pm,pm->m", D, D) / (self.y.var() or 1.0))
        return bounded


class LaplaceBelief(KrigingBelief):
    _kriging: LaplaceKriging

    def __init__(self, kriging: LaplaceKriging, X: Array) -> None:
        super().__init__(kriging, X)
        # The slopes bring it again, and an ensemble wants only the mean of most of its members.
        del self._k

    @cached_property
    def _solved(self) -> tuple[tuple[Array, Array], Array]:
        kriging = self._kriging
        gram = self._kernel.gram(kriging.of_kernel, self._X, kriging.points)
        slopes = kriging.slopes(gram)
        factors = self._whitened(gram.K)
        return factors, kriging.deviations(slopes, *factors)

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        return self._solved[0]

    @property
    def deviations(self) -> Array:
        return self._solved[1]

    @cached_property
    def variance(self) -> Array:
        return np.asarray(super().variance + np.einsum("pm,pm->m", self.deviations, self.deviations))

    def covariance(self, other: KrigingBelief, /) -> Array:
        assert isinstance(other, LaplaceBelief)
        covariance = super().covariance(other)
        covariance += self.deviations.T @ other.deviations
        return covariance
