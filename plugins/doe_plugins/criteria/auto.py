"""The default criterion."""

from __future__ import annotations

from typing import ClassVar

from doe_engine.plugin import CriterionPlugin
from doe_plugins.criteria.improvement import ExpectedImprovement
from doe_plugins.criteria.imse import Imse
from doe_plugins.criteria.match import Match
from doe_plugins.criteria.probability import Probability


class AutoCriterion(Imse):
    """The one that serves the campaign's goal: `imse`, `improvement`, `probability` or `match`."""

    name: ClassVar[str] = "auto"

    def serving(self, goal: str) -> CriterionPlugin:
        return next((kind() for kind in (ExpectedImprovement, Probability, Match) if kind.goal == goal), self)
