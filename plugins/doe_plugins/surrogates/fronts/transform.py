"""A Box-Cox transform of the results, for a response that flattens out towards one end of its range."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from doe_engine.plugin import TARGET, Array, Belief, Posterior, Runs
from doe_engine.plugin.compose import ScaledBelief, Wrapper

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

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean of the result if z is normal, and its deviation over that of z."""
        z = self._sign * (mean + _NODES[:, None] * np.sqrt(variance))
        scaled = np.maximum(z * self._power / self._unit, 0)
        u, slope = self._unit * scaled ** (1 / self._power), scaled ** (1 / self._power - 1)
        # The mean squared slope bounds the variance from above (Poincaré), and loses no digits to rounding.
        return self._limit + self._sign * (_WEIGHTS @ u), np.sqrt(_WEIGHTS @ slope**2) + np.finfo(float).eps


class Untransformed(Wrapper):
    """A posterior of the transformed results `z`, as one of the results `y`."""

    def __init__(self, base: Posterior, transform: Transform, y: Array, z: Array) -> None:
        super().__init__(base)
        self._transform, self._y, self._z = transform, y, z

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief = self.base.at(X)
        return ScaledBelief(belief, *self._transform.moments(belief.mean, belief.variance + belief.noise))

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = self.base.leave_one_out()
        mean, slope = self._transform.moments(self._z - residuals, variances)
        return self._y - mean, variances * slope**2
