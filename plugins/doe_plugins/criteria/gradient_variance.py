"""Uncertainty about the squared slope ‖∇Z‖², which is large where the target is both steep and unknown."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from doe_engine.plugin import TARGET, Array, Context, CriterionPlugin, Posterior, Scorer
from doe_engine.plugin.derived import BLOCK, STEP, gradient, stencil

_MOST_POINTS = 6144  # In the nodes' stencils. Each node takes 2d, so many inputs leave room for fewer nodes.


def slope_variance(posterior: Posterior, X: Array) -> Array:
    """Var ‖∇Z(x)‖² = 4g′Sg + 2 tr S², where the gradient has mean g and covariance S."""
    g, S = gradient(posterior, X)
    variance: Array = 4 * np.einsum("mi,mij,mj->m", g, S, g) + 2 * np.einsum("mij,mij->m", S, S)
    return variance


def slope_variance_reduction(posterior: Posterior, nodes: Array, weights: Array) -> Scorer:
    """Σᵤ w(u) [4(g·a)² + 2‖a‖⁴], with g = ∇m(u) and a = ∇ᵤc(u, x)/√v(x).

    A run at x adds to g a standard normal multiple of a, and takes aa′ from S. This is the expected fall of
    the weighted `slope_variance` at the nodes.
    """
    dim = nodes.shape[1]

    def differences(values: Array) -> Array:
        """From values on stencils (q · 2 · d, m) to gradients (q, d, m)."""
        up, down = values.reshape(len(values) // (2 * dim), 2, dim, -1).swapaxes(0, 1)
        gradients: Array = (up - down) / (2 * STEP)
        return gradients

    size = max(1, BLOCK // dim)
    blocks = [slice(start, start + size) for start in range(0, len(nodes), size)]
    beliefs = [posterior.at(stencil(nodes[block])) for block in blocks]

    def gain(X: Array, source: int) -> Array:
        run, total = posterior.at(X, source), np.zeros(len(X))
        deviation = np.sqrt(run.variance + run.noise)
        for block, belief in zip(blocks, beliefs, strict=True):
            g, a = differences(belief.mean), differences(belief.covariance(run)) / deviation
            total += weights[block] @ (4 * (g.mT @ a)[:, 0] ** 2 + 2 * np.einsum("qdm,qdm->qm", a, a) ** 2)
        return total

    return gain


class GradientVariance(CriterionPlugin):
    """Runs where the target is steep and its slope is uncertain."""

    name: ClassVar[str] = "gradient_variance"
    integrated: bool = True
    """Score what a run teaches of slopes everywhere, or else the doubt about the slope at a target run."""

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        if not self.integrated:
            return lambda X, source: slope_variance(posterior, X) if source == TARGET else np.zeros(len(X))
        count, dim = context.nodes.shape
        # A fixed seed gives every run of a batch the same nodes.
        kept = np.random.default_rng(0).permutation(count)[: _MOST_POINTS // (2 * dim)]
        return slope_variance_reduction(
            posterior, context.nodes[kept], context.weights[kept] * count / len(kept)
        )
