"""The inputs together: from the user's tables to values, and from values to the unit cube and back.

`values` has shape (m, inputs), with a choice as its position. `cube` has shape (m, dim).
"""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from doe_engine.errors import DoeError, SpecError
from doe_engine.spec import limits
from doe_engine.spec.columns import Array, Column, columns_by_name, flattened, ordered_columns, require
from doe_engine.spec.expressions import Condition, Scope
from doe_engine.spec.inputs import Constant, Continuous, Input

logger = logging.getLogger(__name__)

LARGEST_GRID = 20_000
"""A domain of up to this many points is listed, so that each is asked for at most once."""


class Space:
    """The points that may be run."""

    def __init__(self, inputs: Mapping[str, Input], constraints: Sequence[str] = (), candidates: Any = None):
        self.inputs = dict(inputs)
        self.names = tuple(inputs)
        self.varying = tuple(name for name, kind in inputs.items() if not isinstance(kind, Constant))
        if not self.varying:
            raise SpecError(("inputs",), "Every input is constant. Give at least one a range or choices.")
        edges = list(accumulate((kind.width for kind in inputs.values()), initial=0))
        self.slices = {name: slice(*edge) for name, edge in zip(inputs, pairwise(edges), strict=True)}
        """Each input's columns in the cube."""
        self.dim = edges[-1]
        scope = Scope(self.inputs)
        self.constraints = [
            Condition(text, scope, ("constraints", position)) for position, text in enumerate(constraints)
        ]
        self.candidates = None if candidates is None else self._read_candidates(candidates)

    def values(self, table: Any) -> Array:
        """Check a user's array or named columns. Constants may be left out."""
        columns = columns_by_name(table, self.names) or ordered_columns(table, self.names, self.varying)
        if missing := [name for name in self.varying if name not in columns]:
            raise DoeError(f"There is no column {missing[0]!r}, only {', '.join(columns)}. Give every input.")
        columns = flattened(columns, self.names)
        values = np.empty((len(columns[self.varying[0]]), len(self.names)))
        for position, (name, kind) in enumerate(self.inputs.items()):
            if name in columns:
                values[:, position] = kind.values(name, columns[name])
            else:
                values[:, position] = kind.decode(np.empty((1, 0)))
        return values

    def with_former(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The columns of runs, in which an input that is left out takes the value that it `was`."""
        former = {
            name: self.inputs[name].was
            for name in self.varying
            if name not in columns and self.inputs[name].was is not None
        }
        for name, value in former.items():
            logger.warning(
                "These runs have no column for %s, so they take the value that it was, %r.", name, value
            )
        return {**columns, **former}

    def breaches(self, values: Array) -> dict[str, NDArray[np.bool_]]:
        """By each bound or constraint that is broken, in words, the rows that break it."""
        broken = {
            f"the bounds of {name}, {kind.low:g} to {kind.high:g}": (column < kind.low) | (column > kind.high)
            for column, (name, kind) in zip(values.T, self.inputs.items(), strict=True)
            if isinstance(kind, Continuous)
        }
        columns = self.columns(values)
        for constraint in self.constraints:
            broken[f"the constraint {constraint.text!r}"] = ~np.broadcast_to(
                constraint.holds(columns), len(values)
            )
        return {rule: rows for rule, rows in broken.items() if rows.any()}

    def contains(self, values: Array) -> NDArray[np.bool_]:
        """Which rows lie within the bounds and meet the constraints."""
        allowed = np.ones(len(values), dtype=bool)
        for broken in self.breaches(values).values():
            allowed &= ~broken
        return allowed

    def columns(self, values: Array) -> dict[str, Column]:
        """Each input as the user knows it."""
        return {name: kind.cells(values[:, j]) for j, (name, kind) in enumerate(self.inputs.items())}

    def point(self, row: Array) -> dict[str, Any]:
        """One row of values as a simulator's arguments."""
        return {name: column.tolist()[0] for name, column in self.columns(row[None]).items()}

    def encode(self, values: Array) -> Array:
        """From values to the cube."""
        return np.hstack([kind.encode(values[:, j]) for j, kind in enumerate(self.inputs.values())])

    def decode(self, cube: Array) -> Array:
        """From the cube to values within the bounds."""
        return np.column_stack(
            [kind.decode(cube[:, self.slices[name]]) for name, kind in self.inputs.items()]
        )

    def exact(self, cube: Array) -> Array:
        """Like `decode`, but where the points are listed, the nearest with every digit that it was given."""
        if self._listed is None or self.finite is None:
            return self.decode(cube)
        return self._listed[[int(abs(self.finite - point).sum(axis=1).argmin()) for point in cube]]

    def from_uniform(self, shares: Array) -> Array:
        """From a number in [0, 1] for each varying input, (m, varying), to points of the cube.

        Independent uniform numbers give points that follow the inputs' distributions. Those of them that
        `allows` accepts follow the domain's.
        """
        given = dict(zip(self.varying, shares.T, strict=True))
        return np.hstack(
            [self.inputs[name].encode(self.inputs[name].quantile(given[name])) for name in given]
        )

    def from_normal(self, scores: Array) -> Array:
        """Like `from_uniform`, for independent standard normal variables."""
        return self.from_uniform(ndtr(scores))

    def to_normal(self, X: Array) -> Array:
        """The inverse of `from_normal`, shape (m, varying)."""
        values = dict(zip(self.names, self.decode(X).T, strict=True))
        shares = np.column_stack([self.inputs[name].share(values[name]) for name in self.varying])
        return np.asarray(ndtri(shares.clip(np.finfo(float).eps, 1 - np.finfo(float).eps)))

    def log_density(self, X: Array) -> Array:
        """Of the domain's distribution over the cube, up to a constant: −inf where no run is allowed."""
        parts = [
            kind.log_density(column)
            for kind, column in zip(self.inputs.values(), self.decode(X).T, strict=True)
        ]
        return np.where(np.all((X >= 0) & (X <= 1), axis=1) & self.allows(X), np.sum(parts, axis=0), -np.inf)

    def snap(self, X: Array) -> Array:
        """Move points of the cube to whole integers and single choices."""
        snapped = X.copy()
        for name, kind in self.inputs.items():
            if kind.count < math.inf:
                snapped[:, self.slices[name]] = kind.encode(kind.decode(X[:, self.slices[name]]))
        return snapped

    def allows(self, X: Array) -> NDArray[np.bool_]:
        """Which points of the cube meet the constraints."""
        return self._meet(self.decode(X)) if self.constraints else np.ones(len(X), dtype=bool)

    @cached_property
    def finite(self) -> Array | None:
        """Every allowed point in the cube, where they are candidates or a small grid."""
        return None if self._listed is None else self.encode(self._listed)

    @cached_property
    def _listed(self) -> Array | None:
        if self.candidates is not None:
            values = np.unique(self.candidates, axis=0)
        elif math.prod(kind.count for kind in self.inputs.values()) <= LARGEST_GRID:
            values = np.empty((1, 0))
            for kind in self.inputs.values():
                levels = kind.levels()
                values = np.column_stack([values.repeat(len(levels), axis=0), np.tile(levels, len(values))])
        else:
            return None
        return values[self._meet(values)]

    def _meet(self, values: Array) -> NDArray[np.bool_]:
        columns = self.columns(values)
        allowed = np.ones(len(values), dtype=bool)
        for constraint in self.constraints:
            allowed &= constraint.holds(columns)
        return allowed

    def _read_candidates(self, table: Any) -> Array:
        try:
            values = self.values(table)
            for column, (name, kind) in zip(values.T, self.inputs.items(), strict=True):
                if isinstance(kind, Continuous):
                    inside = (kind.low <= column) & (column <= kind.high)
                    require(inside, name, column, f"a value within the bounds {kind.low} and {kind.high}")
        except DoeError as error:
            raise SpecError(("candidates",), str(error)) from None
        if not 0 < len(values) <= limits.CANDIDATES:
            raise SpecError(("candidates",), f"Give 1 to {limits.CANDIDATES:,} rows, not {len(values):,}.")
        if not self._meet(values).any():
            raise SpecError(("candidates",), "No row meets the constraints. Loosen them, or give other rows.")
        return values
