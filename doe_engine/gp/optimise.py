"""Finding the most probable hyperparameters by damped Newton steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from scipy.linalg import lapack

from doe_engine.gp.arrays import Array, set_diagonal
from doe_engine.gp.prior import Prior

Derivatives = Callable[[], tuple[Array, Array]]
"""Gives the gradient and a positive semidefinite approximation of the Hessian."""
Objective = Callable[[Array], tuple[float, Derivatives]]
"""A negative log likelihood. Derivatives come on demand, as a rejected step needs none."""

_LONGEST_STEP = 1.0  # in prior standard deviations
_TRIES = 5
MOST_STEPS = 40
TOLERANCE = 0.02
"""A gain in log probability that is too small to be worth a step."""
GLANCE, ROUGHLY = 6, 0.5
"""The steps and the tolerance of a fit that only ranks its start among others."""
_PACE = 3  # Steps over which the progress of a descent is judged.


@dataclass(frozen=True)
class Optimum:
    theta: Array
    value: float
    """The negative log of likelihood times prior; infinite if the start could not be evaluated."""
    precision: Array
    """Of θ's posterior, in units of the prior's standard deviations: I + information."""

    @property
    def cost(self) -> float:
        """Laplace's approximation of the negative log evidence, by which models compare."""
        return self.value + float(np.linalg.slogdet(self.precision)[1]) / 2


def minimise(
    objective: Objective, prior: Prior, start: Array, *, steps: int = MOST_STEPS, tolerance: float = TOLERANCE
) -> Optimum:
    """Where a descent ends, or stands after so many steps."""
    return advance(descend(objective, prior, start, tolerance), steps)


def advance(descent: Iterator[Optimum], steps: int) -> Optimum:
    """Where a new descent stands after so many steps."""
    *_, last = islice(descent, steps + 1)
    return last


def race(descents: Sequence[Iterator[Optimum]], *, bar: float = np.inf) -> Optimum:
    """The best end of several descents. One is given up when, at its pace, it would stay above the best."""
    best = next(descents[0])
    for path in [chain([best], descents[0]), *descents[1:]]:
        values: list[float] = []
        for optimum in islice(path, MOST_STEPS):
            values.append(optimum.value)
            if len(values) > _PACE and values[-1] - 3 * (values[-1 - _PACE] - values[-1]) > bar:
                break
        if optimum.value <= best.value:
            best, bar = optimum, min(bar, optimum.value)
    return best


def descend(objective: Objective, prior: Prior, start: Array, tolerance: float) -> Iterator[Optimum]:
    """The start, then each Levenberg-Marquardt step within the prior's box.

    It ends where a step would gain under `tolerance` in log probability.
    """

    def evaluate(theta: Array) -> tuple[float, Derivatives | None]:
        try:
            value, derivatives = objective(theta)
        except np.linalg.LinAlgError:
            return np.inf, None
        return (value + prior.penalty(theta), derivatives) if np.isfinite(value) else (np.inf, None)

    spread, identity = prior.spread, np.eye(len(prior))
    theta, damping = prior.clip(start), 0.0
    value, derivatives = evaluate(theta)
    if derivatives is None:
        yield Optimum(theta, value, identity)
    while derivatives is not None:
        gradient, information = derivatives()
        derivatives = None
        gradient = gradient * spread + (theta - prior.mean) / spread
        precision = information * spread * spread[:, None] + identity
        yield Optimum(theta, value, precision)
        free = np.where(gradient > 0, theta > prior.low, theta < prior.high)
        gradient *= free
        curvature = precision if free.all() else np.where(free & free[:, None], precision, identity)
        for _ in range(_TRIES):
            step = _damped_step(curvature, gradient, damping)
            promised = -(gradient @ step + step @ curvature @ step / 2)
            if not promised > tolerance / 2:
                break
            trial = prior.clip(theta + step * spread)
            reached, onward = evaluate(trial)
            ratio = (value - reached) / promised
            damping = damping / 4 if ratio > 0.6 else damping if ratio > 0.25 else 4 * damping + 0.25
            if ratio > 0:
                theta, value, derivatives = trial, reached, onward
                break


def _damped_step(curvature: Array, gradient: Array, damping: float) -> Array:
    """Damping shortens the whole step, and most of all its parts that the data hardly determine."""
    ridge, system = 10 * damping, curvature * (1 + damping)
    diagonal, downhill = system.diagonal() * (1 + 1e-12), -gradient
    while True:
        set_diagonal(system, diagonal + ridge)
        step: Array = lapack.dposv(system.T, downhill)[1]
        longest = np.abs(step).max()
        if not longest > _LONGEST_STEP:
            return step
        ridge = (ridge + 1) * min(2 * longest, 100)
