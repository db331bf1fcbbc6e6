"""Fitting a stationary process: the start of every other model, and the model of where runs fail."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.arrays import Array
from doe_engine.gp.kernels import Radial
from doe_engine.gp.maps import Scale
from doe_engine.gp.optimise import Optimum
from doe_engine.gp.process import NOISE_START, Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.separable import Separable

MOST_LEARNT = 1200
"""Hyperparameters come from at most this many runs; more would hardly move them."""
FEW = 150
"""Up to this many runs, a fresh start costs little."""
_VERY_FEW = 60  # Up to this many, the likelihood often has a second optimum, a rough or noisy one.


def stationary_process(profile: str, dim: int, *, separable: bool = False) -> Process:
    # The Gaussian profile is a product over the inputs as it is.
    if separable and profile != "gaussian":
        return Process(Separable(profile, dim))
    return Process(Radial(PROFILES[profile], Scale(dim)))


def thinned(X: Array, y: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """At most `count` of the runs, at random."""
    if len(y) <= count:
        return X, y
    kept = rng.choice(len(y), count, replace=False)
    return X[kept], y[kept]


def learn_stationary(
    process: Process,
    X: Array,
    y: Array,
    rng: np.random.Generator,
    start: Array | None = None,
    tolerance: float = 0.02,
) -> Optimum:
    """The best θ from `start` and from afresh. Many runs begin from the fit of a third of them."""
    X, y = thinned(X, y, MOST_LEARNT, rng)
    if len(y) > FEW:
        if start is None:
            start = learn_stationary(process, *thinned(X, y, len(y) // 3, rng), rng).theta
        else:
            # A noise that has sunk to nothing never rises by descent, so a noisier start gets its chance.
            noisier = np.append(start[:-1], NOISE_START + 4)
            start = min(start, noisier, key=lambda theta: process.value(theta, X, y))
        return refine(process, X, y, start)
    rough = np.append(process.start[:-1] + 1.2, NOISE_START + 4)
    starts = [process.start, *([start] if start is not None else [rough] if len(y) <= _VERY_FEW else [])]
    optima = [process.learn(X, y, theta, tolerance=tolerance) for theta in starts]
    return min(optima, key=lambda optimum: optimum.value)


def refine(process: Process, X: Array, y: Array, start: Array) -> Optimum:
    """A few steps on many runs, where each is dear and the last small gains change no prediction."""
    return process.learn(X, y, start, steps=12, tolerance=len(y) / 200)
