"""Learning the boundary of an event, where the inputs are likely to lie."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from doe_engine.plugin import Array, Context, CriterionPlugin, Posterior, Scorer
from doe_plugins.criteria.contour import misplacement_reduction


class Probability(CriterionPlugin):
    """Narrows the probability of an event."""

    name: ClassVar[str] = "probability"
    goal: ClassVar[str | None] = "probability"

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """The share that a run removes of the probability's variance, plus that of the misplaced probability.

        To first order the probability is w′Z, for the margin Z at the nodes. Errors of either sign cancel in
        that, as they do in the answer. The second share guards against trusting the model that they do.
        """
        weights, target = context.weights, posterior.at(context.nodes)
        misplacement = misplacement_reduction(posterior, context.nodes, weights)
        variance = abs(weights @ target.covariance(target) @ weights) + np.finfo(float).tiny
        misplaced = weights @ np.sqrt(target.variance + target.noise) + np.finfo(float).tiny

        def gain(X: Array, source: int) -> Array:
            run = posterior.at(X, source)
            fall = (weights @ target.covariance(run)) ** 2 / (run.variance + run.noise)
            return np.asarray(fall / variance + misplacement(X, source) / misplaced)

        return gain
