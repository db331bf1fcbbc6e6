"""The table of runs on disk, with the names of its fields."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from doe_engine.spec.columns import Indices
from doe_engine.store.arrays import METADATA, GrowingArray
from doe_engine.store.records import ADDED, CANCELLED, DONE, EXCLUDED, FAILED, ORIGIN, STATUS, Array

CHUNK_RUNS = 256


class RunTable:
    """Every change to it takes effect with a single rename."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._checksums: dict[int, bytes] = {}
        """By first row, of the chunks as they were last read."""

    @cached_property
    def _runs(self) -> GrowingArray:
        return GrowingArray(self._store / "runs")

    @property
    def width(self) -> int:
        return self._runs.row_shape[0]

    def create(self, fields: Sequence[str]) -> None:
        GrowingArray.create(self._store / "runs", ("run", "field"), (CHUNK_RUNS, len(fields)), float)
        GrowingArray.holding(self._store / "field", ("field",), np.array(fields, dtype=object))

    def write(self, old: Array, ids: Indices, rows: Array) -> None:
        """Change a table that holds `old`. Only a change to several chunks' old rows rewrites all of it."""
        step, stop = self._runs.step, int(ids[-1]) + 1
        appended = ids[0] >= len(old)
        local = appended or (stop <= len(old) and ids[0] // step == ids[-1] // step)
        first, last = (int(ids[0]) // step * step, stop + -stop % step) if local else (0, max(stop, len(old)))
        part = np.concatenate([old[first:last], np.empty((max(stop - len(old), 0), rows.shape[1]))])
        part[ids - first] = rows
        for start in range(first, last, step):
            self._checksums.pop(start, None)
        if local:
            self._runs.write(first, part)
        else:
            self._runs.replace(part)
        if appended:
            self._runs.commit(stop)

    def replace(self, fields: Sequence[str], rows: Array) -> None:
        """Write it anew. Whenever the names disagree with the header, so does the table's width."""
        self.forget()
        names = GrowingArray(self._store / "field")
        steps = [(self._runs, rows), (names, np.array(fields, dtype=object))]
        for array, content in steps if len(fields) > self.width else reversed(steps):
            array.replace(content)

    def forget(self) -> None:
        """Have every chunk read again."""
        self._checksums.clear()

    def changes(self, known: int, width: int, *, locked: bool) -> Iterator[tuple[Indices, Array]]:
        """The ids and the first `width` fields of the rows that may be new to one who holds `known` rows."""
        runs = self._runs
        length = runs.length()
        if length < known or self.width < width:
            raise ValueError(f"it held {known} runs of {width} fields, and now {length} of {self.width}")
        if length > known and locked:
            # An append that a crash cut short leaves new rows past the end, but never a told one.
            beyond = runs.read(length, length + runs.step)
            if (
                np.isin(beyond[:, STATUS], (DONE, FAILED, CANCELLED, EXCLUDED)) & (beyond[:, ORIGIN] != ADDED)
            ).any():
                raise ValueError(f"runs/{METADATA} is older than the runs, and counts only {length}")
        for start in range(0, length, runs.step):
            stop, checksum = min(start + runs.step, length), runs.checksum(start)
            if stop > known or checksum != self._checksums.get(start):
                rows = runs.read(start, stop)[:, :width]
                if (lost := np.isnan(rows[:, STATUS])).any():
                    raise ValueError(f"{lost.sum()} runs are missing, from run {start + lost.argmax()} on")
                yield np.arange(start, stop), rows
                self._checksums[start] = checksum
