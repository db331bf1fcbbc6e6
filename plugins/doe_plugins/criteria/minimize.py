"""Expected improvement (Jones, Schonlau and Welch 1998)."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from scipy import optimize
from scipy.special import ndtr

from doe_engine.plugin import TARGET, Array, Context, Posterior, Scorer
from doe_engine.plugin.derived import STEP, moments, stencil
from doe_plugins.criteria.one_output import OneOutputCriterion

DESCENTS = 2
"""From so many of the best runs."""
RADII = np.geomspace(1e-3, 0.2, 64)
"""Of the points scattered around the ends of the descents."""


class Minimize(OneOutputCriterion):
    """Seeks the output's lowest value, by expected improvement."""

    name: ClassVar[str] = "minimize"
    negate: bool = False
    """Minimize the output's negative, and so seek its highest value."""

    @property
    def _sign(self) -> int:
        return -1 if self.negate else 1

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """s (zΦ(z) + φ(z)) with z = (best − m)/s, times the share of s² that the run would remove."""
        # The mean stands for each result: a noisy one may be low by luck, and a pending one is not known.
        known = np.concatenate([context.runs.X, context.pending])
        best = np.min(self._sign * moments(posterior, known)[0])

        def gain(X: Array, source: int) -> Array:
            target = posterior.at(X)
            run = target if source == TARGET else posterior.at(X, source)
            shared = target.variance if source == TARGET else target.covariance(run).diagonal()
            variance = np.maximum(target.variance, 1e-100)
            z = (best - self._sign * target.mean) / np.sqrt(variance)
            improvement = np.sqrt(variance) * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
            removed = np.minimum(shared**2 / (run.variance + run.noise) / variance, 1)
            return np.asarray(np.maximum(improvement, 0) * removed)

        return gain

    def hints(self, posterior: Posterior, context: Context) -> Array:
        """The gain gathers in ever narrower peaks at the mean's local minima."""
        X, y = context.runs
        lowest = np.array([self._descend(posterior, x) for x in X[np.argsort(self._sign * y)[:DESCENTS]]])
        steps = RADII[:, None] * np.random.default_rng(len(y)).standard_normal((len(RADII), X.shape[1]))
        return np.concatenate([lowest, np.resize(lowest, steps.shape) + steps])

    def _descend(self, posterior: Posterior, start: Array) -> Array:
        def mean_and_slope(x: Array) -> tuple[float, Array]:
            mean = self._sign * posterior.at(np.vstack([x, stencil(x[None])])).mean
            up, down = mean[1:].reshape(2, -1)
            return mean[0], (up - down) / (2 * STEP)

        bounds = optimize.Bounds(0, 1)
        found = optimize.minimize(
            mean_and_slope, start.clip(0, 1), jac=True, bounds=bounds, options={"maxiter": 15}
        )
        return np.asarray(found.x)
