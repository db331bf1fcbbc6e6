"""The half of a campaign that needs no model: recording runs, editing them and looking them up."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.loop import entering
from doe_engine.loop.ledger import Ledger
from doe_engine.loop.runs import Runs, result_of
from doe_engine.spec.batch import read_batch
from doe_engine.spec.settings import Settings
from doe_engine.spec.trial import Trial
from doe_engine.store.records import ADDED, ASKED, DONE, DRIVEN, FAILED, FROM_QUEUE, PENDING, QUEUED
from doe_engine.store.status import Status, summarise

Trials = Trial | int | Iterable[Trial | int]
OWN = (ASKED, DRIVEN, FROM_QUEUE)
"""The origins of the runs that were not made elsewhere."""


class Logbook:
    """The runs of a campaign. Each call is one step that other threads and processes see whole."""

    _ledger: Ledger

    def tell(
        self,
        trial: Trial | int,
        result: Any,
        *,
        cost: float | None = None,
        seconds: float | None = None,
        reason: str = "",
    ) -> None:
        """Record a number, or a dict by output. NaN is a missing output, for which `reason` may say why.

        A run with no output has failed. The dict may also hold a noise as `lift_std`, a derivative as
        `dlift/dmach`, and a curve's own coordinates under the name of its axis.
        """
        with self._ledger.current() as ledger:
            ledger.tell(ledger.find(trial), result, reason, cost, seconds)

    def fail(
        self, trial: Trial | int, reason: str = "", *, cost: float | None = None, seconds: float | None = None
    ) -> None:
        """Record a failure. It stays charged, and later runs avoid the place."""
        with self._ledger.current() as ledger:
            ledger.fail(ledger.find(trial), reason, cost, seconds)

    def cancel(self, trial: Trial | int) -> None:
        """Withdraw a queued, pending or failed trial. It is refunded, and says nothing about the place."""
        with self._ledger.current() as ledger:
            ledger.cancel(ledger.find(trial))

    def retry(self, trial: Trial | int, *, driven: bool = False) -> Trial:
        """Make a failed trial pending again, at no further cost. `driven` hands it to a `run`."""
        with self._ledger.current() as ledger:
            run = ledger.find(trial)
            ledger.retry(run, driven=driven)
            return ledger.trial(run)

    def release(self, trial: Trial | int) -> None:
        """Hand back a trial that a `run` never started. One from the queue waits there again."""
        with self._ledger.current() as ledger:
            ledger.release(ledger.find(trial))

    def exclude(self, trial: Trials, reason: str = "") -> None:
        """Stop learning from a done or failed run, or from several. They stay on record, and charged."""
        with self._ledger.current() as ledger:
            ledger.exclude(ledger.find_all(trial), reason)

    def include(self, trial: Trials) -> None:
        """Undo `exclude`."""
        with self._ledger.current() as ledger:
            ledger.include(ledger.find_all(trial))

    def fill(self, trial: Trial | int, result: Mapping[str, Any]) -> None:
        """Record outputs that a done run lacks. Those that it has never change."""
        with self._ledger.current() as ledger:
            ledger.fill(ledger.find(trial), result)

    def amend(self, trial: Trial | int, inputs: Mapping[str, Any]) -> Trial:
        """Give a pending trial the inputs that it is really run with, as after rounding."""
        with self._ledger.current() as ledger:
            ledger.amend(run := ledger.find(trial), inputs)
            return ledger.trial(run)

    def queue(self, X: Any, source: str | None = None) -> list[Trial]:
        """Make these points the next that `ask` gives, of a source or of the target."""
        with self._ledger.current() as ledger:
            settings = ledger.settings
            position = settings.source_index(settings.target if source is None else source)
            return entering.queue(ledger, settings.space.values(X, settings.taken[position]), position)

    def add(
        self,
        X: Any,
        y: Any = None,
        source: str | Sequence[str] | None = None,
        *,
        reasons: Sequence[str] | None = None,
    ) -> int:
        """Record runs made elsewhere, free of budget, and return how many were new.

        Without y, X holds the outputs too. `source` is a name or one for each row, by default the target.
        """
        with self._ledger.current() as ledger:
            return entering.add(ledger, read_batch(ledger.settings, X, y, source, reasons))

    def driving(self) -> AbstractContextManager[None]:
        """Hold the right to drive this campaign, or raise if another `run` has it."""
        return self._ledger.records.driving()

    def trial(self, trial: Trial | int) -> Trial:
        """The trial with this id."""
        with self._ledger.current() as ledger:
            return ledger.trial(ledger.find(trial))

    def outcome(self, trial: Trial | int) -> tuple[str, str]:
        """A trial's status and reason."""
        with self._ledger.current() as ledger:
            return ledger.outcome(ledger.find(trial))

    @property
    def pending(self) -> list[Trial]:
        """The trials asked for and not told."""
        with self._ledger.current() as ledger:
            return ledger.trials(ledger.having([PENDING], (*OWN, ADDED)))

    @property
    def driven(self) -> list[Trial]:
        """The pending trials that nobody took with `ask`, which a `run` takes over."""
        with self._ledger.current() as ledger:
            return ledger.trials(ledger.having([PENDING], (DRIVEN, FROM_QUEUE, ADDED)))

    @property
    def failed(self) -> list[Trial]:
        """The trials that were asked for and have failed, at points that are still allowed."""
        with self._ledger.current() as ledger:
            failed = ledger.having([FAILED], OWN)
            failed[failed] = ledger.settings.space.contains(ledger.layout.values(ledger.records.rows[failed]))
            return ledger.trials(failed)

    @property
    def queued(self) -> list[Trial]:
        """The trials that wait for an `ask`."""
        with self._ledger.current() as ledger:
            return ledger.trials(ledger.having([QUEUED], OWN))

    def finished(self, source: str | None = None, *, driven: bool = False) -> list[Trial]:
        """The done and failed trials of a source or of any. `driven` keeps to those that a `run` made."""
        with self._ledger.current() as ledger:
            origins = (DRIVEN, FROM_QUEUE) if driven else OWN
            return ledger.trials(ledger.having([DONE, FAILED], origins, None if source is None else [source]))

    def lacking(self, output: str) -> list[Trial]:
        """The done trials that were asked for before an output was added, and do not have it yet."""
        with self._ledger.current() as ledger:
            settings, layout = ledger.settings, ledger.layout
            if output not in settings.measured:
                raise DoeError(unknown("output", output, settings.measured))
            chosen = ledger.having(
                [DONE], OWN, [name for name in settings.sources if output in settings.gives(name)]
            )
            chosen &= np.isnan(ledger.records.rows[:, layout.field[output]])
            return ledger.trials(chosen[: layout.header.since.get(output, 0)])

    def result(self, trial: Trial | int) -> dict[str, Any]:
        """What a run gave, as `tell` takes it. A curve is on the solver's own steps, where it had some."""
        with self._ledger.current() as ledger:
            return result_of(ledger.records, ledger.layout, ledger.find(trial))

    @property
    def fingerprints(self) -> dict[str, Any]:
        """By source, the JSON data by which a `run` knows the simulator that made its runs."""
        with self._ledger.current() as ledger:
            return deepcopy(ledger.layout.header.fingerprints)

    def set_fingerprint(self, source: str, data: Any) -> None:
        """Store one of `fingerprints`."""
        with self._ledger.current() as ledger:
            ledger.set_fingerprint(source, data)

    @property
    def status(self) -> Status:
        """Counts, cost and the latest estimate of the error. Nothing is fitted."""
        with self._ledger.current() as ledger:
            return summarise(ledger.records)

    @property
    def counts(self) -> dict[str, int]:
        """Runs by status."""
        return self.status.counts

    @property
    def spent(self) -> float:
        """The cost so far, with what pending runs hold."""
        return self.status.spent

    @property
    def runs(self) -> Runs:
        """Every run, by column name."""
        with self._ledger.current() as ledger:
            return Runs.of(ledger.records, ledger.layout)

    @property
    def settings(self) -> Settings:
        """What was declared."""
        with self._ledger.current() as ledger:
            return ledger.settings

    @property
    def id(self) -> str:
        """Stays the same when the campaign is reopened or moved."""
        with self._ledger.current() as ledger:
            return ledger.layout.header.id

    @property
    def store(self) -> Path | None:
        """The store's absolute path, or None for a campaign in memory."""
        return self._ledger.records.path
