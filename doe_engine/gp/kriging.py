"""The exact posterior of a Gaussian process."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import blas

from doe_engine.gp.arrays import Array
from doe_engine.gp.likelihood import Likelihood, solve_lower
from doe_engine.gp.process import Process, jitter, process_variance

if TYPE_CHECKING:
    from doe_engine.gp.full_scale import FullScale


class Kriging:
    """A process at fixed θ, conditioned on runs, with the trend's uncertainty (universal kriging)."""

    def __init__(self, process: Process, theta: Array, X: Array, y: Array) -> None:
        self.process, self.theta, self.X, self.y = process, theta, X, y
        self.of_kernel, self.of_noise = process.split(theta)
        self.centre = float(y.mean())
        self.points, results = process.observed(X, y)
        self.embedded = process.kernel.embed(self.of_kernel, self.points)
        self.jitter, given = jitter(len(results)), process.noise.process_variance(self.of_noise)
        while True:
            try:
                K = process.gram(theta, X, self.jitter).K
                self.likelihood = Likelihood(K, results - self.centre, process.trend(self.points), given)
                break
            except np.linalg.LinAlgError:
                if self.jitter > 1:
                    raise
                self.jitter *= 10
        self.variance = given or process_variance(results, self.likelihood.misfit, self.likelihood.freedom)

    def at(self, X: Array, source: int = 0, /) -> KrigingBelief:
        return KrigingBelief(self, X)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Residuals and their variances, as if θ too had been learnt without each run (to first order)."""
        return self._refitted

    def left_out(self, tangents: Array | None = None) -> tuple[Array, Array]:
        """The same at fixed θ, unless its `tangents` are given. A run's derivatives are left out with it."""
        if gradients := self.process.noise.gradients:
            residuals, shares = self.likelihood.leave_groups_out(gradients.groups, tangents)
        else:
            shares = 1 / self.likelihood.precision_diagonal(tangents)
            residuals = self.likelihood.alpha * shares
        return residuals, self.variance * shares

    @cached_property
    def tangents(self) -> Array:
        """The columns Kⱼα, each times the prior deviation of θⱼ. Shape (n, p)."""
        return self.process.gram(self.theta, self.X).jvp(self.likelihood.alpha) * self.process.prior.spread

    @cached_property
    def _refitted(self) -> tuple[Array, Array]:
        return self.left_out(self.tangents)


def run_noise(model: Kriging | FullScale, X: Array, embedded: object) -> Array:
    """The noise variance of a run at X, with the jitter that the fit gave each run."""
    noise = model.process.noise
    share = noise.learnt(model.of_noise, X)[0] + model.jitter * model.process.kernel.diagonal(embedded)
    return np.asarray(model.variance * share + noise.expected(model.X, X))


class KrigingBelief:
    """With k the covariances with the runs, v = L⁻¹k and h = C⁻¹f − (L⁻¹FC⁻′)′v:

    mean = f′β + k′α, and covariance = σ²(k(x, x′) − v′v′ + h′h′).
    """

    def __init__(self, kriging: Kriging, X: Array) -> None:
        self._kriging, self._kernel, likelihood = kriging, kriging.process.kernel, kriging.likelihood
        # Maps work on columns, which are too few to be quick along rows.
        self._X = X = np.asfortranarray(X)
        self.embedded = self._kernel.embed(kriging.of_kernel, X)
        self._k = self._kernel.cross(self.embedded, kriging.embedded)
        self._trend = solve_lower(likelihood.trend_factor, kriging.process.trend(X).T)
        self.mean: Array = (
            kriging.centre + likelihood.trend_weights @ self._trend + self._k @ likelihood.alpha
        )

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """v (n, m) and h (f, m)."""
        return self._whitened(self._k)

    def _whitened(self, k: Array) -> tuple[Array, Array]:
        """It overwrites k."""
        likelihood = self._kriging.likelihood
        v = blas.dtrmm(1.0, likelihood.whitener, k.T, lower=True, overwrite_b=True)
        return v, self._trend - likelihood.trend_basis.T @ v

    @cached_property
    def variance(self) -> Array:
        v, h = self.factors
        share = self._kernel.diagonal(self.embedded) - np.vecdot(v.T, v.T) + np.einsum("fm,fm->m", h, h)
        variance: Array = self._kriging.variance * np.maximum(share, 0)
        return variance

    @cached_property
    def noise(self) -> Array:
        return run_noise(self._kriging, self._X, self.embedded)

    def covariance(self, other: KrigingBelief, /) -> Array:
        (v, h), (other_v, other_h) = self.factors, other.factors
        scale = self._kriging.variance
        # Both products accumulate into the prior covariance, seen in column order through its transpose.
        total = self._kernel.cross(self.embedded, other.embedded).T
        total = blas.dgemm(-scale, other_v, v, beta=scale, c=total, trans_a=True, overwrite_c=True)
        total = blas.dgemm(scale, other_h, h, beta=1.0, c=total, trans_a=True, overwrite_c=True)
        covariance: Array = total.T
        return covariance
