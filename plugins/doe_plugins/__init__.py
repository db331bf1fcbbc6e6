"""The built-in plugins. They reach the engine through the same entry point and hooks as any other package."""

from collections.abc import Sequence

from doe_engine.plugin import CriterionPlugin, SurrogatePlugin, hookimpl
from doe_plugins.criteria.auto import AutoCriterion
from doe_plugins.criteria.imse import Imse
from doe_plugins.criteria.variance import Variance
from doe_plugins.surrogates.auto import AutoSurrogate
from doe_plugins.surrogates.stationary import Stationary


@hookimpl
def doe_surrogates() -> Sequence[type[SurrogatePlugin]]:
    return [
        AutoSurrogate,
        Stationary,
    ]


@hookimpl
def doe_criteria() -> Sequence[type[CriterionPlugin]]:
    return [
        AutoCriterion,
        Imse,
        Variance,
    ]
