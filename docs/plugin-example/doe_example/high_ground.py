from typing import ClassVar

import numpy as np

from doe_engine.plugin import CriterionPlugin


class HighGround(CriterionPlugin):
    """Lowers the variance most where the output is high."""

    name: ClassVar[str] = "high_ground"
    preference: float = 1.0
    """How much more the high values count. Zero treats all alike."""

    def scorer(self, posterior, context):
        target = posterior.at(context.nodes)
        weights = context.weights * np.exp(self.preference * (target.mean - target.mean.max()))

        def gain(X, source):
            run = posterior.at(X, source)
            return weights @ target.covariance(run) ** 2 / (run.variance + run.noise)

        return gain
