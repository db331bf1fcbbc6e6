"""Expected improvement (Jones, Schonlau and Welch 1998), of an optimum or of a front's hypervolume."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from doe_engine.plugin import TARGET, Array, Context, CriterionPlugin, Posterior, Scorer
from doe_engine.plugin.improvement import Improvement
from doe_engine.plugin.terms import Terms

HINTS = 96
"""The best contenders. The later runs of a batch are chosen among them too."""
BOLDNESS = 1, 1 / 16
"""Of alternate runs for one objective. The answer is a run, and expected improvement alone explores every
basin before it makes the run at the bottom of the best one."""


class ExpectedImprovement(CriterionPlugin):
    """Seeks the best allowed run, or the trade-off between objectives."""

    name: ClassVar[str] = "improvement"
    goal: ClassVar[str | None] = "optimum"

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """The improvement, times the share of the variance at its point that a run would remove."""
        terms = self.terms(posterior, context)
        improvement, latents = _improvement(terms, context), terms.quantity.distinct

        def gain(X: Array, source: int) -> Array:
            removed: Array = np.mean([_removed(latent, X, source) for latent in latents], axis=0)
            return improvement(X) * removed

        return gain

    def hints(self, posterior: Posterior, context: Context) -> Array:
        improvement = _improvement(self.terms(posterior, context), context)
        return improvement.contenders(context.nodes, np.random.default_rng(len(context.runs.y)))[:HINTS]

    def terms(self, posterior: Posterior, context: Context) -> Terms:
        return Terms.of(posterior, context)


def _improvement(terms: Terms, context: Context) -> Improvement:
    turn = (len(context.runs.y) + len(context.pending)) % len(BOLDNESS) if terms.objectives == 1 else 0
    return Improvement(terms, context.pending, BOLDNESS[turn])


def _removed(latent: Posterior, X: Array, source: int) -> Array:
    target = latent.at(X)
    if source == TARGET:
        return target.variance / (target.variance + target.noise)
    run = latent.at(X, source)
    shared = target.covariance(run).diagonal()
    return np.minimum(shared**2 / (run.variance + run.noise) / (target.variance + np.finfo(float).tiny), 1)
