"""The fall in integrated variance."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from doe_engine.plugin import Array, Context, CriterionPlugin, Posterior, Scorer


def variance_reduction(posterior: Posterior, nodes: Array, weights: Array) -> Scorer:
    """Σᵤ w(u) c(u, x)²/v(x): by how much a run at x lowers the target's weighted variance at the nodes."""
    target = posterior.at(nodes)

    def gain(X: Array, source: int) -> Array:
        run = posterior.at(X, source)
        covariance = target.covariance(run)
        return weights @ (covariance * covariance) / (run.variance + run.noise)

    return gain


class Imse(CriterionPlugin):
    """Lowers the target's variance, averaged over the domain."""

    name: ClassVar[str] = "imse"

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """A run gives all that a curve or a formula is made of, so the falls of its latents add up."""
        nodes, weights = context.nodes, context.weights
        if not context.outputs or len((quantity := context.quantity(context.output)).latents) < 2:
            return variance_reduction(posterior, nodes, weights)
        parts = quantity.sensitivities(nodes)
        whole = weights @ sum(factors * latent.at(nodes).variance for latent, factors in parts)
        # The posterior has a spread of one, by which several outputs compare.
        unit = weights @ posterior.at(nodes).variance / (whole or 1)
        gains = [variance_reduction(latent, nodes, unit * weights * factors) for latent, factors in parts]
        return lambda X, source: np.sum([gain(X, source) for gain in gains], axis=0)
