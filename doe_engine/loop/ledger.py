"""The rules by which runs change their status. Each operation is checked, then written."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.loop.layout import Layout
from doe_engine.loop.resuming import OUTSIDE, UNPAID, resume, start
from doe_engine.spec import limits
from doe_engine.spec.columns import Array, Column, as_number
from doe_engine.spec.results import Results, read_result
from doe_engine.spec.settings import Settings
from doe_engine.spec.trial import Trial
from doe_engine.store.records import (
    ASKED,
    CANCELLED,
    COST,
    DONE,
    DRIVEN,
    EXCLUDED,
    FAILED,
    FROM_QUEUE,
    ORIGIN,
    PENDING,
    QUEUED,
    REASON,
    SECONDS,
    SOURCE,
    STATUS,
    STATUSES,
    Records,
)

WAYS_ON = {
    PENDING: "Tell its result, fail it or cancel it.",
    DONE: "If that is wrong, exclude it. Record another result for the same point with `add`.",
    FAILED: "Retry it first.",
    CANCELLED: "Record a result for its point with `add`.",
    EXCLUDED: "Include it first, or record another result for its point with `add`.",
    QUEUED: "Take it with `ask`, or cancel it.",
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

    def declare(self, settings: Settings, *, target_named: bool) -> list[str]:
        """Start the campaign, or resume it under these settings and say what that changed."""
        records = self.records
        if records.header is None:
            settings.space.require_possible()
            new = start(settings)
            records.declare(new.header, new.rows, new.coordinates)
            return []
        # Dicts that differ only in order are equal, but the order of the inputs matters.
        if repr(settings.dump()) == repr(self.settings.dump()):
            return []
        settings.space.require_possible()
        new = resume(self.layout, records.rows, settings, target_named=target_named)
        records.set_note("verdict", records.note("verdict") | {"reason": None, "answer_error": None})
        for run, reason in new.withdrawn.items():
            requeued = reason == UNPAID and new.rows[run, ORIGIN] == FROM_QUEUE
            code = 0 if requeued else self.message_codes([reason])[0]
            new.rows[run, [STATUS, COST, REASON]] = QUEUED if requeued else CANCELLED, 0, code
        same = np.array_equal(new.rows, records.rows, equal_nan=True)
        records.declare(new.header, None if same else new.rows, new.coordinates)
        return new.changes

    def set_fingerprint(self, source: str, data: Any) -> None:
        header, data = self.layout.header, json.loads(json.dumps(data))
        self.settings.source_index(source)
        if header.fingerprints.get(source) != data:
            self.records.declare(replace(header, fingerprints=header.fingerprints | {source: data}))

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

    def find_all(self, trials: Trial | int | Iterable[Trial | int]) -> list[int]:
        """The ids of one trial or of several, in order."""
        several = trials if isinstance(trials, Iterable) and not isinstance(trials, str) else [trials]
        return sorted(set(map(self.find, several)))

    def trial(self, run: int) -> Trial:
        row = self.records.rows[run : run + 1]
        return Trial(run, self._source(run), self.settings.space.point(self.layout.values(row)[0]))

    def outcome(self, run: int) -> tuple[str, str]:
        """A run's status and reason."""
        row = self.records.rows[run]
        field = self.layout.exclusion if row[STATUS] == EXCLUDED else REASON
        return STATUSES[int(row[STATUS])], self.records.messages[int(row[field])]

    def having(
        self, statuses: Sequence[int], origins: Sequence[int], sources: Iterable[str] | None = None
    ) -> Column:
        """Which runs have one of these statuses, origins and sources."""
        rows = self.records.rows
        chosen = np.isin(rows[:, STATUS], statuses) & np.isin(rows[:, ORIGIN], origins)
        if sources is not None:
            chosen &= np.isin(self.layout.sources(rows), list(map(self.settings.source_index, sources)))
        return chosen

    def trials(self, chosen: Column) -> list[Trial]:
        return [self.trial(run) for run in np.flatnonzero(chosen).tolist()]

    def tell(self, run: int, result: Any, reason: str, cost: float | None, seconds: float | None) -> None:
        row, fields = self.records.rows[run].copy(), self.layout.results
        told = read_result(self.settings, self._source(run), result)
        if row[STATUS] in (DONE, FAILED, EXCLUDED):
            # Outputs that were filled in since do not make a repeated call differ.
            differs = (row[fields] != told.numbers[0]) & ~np.isnan(told.numbers[0])
            if not differs.any() and told.empty[0] == np.isnan(row[fields]).all():
                return
        if row[STATUS] == DONE:
            raise DoeError(
                f"Trial {run} already has the result {self._shown(row)}, not {result!r:.200}. {WAYS_ON[DONE]}"
            )
        self._require_open(run, "told a result")
        row[fields] = told.numbers[0]
        self._end(run, row, FAILED if told.empty[0] else DONE, reason or told.remarks[0], cost, seconds, told)

    def fail(self, run: int, reason: str, cost: float | None, seconds: float | None) -> None:
        if self.records.rows[run, STATUS] != FAILED:
            self._require_open(run, "failed")
            self._end(run, self.records.rows[run].copy(), FAILED, reason, cost, seconds)

    def fill(self, run: int, result: Mapping[str, Any]) -> None:
        self._require(run, "given more results", DONE)
        row, fields = self.records.rows[run].copy(), self.layout.results
        told = read_result(self.settings, self._source(run), result)
        given, lacked = ~np.isnan(told.numbers[0]), np.isnan(row[fields])
        if (row[fields] != told.numbers[0])[given & ~lacked].any():
            raise DoeError(
                f"Trial {run} already has the result {self._shown(row)}, not {result!r:.200}. {WAYS_ON[DONE]}"
            )
        if (given & lacked).any():
            row[fields] = np.where(lacked, told.numbers[0], row[fields])
            self.records.write(np.array([run]), row[None], {run: told.arrays.get(0, {})})

    def amend(self, run: int, inputs: Mapping[str, Any]) -> None:
        self._require(run, "given other inputs", PENDING)
        space, layout, row = self.settings.space, self.layout, self.records.rows[run : run + 1]
        for name in inputs.keys() - space.inputs.keys():
            raise DoeError(unknown("input", name, space.names))
        sources = layout.sources(row)
        moved = layout.rows(
            space.values(self.trial(run).inputs | dict(inputs), self.settings.taken[sources]), sources
        )
        self._change([run], dict(zip(layout.inputs, moved[0, layout.inputs], strict=True)))

    def cancel(self, run: int) -> None:
        self._require(run, "cancelled", PENDING, QUEUED, FAILED, CANCELLED)
        self._change([run], {STATUS: CANCELLED, COST: 0})

    def release(self, run: int) -> None:
        if self._require(run, "released", PENDING, QUEUED, CANCELLED) == PENDING:
            status = QUEUED if self.records.rows[run, ORIGIN] == FROM_QUEUE else CANCELLED
            self._change([run], {STATUS: status, COST: 0})

    def retry(self, run: int, *, driven: bool) -> None:
        if self._require(run, "retried", PENDING, FAILED) == FAILED:
            self._change(
                [run], {STATUS: PENDING, REASON: 0, SECONDS: math.nan} | ({ORIGIN: DRIVEN} if driven else {})
            )

    def exclude(self, runs: list[int], reason: str) -> None:
        runs = [run for run in runs if self._require(run, "excluded", DONE, FAILED, EXCLUDED) != EXCLUDED]
        if runs:
            self._forget_errors()
            self._change(runs, {STATUS: EXCLUDED, self.layout.exclusion: self.message_codes([reason])[0]})

    def include(self, runs: list[int]) -> None:
        runs = [run for run in runs if self._require(run, "included", DONE, FAILED, EXCLUDED) == EXCLUDED]
        if runs:
            self._forget_errors()
            empty = np.isnan(self.records.rows[runs][:, self.layout.outputs]).all(axis=1)
            self._change(runs, {STATUS: np.where(empty, FAILED, DONE), self.layout.exclusion: math.nan})

    def message_codes(self, reasons: Iterable[object]) -> list[int]:
        return self.records.message_codes([_storable(reason) for reason in reasons])

    def _forget_errors(self) -> None:
        forgotten: dict[str, object] = {"errors": {}, "accuracy": {}, "answer_error": None, "reason": None}
        self.records.set_note("verdict", self.records.note("verdict") | forgotten)

    def _source(self, run: int) -> str:
        return str(self.layout.header.labels["run_source"][int(self.records.rows[run, SOURCE])])

    def _shown(self, row: Array) -> dict[str, Any]:
        stored = zip(self.settings.measured, row[self.layout.outputs].tolist(), strict=True)
        return {
            name: "[...]" if name in self.settings.arrays and value >= 0 else value for name, value in stored
        }

    def _require(self, run: int, action: str, *allowed: int) -> int:
        status = int(self.records.rows[run, STATUS])
        if status not in allowed:
            raise DoeError(f"Trial {run} is {STATUSES[status]}, so it cannot be {action}. {WAYS_ON[status]}")
        return status

    def _require_open(self, run: int, action: str) -> None:
        """A run that new settings withdrew may have been under way, and its result is still worth having."""
        if self.outcome(run) not in (("cancelled", OUTSIDE), ("cancelled", UNPAID)):
            self._require(run, action, PENDING, QUEUED)

    def _end(
        self,
        run: int,
        row: Array,
        status: int,
        reason: str,
        cost: float | None,
        seconds: float | None,
        told: Results | None = None,
    ) -> None:
        if row[STATUS] != PENDING:
            (row[COST],) = self.layout.costs(row[None])
        if row[STATUS] == QUEUED:
            row[ORIGIN] = ASKED
        for field, name, given in ((COST, "cost", cost), (SECONDS, "seconds", seconds)):
            if given is not None:
                amount = as_number(given)
                if amount is None or not 0 <= amount < math.inf:
                    raise DoeError(f"{name} must be a finite number and not negative, not {given!r:.80}.")
                row[field] = amount
        row[[STATUS, REASON]] = status, *self.message_codes([reason])
        self.records.write(np.array([run]), row[None], {run: told.arrays.get(0, {})} if told else {})

    def _change(self, runs: list[int], fields: Mapping[int, Any]) -> None:
        rows = self.records.rows[runs]
        for field, values in fields.items():
            rows[:, field] = values
        if not np.array_equal(rows, self.records.rows[runs], equal_nan=True):
            self.records.write(np.array(runs), rows)


def _storable(reason: object) -> str:
    """Valid text within the limit. A long one keeps both ends, since a log says most at its end."""
    text = str(reason).encode(errors="replace").decode()
    half = limits.REASON_CHARACTERS // 2
    return text if len(text) <= limits.REASON_CHARACTERS else f"{text[: half - 5]} ... {text[-half:]}"
