"""Kriging that also counts the uncertainty of its hyperparameters, by Laplace's approximation."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from doe_engine.gp.arrays import Array, Mask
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

    def deviations(self, X: Array, v: Array, h: Array) -> Array:
        """D (p, m) with D′D the added covariance, given a belief's factors.

        ∂mean/∂θⱼ is what kriging from the runs misses of the function kⱼ(x)′α.
        """
        (white, factor), likelihood, process = self._factors, self.likelihood, self.process
        J = -(white.T @ v + (likelihood.trend_basis.T @ white).T @ h)
        gram = process.kernel.gram(self.of_kernel, X, self.points)
        direct = gram.jvp(likelihood.alpha)
        if (scaling := process.prior.where.get("log_variance")) is not None:
            J[scaling] += process.prior.spread[scaling] * (gram.K @ likelihood.alpha)
        J[: len(self.of_kernel)] += (direct * process.split(process.prior.spread * self._free)[0]).T
        D = solve_lower(factor, J)
        # A linearisation overshoots on a steep front, which moves the response by about its spread at most.
        bounded: Array = D / np.sqrt(1 + np.einsum("pm,pm->m", D, D) / (self.y.var() or 1.0))
        return bounded


class LaplaceBelief(KrigingBelief):
    _kriging: LaplaceKriging

    @cached_property
    def deviations(self) -> Array:
        return self._kriging.deviations(self._X, *self.factors)

    @cached_property
    def variance(self) -> Array:
        return np.asarray(super().variance + np.einsum("pm,pm->m", self.deviations, self.deviations))

    def covariance(self, other: KrigingBelief, /) -> Array:
        assert isinstance(other, LaplaceBelief)
        covariance = super().covariance(other)
        covariance += self.deviations.T @ other.deviations
        return covariance
