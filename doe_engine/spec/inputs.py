"""The kinds of input, and how each maps to columns of the unit cube.

A *value* is an input's number in the user's units, or the position of a choice among its options.
A *share* is a number from 0 to 1 that stands for a value: the probability of a lower one.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from doe_engine.spec import limits
from doe_engine.spec.columns import SPREADSHEET_ROUNDING, Array, Column, numbers, require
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
    when: str | None = None
    """The condition under which it exists."""
    vacant: ClassVar[float] = 0.5
    """Its columns where it does not exist: as near to one value as to another."""

    @property
    def bounds(self) -> tuple[float, float]:
        """Its lowest value and its highest."""
        return 0, self.count - 1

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
        return (self.bounds[0] <= values) & (values <= self.bounds[1])

    def nearest(self, values: Array) -> Array:
        """The values that a trial may have, from numbers within the bounds."""
        return values

    def levels(self) -> Array:
        """Every value, where the count is finite."""
        return self.quantile((np.arange(self.count) + 0.5) / self.count)

    def quantile(self, shares: Array) -> Array:
        """The values at these shares. Uniform shares give values that follow its distribution."""
        return np.floor(shares * self.count).clip(0, self.count - 1)

    def share(self, values: Array, within: Array | float = 0.5) -> Array:
        """The inverse of `quantile`. Where a value owns a stretch of shares, `within` says how far along."""
        return (values + within) / self.count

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
        self.require_range()
        return self

    def require_range(self) -> None:
        if not 0 < self.high - self.low < math.inf:
            raise ValueError(
                f"The bounds {self.low} and {self.high} leave no range. Put the lower one first, "
                f"or hold the input fixed with {{value: {self.low}}}."
            )
        if self.scale == "log" and self.low <= 0:
            raise ValueError(f"A log scale cannot start at {self.low}. Give a lower bound above zero.")


class Continuous(Input, Range):
    """Any number between two bounds: one column, linear in the value or in its logarithm."""

    type: Annotated[Literal["continuous", "integer"], AnyCase] = "continuous"

    @property
    def description(self) -> str:
        return f"{self.low:g} to {self.high:g}{', log scale' if self.scale == 'log' else ''}"

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def is_uneven(self) -> bool:
        """Whether it has a density, which differs between its values."""
        return self.scale == "log" and self.count == math.inf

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
        share = cube[:, 0]
        within = self.unbounded(share).clip(self.low, self.high)
        return self.nearest(np.where(share <= 0, self.low, np.where(share >= 1, self.high, within)))

    def unbounded(self, column: Array) -> Array:
        """The inverse of `encode`, which neither keeps to the bounds nor rounds."""
        low, high = self._warp(np.array(self.ends))
        values: Array = low + column * (high - low)
        return np.exp(values) if self.scale == "log" else values

    def slope(self, values: Array) -> Array:
        """The derivative of `encode`, shape (m,)."""
        low, high = self._warp(np.array(self.ends))
        slope: Array = (1 / values if self.scale == "log" else np.ones_like(values)) / (high - low)
        return slope

    def tangent(self, values: Array) -> Array:
        return self.slope(values)[:, None]

    def quantile(self, shares: Array) -> Array:
        return self.decode(shares[:, None])

    def share(self, values: Array, within: Array | float = 0.5) -> Array:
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
        return np.rint(values).astype(np.int64)

    def nearest(self, values: Array) -> Array:
        return np.rint(values) + 0.0

    def share(self, values: Array, within: Array | float = 0.5) -> Array:
        return super().share(np.rint(values) + within - 0.5)

    def levels(self) -> Array:
        return np.arange(self.low, self.high + 1, dtype=np.float64)


class Choices(Input):
    """One of several options that have no order: a column for each, which is 1 where it is chosen."""

    choices: Annotated[tuple[Option, ...], Field(min_length=1, max_length=limits.CHOICES)]
    vacant = 0.0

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
            same = np.isclose(numbers(name, cells), self.value, rtol=SPREADSHEET_ROUNDING, atol=0)
        require(same, name, cells, f"the constant's value {self.value!r}")
        return self.decode(np.empty((len(cells), 0)))

    def cells(self, values: Array) -> Column:
        return _options((self.value,)).repeat(len(values))

    def encode(self, values: Array) -> Array:
        return np.empty((len(values), 0))

    def decode(self, cube: Array) -> Array:
        return np.full(len(cube), self.bounds[0])

    @property
    def bounds(self) -> tuple[float, float]:
        value = 0.0 if isinstance(self.value, str | bool) else float(self.value)
        return value, value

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
