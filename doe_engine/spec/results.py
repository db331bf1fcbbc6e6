"""Checking what runs gave: numbers, their noise and derivatives, curves and fields."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.spec.axes import resample
from doe_engine.spec.columns import Array, Column, as_number, is_gap, numbers
from doe_engine.spec.curves import read_curve
from doe_engine.spec.labelled import Labelled, original_name
from doe_engine.spec.outputs import LARGEST_LEARNT, SMALLEST_LEARNT, derivative_name, noise_name
from doe_engine.spec.settings import Settings

NO_OUTPUT = "The run gave no output."
UNFIT = {"log": "too low for its log scale", "linear": f"beyond ±{LARGEST_LEARNT:g}, too large to learn from"}
VANISHES = f"within ±{SMALLEST_LEARNT:g}, so it is learnt as 0. Declare `scale: log`, or use another unit."


@dataclass(frozen=True)
class Results:
    """What m runs gave."""

    numbers: Array
    """Shape (m, `Settings.result_fields`), with NaN for what is missing, and the digest of each array."""
    empty: Column
    """Which runs gave no output at all."""
    remarks: list[str]
    """For each run, why some of it is not learnt from."""
    arrays: dict[int, dict[str, Labelled]] = field(default_factory=dict)
    """By row, and then by field."""


def read_result(settings: Settings, source: str, result: Any) -> Results:
    """One run's result: a dict by name, or the value of the source's only output."""
    given = settings.gives(source)
    if not hasattr(result, "keys") or (hasattr(result, "ndim") and _is_curve(settings, given, result)):
        if len(given) > 1 and not is_gap(result):
            raise DoeError(f"Give a dict with the outputs {', '.join(given)}, not {result!r:.80}.")
        result = {given[0]: result}
    columns: dict[str, Any] = {}
    expected = set(settings.result_names())
    for name, value in dict(result).items():
        if name not in expected:
            raise DoeError(unexpected(settings, name))
        if name in settings.arrays or name in settings.scope.axes:
            columns[name] = [value]
        elif (number := as_number(value)) is not None:
            columns[name] = np.array([number])
        else:
            raise DoeError(
                f"The output {name!r} must be one real number, not {value!r:.80}. "
                "For a curve or a field, declare its axes."
            )
    return read_results(settings, columns, 1)


def read_results(settings: Settings, columns: Mapping[str, Any], count: int) -> Results:
    """From a column for any of `Settings.result_names`. That of an array has an item for each run."""
    fields = {name: position for position, name in enumerate(settings.result_fields)}
    table = np.full((count, len(fields)), np.nan)
    arrays: dict[int, dict[str, Labelled]] = {}
    remarks: dict[int, list[str]] = {}

    def remark(rows: Any, sentence: str) -> None:
        for row in rows:
            remarks.setdefault(int(row), []).append(sentence)

    for name in filter(fields.__contains__, columns):
        if name not in settings.arrays:
            values = numbers(name, columns[name])
            negative, infinite = (values < 0) & (name in settings.noises.values()), np.isinf(values)
            remark(np.flatnonzero(infinite), f"The output {name} is infinite, so it counts as missing.")
            remark(np.flatnonzero(negative), f"{name} is negative, so it counts as missing.")
            values[infinite | negative] = np.nan
            if (output := settings.outputs.get(name)) and output.learn:
                remark(np.flatnonzero(output.unfit(values)), f"The output {name} is {UNFIT[output.scale]}.")
                remark(np.flatnonzero(output.vanishes(values)), f"The output {name} is {VANISHES}")
            table[:, fields[name]] = values
            continue
        axes, output = settings.axes(name), settings.outputs[name]
        for row in range(count):
            own = {axis: columns[axis][row] for axis in axes if axis in columns}
            try:
                original = read_curve(name, axes, columns[name][row], own)
            except DoeError as error:
                raise DoeError(f"Row {row} (counted from 0): {error}" if count > 1 else str(error)) from None
            if original is None:
                continue
            if (infinite := np.isinf(original.values)).any():
                remark([row], f"The output {name} has infinite values, which count as missing.")
            values = resample(np.where(infinite, np.nan, original.values), axes, original.coordinates)
            if output.learn and output.unfit(values).any():
                remark([row], f"The output {name} has values that are {UNFIT[output.scale]}.")
            if output.learn and output.vanishes(np.max(abs(np.nan_to_num(values)), keepdims=True)).all():
                remark([row], f"The output {name} is {VANISHES}")
            kept = {original_name(name): original} if original.coordinates else {}
            if not np.isnan(values).all():
                kept[name] = Labelled(values, tuple(axes))
            elif original.coordinates:
                remark([row], f"The steps of {name} reach no coordinate of its axes, so it is missing.")
            for key, array in kept.items():
                arrays.setdefault(row, {})[key], table[row, fields[key]] = array, array.digest()
    empty = np.isnan(table[:, : len(settings.measured)]).all(axis=1)
    table[empty] = np.nan
    reasons = np.where(empty, NO_OUTPUT, "").tolist()
    for row, sentences in remarks.items():
        reasons[row] = " ".join(sentences)
    return Results(table, empty, reasons, {row: kept for row, kept in arrays.items() if not empty[row]})


def unexpected(settings: Settings, name: object) -> str:
    """Why a result cannot hold this name."""
    if name in settings.formulas:
        return f"{name!r} is a formula, which is computed from the other outputs. Leave it out."
    for output, declared in settings.outputs.items():
        if declared.axes and name == noise_name(output):
            return f"A run can give its noise only for an output that is one number. Leave {name!r} out."
        if not declared.gradient and str(name).startswith(derivative_name(output, "")):
            return f"{name!r} seems to be a derivative. Declare the output {output!r} with `gradient: true`."
    beside = name if isinstance(name, str) and ("/" in name or name.endswith("_std")) else None
    return unknown("output", name, settings.result_names() if beside else settings.measured)


def _is_curve(settings: Settings, given: tuple[str, ...], series: Any) -> bool:
    """Whether a pandas series holds the values of the only output, and not outputs by name."""
    return len(given) == 1 and given[0] in settings.arrays and given[0] not in series
