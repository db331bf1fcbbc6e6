"""Checking one run's curve or field against its axes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.spec import limits
from doe_engine.spec.axes import Axes, shape_of
from doe_engine.spec.columns import Array, as_numbers, is_gap
from doe_engine.spec.labelled import Labelled


def read_curve(name: str, axes: Axes, given: Any, own: Mapping[str, Any]) -> Labelled | None:
    """A curve or a field as it was given, or None if there is none."""
    if is_gap(given):
        return None
    values = as_numbers(_in_order(name, axes, given))
    if values is None:
        raise DoeError(
            f"The output {name!r} must be real numbers of shape {shape_of(axes)}, not {given!r:.80}."
        )
    if values.size > limits.ORIGINAL_VALUES:
        raise DoeError(
            f"The output {name!r} has {values.size:,} values. Give up to {limits.ORIGINAL_VALUES:,}."
        )
    if np.isnan(values).all():
        return None
    coordinates = {axis: _read_steps(axis, steps) for axis, steps in own.items() if not is_gap(steps)}
    wanted = tuple(len(coordinates.get(axis, axes[axis])) for axis in axes)
    if values.shape != wanted:
        free = [axis for axis in axes if axes[axis].ordered and axis not in coordinates]
        basis = f"its axes and the given {' and '.join(coordinates)}" if coordinates else "its axes"
        hint = f" If the solver chose its own steps, give them as {free[0]!r}." if free else ""
        raise DoeError(f"The output {name!r} has shape {values.shape}, but {basis} call for {wanted}.{hint}")
    for axis, steps in coordinates.items():
        # Rows of one array, for runs that ended at different steps, are padded with NaN.
        known = np.flatnonzero(~np.isnan(steps))
        coordinates[axis], values = steps[known], values.take(known, axis=list(axes).index(axis))
    declared = all(np.array_equal(steps, axes[axis].labels) for axis, steps in coordinates.items())
    return Labelled(values, tuple(axes), {} if declared else coordinates)


def _in_order(name: str, axes: Axes, given: Any) -> Any:
    """Values that carry their members' or their dimensions' names, in the declared order."""
    (first, *others) = axes.values()
    if hasattr(given, "dims") and set(given.dims) == set(axes):
        return given.transpose(*axes)
    if others or first.labels.dtype != object or not hasattr(given, "keys"):
        return given
    members, by_name = set(first.labels), dict(given)
    if strays := [member for member in by_name if member not in members]:
        raise DoeError(f"{unknown(f'member of {name}', strays[0], first.labels):.400}")
    return [by_name.get(member) for member in first.labels]


def _read_steps(axis: str, given: Any) -> Array:
    steps = as_numbers(given)
    if steps is None or steps.ndim != 1 or np.isinf(steps).any() or np.isnan(steps).all():
        raise DoeError(f"The coordinates {axis!r} must be a list of finite numbers, not {given!r:.80}.")
    rises = np.diff(steps[~np.isnan(steps)])
    if (rises > 0).any() and (rises < 0).any():
        raise DoeError(
            f"The coordinates {axis!r} both rise and fall, so they may pass a place twice. "
            "Sort them with their values, or give each branch as an output of its own."
        )
    return steps
