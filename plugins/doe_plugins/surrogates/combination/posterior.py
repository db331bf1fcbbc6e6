"""The combination's posterior, whose cross-validation also doubts the plane."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from doe_engine.gp.posterior import condition
from doe_engine.plugin import TARGET, Array, Belief, Findings, Front, Runs
from doe_plugins.surrogates.combination.search import centred
from doe_plugins.surrogates.combination.sides import Plane, two_sided

_HOLDING = 200  # The runs nearest to the plane, which alone decide where it lies.


class Combined:
    def __init__(self, profile: str, separate_means: bool, plane: Plane, theta: Array, runs: Runs) -> None:
        self._profile, self._plane, self._theta, self._runs = profile, plane, theta, runs
        self._base = condition(
            two_sided(profile, plane, separate_means and plane.divides(runs.X)), theta, *runs
        )

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        return self._base.at(X)

    def leave_one_out(self) -> tuple[Array, Array]:
        """A run that the plane would cross without it is predicted from the other side."""
        return self._left_out

    def findings(self) -> Findings:
        if not self._plane.divides(self._runs.X):
            return Findings("One stationary process, as no plane divides the runs to advantage.")
        # The runs tell only that the jump lies in the gap between them.
        gap = max(float(np.abs(self._plane.height(self._runs.X)).min()), 1e-6)
        summary = f"Two independent processes with the {self._profile} profile, on either side of a plane."
        return Findings(summary, (Front("jump", lambda X: self._plane.height(X) / gap),))

    @cached_property
    def _left_out(self) -> tuple[Array, Array]:
        (X, y), dim = self._runs, len(self._plane.normal)
        residuals, variances = np.array(self._base.leave_one_out())
        above, near = self._plane.above(X), self._plane.nearest(X, _HOLDING)
        # At most d + 1 runs hold the plane of widest margin in place.
        crossed = [
            row
            for row in near[: dim + 1]
            if centred(self._plane, X[near[near != row]]).above(X[row]) != above[row]
        ]
        for side in (False, True):
            if rows := [row for row in crossed if above[row] != side]:
                alone = two_sided(self._profile, Plane.beyond(dim, above=side), separate_means=False)
                belief = condition(alone, self._theta, X[above == side], y[above == side]).at(X[rows])
                residuals[rows], variances[rows] = y[rows] - belief.mean, belief.variance + belief.noise
        return residuals, variances
