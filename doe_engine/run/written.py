"""A run's result, from the files that a command wrote."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from doe_engine.run import columns, reading
from doe_engine.run.numerals import entries
from doe_engine.run.outcome import Reading
from doe_engine.run.reading import Extras
from doe_engine.run.reports import QUOTED_CHARACTERS, Unreadable, last_match, last_object
from doe_engine.run.tables import Table, tables
from doe_engine.spec import limits
from doe_engine.spec.axes import Axes
from doe_engine.spec.columns import Array
from doe_engine.spec.simulator import ReadSpec


class Written:
    """The files of one run, each read once."""

    def __init__(self, folder: Path, default: str, outputs: Sequence[str], extras: Extras) -> None:
        self._folder, self._default = folder, default
        self._outputs, self._extras = outputs, extras
        self._files: dict[str, _File] = {}

    def read(self, places: Mapping[str, ReadSpec]) -> Reading:
        """From the places that the user gave, or with none, from whatever the default file holds."""
        try:
            return self._from_places(places) if places else self._from_default()
        except Unreadable as error:
            return Reading({}, str(error))

    def _from_default(self) -> Reading:
        file = self._file(None)
        if file.is_array:
            array = file.array
            whole = array if self._outputs[0] in self._extras.axes else array.tolist()
            return reading.from_value(whole, self._outputs, self._extras)
        text = file.text if self._extras.axes else file.end
        if result := reading.from_json(text, self._outputs, self._extras):
            return result
        # A log is full of tables, so one number is looked for only in a file that was named for it.
        if self._extras.axes or self._default.lower().endswith((".csv", ".tsv")):
            names = [*self._outputs, *self._extras.optional(self._outputs)]
            titled = [name for name in names if any(table.positions(name) for table in file.tables)]
            if set(titled) & set(self._outputs):
                wanted = [*self._outputs, *(name for name in titled if not self._extras.is_array(name))]
                return self._from_places({name: ReadSpec(column=name) for name in wanted})
            if len(self._outputs) == 1 and file.tables:
                return self._from_places({self._outputs[0]: ReadSpec(file=self._default)})
        last_line = text.strip().rpartition("\n")[2][-QUOTED_CHARACTERS:]
        shown = f"it ends with {last_line!r}" if last_line else "it is empty"
        raise Unreadable(f"the output is not JSON, and the simulator has no read patterns ({shown})")

    def _from_places(self, places: Mapping[str, ReadSpec]) -> Reading:
        values: dict[str, Any] = {}
        absent: dict[str, str] = {}
        if not any(place.file for place in places.values()):
            self._file(None)  # If that is missing, it is said once and not for each output.
        # Coordinates come first, since a curve's rows are arranged by them.
        steps: dict[str, Any] = {}
        for name in sorted(places, key=lambda name: name in self._outputs):
            axes = self._extras.axes.get(name, {})
            try:
                given = {axis: values[axis] for axis in axes if axis in places and axis in values}
                values[name], own = self._value(name, places[name], axes, given)
                for axis, step in own.items():
                    if not _alike(steps.setdefault(axis, step), step):
                        del values[name]
                        raise Unreadable(f"its {axis} differs from another output's. Give it its own axis")
            except Unreadable as error:
                file = places[name].file
                absent[name] = f"{file}: {error}" if file and file not in str(error) else str(error)
        return reading.gathered(values | steps, self._outputs, absent, self._extras)

    def _value(
        self, name: str, place: ReadSpec, axes: Axes, given: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """What a place holds, and the coordinates that stand beside it."""
        file, is_array = self._file(place.file), self._extras.is_array(name)
        if place.pattern:
            return last_match(file.text if is_array else file.end, place.pattern), {}
        if file.is_array:
            return file.array, {}
        if place.column is None:
            if report := last_object(file.text, [name]):
                beside = report.keys() & axes.keys() - given.keys()
                return report[name], {axis: report[axis] for axis in beside if axes[axis].ordered}
            if file.text.lstrip().startswith("["):
                with suppress(ValueError, RecursionError):
                    return json.loads(file.text), {}
        titled = any(table.positions(name) for table in file.tables)
        column = name if place.column is None and titled else place.column
        table = columns.last_with(file.tables, column)
        values = columns.matrix_of(table, axes) if column is None else columns.column_of(table, column)
        if axes and column is not None:
            steps = {axis: step for axis, step in given.items() if isinstance(step, np.ndarray)}
            return columns.arranged(table, values, axes, steps)
        # One number is the last of its column, where a solver that iterates has arrived.
        return values[-1] if not is_array and values.shape == (len(table.rows),) else values, {}

    def _file(self, name: str | None) -> _File:
        name = name or self._default
        if name not in self._files:
            if not (self._folder / name).is_file():
                raise Unreadable(f"the simulator did not write {name}")
            self._files[name] = _File(self._folder / name)
        return self._files[name]


def _alike(first: Any, second: Any) -> bool:
    with suppress(TypeError, ValueError):
        return np.array_equal(entries(first), entries(second), equal_nan=True)
    return first is second


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_array = path.suffix.lower() == ".npy"

    @cached_property
    def end(self) -> str:
        """As much as is searched for one number."""
        return reading.tail(self._path)

    @cached_property
    def text(self) -> str:
        """All of it, since a table without its start would be a wrong one."""
        if self._path.stat().st_size > limits.CSV_BYTES:
            raise Unreadable(f"{self._path.name} is larger than the limit of {limits.CSV_BYTES:,} bytes")
        return reading.tail(self._path, limits.CSV_BYTES)

    @cached_property
    def tables(self) -> list[Table]:
        return tables(self.text)

    @cached_property
    def array(self) -> Array:
        try:
            # Mapped, so that its size is known before it takes any memory. That never loads a pickle.
            mapped = np.lib.format.open_memmap(self._path, mode="r")
        except (ValueError, EOFError) as error:
            raise Unreadable(f"{self._path.name} is not a whole .npy file of numbers ({error})") from None
        if mapped.dtype.kind not in "fiub":
            raise Unreadable(f"{self._path.name} holds {mapped.dtype}, and not real numbers")
        if mapped.size > limits.ORIGINAL_VALUES:
            raise Unreadable(
                f"{self._path.name} has {mapped.size:,} values, and the limit is {limits.ORIGINAL_VALUES:,}"
            )
        return np.array(mapped, dtype=np.float64)
