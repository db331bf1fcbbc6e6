"""Learning where an output crosses a threshold."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from pydantic import FiniteFloat

from doe_engine.gp.planes import unit_rise
from doe_engine.plugin import Array, Context, Posterior, Scorer
from doe_engine.plugin.derived import moments, predict
from doe_plugins.criteria.imse import variance_reduction
from doe_plugins.criteria.one_output import OneOutputCriterion

BAND = 0.25
"""The share of the nodes that are moved onto the predicted contour."""


class Contour(OneOutputCriterion):
    """Learns where the output crosses a threshold."""

    name: ClassVar[str] = "contour"
    threshold: FiniteFloat
    """In the output's own units."""

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """The fall in variance, weighted by φ((m − T)/w) / (w s).

        The volume on the wrong side of T is proportional to ∫ s φ((m − T)/s)/s, and a run lowers s by
        about its fall in variance over 2s, so w = s. Once s is small, no node lies within s of the contour.
        Those within ε of it are therefore moved onto it, where they stand for that band: w² = s² + ε².
        """
        threshold, nodes = context.encode(self.threshold), context.nodes.copy()

        def excess(X: Array) -> Array:
            return moments(posterior, X)[0] - threshold

        gap = abs(excess(nodes))
        band = np.quantile(gap, BAND)
        near = gap <= band
        for _ in range(2):
            X = nodes[near]
            nodes[near] = np.clip(X - excess(X)[:, None] * unit_rise(excess, X), 0, 1)
        mean, variance = predict(posterior, nodes)
        width = np.sqrt(variance + near * band**2)
        nearness = np.exp(-0.5 * ((mean - threshold) / width) ** 2) / width
        return variance_reduction(posterior, nodes, context.weights * nearness / np.sqrt(variance))
