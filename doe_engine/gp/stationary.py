"""Fitting a stationary process: the start of every other model, and the model of where runs fail."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.arrays import Array, Indices
from doe_engine.gp.kernels import Radial
from doe_engine.gp.maps import Scale
from doe_engine.gp.optimise import TOLERANCE, Optimum
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.separable import Separable

MOST_LEARNT = 1200
"""Hyperparameters come from at most this many runs; more would hardly move them."""
FEW = 150
"""Up to this many runs, a fresh start costs little."""
NOISY = -5.0
"""A log nugget to start from where the runs may be noisy, or where a new part is not yet in its place."""
QUIET = -16.0
"""The least log nugget that a descent can still raise."""
ZOOM = 1.0
"""A change of the log length scales that is large enough to lead a descent to another optimum."""
_REFINING_STEPS, _GAIN_PER_RUN = 12, 0.005  # That gain in log probability is half a percent of the error.
_VERY_FEW = 60  # Up to this many, the likelihood often has a second optimum, a rough or noisy one.


def stationary_process(profile: str, dim: int, *, separable: bool = False) -> Process:
    # The Gaussian profile is a product over the inputs as it is.
    if separable and profile != "gaussian":
        return Process(Separable(profile, dim))
    return Process(Radial(PROFILES[profile], Scale(dim)))


def some_rows(total: int, count: int, rng: np.random.Generator) -> Indices:
    """At most `count` of so many rows, at random."""
    return np.arange(total) if total <= count else rng.choice(total, count, replace=False)


def thinned(X: Array, y: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """At most `count` of the runs, at random."""
    kept = some_rows(len(y), count, rng)
    return X[kept], y[kept]


def learn_stationary(
    process: Process,
    X: Array,
    y: Array,
    rng: np.random.Generator,
    start: Array | None = None,
    tolerance: float = TOLERANCE,
) -> Optimum:
    """The best θ from `start` and from afresh. Many runs begin from the fit of a third of them."""
    rows, prior = some_rows(len(y), MOST_LEARNT, rng), process.prior
    process, X, y = process.take(rows), X[rows], y[rows]
    if len(y) > FEW:
        if start is None:
            rows = some_rows(len(y), len(y) // 3, rng)
            start = learn_stationary(process.take(rows), X[rows], y[rows], rng).theta
        else:
            # A nugget that has sunk to nothing never rises by descent, so a noisier start gets its chance.
            start = min(start, prior.set(start, log_nugget=NOISY), key=lambda at: process.value(at, X, y))
        return refine(process, X, y, start)
    rough = prior.theta(log_rate=prior.get(prior.mean, "log_rate") + ZOOM, log_nugget=NOISY)
    starts = [process.start, *([start] if start is not None else [rough] if len(y) <= _VERY_FEW else [])]
    optima = [process.learn(X, y, theta, tolerance=tolerance) for theta in starts]
    return min(optima, key=lambda optimum: optimum.value)


def refine(process: Process, X: Array, y: Array, start: Array) -> Optimum:
    """A few steps on many runs, where each is dear and the last small gains change no prediction."""
    return process.learn(X, y, start, steps=_REFINING_STEPS, tolerance=len(y) * _GAIN_PER_RUN)
