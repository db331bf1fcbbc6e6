"""The rules by which runs are entered and change their status. Each operation is checked, then written."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from doe_engine.errors import DoeError
from doe_engine.loop.layout import Layout, first_header, resumed_header
from doe_engine.spec import limits
from doe_engine.spec.batch import Batch
from doe_engine.spec.columns import Array, Indices, as_number
from doe_engine.spec.outputs import read_result, screen
from doe_engine.spec.settings import Settings
from doe_engine.spec.trial import Trial
from doe_engine.store.records import (
    ADDED,
    CANCELLED,
    COST,
    DONE,
    DRIVEN,
    FAILED,
    ORIGIN,
    PENDING,
    REASON,
    SECONDS,
    SOURCE,
    STATUS,
    STATUSES,
    Records,
)
from doe_engine.store.status import affordable

logger = logging.getLogger(__name__)

WAYS_ON = {
    PENDING: "Tell its result, fail it or cancel it.",
    DONE: "Its result stands. Record another result for the same point with `add`.",
    FAILED: "Retry it first.",
    CANCELLED: "Record a result for its point with `add`.",
}


class Ledger:
    """A campaign's runs. Use it only inside `with ledger.current():`."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self._layout: Layout | None = None

    @contextmanager
    def current(self) -> Iterator[Ledger]:
        """Keep other threads and processes out, and catch up with them."""
        with self.records.current():
            yield self

    @property
    def layout(self) -> Layout:
        """Under the latest settings, which another process may have changed."""
        header = self.records.header
        assert header is not None
        if self._layout is None or self._layout.header is not header:
            self._layout = Layout(header)
        return self._layout

    @property
    def settings(self) -> Settings:
        return self.layout.settings

    def declare(self, settings: Settings, *, target_named: bool) -> None:
        """Start the campaign, or resume it under these settings."""
        records = self.records
        if records.header is None:
            records.declare(first_header(settings))
            return
        header = resumed_header(records.header, records.rows, settings, target_named=target_named)
        # Dicts that differ only in order are equal, but the order of the inputs matters.
        if repr(header) != repr(records.header):
            records.set_note("verdict", records.note("verdict") | {"reason": None})
            records.declare(header)

    def find(self, trial: Trial | int) -> int:
        """The id of a trial, checked."""
        run = trial.id if isinstance(trial, Trial) else trial
        count = len(self.records.rows)
        if not isinstance(run, Integral) or isinstance(run, bool) or not 0 <= run < count:
            known = f"Ids go from 0 to {count - 1}" if count else "None has been asked for yet"
            raise DoeError(f"There is no trial {run!r:.80}. {known}.")
        if isinstance(trial, Trial):
            stored = self.trial(trial.id).inputs
            if any(trial.inputs.get(name, value) != value for name, value in stored.items()):
                raise DoeError(
                    f"Trial {run} of this campaign has the inputs {stored}, not {trial.inputs}. "
                    "Record a run made at another point with `add`."
                )
        return int(run)

    def trial(self, run: int) -> Trial:
        row = self.records.rows[run : run + 1]
        source = self.layout.header.labels["run_source"][int(row[0, SOURCE])]
        return Trial(run, source, self.settings.space.point(self.layout.values(row)[0]))

    def outcome(self, run: int) -> tuple[str, str]:
        """A run's status and reason."""
        row = self.records.rows[run]
        return STATUSES[int(row[STATUS])], self.records.messages[int(row[REASON])]

    def trials(self, status: int, origins: Sequence[int]) -> list[Trial]:
        rows = self.records.rows
        chosen = (rows[:, STATUS] == status) & np.isin(rows[:, ORIGIN], origins)
        return [self.trial(run) for run in np.flatnonzero(chosen).tolist()]

    def enter(self, values: Array, sources: Indices, origin: int) -> list[Trial]:
        """Make pending runs of as many of these points as the budget allows."""
        settings = self.settings
        rows = self.layout.rows(values, sources)
        rows[:, [STATUS, ORIGIN, REASON]] = PENDING, origin, 0
        rows[:, COST] = [settings.sources[settings.source_names[source]].cost for source in sources]
        # While the points were being chosen, a result may have come in dearer than expected.
        totals = self.records.rows[:, COST].sum() + rows[:, COST].cumsum()
        rows = rows[: sum(affordable(total, settings.budget) for total in totals)]
        return [self.trial(run) for run in self._append(rows)]

    def tell(self, run: int, result: Any, reason: str, cost: float | None, seconds: float | None) -> None:
        row, outputs = self.records.rows[run].copy(), self.layout.outputs
        source = self.layout.header.labels["run_source"][int(row[SOURCE])]
        told = read_result(result, tuple(self.settings.outputs), self.settings.gives(source))
        (results,), (remark,) = screen(told[None], self.settings.outputs)
        if row[STATUS] in (DONE, FAILED) and np.array_equal(row[outputs], results, equal_nan=True):
            return
        if row[STATUS] == DONE:
            stored = dict(zip(self.settings.outputs, row[outputs].tolist(), strict=True))
            raise DoeError(
                f"Trial {run} already has the result {stored}, not {result!r:.200}. {WAYS_ON[DONE]}"
            )
        self._require(run, "told a result", PENDING)
        row[outputs] = results
        self._end(run, row, FAILED if np.isnan(results).all() else DONE, reason or remark, cost, seconds)

    def fail(self, run: int, reason: str, cost: float | None, seconds: float | None) -> None:
        if self._require(run, "failed", PENDING, FAILED) == PENDING:
            self._end(run, self.records.rows[run].copy(), FAILED, reason, cost, seconds)

    def cancel(self, run: int) -> None:
        if self._require(run, "cancelled", PENDING, FAILED, CANCELLED) != CANCELLED:
            self._change(run, {STATUS: CANCELLED, COST: 0})

    def retry(self, run: int, *, driven: bool) -> None:
        if self._require(run, "retried", PENDING, FAILED) == FAILED:
            self._change(
                run, {STATUS: PENDING, REASON: 0, SECONDS: math.nan} | ({ORIGIN: DRIVEN} if driven else {})
            )

    def add(self, batch: Batch) -> int:
        """Enter the runs that are not yet known, and return their number."""
        results, remarks = screen(batch.results, self.settings.outputs)
        rows = self.layout.rows(batch.values, batch.sources)
        rows[:, self.layout.outputs] = results
        rows[:, STATUS] = np.where(np.isnan(results).all(axis=1), FAILED, DONE)
        rows[:, [ORIGIN, COST]] = ADDED, 0
        new = self._unseen(rows)
        if unusable := [row for row in new if remarks[row] and rows[row, STATUS] == DONE]:
            logger.warning("%d added runs have unusable outputs. %s", len(unusable), remarks[unusable[0]])
        texts = [_storable(batch.reasons[row] or remarks[row]) for row in new]
        rows = rows[new]
        rows[:, REASON] = self.records.message_codes(texts)
        return len(self._append(rows))

    def _unseen(self, rows: Array) -> list[int]:
        """The positions of the rows that repeat neither a finished run nor an earlier row."""
        stored = self.records.rows
        stored = stored[np.isin(stored[:, STATUS], (DONE, FAILED))]
        both = np.concatenate([stored, rows])[:, [SOURCE, *self.layout.inputs, *self.layout.outputs]]
        # Rows are compared as bytes, so each NaN and each zero needs the same bits.
        both = np.ascontiguousarray(np.where(np.isnan(both), np.nan, both + 0.0))
        _, first = np.unique(both.view(f"V{both.shape[1] * both.itemsize}"), return_index=True)
        new: list[int] = np.sort(first[first >= len(stored)] - len(stored)).tolist()
        return new

    def _append(self, rows: Array) -> range:
        start = len(self.records.rows)
        if start + len(rows) > limits.RUNS:
            raise DoeError(f"A campaign holds up to {limits.RUNS:,} runs. Give fewer than {len(rows):,}.")
        if len(rows):
            self.records.write(start, rows)
        return range(start, start + len(rows))

    def _require(self, run: int, action: str, *allowed: int) -> int:
        status = int(self.records.rows[run, STATUS])
        if status not in allowed:
            raise DoeError(f"Trial {run} is {STATUSES[status]}, so it cannot be {action}. {WAYS_ON[status]}")
        return status

    def _end(
        self, run: int, row: Array, status: int, reason: str, cost: float | None, seconds: float | None
    ) -> None:
        for field, name, given in ((COST, "cost", cost), (SECONDS, "seconds", seconds)):
            if given is not None:
                amount = as_number(given)
                if amount is None or not 0 <= amount < math.inf:
                    raise DoeError(f"{name} must be a finite number and not negative, not {given!r:.80}.")
                row[field] = amount
        row[[STATUS, REASON]] = status, *self.records.message_codes([_storable(reason)])
        self.records.write(run, row[None])

    def _change(self, run: int, fields: dict[int, float]) -> None:
        row = self.records.rows[run].copy()
        row[list(fields)] = list(fields.values())
        self.records.write(run, row[None])


def _storable(reason: object) -> str:
    """Valid text within the limit. A long one keeps both ends, since a log says most at its end."""
    text = str(reason).encode(errors="replace").decode()
    half = limits.REASON_CHARACTERS // 2
    return text if len(text) <= limits.REASON_CHARACTERS else f"{text[: half - 5]} ... {text[-half:]}"
