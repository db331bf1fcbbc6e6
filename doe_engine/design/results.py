"""What the runs gave of one output, in the form that its model takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.design.problem import Array, History, Indices, Mask, Output, Problem
from doe_engine.plugin.fields import FieldData, FieldRuns
from doe_engine.plugin.protocols import TARGET, Data, Runs


@dataclass(frozen=True)
class Results:
    problem: Problem
    history: History
    output: Output
    parts: Sequence[Results]
    """Of a formula."""

    @cached_property
    def values(self) -> Array:
        """Shape (n, size), with NaN where there is none. Rows may be lacking for the last, pending runs."""
        history, output = self.history, self.output
        if output.formula:
            parts = [part.values for part in self.parts]
            count = min(map(len, parts), default=len(history.X))
            values = output.formula(history.X[:count], [part[:count] for part in parts])
            return np.where(np.isfinite(values) & ~history.pending[:count, None], values, np.nan)
        return history.fields[output.name] if output.shape else history.Y[:, [self._column]]

    @cached_property
    def given(self) -> Mask:
        """Which runs gave it, or some of its entries."""
        given = np.zeros(len(self.history.ids), dtype=bool)
        given[: len(self.values)] = np.isfinite(self.values).any(axis=1)
        return np.asarray(np.all([given, *(part.given for part in self.parts)], axis=0))

    @cached_property
    def asked(self) -> Mask:
        """Which runs have ended and should have given it. Older ones than the output itself never could."""
        history = self.history
        late = history.ids >= history.since.get(self.output.name, 0)
        asked = ~history.pending & (late | self.given)
        return np.asarray(np.all([asked, *(part.asked for part in self.parts)], axis=0))

    @cached_property
    def rows(self) -> list[Indices]:
        """For each source that the surrogate takes, the runs that gave it."""
        sources = len(self.problem.costs) if self.problem.surrogate.multi_source else 1
        return [np.flatnonzero(self.given & (self.history.sources == source)) for source in range(sources)]

    @property
    def counts(self) -> list[int]:
        """By source, the results to learn from. A formula has as many as its scarcest part."""
        counts = [part.counts for part in self.parts] or [list(map(len, self.rows))]
        return list(map(min, zip(*counts, strict=True)))

    @cached_property
    def target(self) -> FieldRuns:
        return self._of_rows(self.rows[TARGET])

    @cached_property
    def data(self) -> Data:
        """For the surrogate of a measured number."""
        history, column = self.history, self._column
        runs = Runs(history.X, history.Y[:, column], history.noise.get(column), history.gradients.get(column))
        return [runs.take(rows) for rows in self.rows]

    @cached_property
    def field_data(self) -> FieldData:
        """For the model of a measured curve or field."""
        runs, output = [self.target, *map(self._of_rows, self.rows[1:])], self.output
        return FieldData(runs, output.shape, output.coordinates, self.problem.surrogate)

    @property
    def reported_noise(self) -> Array | None:
        """The variances that the target's runs reported, of it or of any of its parts."""
        if self.output.formula:
            reported = [noise for part in self.parts if (noise := part.reported_noise) is not None]
            return np.concatenate(reported) if reported else None
        return None if self.output.shape else self.data[TARGET].noise

    @property
    def _column(self) -> int:
        return self.problem.outputs.index(self.output)

    def _of_rows(self, rows: Indices) -> FieldRuns:
        # A large field is not copied where its runs are the first ones, as they mostly are.
        leading = np.array_equal(rows, np.arange(len(rows)))
        return FieldRuns(self.history.X[rows], self.values[: len(rows)] if leading else self.values[rows])
