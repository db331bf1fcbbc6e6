"""Choosing the reported derivatives to learn from: not too many, and none that contradict the results."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from doe_engine.gp.laplace import LaplaceKriging
from doe_engine.gp.process import is_flat
from doe_engine.gp.stationary import FEW, learn_stationary, stationary_process
from doe_engine.plugin import Runs
from doe_engine.plugin.derived import gradient

_SURE = 3.0  # Standard errors.
_FACTOR = 2.0  # A smooth fit understates true slopes by up to about this much, and units differ by more.


def contradicted(runs: Runs, rng: np.random.Generator) -> list[int]:
    """The inputs whose derivatives g are not those, m, that kriging finds from the results alone.

    The slope of g on m should be one. Its variance counts the scatter about that line, and kriging's doubt of
    m, whose errors at neighbouring runs go together.
    """
    if runs.gradients is None:
        return []
    X, y = runs = runs.thinned(FEW, rng)
    if runs.gradients is None or len(y) <= X.shape[1] + 1 or is_flat(y):
        return []
    process = stationary_process("matern52", X.shape[1]).given(y, runs.noise)
    means, covariances = gradient(
        LaplaceKriging(process, learn_stationary(process, X, y, rng).theta, X, y), X
    )
    found = []
    for column, given in enumerate(np.isfinite(runs.gradients).T):
        g, m, doubt = runs.gradients[given, column], means[given, column], covariances[given, column, column]
        if given.sum() > 2 and m.any():
            slope = g @ m / (m @ m)
            # Taking √n of the runs' errors as independent lies midway between all and one.
            variance = (m * m @ (g - slope * m) ** 2 + np.sqrt(len(m)) * (m * m @ doubt)) / (m @ m) ** 2
            if (slope - 1) ** 2 > _SURE**2 * variance and not 1 / _FACTOR < slope < _FACTOR:
                found.append(column)
    return found


def without(runs: Runs, inputs: Sequence[int]) -> Runs:
    """The runs, less their derivatives by these inputs."""
    if runs.gradients is None or not inputs:
        return runs
    return runs.with_gradients(np.where(np.isin(np.arange(runs.X.shape[1]), inputs), np.nan, runs.gradients))


def limited(runs: Runs, most: int) -> Runs:
    """With only as many derivatives as keep the observations to `most`. The same runs keep the same ones."""
    if runs.gradients is None:
        return runs
    given = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(runs.gradients)))
    gradients = runs.gradients.copy()
    gradients.flat[given[max(most - len(runs.y), 0) :]] = np.nan
    return runs.with_gradients(gradients)
