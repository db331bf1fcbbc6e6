"""The stationary fit from which the models with one plane start their search."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.kriging import Kriging
from doe_engine.gp.optimise import ROUGHLY
from doe_engine.gp.planes import plane_guesses
from doe_engine.gp.stationary import stationary_process
from doe_engine.plugin import Array

SEARCHED = 150
"""The search for a plane uses at most this many runs. The others only refine it."""


def first_look(
    profile: str, X: Array, y: Array, rng: np.random.Generator
) -> tuple[Array, list[tuple[Array, Array]]]:
    """log(1/ℓ) for each input, and guesses of the plane as (anchor, unit normal)."""
    process = stationary_process(profile, X.shape[1])
    theta = process.learn(X, y, process.start, tolerance=ROUGHLY).theta
    kriging = Kriging(process, theta, X, y)
    return process.prior.get(theta, "log_rate"), plane_guesses(
        lambda points: kriging.at(points).mean, X, y, rng
    )
