"""Finding the most probable hyperparameters by damped Newton steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from doe_engine.gp.arrays import Array
from doe_engine.gp.prior import Prior

Derivatives = Callable[[], tuple[Array, Array]]
"""Gives the gradient and a positive semidefinite approximation of the Hessian."""
Objective = Callable[[Array], tuple[float, Derivatives]]
"""A negative log likelihood. Derivatives come on demand, as a rejected step needs none."""

_LONGEST_STEP = 1.0  # in prior standard deviations
_TRIES = 5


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
    objective: Objective, prior: Prior, start: Array, *, steps: int = 40, tolerance: float = 0.02
) -> Optimum:
    """Levenberg-Marquardt within the prior's box, until a step gains under `tolerance` in log probability."""

    def evaluate(theta: Array) -> tuple[float, Derivatives | None]:
        try:
            value, derivatives = objective(theta)
        except np.linalg.LinAlgError:
            return np.inf, None
        return (value + prior.penalty(theta), derivatives) if np.isfinite(value) else (np.inf, None)

    spread, identity = prior.spread, np.eye(len(prior))
    theta, precision, damping = prior.clip(start), identity, 0.0
    value, derivatives = evaluate(theta)
    for remaining in range(steps, -1, -1):
        if derivatives is None:
            break
        gradient, information = derivatives()
        gradient = gradient * spread + (theta - prior.mean) / spread
        precision = information * spread * spread[:, None] + identity
        if not remaining:
            break
        free = np.where(gradient > 0, theta > prior.low, theta < prior.high)
        gradient *= free
        curvature = precision if free.all() else np.where(free & free[:, None], precision, identity)
        derivatives = None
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
    return Optimum(theta, value, precision)


def _damped_step(curvature: Array, gradient: Array, damping: float) -> Array:
    """Damping shortens the whole step, and most of all its parts that the data hardly determine."""
    ridge = 10 * damping
    while True:
        system = curvature * (1 + damping)
        system.flat[:: len(system) + 1] += ridge + 1e-12 * curvature.diagonal()
        step: Array = lapack.dposv(system, -gradient)[1]
        longest = np.abs(step).max()
        if not longest > _LONGEST_STEP:
            return step
        ridge = (ridge + 1) * min(2 * longest, 100)
