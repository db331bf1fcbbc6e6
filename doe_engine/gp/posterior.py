"""Conditioning a process on any number of runs."""

from __future__ import annotations

from doe_engine.gp.arrays import Array, Mask
from doe_engine.gp.full_scale import FullScale
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.laplace import LaplaceKriging
from doe_engine.gp.process import Process

MOST_EXACT = 2000
"""The most runs that are conditioned on exactly, which takes a tenth of a second and 32 MB."""
RUNS_PER_PARAMETER = 20
"""With more, θ is so well known that its uncertainty would add a few percent to the variance."""


def condition(process: Process, theta: Array, X: Array, y: Array) -> Kriging | FullScale:
    """The posterior of a process at fixed θ: exact up to `MOST_EXACT` runs, and of linear cost beyond."""
    if len(y) <= MOST_EXACT:
        return Kriging(process, theta, X, y)
    return FullScale(process, theta, X, y, inducing=MOST_EXACT)


def marginalise(
    process: Process, theta: Array, X: Array, y: Array, held: Mask | None = None
) -> Kriging | FullScale:
    """The posterior about the most probable θ, with the uncertainty of all but the `held` parameters."""
    if len(y) > min(RUNS_PER_PARAMETER * len(theta), MOST_EXACT):
        return condition(process, theta, X, y)
    return LaplaceKriging(process, theta, X, y, held)
