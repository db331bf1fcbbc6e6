"""What a plugin is written against."""

from doe_engine.plugin.fields import FieldBelief, FieldData, FieldPosterior, FieldRuns
from doe_engine.plugin.hooks import CriterionPlugin, FieldPlugin, SurrogatePlugin, hookimpl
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
from doe_engine.plugin.quantity import Quantity

__all__ = [
    "TARGET",
    "Array",
    "Belief",
    "Context",
    "CriterionPlugin",
    "Data",
    "Field",
    "FieldBelief",
    "FieldData",
    "FieldPlugin",
    "FieldPosterior",
    "FieldRuns",
    "Findings",
    "Front",
    "Parameters",
    "Posterior",
    "Quantity",
    "Runs",
    "Scorer",
    "SurrogatePlugin",
    "hookimpl",
]
