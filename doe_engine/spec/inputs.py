"""The kinds of input, and how each maps to columns of the unit cube.

A *value* is an input's number in the user's units, or the position of a choice among its options.
A *share* is a number from 0 to 1 that stands for a value: the probability of a lower one.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from doe_engine.spec import limits
from doe_engine.spec.columns import Array, Column, numbers, require
from doe_engine.spec.validation import AnyCase, Declared, Number, Whole

Scale = Annotated[Literal["linear", "log"], AnyCase]
LARGEST_INTEGER = 10**12


def _option(value: object) -> object:
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(f"Give a number or a text, not {value!r:.80}.")


Option = Annotated[Any, PlainValidator(_option)]


class Input(Declared):
    """What every kind of input has. Values and shares have shape (m,), and its columns (m, width)."""

    was: Annotated[Any, PlainValidator(lambda value: None if value is None else _option(value))] = None
    """Its value in the runs that were made before it was an input."""
    unit: Annotated[str, Field(max_length=limits.NAME_CHARACTERS)] | None = None

    @property
    def width(self) -> int:
        """Its columns in the cube."""
        return 1

    @property
    def count(self) -> float:
        """How many values it can take."""
        return math.inf

    @property
    @abstractmethod
    def description(self) -> str:
        """The values that it takes, in a few words."""

    @property
    def declared(self) -> dict[str, Any]:
        """The data from which it is made again."""
        return self.model_dump()

    @abstractmethod
    def values(self, name: str, cells: Column) -> Array:
        """Check what a user gave. It may lie outside the bounds."""

    def cells(self, values: Array) -> Column:
        """The values as the user knows them."""
        return values

    @abstractmethod
    def encode(self, values: Array) -> Array:
        """From values to the cube."""

    @abstractmethod
    def decode(self, cube: Array) -> Array:
        """From the cube to the nearest values that it can take."""

    def tangent(self, values: Array) -> Array:
        """The derivative of `encode`, shape (m, width), and NaN where the values have no order."""
        return np.full((len(values), self.width), np.nan)

    def takes(self, values: Array) -> Column:
        """Which of these checked values a trial may have."""
        return np.ones(len(values), dtype=bool)

    def levels(self) -> Array:
        """Every value, where the count is finite."""
        return self.quantile((np.arange(self.count) + 0.5) / self.count)

    def quantile(self, shares: Array) -> Array:
        """The values at these shares. Uniform shares give values that follow its distribution."""
        return np.floor(shares * self.count).clip(0, self.count - 1)

    def share(self, values: Array) -> Array:
        """The inverse of `quantile`. A value that owns a stretch of shares stands within it."""
        return (values + 0.5) / self.count

    def log_density(self, values: Array) -> Array:
        """Of its distribution, by length in the cube. It is zero where that is even."""
        return np.zeros(len(values))


class Range(Declared):
    """Two bounds, and the scale between them."""

    low: Number
    high: Number
    scale: Scale = "linear"

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not 0 < self.high - self.low < math.inf:
            raise ValueError(
                f"The bounds {self.low} and {self.high} leave no range. Put the lower one first, "
                f"or hold the input fixed with {{value: {self.low}}}."
            )
        if self.scale == "log" and self.low <= 0:
            raise ValueError(f"A log scale cannot start at {self.low}. Give a lower bound above zero.")
        return self


class Continuous(Input, Range):
    """Any number between two bounds: one column, linear in the value or in its logarithm."""

    type: Annotated[Literal["continuous", "integer"], AnyCase] = "continuous"

    @property
    def description(self) -> str:
        return f"{self.low:g} to {self.high:g}{', log scale' if self.scale == 'log' else ''}"

    @property
    def ends(self) -> tuple[float, float]:
        """The values at 0 and 1 in the cube."""
        return self.low, self.high

    def values(self, name: str, cells: Column) -> Array:
        values = numbers(name, cells)
        require(np.isfinite(values), name, cells, "a finite number")
        if self.scale == "log":
            require(values > 0, name, cells, "a number above zero for a log scale")
        return values

    def encode(self, values: Array) -> Array:
        low, high = self._warp(np.array(self.ends))
        share: Array = (self._warp(values) - low) / (high - low)
        return share[:, None]

    def decode(self, cube: Array) -> Array:
        low, high = self._warp(np.array(self.ends))
        share = cube[:, 0]
        values = low + share * (high - low)
        values = np.exp(values) if self.scale == "log" else values
        return np.select([share <= 0, share >= 1], [self.low, self.high], values.clip(self.low, self.high))

    def slope(self, values: Array) -> Array:
        """The derivative of `encode`, shape (m,)."""
        low, high = self._warp(np.array(self.ends))
        slope: Array = (1 / values if self.scale == "log" else np.ones_like(values)) / (high - low)
        return slope

    def tangent(self, values: Array) -> Array:
        return self.slope(values)[:, None]

    def takes(self, values: Array) -> Column:
        return (self.low <= values) & (values <= self.high)

    def quantile(self, shares: Array) -> Array:
        return self.decode(shares[:, None])

    def share(self, values: Array) -> Array:
        return self.encode(values)[:, 0]

    def _warp(self, values: Array) -> Array:
        # numpy may round a logarithm differently for a strided array.
        return np.log(np.copy(values)) if self.scale == "log" else values


class Integer(Continuous):
    """A whole number. Each one owns a cell of the column, and stands at its middle."""

    low: Annotated[Whole, Field(ge=-LARGEST_INTEGER)]
    high: Annotated[Whole, Field(le=LARGEST_INTEGER)]

    @property
    def count(self) -> float:
        return self.high - self.low + 1

    @property
    def description(self) -> str:
        return f"whole numbers from {super().description}"

    @property
    def ends(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5

    def values(self, name: str, cells: Column) -> Array:
        values = super().values(name, cells)
        require((values == np.rint(values)) & (abs(values) <= LARGEST_INTEGER), name, cells, "a whole number")
        return values

    def cells(self, values: Array) -> Column:
        return values.astype(np.int64)

    def decode(self, cube: Array) -> Array:
        return np.rint(super().decode(cube))

    def levels(self) -> Array:
        return np.arange(self.low, self.high + 1, dtype=np.float64)


class Choices(Input):
    """One of several options that have no order: a column for each, which is 1 where it is chosen."""

    choices: Annotated[tuple[Option, ...], Field(min_length=1, max_length=limits.CHOICES)]

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        for position, option in enumerate(self.choices):
            if any(option == other or str(option) == str(other) for other in self.choices[:position]):
                raise ValueError(f"The choice {option!r} is listed twice. Remove one.")
        return self

    @property
    def width(self) -> int:
        return len(self.choices)

    @property
    def count(self) -> float:
        return len(self.choices)

    @property
    def description(self) -> str:
        return f"one of {', '.join(map(str, self.choices))}"

    def values(self, name: str, cells: Column) -> Array:
        positions = {str(option): position for position, option in enumerate(self.choices)}
        positions |= {option: position for position, option in enumerate(self.choices)}
        values = np.array(
            [positions.get(cell, positions.get(str(cell), -1)) for cell in cells.tolist()], dtype=np.float64
        )
        require(values >= 0, name, cells, f"one of {', '.join(map(repr, self.choices))}")
        return values

    def cells(self, values: Array) -> Column:
        return _options(self.choices)[values.astype(np.int64)]

    def encode(self, values: Array) -> Array:
        return np.eye(self.width)[values.astype(np.int64)]

    def decode(self, cube: Array) -> Array:
        return np.asarray(cube.argmax(axis=1), dtype=np.float64)


class Constant(Input):
    """An input that is passed to every run unchanged. It has no column."""

    value: Option

    @property
    def width(self) -> int:
        return 0

    @property
    def count(self) -> float:
        return 1

    @property
    def description(self) -> str:
        return f"always {self.value}"

    def values(self, name: str, cells: Column) -> Array:
        if isinstance(self.value, str | bool):
            same = np.array([cell == self.value for cell in cells.tolist()], dtype=bool)
        else:
            # Spreadsheets keep 15 digits.
            same = np.isclose(numbers(name, cells), self.value, rtol=1e-12, atol=0)
        require(same, name, cells, f"the constant's value {self.value!r}")
        return self.decode(np.empty((len(cells), 0)))

    def cells(self, values: Array) -> Column:
        return _options((self.value,)).repeat(len(values))

    def encode(self, values: Array) -> Array:
        return np.empty((len(values), 0))

    def decode(self, cube: Array) -> Array:
        return np.full(len(cube), 0.0 if isinstance(self.value, str | bool) else float(self.value))

    def quantile(self, shares: Array) -> Array:
        return self.decode(shares[:, None])


def options_of(kind: Input) -> tuple[Any, ...] | None:
    """What an input's values count, or None where they are plain numbers."""
    if isinstance(kind, Choices):
        return kind.choices
    if isinstance(kind, Constant) and isinstance(kind.value, str | bool):
        return (kind.value,)
    return None


def former_value(kind: Input) -> float:
    """`was` as a value, or NaN where there is none."""
    return math.nan if kind.was is None else float(kind.values("was", np.array([kind.was], dtype=object))[0])


def _options(options: tuple[Any, ...]) -> Column:
    kinds = set(map(type, options))
    return np.array(options, dtype=None if len(kinds) == 1 and str not in kinds else object)
