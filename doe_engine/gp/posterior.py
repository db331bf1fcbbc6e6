"""Conditioning a process on any number of runs."""

from __future__ import annotations

from doe_engine.gp.arrays import Array
from doe_engine.gp.full_scale import FullScale
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.process import Process

MOST_EXACT = 2000


def condition(process: Process, theta: Array, X: Array, y: Array) -> Kriging | FullScale:
    """The posterior of a process at fixed θ: exact up to `MOST_EXACT` runs, and of linear cost beyond."""
    if len(y) <= MOST_EXACT:
        return Kriging(process, theta, X, y)
    return FullScale(process, theta, X, y, anchors=MOST_EXACT)
