"""The axes of a curve or a field, and resampling onto them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from doe_engine.errors import Keys, SpecError
from doe_engine.spec import limits
from doe_engine.spec.columns import Array, Column, as_number
from doe_engine.spec.inputs import Range
from doe_engine.spec.validation import Whole, validate

END_SLACK = 1e-3
"""Of the axis's step there. A solver that stops this close to a coordinate, by rounding, has reached it."""


class _Steps(Range):
    count: Annotated[Whole, Field(ge=2, le=limits.VALUES)]


@dataclass(frozen=True)
class Axis:
    """One dimension of an output."""

    declared: Any
    """As JSON data: a range with a count, a list of coordinates or of names, or a count."""

    @cached_property
    def labels(self) -> Column:
        """The coordinates as floats, or else the members' names or their numbers from 0."""
        match self.declared:
            case int(count):
                return np.arange(count)
            case dict(steps):
                spaced: Any = np.geomspace if steps["scale"] == "log" else np.linspace
                return np.asarray(spaced(steps["low"], steps["high"], steps["count"]))
        return np.array(self.declared, dtype=object if isinstance(self.declared[0], str) else np.float64)

    @property
    def ordered(self) -> bool:
        """Whether it has coordinates, so that there are places between its entries."""
        return self.labels.dtype == np.float64

    @property
    def logarithmic(self) -> bool:
        """Whether it was declared with even steps in the logarithm."""
        return isinstance(self.declared, dict) and self.declared["scale"] == "log"

    def __len__(self) -> int:
        return len(self.labels)


Axes = Mapping[str, Axis]


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple(map(len, axes.values()))


def parse_axes(declared: object, keys: Keys) -> dict[str, Axis]:
    """Check an output's `axes`."""
    if not isinstance(declared, dict) or not 0 < len(declared) <= limits.AXES:
        raise SpecError(
            keys, f"Give 1 to {limits.AXES} axes by name, as in {{time: {{low: 0, high: 60, count: 200}}}}."
        )
    axes: dict[str, Axis] = {}
    for name, axis in declared.items():
        # Each becomes a folder of the store, beside the dimension `run`, on disks that may ignore case.
        clash = str(name).casefold() in ("run", *map(str.casefold, axes))
        if clash or not str(name).isidentifier() or len(name) > limits.NAME_CHARACTERS or name[0] == "_":
            raise SpecError(
                (*keys, str(name)),
                f"{name!r:.80} cannot name an axis. Give a letter and then letters, digits or underscores, "
                "which differ by more than their case from `run` and from the other axes.",
            )
        axes[name] = _parse_axis(axis, (*keys, name))
    require_size(axes, keys)
    return axes


def require_size(axes: Axes, keys: Keys) -> None:
    if (size := math.prod(shape_of(axes))) > limits.VALUES:
        raise SpecError(keys, f"These axes hold {size:,} values, and the limit is {limits.VALUES:,}.")


def _parse_axis(declared: object, keys: Keys) -> Axis:
    if isinstance(declared, dict):
        return Axis(validate(_Steps, declared, keys).model_dump())
    if type(declared) is int and 0 < declared <= limits.VALUES:
        return Axis(declared)
    if isinstance(declared, list) and declared and all(isinstance(name, str) for name in declared):
        if len(set(declared)) < len(declared) or not all(
            n.isprintable() and n == n.strip() for n in declared
        ):
            raise SpecError(keys, "Give each member a name of its own, with no space at its ends.")
        return Axis(declared)
    if isinstance(declared, list) and len(declared) > 1:
        coordinates = np.array([as_number(cell) for cell in declared], dtype=np.float64)
        steps = np.diff(coordinates)
        if np.isfinite(coordinates).all() and ((steps > 0).all() or (steps < 0).all()):
            return Axis(coordinates.tolist())
        raise SpecError(
            keys,
            "Coordinates must be finite numbers that all rise or all fall. "
            "For members with no order, give their count, or their names in quotes.",
        )
    raise SpecError(
        keys,
        f"{declared!r:.80} declares no axis. Give {{low: 0, high: 60, count: 200}}, a list of two or more "
        f"coordinates, a list of names, or a count of up to {limits.VALUES:,}.",
    )


def interpolate(values: Array, known: Array, wanted: Array, axis: int, slack: Array | float = 0.0) -> Array:
    """Values at `wanted` on straight lines between the `known` coordinates, which never rise and fall both.

    Further than `slack` beyond the ends they are NaN. A gap spoils only the two steps beside it.
    """
    values = np.moveaxis(values, axis, -1)
    if known[0] > known[-1]:
        known, values = known[::-1], values[..., ::-1]
    inside = wanted.clip(known[0], known[-1])
    left = np.searchsorted(known, inside, side="right") - 1
    right = np.where(known[left] == inside, left, left + 1)
    share = (inside - known[left]) / np.where(right > left, known[right] - known[left], 1)
    found = values[..., left] + share * (values[..., right] - values[..., left])
    return np.moveaxis(np.where(abs(inside - wanted) <= slack, found, np.nan), -1, axis)


def resample(values: Array, axes: Axes, own: Mapping[str, Array]) -> Array:
    """From a solver's own coordinates, along any of the axes, to the declared ones."""
    # Shrinking first keeps what lies between within the size of what was given or of what is declared.
    for name in sorted(own, key=lambda name: len(axes[name]) / len(own[name])):
        wanted = axes[name].labels
        slack = END_SLACK * abs(np.gradient(wanted))
        values = interpolate(values, own[name], wanted, list(axes).index(name), slack)
    return values


def entry_titles(name: str, axes: Axes) -> list[str]:
    """A column's title for each entry, such as `pressure[x=0.1][y=2.0]`, with the last axis fastest."""
    parts = [[f"[{axis}={label}]" for label in axes[axis].labels.tolist()] for axis in axes]
    return [name + "".join(entry) for entry in product(*parts)]
