"""How much each account counts, and how far its own intervals are to be believed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from doe_engine.plugin import Array, Posterior

_SHARPNESS = 2
_CAUTION = 1.5  # The runs that test an account also chose it, and seldom fall where it is worst.
_LEAST_WEIGHT = 0.05  # Of the best account's. Smaller ones would cost time and change little.


class Score(NamedTuple):
    risk: float
    """The squared error to expect, up to a factor that all accounts share."""
    widening: float
    """What its standard deviations are to be multiplied by."""


def score(posterior: Posterior, X: Array) -> Score:
    """From the leave-one-out residuals, and from the variance at points X, where no run tests it."""
    residual, variance = posterior.leave_one_out()
    belief = posterior.at(X)
    widening = _CAUTION * float(np.sqrt((np.sum(residual**2 / variance) + 4) / (len(residual) + 2)))
    return Score(float(np.mean(np.abs(residual)) ** 2 + np.mean(belief.variance + belief.noise)), widening)


def weigh(scores: Mapping[str, Score]) -> dict[str, list[float]]:
    """The weight and widening of the accounts that count, from the best to the worst."""
    ranking = sorted(scores, key=lambda name: scores[name].risk)
    weights = {name: (scores[ranking[0]].risk / scores[name].risk) ** _SHARPNESS for name in ranking}
    kept = [name for name in ranking if weights[name] > _LEAST_WEIGHT][:3]
    total = sum(weights[name] for name in kept)
    return {name: [weights[name] / total, scores[name].widening] for name in kept}
