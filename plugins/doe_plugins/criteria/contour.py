"""Learning where an output crosses a threshold."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from pydantic import FiniteFloat

from doe_engine.gp.planes import unit_rise
from doe_engine.plugin import Array, Context, Posterior, Scorer
from doe_engine.plugin.derived import moments, predict
from doe_engine.plugin.terms import nearness
from doe_plugins.criteria.imse import variance_reduction
from doe_plugins.criteria.one_output import OneOutputCriterion

BAND = 0.25
"""The share of the nodes that are moved onto the predicted contour."""


def misplacement_reduction(posterior: Posterior, nodes: Array, density: Array) -> Scorer:
    """By how much a run lowers the mass on the wrong side of a contour, up to a factor.

    With `density` the mass that lies at the contour for each unit of the output, the misplaced mass is
    proportional to Σ density · s. A run lowers s by about its fall in variance over 2s.
    """
    return variance_reduction(posterior, nodes, density / np.sqrt(predict(posterior, nodes)[1]))


class Contour(OneOutputCriterion):
    """Learns where the output crosses a threshold."""

    name: ClassVar[str] = "contour"
    threshold: FiniteFloat
    """In the output's own units."""

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """Once the model is sure, no node lies within a deviation s of the contour.

        Those within ε of it are therefore moved onto it, where they stand for that band: they count with
        the variance s² + ε².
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
        density = nearness(mean - threshold, variance + near * band**2)
        return misplacement_reduction(posterior, nodes, context.weights * density)
