"""Learning where a source's runs fail."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtr

from doe_engine.design.problem import Array, Mask
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.likelihood import Likelihood
from doe_engine.gp.process import constant
from doe_engine.gp.stationary import learn_stationary, stationary_process, thinned
from doe_engine.plugin.derived import moments

Chance = Callable[[Array], Array]
"""From points (m, d) to the probability (m,) that they lie outside the regions where runs fail."""

_MOST_RUNS = 400  # More would place a boundary no better than the next runs do, and slow every ask.
_LEAST_CHANCE = 1e-6  # Never zero: where all else is used up or as bad, something must still be chosen.


def success_chance(X: Array, succeeded: Mask, rng: np.random.Generator) -> Chance:
    """A rough process on the labels ±1, and the probability that it is positive without its noise.

    Failures that follow no pattern must steer nothing, so that counts only as far as the evidence prefers
    the process to noise alone.
    """
    if succeeded.all() or not succeeded.any():
        return lambda X: np.ones(len(X))
    # Failures may be a small share of many runs, so thinning must not lose them.
    labels = np.where(succeeded, 1.0, -1.0)
    kept = [thinned(X[side], labels[side], _MOST_RUNS // 2, rng) for side in (succeeded, ~succeeded)]
    X, labels = (np.concatenate(parts) for parts in zip(*kept, strict=True))
    process = stationary_process("matern32", X.shape[1])
    optimum = learn_stationary(process, X, labels, rng)
    kriging = Kriging(process, optimum.theta, X, labels)
    patterned = expit(Likelihood(np.eye(len(X)), labels, constant(X)).value - optimum.cost)

    def chance(X: Array) -> Array:
        mean, variance, _ = moments(kriging, X)
        failing = patterned * ndtr(-mean / np.sqrt(variance + np.finfo(float).tiny))
        return np.asarray(np.maximum(1 - failing, _LEAST_CHANCE))

    return chance
