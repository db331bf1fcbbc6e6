"""A campaign's outputs and expressions as the planner knows them: in the cube, and on the learnt scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from doe_engine.design.problem import Array, Output
from doe_engine.errors import DoeError, SpecError
from doe_engine.plugin.registry import Registry
from doe_engine.spec import outputs as declared
from doe_engine.spec.axes import Axes, shape_of
from doe_engine.spec.formulas import Formula
from doe_engine.spec.settings import Settings
from doe_engine.spec.terms import parse_term


def declaration(settings: Settings, name: str) -> declared.Output:
    """Of an output. Any other expression has the defaults."""
    return settings.outputs.get(name) or declared.Output(formula=name)


def axes_of(settings: Settings, name: str) -> Axes:
    """Of an output or an expression."""
    return settings.axes(name) if name in settings.outputs else formula_named(settings, name).axes


def measured_output(settings: Settings, registry: Registry, name: str) -> Output:
    output = settings.outputs[name]
    model = registry.field(output.model) if output.axes else None
    givers = sum(name in settings.gives(source) for source in settings.sources)
    if model and not model.takes(_coordinates(output.axes), givers):
        needs = ["a single axis with coordinates"] * model.curves_only + ["no cheap source"] * (
            not model.multi_source
        )
        raise DoeError(f"The model {model.name!r} needs {' and '.join(needs)}. Choose another, or `auto`.")
    return Output(name, output.encode_one, output.shape, _coordinates(output.axes), model)


def formula_output(settings: Settings, name: str) -> Output:
    """For a declared formula's name, or for any expression of the inputs and the learnt outputs."""
    formula = formula_named(settings, name)
    return Output(
        name,
        declaration(settings, name).encode_one,
        shape_of(formula.axes),
        _coordinates(formula.axes),
        formula=partial(evaluate, settings, formula),
        parts=formula.outputs,
    )


def formula_named(settings: Settings, name: str) -> Formula:
    try:
        return parse_term(settings, name, ())
    except SpecError as error:
        raise DoeError(error.problem) from None


def _coordinates(axes: Axes) -> tuple[Array | None, ...]:
    """Those of a log-scale axis are its logarithms, in which its steps are even."""
    return tuple(
        (np.log(axis.labels) if axis.logarithmic else axis.labels) if axis.ordered else None
        for axis in axes.values()
    )


def evaluate(settings: Settings, formula: Formula, X: Array, parts: Sequence[Array]) -> Array:
    """From points of the cube and its parts to its flattened values, all on their learnt scales."""
    values = settings.space.columns(settings.space.invert(X)) if formula.inputs else {}
    with np.errstate(over="ignore"):
        for name, part in zip(formula.outputs, parts, strict=True):
            output = settings.outputs[name]
            values[name] = output.decode(part).reshape(part.shape[:-1] + output.shape)
    found, shape = formula.evaluate(values), shape_of(formula.axes)
    flat = found.reshape(*found.shape[: found.ndim - len(shape)], math.prod(shape))
    return declaration(settings, formula.name).encode(flat)
