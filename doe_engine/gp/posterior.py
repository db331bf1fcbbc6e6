"""Conditioning a process on any number of runs."""

from __future__ import annotations

from doe_engine.gp.arrays import Array
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.process import Process


def condition(process: Process, theta: Array, X: Array, y: Array) -> Kriging:
    """The posterior of a process at fixed θ."""
    return Kriging(process, theta, X, y)
