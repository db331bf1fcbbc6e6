"""Heavy-tailed noise, as a mixture: a few runs are outliers, and say nothing of the response."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import betaln

from doe_engine.gp.arrays import Mask
from doe_engine.gp.gradients import STEP
from doe_engine.plugin import TARGET, Array, Belief, Posterior, Runs
from doe_engine.plugin.compose import AmendedBelief, Wrapper

RUNS_PER_OUTLIER = 20
"""The share of outliers has a beta prior with about this many sound runs for each."""


def outlier_cost(runs: Runs, outliers: Mask) -> float:
    """The negative log probability of this choice of outliers and of their results, which are Cauchy's.

    Each also gives back the constant ½ log 2π, which `Likelihood` leaves out of every other run's term.
    """
    y, count, sound = runs.y, int(outliers.sum()), runs.y[~outliers]
    choice = -betaln(count + 1, len(sound) + RUNS_PER_OUTLIER)
    if not count:
        return float(choice)
    scale = sound.std() or np.finfo(float).eps * (np.abs(y).max() or 1.0)
    tails = 2 * np.log(np.hypot(1, (y[outliers] - np.median(sound)) / scale)).sum()
    if runs.gradients is not None:  # An outlier's derivatives are as likely as any of the usual size.
        usual = STEP * np.sqrt(np.e * np.nanmean(runs.gradients**2)) or scale
        tails += (runs.observations[outliers] - 1).sum() * np.log(usual)
    return float(choice + tails + count * np.log(scale * np.sqrt(np.pi / 2)))


class WithOutliers(Wrapper):
    """A posterior of the sound runs, which doubts each outlier's surroundings up to the nearest sound run.

    From an exact solver, an outlier may be the only sign of a narrow feature, so the design looks beside it.
    """

    def __init__(self, base: Posterior, runs: Runs, outliers: Mask) -> None:
        super().__init__(base)
        self._outliers, self._centres = outliers, runs.X[outliers]
        belief = base.at(self._centres)
        self._residuals, self._variances = runs.y[outliers] - belief.mean, belief.variance + belief.noise
        # Where a run's variance is mostly noise, an outlier is most likely noise too.
        self._heights = self._residuals * belief.variance / self._variances
        self._radii = cdist(self._centres, runs.X[~outliers], "sqeuclidean").min(axis=1, keepdims=True)

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief, inside = self.base.at(X), np.maximum(self._radii - cdist(self._centres, X, "sqeuclidean"), 0)
        shapes = np.square(inside / np.maximum(self._radii, np.finfo(float).tiny))
        return AmendedBelief(belief, belief.mean, self._heights[:, None] * shapes)

    def leave_one_out(self) -> tuple[Array, Array]:
        table = np.empty((2, len(self._outliers)))
        table[:, ~self._outliers] = self.base.leave_one_out()
        table[:, self._outliers] = self._residuals, self._variances
        return table[0], table[1]
