"""The one scale on a surrogate's uncertainty, learnt from forecasts of runs that it had not seen.

A forecast with variance v and noise n misses by a Student variable of variance s²v + n, and log s has a
Student prior. Its posterior gives the scale, and the interval of the estimated error.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doe_engine.design.forecasts import missed
from doe_engine.design.memory import Forecast, Miss, OutputState
from doe_engine.design.problem import Array, History

_PRIOR_SPREAD = 0.4  # Of log s. On real simulators, an ensemble's own estimate is off by about this much.
_FREEDOM = 4  # Misses have heavy tails, and a large one is learnt from at once.
_MEMORY = 12  # Later forecasts, over which one's weight falls by the factor e.
_LEVEL = 0.1  # The probability beyond each end of the interval.
_MISSES_KEPT = 64  # Enough to hold the check runs among the others of a large batch.
_LOG_SCALES = np.linspace(-5, 12, 341)  # The grid that the posterior is computed on.
_PRIOR_LOSS = (_FREEDOM + 1) * np.log1p((_LOG_SCALES / _PRIOR_SPREAD) ** 2 / _FREEDOM)
_SAME_PLACE = 0.02  # A template may round a run's inputs, but a forecast holds only near its point.


class Scale(NamedTuple):
    """The factor on standard deviations, and the ends of its interval."""

    estimate: float
    low: float
    high: float


def settle(state: OutputState, history: History, results: Array) -> OutputState:
    """Score the forecasts whose results have come. Those of failed and cancelled runs are dropped."""
    waiting: list[Forecast] = []
    misses = list(state.misses)
    for forecast in state.forecasts:
        for row in np.flatnonzero(history.ids == forecast.run):
            if history.pending[row]:
                waiting.append(forecast)
            elif np.abs(history.X[row] - forecast.x).max() < _SAME_PLACE:
                misses += filter(None, [missed(forecast, results[row])])
    return state.but(forecasts=waiting, misses=misses[-_MISSES_KEPT:])


def scale(misses: Sequence[Miss]) -> Scale:
    """The model changes as runs come, so a forecast's weight fades with the number of later ones."""
    squared, variance, noise = np.reshape([(m.squared, m.variance, m.noise) for m in misses], (-1, 3)).T
    total = np.exp(2 * _LOG_SCALES)[:, None] * variance + noise
    losses = np.log(total) + (_FREEDOM + 1) * np.log1p(squared / total / (_FREEDOM - 2))
    loss = (losses @ np.exp(-np.arange(len(misses))[::-1] / _MEMORY) + _PRIOR_LOSS) / 2
    density = np.exp(loss.min() - loss)
    levels = (np.cumsum(density) - density / 2) / density.sum()
    return Scale(*np.exp(np.interp([1 / 2, _LEVEL, 1 - _LEVEL], levels, _LOG_SCALES)).tolist())
