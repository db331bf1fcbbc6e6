"""Inputs that take some numbers only: those of a list, or even steps."""

from __future__ import annotations

import math
from abc import abstractmethod
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from doe_engine.spec import limits
from doe_engine.spec.columns import SPREADSHEET_ROUNDING, Array, Column
from doe_engine.spec.inputs import LARGEST_INTEGER, Continuous, Input
from doe_engine.spec.validation import Numeral

_STEP_SLACK = 1e-9  # Of a step, by which rounding may leave the range short of the last one.


class Ordered(Continuous):
    """Modelled as a range is, so that each value teaches about its neighbours. All are equally likely."""

    @property
    @abstractmethod
    def whole(self) -> bool:
        """Whether the simulator gets integers."""

    @abstractmethod
    def at(self, positions: Array) -> Array:
        """The values at these positions, counted from the lowest."""

    @abstractmethod
    def position(self, values: Array) -> Array:
        """Of the nearest value."""

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if self.type == "integer" and not self.whole:
            raise ValueError("Not all its values are written as whole numbers. Leave out the type.")
        return self

    @property
    def ends(self) -> tuple[float, float]:
        """Half a gap beyond the lowest value and the highest."""
        first, second, previous, last = self.at(np.array([0, 1, self.count - 2, self.count - 1])).tolist()
        if self.scale == "log":
            return first * math.sqrt(first / second), last * math.sqrt(last / previous)
        return first - (second - first) / 2, last + (last - previous) / 2

    def values(self, name: str, cells: Column) -> Array:
        """A number between the values is accepted, as one outside the bounds is: its run still teaches."""
        values = super().values(name, cells)
        nearest = self.at(self.position(values))
        return np.where(np.isclose(values, nearest, rtol=SPREADSHEET_ROUNDING, atol=0), nearest, values)

    def cells(self, values: Array) -> Column:
        whole = self.whole and np.all((values == np.rint(values)) & (abs(values) <= LARGEST_INTEGER))
        return values.astype(np.int64) if whole else values

    def nearest(self, values: Array) -> Array:
        return self.at(self.position(values))

    def takes(self, values: Array) -> Column:
        return np.asarray(values == self.nearest(values))

    def quantile(self, shares: Array) -> Array:
        return self.at(Input.quantile(self, shares))

    def share(self, values: Array, within: Array | float = 0.5) -> Array:
        return Input.share(self, self.position(values), within)


class Listed(Ordered):
    """One of some numbers. Its bounds are the lowest and the highest."""

    low: float = Field(default=math.nan, exclude=True)
    high: float = Field(default=math.nan, exclude=True)
    listed: Annotated[tuple[Numeral, ...], Field(alias="values", min_length=2, max_length=limits.LISTED)]

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.model_fields_set & {"low", "high"}:
            raise ValueError("Give either values, or low and high.")
        listed = sorted(self.listed)
        if repeated := [value for value, following in pairwise(listed) if value == following]:
            raise ValueError(f"The value {repeated[0]!r} is listed twice. Remove one.")
        self.__dict__.update(listed=tuple(listed), low=float(listed[0]), high=float(listed[-1]))
        self.require_range()
        return self

    @property
    def count(self) -> float:
        return len(self.listed)

    @property
    def whole(self) -> bool:
        return all(isinstance(value, int) for value in self.listed)

    @property
    def description(self) -> str:
        return f"one of {', '.join(map(str, self.listed))}"

    @property
    def declared(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True)

    def at(self, positions: Array) -> Array:
        return np.array(self.listed, dtype=np.float64)[positions.astype(np.int64)]

    def position(self, values: Array) -> Array:
        listed = self._warp(np.array(self.listed, dtype=np.float64))
        return np.searchsorted((listed[:-1] + listed[1:]) / 2, self._warp(values)).astype(np.float64)


class Stepped(Ordered):
    """`low` and whole steps above it, as far as `high`."""

    step: Numeral

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        largest = max(abs(self.low), abs(self.high))
        if not largest / LARGEST_INTEGER <= self.step <= (self.high - self.low) * (1 + _STEP_SLACK):
            raise ValueError(
                f"Give a step above zero that fits 1 to 10¹² times between the bounds, not {self.step}."
            )
        return self

    @property
    def count(self) -> float:
        return math.floor((self.high - self.low) / self.step + _STEP_SLACK) + 1

    @property
    def whole(self) -> bool:
        return isinstance(self.step, int) and self.low.is_integer()

    @property
    def description(self) -> str:
        return f"{super().description} in steps of {self.step:g}"

    def at(self, positions: Array) -> Array:
        """To the decimals of the declaration, so that three steps of 0.1 make 0.3."""
        decimals = -min(int(Decimal(repr(number)).as_tuple().exponent) for number in (self.low, self.step))
        values: Array = np.round(self.low + positions * self.step, decimals) + 0.0
        return values.clip(self.low, self.high)

    def position(self, values: Array) -> Array:
        return np.asarray(np.rint((values - self.low) / self.step).clip(0, self.count - 1))
