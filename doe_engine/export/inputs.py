"""The inputs as an export takes them: one number for each, in the user's units and order.

A choice among numbers is the number itself, and any other choice is its position among the options, from 0.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from doe_engine.export.tracing import Traced
from doe_engine.gp.arrays import Array
from doe_engine.spec.inputs import Choices, Constant, Input, options_of
from doe_engine.spec.space import Space


def codes(kind: Input) -> Array | None:
    """The number that stands for each option, or None for an input that has no options."""
    if (options := options_of(kind)) is None:
        return None
    by_position = any(isinstance(option, str) for option in options)
    return np.array(range(len(options)) if by_position else options, dtype=np.float64)


def coded(space: Space, values: Array) -> Array:
    """From the space's own values (m, inputs), in which every choice is a position."""
    columns = zip(values.T, map(codes, space.inputs.values()), strict=True)
    return np.column_stack(
        [column if known is None else known[np.nan_to_num(column).astype(int)] for column, known in columns]
    )


class TracedInputs:
    """The graph's input, and what follows from it alone."""

    def __init__(self, space: Space) -> None:
        given = Traced.of("input", (1, len(space.names)), ())
        numbers = {name: given[:, position] for position, name in enumerate(space.names)}
        columns = {name: _as_column(kind, numbers[name]) for name, kind in space.inputs.items()}
        self.present = space.presence(columns)
        """For each input that has a `when`, where that holds. Elsewhere its number is passed over."""
        self.allowed: Any = math.prod(
            clause.holds(columns, self.present, waived=True) for clause in space.clauses
        )
        self.columns = columns | {
            name: _as_column(space.inputs[name], np.where(present, numbers[name], np.nan))
            for name, present in self.present.items()
        }
        """By name, for formulas."""
        parts = {name: _encoded(space.inputs[name], numbers[name]) for name in space.varying}
        for name in parts.keys() & self.present:
            parts[name] = np.where(self.present[name][:, None], parts[name], space.inputs[name].vacant)
        self.cube: Any = np.hstack(list(parts.values()))


def _as_column(kind: Input, numbers: Any) -> Any:
    if isinstance(kind, Constant):
        return kind.cells(np.zeros(1))
    return _Choice(numbers, kind) if isinstance(kind, Choices) else numbers


def _encoded(kind: Input, numbers: Any) -> Any:
    if not isinstance(kind, Choices):
        return kind.encode(numbers)
    chosen = numbers[:, None] == codes(kind)
    # A number that is no option gives 0/0, and so no answer in place of a wrong one.
    return chosen / np.sum(chosen, axis=1)[:, None]


class _Choice(Traced):
    """Compared with an option, it is compared with that option's code."""

    def __init__(self, column: Traced, kind: Choices) -> None:
        super().__init__(column.node, column.index)
        self._codes = dict(zip(kind.choices, np.asarray(codes(kind)), strict=True))

    def __eq__(self, option: object) -> Any:
        return super().__eq__(self._codes[option])

    def __ne__(self, option: object) -> Any:
        return 1 - (self == option)
