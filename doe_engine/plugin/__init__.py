"""What a plugin is written against."""

from doe_engine.plugin.hooks import CriterionPlugin, SurrogatePlugin, hookimpl
from doe_engine.plugin.protocols import (
    TARGET,
    Array,
    Belief,
    Context,
    Data,
    Field,
    Findings,
    Front,
    Parameters,
    Posterior,
    Runs,
    Scorer,
)

__all__ = [
    "TARGET",
    "Array",
    "Belief",
    "Context",
    "CriterionPlugin",
    "Data",
    "Field",
    "Findings",
    "Front",
    "Parameters",
    "Posterior",
    "Runs",
    "Scorer",
    "SurrogatePlugin",
    "hookimpl",
]
