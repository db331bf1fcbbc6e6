"""Expected improvement of one output, in a campaign whose goal is to learn."""

from __future__ import annotations

from typing import ClassVar

from doe_engine.plugin import Context, Posterior
from doe_engine.plugin.compose import Rescaled
from doe_engine.plugin.terms import Terms
from doe_plugins.criteria.improvement import ExpectedImprovement
from doe_plugins.criteria.one_output import OneOutputCriterion


class Minimize(OneOutputCriterion, ExpectedImprovement):
    """Seeks the output's lowest value, by expected improvement."""

    name: ClassVar[str] = "minimize"
    goal: ClassVar[str | None] = None
    negate: bool = False
    """Minimize the output's negative, and so seek its highest value."""

    def terms(self, posterior: Posterior, context: Context) -> Terms:
        return Terms.of(Rescaled(posterior, unit=-1 if self.negate else 1), context)
