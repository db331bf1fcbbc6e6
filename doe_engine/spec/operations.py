"""What expressions do with arrays whose last dimensions are named axes."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.spec.axes import END_SLACK, Axes, interpolate, require_size

ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
COMPARISONS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
FUNCTIONS = {name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan")}
EXTREMES = {"min": np.minimum, "max": np.maximum}
REDUCTIONS = ("min", "max", "mean", "sum", "integral")


class Term(NamedTuple):
    """Values of shape (..., *axes)."""

    values: Any
    axes: Axes


def apply(function: Callable[..., Any], *terms: Term) -> Term:
    """A function entry by entry. Axes of one name are matched, and the others are crossed."""
    axes = {name: axis for term in terms for name, axis in term.axes.items()}
    if not axes:
        return Term(function(*[term.values for term in terms]), {})
    require_size(axes, ())
    return Term(function(*[_aligned(term, list(axes)) for term in terms]), axes)


def fold(function: Callable[..., Any], *terms: Term) -> Term:
    """A function of two terms, over any number of them."""
    return reduce(lambda left, right: apply(function, left, right), terms)


def count_nonzero(*terms: Term) -> Term:
    """How many of the terms are not zero."""
    return fold(np.add, *(apply(lambda values: np.where(abs(values) > 0, 1.0, 0.0), term) for term in terms))


def reduced(how: str, over: str | None, term: Term) -> Term:
    """One of `REDUCTIONS` along an axis, or along all. A missing entry leaves the result missing."""
    if not term.axes:
        raise DoeError(f"{how} of one argument needs an output that has axes.")
    for name in [over] if over else list(term.axes):
        position, rest = _without(term, name)
        if how != "integral":
            values = getattr(np, how)(term.values, axis=position)
        elif term.axes[name].ordered:
            widths = abs(np.diff(term.axes[name].labels))
            trapezoid = (np.append(widths, 0) + np.append(0, widths)) / 2
            values = np.moveaxis(term.values, position, -1) @ trapezoid
        else:
            raise DoeError(f"The axis {name!r} has no coordinates to integrate over. Use sum.")
        term = Term(values, rest)
    return term


def picked(places: dict[str, Any], term: Term) -> Term:
    """The values at a member, or at a coordinate, which may lie between two entries."""
    for name, place in places.items():
        position, rest = _without(term, name)
        labels = term.axes[name].labels
        if not term.axes[name].ordered:
            if not len(found := np.flatnonzero(labels == place)):
                raise DoeError(f"{name} has no member {place!r}. They go from {labels[0]} to {labels[-1]}.")
            term = Term(np.take(term.values, found[0], axis=position), rest)
            continue
        slack = END_SLACK * abs(np.diff(labels)).min()
        if isinstance(place, str) or not labels.min() - slack <= place <= labels.max() + slack:
            raise DoeError(f"{name} goes from {labels[0]:g} to {labels[-1]:g}, and {place!r} is not on it.")
        values = interpolate(term.values, labels, np.array([float(place)]), position, slack)
        term = Term(values.squeeze(position), rest)
    return term


def _without(term: Term, name: str) -> tuple[int, Axes]:
    """An axis's position from the end, and the other axes."""
    if name not in term.axes:
        raise DoeError(unknown("axis", name, term.axes) if term.axes else f"There is no axis {name!r} here.")
    rest = {other: axis for other, axis in term.axes.items() if other != name}
    return list(term.axes).index(name) - len(term.axes), rest


def _aligned(term: Term, names: list[str]) -> Any:
    own = [*term.axes, *(name for name in names if name not in term.axes)]
    values = np.expand_dims(term.values, tuple(range(len(term.axes) - len(own), 0)))
    return np.moveaxis(values, range(-len(own), 0), [names.index(name) - len(own) for name in own])
