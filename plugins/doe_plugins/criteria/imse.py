"""The fall in integrated variance."""

from __future__ import annotations

from typing import ClassVar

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
        return variance_reduction(posterior, context.nodes, context.weights)
