"""Learning where an output crosses a threshold."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from pydantic import FiniteFloat

from doe_engine.plugin import Context, Posterior, Scorer
from doe_plugins.criteria.imse import variance_reduction
from doe_plugins.criteria.one_output import OneOutputCriterion

BAND = 0.03
"""The share of the nodes that count as lying on the contour, however sure the model is of them."""


class Contour(OneOutputCriterion):
    """Learns where the output crosses a threshold."""

    name: ClassVar[str] = "contour"
    threshold: FiniteFloat
    """In the output's own units."""

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """The fall in variance, weighted by φ((m − T)/w) / (w s), with w² = s² + ε².

        The volume on the wrong side of T is proportional to ∫ s φ((m − T)/s)/s, and a run lowers s by
        about its fall in variance over 2s. Once s is small, no node lies within s of the contour, so
        ε keeps the band wide enough to hold some.
        """
        belief = posterior.at(context.nodes)
        gap, variance = abs(belief.mean - context.encode(self.threshold)), belief.variance + belief.noise
        width = np.sqrt(variance + np.quantile(gap, BAND) ** 2)
        nearness = np.exp(-0.5 * (gap / width) ** 2) / width
        return variance_reduction(posterior, context.nodes, context.weights * nearness / np.sqrt(variance))
