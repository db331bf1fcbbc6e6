"""The measurements that a calibration matches, and where on an output's axes each was taken."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from doe_engine.errors import DoeError, SpecError, unknown
from doe_engine.spec import limits
from doe_engine.spec.axes import END_SLACK, Axes, Axis, interpolate, shape_of
from doe_engine.spec.columns import Array, Column, as_numbers
from doe_engine.spec.csv_reader import read_table
from doe_engine.spec.outputs import noise_name
from doe_engine.spec.terms import parse_term
from doe_engine.spec.validation import Declared, validate

if TYPE_CHECKING:
    from doe_engine.spec.settings import Settings


class _Given(Declared):
    value: Any
    std: Any = None
    at: dict[str, list[Any]] | None = None


@dataclass(frozen=True)
class Measurement:
    """N measured values of one output, with independent normal errors."""

    value: Array
    std: Array
    at: dict[str, Column]
    """By axis, the coordinate or the member of each."""
    entries: NDArray[np.int64]
    """Shape (N, corners): the output's flattened entries around each."""
    shares: Array
    """Their weights in a linear interpolation."""

    def of(self, values: Array) -> Array:
        """From an output's flattened values (..., size) to those that were measured, (..., N)."""
        return np.asarray(np.einsum("...nc,nc->...n", values[..., self.entries], self.shares))

    @property
    def declared(self) -> dict[str, Any]:
        at = {"at": {axis: places.tolist() for axis, places in self.at.items()}} if self.at else {}
        return {"value": self.value.tolist(), "std": self.std.tolist()} | at


def read_measurement(settings: Settings, text: str, declared: object) -> Measurement:
    """From what stands under an output's name in `match`."""
    keys = ("goal", "match", text)
    given, axes = validate(_Given, declared, keys), parse_term(settings, text, keys).axes
    try:
        if isinstance(given.value, str | os.PathLike):
            given = _from_file(given, text, axes)
        return _placed(given, axes)
    except DoeError as error:
        raise SpecError(keys, str(error)) from None


def _from_file(given: _Given, text: str, axes: Axes) -> _Given:
    """A row for each value, with a column for each axis or for none."""
    members = {name: tuple(axis.labels) for name, axis in axes.items() if axis.labels.dtype == object}
    table = read_table(given.value, [text], [*axes, noise_name(text)], members)
    at = {name: table[name].tolist() for name in axes if name in table}
    return _Given(
        value=table[text],
        std=table.get(noise_name(text)) if given.std is None else given.std,
        at=at or given.at,
    )


def _placed(given: _Given, axes: Axes) -> Measurement:
    if given.std is None:
        raise DoeError("Give `std`, the standard deviation of the measurement's error.")
    value, std, shape = as_numbers(given.value), as_numbers(given.std), shape_of(axes)
    if value is None or np.isinf(value).any() or np.isnan(value).all():
        raise DoeError(f"Give `value` as finite numbers or as a CSV file, not {given.value!r:.80}.")
    if std is None or std.shape not in ((), value.shape):
        raise DoeError(f"Give `std` as one number, or as one for each value, not {given.std!r:.80}.")
    known = ~np.isnan(value.ravel())
    if known.sum() > limits.MEASUREMENTS:
        raise DoeError(f"Give up to {limits.MEASUREMENTS:,} values, not {known.sum():,}. Average neighbours.")
    if not np.all(((std := np.broadcast_to(std, value.shape).ravel()[known]) > 0) & (std < np.inf)):
        raise DoeError("Every value needs a `std` above zero.")
    if given.at:
        if strays := given.at.keys() - axes.keys():
            raise DoeError(unknown("axis", min(strays), axes) if axes else "It has no axes. Remove `at`.")
        if lacking := [name for name in axes if len(given.at.get(name, ())) != value.size]:
            raise DoeError(f"Give the {lacking[0]} of each of the {value.size:,} values.")
        at = {name: np.array(given.at[name], dtype=object)[known] for name in axes}
    elif not axes or value.shape in (shape, (np.prod(shape),)):
        grid = np.meshgrid(*(axis.labels for axis in axes.values()), indexing="ij")
        at = {name: labels.ravel()[known] for name, labels in zip(axes, grid, strict=True)}
    else:
        raise DoeError(
            f"The values have shape {value.shape}, but the axes call for {shape}. If they were taken at "
            f"other places, give those as `at: {{{next(iter(axes))}: [...]}}`, or as a column of the file."
        )
    entries, shares = np.zeros((len(std), 1), dtype=np.int64), np.ones((len(std), 1))
    for name, axis in axes.items():
        position = _positions(name, axis, at[name])
        ends = np.column_stack([np.floor(position), np.ceil(position)]).astype(np.int64)
        weights = np.column_stack([1 - position % 1, position % 1])
        if not weights[:, 1].any():
            ends, weights = ends[:, :1], weights[:, :1]
        entries = (len(axis) * entries[:, :, None] + ends[:, None]).reshape(len(std), -1)
        shares = (shares[:, :, None] * weights[:, None]).reshape(len(std), -1)
    return Measurement(value.ravel()[known], std, at, entries, shares)


def _positions(name: str, axis: Axis, places: Column) -> Array:
    """Counted in entries, with a fraction between two."""
    if not axis.ordered:
        members = {member: position for position, member in enumerate(axis.labels.tolist())}
        for place in places:
            if not np.isscalar(place) or place not in members:
                raise DoeError(f"{unknown(f'member of {name}', place, members):.400}")
        return np.array([members[place] for place in places], dtype=np.float64)
    labels, wanted = axis.labels, as_numbers(places.tolist())
    if wanted is None or wanted.ndim != 1 or not np.isfinite(wanted).all():
        raise DoeError(f"Give the {name} of each value as a finite number.")
    slack = END_SLACK * abs(np.diff(labels)).min()
    found = interpolate(np.arange(len(labels), dtype=np.float64), labels, wanted, 0, slack)
    if np.isnan(found).any():
        raise DoeError(
            f"{name} goes from {labels[0]:g} to {labels[-1]:g}, and a value was measured at "
            f"{wanted[np.isnan(found)][0]:g}. Leave it out, or lengthen the axis."
        )
    return found
