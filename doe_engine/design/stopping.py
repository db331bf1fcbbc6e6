"""Proving that the error is as low as was asked for, by runs that are drawn at random and predicted first.

With the runs drawn from a density q, and p that of the domain, the mean of (p/q) miss² estimates the mean
squared error without bias, whatever the model believes. The runs then join the data, so none is wasted.

A goal's answer rests on a small part of the domain. Its check runs are drawn from there, and its interval
must be narrow enough with the model's uncertainty as large as their misses show it to be.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from doe_engine.design.fitting import FittedOutput
from doe_engine.design.goals.answer import Answer
from doe_engine.design.memory import Miss
from doe_engine.design.nodes import runnable
from doe_engine.design.problem import Array
from doe_engine.design.sampling import importance, open_points, unused
from doe_engine.plugin.derived import moments

CHECKS = 6
"""The fewest check runs that bear an estimate out. Fewer let through errors of twice the goal."""
_LATEST = 2 * CHECKS  # The most that are judged together. Trying six after six would pass by luck in the end.
_POOL = 2048  # The even sample that they are drawn from.


def is_proven(fitted: FittedOutput, goal: float) -> bool:
    """Whether the upper end of the estimated error is under the goal, and the check runs' error too."""
    checks = _latest_checks(fitted)
    if len(checks) < CHECKS or fitted.error.high > goal or fitted.error.gap:
        return False
    real_noise = fitted.noise_is_real is True
    squared = np.mean([(miss.weight or 0) * (miss.squared - real_noise * miss.noise) for miss in checks])
    return bool(squared <= (goal * fitted.survey.spread) ** 2)


def borne_out(fitted: FittedOutput) -> float:
    """The upper end of its scale, or the scale that its check runs show by themselves if that is more."""
    checks, real_noise = _latest_checks(fitted), fitted.noise_is_real is True
    squared = sum(miss.squared - real_noise * miss.noise for miss in checks)
    variance = sum(miss.variance + (not real_noise) * miss.noise for miss in checks)
    return float(max(fitted.scale.high, np.sqrt(max(squared, 0) / variance) if variance else 0))


def is_checked(outputs: Sequence[FittedOutput]) -> bool:
    return all(len(_latest_checks(fitted)) >= CHECKS for fitted in outputs)


def _latest_checks(fitted: FittedOutput) -> list[Miss]:
    return [miss for miss in fitted.state.misses if miss.weight is not None][-_LATEST:]


def draw_doubtful(answer: Answer, used: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Check runs for a goal: drawn evenly from where its answer is in doubt, so each has the weight one."""
    X = np.unique(runnable(answer.fitted.problem.domain, answer.doubtful), axis=0)
    X = X[unused(X, used) & (answer.fitted.chances[0](X) >= 1 / 2)]
    X = X[rng.permutation(len(X))[:count]]
    return X, np.ones(len(X))


def checks_wanted(outputs: Sequence[FittedOutput]) -> int:
    """How many more to ask for. After a failed test, there may be as many pending as at first."""
    done = min(sum(miss.weight is not None for miss in fitted.state.misses) for fitted in outputs)
    pending = min(sum(f.weight is not None for f in fitted.state.forecasts) for fitted in outputs)
    return max(CHECKS - done - pending, 0) if done < CHECKS else CHECKS - pending


def draw_checks(
    outputs: Sequence[FittedOutput], used: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Points (k, d) and their weights p/q. The density q follows the variance, but for an even share."""
    X = open_points(outputs[0].problem.domain, used, _POOL, rng)
    if not len(X):
        return X, np.empty(0)
    domain = np.mean([fitted.chances[0](X) for fitted in outputs], axis=0)
    domain /= domain.sum()
    density = importance(domain, [np.add(*moments(fitted.raw, X)[1:]) for fitted in outputs])
    rows = rng.choice(len(X), min(count, len(X)), replace=False, p=density)
    return X[rows], domain[rows] / density[rows]
