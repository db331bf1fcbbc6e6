"""Inputs side by side, with no constraints: from values to the user's columns and to the cube, and back.

`values` has shape (m, inputs), with a choice as its position and NaN for an input that a point lacks.
`cube` has shape (m, dim).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from doe_engine.errors import SpecError
from doe_engine.spec.clauses import Clause, Presence, parse_clause
from doe_engine.spec.columns import Array, Column
from doe_engine.spec.expressions import Scope, Values
from doe_engine.spec.inputs import Constant, Input, options_of

LARGEST_GRID = 20_000
"""A domain of up to this many points is listed, so that each is asked for at most once."""


class Coordinates:
    def __init__(self, inputs: Mapping[str, Input]) -> None:
        self.inputs = dict(inputs)
        self.names = tuple(inputs)
        self.varying = tuple(name for name, kind in inputs.items() if not isinstance(kind, Constant))
        edges = list(accumulate((kind.width for kind in inputs.values()), initial=0))
        self.slices = {name: slice(*edge) for name, edge in zip(inputs, pairwise(edges), strict=True)}
        """Each input's columns in the cube."""
        self.dim = edges[-1]
        self.conditions = _conditions(self.inputs)
        """By input that has a `when`. Each uses only those before it, and inputs that always exist."""
        self.in_order = (*(name for name in inputs if name not in self.conditions), *self.conditions)
        """The names, each after those that decide whether it exists."""

    def presence(self, columns: Values) -> Presence:
        """For each input that has a `when`, where that holds. It never converts the columns."""
        present: dict[str, Column] = {}
        for name, condition in self.conditions.items():
            present[name] = condition.holds(columns, present, waived=False)
        return present

    def existing(self, values: Array) -> Column:
        """Which of these values belong to an input that exists there, shape (m, inputs)."""
        exists = np.ones(values.shape, dtype=bool)
        for name, present in self.presence(self.columns(values)).items() if self.conditions else ():
            exists[:, self.names.index(name)] = present
        return exists

    def masked(self, values: Array) -> Array:
        """With NaN for the inputs that do not exist."""
        return np.where(self.existing(values), values, np.nan) if self.conditions else values

    def columns(self, values: Array) -> dict[str, Column]:
        """Each input as the user knows it. Where it is absent, a number is NaN and a choice is None."""
        gaps, columns = np.isnan(values.sum(axis=0)).tolist(), {}
        for j, (name, kind) in enumerate(self.inputs.items()):
            if not gaps[j]:
                columns[name] = kind.cells(values[:, j])
            elif options_of(kind):
                columns[name] = np.where(
                    np.isnan(values[:, j]), None, kind.cells(np.nan_to_num(values[:, j]))
                )  # type: ignore[call-overload]
            else:
                columns[name] = values[:, j]
        return columns

    def point(self, row: Array) -> dict[str, Any]:
        """One row of values as a simulator's arguments, without the absent inputs."""
        columns = zip(self.columns(row[None]).items(), row, strict=True)
        return {name: column.tolist()[0] for (name, column), value in columns if not math.isnan(value)}

    def encode(self, values: Array) -> Array:
        """From values to the cube. All points that lack an input agree in its columns."""
        cube, absent = np.empty((len(values), self.dim)), np.isnan(values)
        for j, (name, kind) in enumerate(self.inputs.items()):
            cube[:, self.slices[name]] = kind.encode(np.where(absent[:, j], kind.bounds[0], values[:, j]))
            cube[absent[:, j], self.slices[name]] = kind.vacant
        return cube

    def unmasked(self, cube: Array) -> Array:
        """From the cube to values within the bounds, with one for every input whether or not it exists."""
        return np.column_stack(
            [kind.decode(cube[:, self.slices[name]]) for name, kind in self.inputs.items()]
        )

    def quantiles(self, shares: Array) -> Array:
        """Likewise, from a share for each varying input."""
        given = dict(zip(self.varying, shares.T, strict=True))
        nothing = np.zeros(len(shares))
        return np.column_stack(
            [kind.quantile(given.get(name, nothing)) for name, kind in self.inputs.items()]
        )

    def grid(self) -> Array | None:
        """Every combination of values, where they are few enough to list."""
        if math.prod(kind.count for kind in self.inputs.values()) > LARGEST_GRID:
            return None
        values = np.empty((1, 0))
        for kind in self.inputs.values():
            levels = kind.levels()
            values = np.column_stack([values.repeat(len(levels), axis=0), np.tile(levels, len(values))])
        return values


def _conditions(inputs: dict[str, Input]) -> dict[str, Clause]:
    scope = Scope(inputs)
    found = {
        name: parse_clause(kind.when, scope, ("inputs", name, "when"))
        for name, kind in inputs.items()
        if kind.when is not None
    }
    try:
        order = list(TopologicalSorter({name: clause.names for name, clause in found.items()}).static_order())
    except CycleError as error:
        circle = error.args[1]
        raise SpecError(
            ("inputs", circle[0], "when"), f"An input cannot depend on itself: {' → '.join(circle)}."
        ) from None
    return {name: found[name] for name in order if name in found}
