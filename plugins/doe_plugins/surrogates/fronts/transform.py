"""A Box-Cox transform of the results, for a response that flattens out towards one end of its range."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from doe_engine.plugin import TARGET, Array, Belief, Posterior, Runs
from doe_engine.plugin.compose import Wrapper

# Gauss-Hermite quadrature on five nodes is exact for the moments of a fourth power.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_CLEAR = 5.0  # Standard deviations, over one of which the slope then changes by about a tenth.


class BoxCox(NamedTuple):
    """z ∝ uᵖ, where u is the distance from a limit that lies beyond the lowest or the highest result."""

    power: float
    margin: float
    """From the results to the limit, over their range. Negative for a limit above them."""


class Transform:
    """A Box-Cox transform of given results, scaled so that its Jacobian is one and likelihoods compare."""

    def __init__(self, form: BoxCox, runs: Runs) -> None:
        self._power, self._sign, y = form.power, np.sign(form.margin), runs.y
        # Reported noise is carried over by the slope at each result, so the limit keeps clear of its reach.
        reach = 0.0 if runs.noise is None else _CLEAR * np.sqrt(np.nan_to_num(runs.noise))
        self._limit = self._sign * np.min(self._sign * y - reach) - form.margin * (np.ptp(y) or 1.0)
        self._unit = float(np.exp(np.average(np.log(np.abs(y - self._limit)), weights=runs.observations)))

    def forward(self, runs: Runs) -> Runs:
        u = np.abs(runs.y - self._limit) / self._unit
        slope = u ** (self._power - 1)
        noise = None if runs.noise is None else runs.noise * slope**2
        gradients = None if runs.gradients is None else runs.gradients * slope[:, None]
        return Runs(runs.X, self._sign * self._unit * u * slope / self._power, noise, gradients)

    def mean(self, mean: Array, variance: Array) -> Array:
        """Of the result, if z is normal."""
        return np.asarray(
            self._limit + self._sign * self._unit * self._moment(mean, variance, 1 / self._power)
        )

    def slope(self, mean: Array, variance: Array) -> Array:
        """The result's deviation over that of z.

        The mean squared slope bounds the variance from above (Poincaré), and loses no digits to rounding.
        """
        return np.asarray(np.sqrt(self._moment(mean, variance, 2 / self._power - 2)) + np.finfo(float).eps)

    def _moment(self, mean: Array, variance: Array, order: float) -> Array:
        """Of uᵖ, which is zero beyond the limit."""
        scale = self._sign * self._power / self._unit
        scaled = (scale * mean + scale * _NODES[:, None] * np.sqrt(variance)).clip(min=0)
        return np.asarray(_WEIGHTS @ scaled**order)


class Untransformed(Wrapper):
    """A posterior of the transformed results `z`, as one of the results of `runs`."""

    def __init__(self, base: Posterior, transform: Transform, runs: Runs, z: Array) -> None:
        super().__init__(base)
        self._transform, (self._X, self._y), self._z = transform, runs, z

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        return _UntransformedBelief(self.base.at(X), self._transform)

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = self.base.leave_one_out()
        predicted = self._z - residuals
        mean = self._transform.mean(predicted, self.base.at(self._X).noise)
        return self._y - mean, variances * self._transform.slope(predicted, variances) ** 2


class _UntransformedBelief:
    """Its mean is that of many runs at the median of the process, and so needs no variance."""

    def __init__(self, base: Belief, transform: Transform) -> None:
        self.base, self._transform = base, transform
        self.mean = transform.mean(base.mean, base.noise)

    @cached_property
    def slope(self) -> Array:
        return self._transform.slope(self.base.mean, self.base.variance + self.base.noise)

    @cached_property
    def variance(self) -> Array:
        return self.base.variance * self.slope**2

    @cached_property
    def noise(self) -> Array:
        return self.base.noise * self._transform.slope(self.base.mean, self.base.noise) ** 2

    def covariance(self, other: _UntransformedBelief, /) -> Array:
        return self.base.covariance(other.base) * np.outer(self.slope, other.slope)
