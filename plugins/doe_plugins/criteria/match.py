"""Learning the simulator where the posterior of a calibration lies."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from doe_engine.plugin import Array, Context, CriterionPlugin, Posterior, Scorer
from doe_engine.plugin.terms import Terms, linearised
from doe_plugins.criteria.imse import variance_reduction


class Match(CriterionPlugin):
    """Narrows the model's share in the likelihood of measurements."""

    name: ClassVar[str] = "match"
    goal: ClassVar[str | None] = "match"

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """Σ over the latents and the posterior's draws of ρ² e/(1 + e).

        ρ² is the share of a latent's variance that the run removes, and e is that variance's size in the
        residuals, where the measurement's own is one. So a latent that the data hide counts for nothing.
        """
        quantity, nodes = Terms.of(posterior, context).quantity, context.nodes
        sizes = np.concatenate([np.vecdot(effects, effects) for *_, effects in linearised(quantity, nodes)])
        shares, scorers = np.nan_to_num(sizes / (1 + sizes)), []
        for group, latent in enumerate(quantity.distinct):
            weights = context.weights * shares[:, quantity.groups == group].sum(axis=1)
            belief = latent.at(nodes)
            scorers.append(variance_reduction(latent, nodes, weights / (belief.variance + belief.noise)))

        def gain(X: Array, source: int) -> Array:
            return np.asarray(np.sum([scorer(X, source) for scorer in scorers], axis=0))

        return gain
