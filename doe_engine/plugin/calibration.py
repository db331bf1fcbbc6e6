"""Judging a posterior by its own runs, and making its intervals bear that out."""

from __future__ import annotations

import numpy as np

from doe_engine.plugin.compose import ScaledBelief
from doe_engine.plugin.derived import predict
from doe_engine.plugin.derived import probes as probes
from doe_engine.plugin.protocols import TARGET, Array, Belief, Posterior

CAUTION = 1.15
"""The runs that test a model also chose it, and seldom fall where it is worst."""
_LEAST_WEIGHT = 0.1
_POWER = 4


def understatement(residuals: Array, variances: Array) -> float:
    """By what factor deviations must grow for 80% of the residuals to lie within their 80% intervals.

    A quantile is not carried away by one wild run. Few runs say little, so they move the factor less.
    """
    observed = float(np.quantile(np.abs(residuals) / np.sqrt(variances), 0.8)) / 1.2816
    return float(max(observed, 0.01) ** (len(residuals) / (len(residuals) + 6)))


def risk(residuals: Array, variances: Array) -> float:
    """The error to expect of a model, from its leave-one-out residuals and its variances at `probes`.

    The variances count three times as much, since a model can go wild between runs that it predicts well.
    """
    expected = float(np.mean(variances))
    # Residuals far below that only show that no run lies where the error is.
    seen = max(float(np.mean(residuals**2)), expected / 400)
    return float(seen ** (1 / 8) * expected ** (3 / 8)) + 1e-300


def blend_weights(risks: Array, most: int = 3) -> Array:
    """Weights in proportion to risk⁻⁴. Those too small to be worth their time are zero."""
    weights = (risks.min() / risks) ** _POWER
    weights[np.argsort(risks, kind="stable")[most:]] = 0
    weights[weights < _LEAST_WEIGHT] = 0
    total: Array = weights / weights.sum()
    return total


class Calibrated:
    """A posterior whose variance v becomes s² v (1 + (v̄/v)^¼), where v̄ is its mean over the cube.

    A fitted model is surest where it has least right to be, so small variances grow the most. The variance
    still vanishes at the runs.
    """

    def __init__(self, base: Posterior, dim: int, understated: float) -> None:
        self._base, self._scale = base, CAUTION * understated
        self._usual = float(predict(base, probes(dim, 64))[1].mean())

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief = self._base.at(X, source)
        return ScaledBelief(belief, belief.mean, self._factor(belief.variance + belief.noise))

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = self._base.leave_one_out()
        return residuals, variances * self._factor(variances) ** 2

    def _factor(self, variance: Array) -> Array:
        return np.asarray(self._scale * np.sqrt(1 + np.sqrt(np.sqrt(self._usual / variance))))
