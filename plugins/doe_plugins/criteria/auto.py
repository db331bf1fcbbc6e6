"""The default criterion."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from doe_engine.plugin import TARGET, Array, Context, CriterionPlugin, Posterior, Scorer
from doe_plugins.criteria.imse import variance_reduction

AUDIT_EVERY = 6
"""One target run in this many goes where runs are scarce, whatever the model believes."""


class AutoCriterion(CriterionPlugin):
    """Lowers the target's variance over the domain, and now and then checks where the model feels sure."""

    name: ClassVar[str] = "auto"

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        gain = variance_reduction(posterior, context.nodes, context.weights)
        runs = np.concatenate([context.runs.X, context.pending])
        if len(runs) % AUDIT_EVERY:
            return gain

        # A model that is wrongly sure never asks for the run that would show it, so the variance has no say.
        gaps = cdist(context.nodes, runs, "sqeuclidean").min(axis=1)

        def closing(X: Array) -> Array:
            """The fall in the mean squared distance from a point of the domain to its nearest run."""
            fall = np.maximum(gaps[:, None] - cdist(context.nodes, X, "sqeuclidean"), 0)
            return np.asarray(context.weights @ fall)

        # It is given the worth of an ordinary run of the target, which keeps the choice of source fair.
        some = context.nodes[:: 1 + len(context.nodes) // 48]
        worth = gain(some, TARGET).max() / (closing(some).max() + 1e-300)
        return lambda X, source: worth * closing(X) if source == TARGET else gain(X, source)
