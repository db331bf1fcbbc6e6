"""What a campaign asks of its planner. The slow work is done on a snapshot, with the write lock free."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from doe_engine.design.memory import ErrorEstimate, Memory
from doe_engine.design.problem import Indices, Mask, Proposal
from doe_engine.errors import DoeError, Keys, SpecError
from doe_engine.loop.entering import hand_out, next_in_queue
from doe_engine.loop.layout import Layout
from doe_engine.loop.ledger import Ledger
from doe_engine.loop.model import Model
from doe_engine.loop.quantities import formula_named, measured_output
from doe_engine.loop.snapshot import Snapshot, make_history, make_planner, served_outputs
from doe_engine.plugin.registry import Registry
from doe_engine.spec import limits
from doe_engine.spec.settings import Settings
from doe_engine.spec.trial import Trial
from doe_engine.store.records import ASKED
from doe_engine.store.status import basis, excluded_ids, failing, is_queue_open, summarise

SPARE_THE_MEMORY = ("budget", "stop")
"""When any other setting changes, what the planner remembers no longer holds."""


class Standing(NamedTuple):
    """Whether a campaign has finished, and why `ask` gives nothing."""

    done: bool
    reason: str | None


class Planning:
    """Keeps a planner, with its fits, for as long as the settings stay the same."""

    def __init__(self, ledger: Ledger, plugins: Iterable[object]) -> None:
        self._ledger = ledger
        self._records = ledger.records
        self._registry = Registry(plugins)
        self._layout: Layout | None = None
        self._model: tuple[int, Model] | None = None
        self._shortfall: tuple[int, str | None] = (-1, None)
        """The records' revision after the latest `ask`, and why it gave fewer runs than were wanted."""

    def resolve(self, settings: Settings) -> Settings:
        """Check the surrogate and the criterion, and put them in the form in which they are stored."""
        keys: Keys = ("surrogate",)
        try:
            surrogate = self._registry.surrogate(settings.surrogate)
            for name in settings.learnt_fields:
                keys = ("outputs", name, "model")
                measured_output(settings, self._registry, name)
            keys = ("criterion",)
            criterion = self._registry.criterion(settings.criterion)
            served_outputs(settings, criterion.serving(settings.goal.kind))
        except DoeError as error:
            raise SpecError(keys, str(error)) from None
        return replace(settings, surrogate=surrogate.choice(), criterion=criterion.choice())

    def ask(self, count: int, sources: Sequence[str] | None, origin: int) -> list[Trial]:
        """Choose runs and enter them as pending."""
        if not isinstance(count, Integral) or not 0 <= count <= limits.BATCH:
            raise DoeError(f"Ask for a whole number of runs up to {limits.BATCH:,}, not {count!r:.80}.")
        if count == 0:
            return []
        with self._records.asking():
            while True:
                with self._ledger.current():
                    if origin == ASKED and failing(self._records):
                        return []
                    allowed = _allowed(self._ledger.settings, sources)
                    queued = next_in_queue(self._ledger, int(count), allowed)
                    if len(queued) == count:
                        return hand_out(self._ledger, queued, origin)
                    before, rests_on = self._snapshot(queued), basis(self._records.rows)
                    excluded, first_id = excluded_ids(self._records.rows), len(self._records.rows)
                proposal = before.planner.propose(
                    before.history, before.memory, int(count) - len(queued), allowed, first_id
                )
                with self._ledger.current():
                    # Another process may have resumed the campaign with other bounds, or excluded a run.
                    if self._ledger.settings is before.settings and excluded == excluded_ids(
                        self._records.rows
                    ):
                        final = bool(allowed.all()) and rests_on == basis(self._records.rows)
                        trials = self._enter(before, proposal, queued, origin, final=final)
                        break
        if not trials and self.standing().done:
            self.assess()
        return trials

    def standing(self) -> Standing:
        with self._ledger.current():
            now, status = self._snapshot(), summarise(self._records)
            revision, shortfall = self._shortfall
            passing = shortfall if revision == self._records.revision else None
            if is_queue_open(self._records) and not status.reason:
                return Standing(False, passing)
        reason = now.planner.exhausted(now.history, now.memory) or status.reason
        if reason and (pending := status.counts["pending"]):
            return Standing(False, f"{reason.rstrip('.')}. Runs still pending: {pending}.")
        return Standing(reason is not None, reason or passing)

    def accurate(self) -> bool:
        with self._ledger.current():
            now = self._snapshot()
        return now.planner.accurate(now.memory)

    def model(self) -> Model:
        with self._ledger.current():
            if self._model is None or self._model[0] != self._records.revision:
                now = self._snapshot()
                # A model outlives its store, so it holds its fields from the start.
                history = replace(now.history, fields=dict(now.history.fields))
                self._model = self._records.revision, Model(replace(now, history=history))
            return self._model[1]

    def assess(self) -> dict[str, float]:
        """Estimate the errors afresh, and store them with the reason for stopping, if there is one.

        What was learnt for that is stored too, or each later command would learn from the same runs again.
        """
        with self._ledger.current():
            now, rests_on = self._snapshot(), basis(self._records.rows)
            excluded = excluded_ids(self._records.rows)
        errors = now.planner.assess(now.history, now.memory)
        reason = now.planner.exhausted(now.history, now.memory)
        with self._ledger.current():
            if self._ledger.settings is now.settings and excluded == excluded_ids(self._records.rows):
                self._note(**_error_note(errors), **({"reason": reason, "basis": rests_on} if reason else {}))
                learnt = {str(self._fingerprint): now.planner.learnt}
                self._records.set_note("planner", self._records.note("planner") | {"learnt": learnt})
        return {name: error.estimate for name, error in errors.items()}

    def _snapshot(self, queued: Indices | None = None) -> Snapshot:
        layout = self._ledger.layout
        if layout is not self._layout:
            self._planner = make_planner(layout.settings, self._registry)
            self._fingerprint = _fingerprint(layout.settings)
            self._layout = layout
        note = self._records.note("planner")
        for name, learnt in note.get("learnt", {}).get(str(self._fingerprint), {}).items():
            self._planner.learnt.setdefault(name, learnt)
        memory = Memory.read(note.get("memory", {}))
        # What the planner learnt rests on every run that taught it then.
        shrunk = not set(excluded_ids(self._records.rows)) <= set(note.get("excluded", ()))
        if shrunk or note.get("fingerprint") != self._fingerprint:
            memory = Memory(curve=memory.curve)
        return Snapshot(layout.settings, self._planner, make_history(self._records, layout, queued), memory)

    def _enter(
        self, before: Snapshot, proposal: Proposal, queued: Indices, origin: int, *, final: bool
    ) -> list[Trial]:
        """Store a proposal. `final` says that it saw every source and run, so that its reason holds."""
        records, memory = self._records, proposal.memory
        rows, *withdrawn = basis(records.rows)
        # The runs go last: if a note cannot be written, no trial is left pending that nobody was given.
        records.set_note(
            "planner",
            {
                "fingerprint": self._fingerprint,
                "excluded": excluded_ids(records.rows),
                "memory": memory.model_dump(mode="json"),
            },
        )
        verdict: dict[str, Any] = {"reason": None} if len(proposal.X) else {}
        if final and proposal.reason and not proposal.waiting:
            verdict = {"reason": proposal.reason, "basis": [rows + len(proposal.X), *withdrawn]}
        if memory != before.memory:
            verdict |= _error_note(memory.errors) | {"curve": list(map(list, memory.curve))}
            verdict["answer_error"] = memory.answer_error
        self._note(**verdict)
        trials = hand_out(
            self._ledger, queued, origin, (before.settings.space.exact(proposal.X), proposal.sources)
        )
        self._shortfall = records.revision, proposal.reason
        return trials

    def _note(self, **entries: Any) -> None:
        self._records.set_note("verdict", self._records.note("verdict") | entries)


def _fingerprint(settings: Settings) -> int:
    """Of the settings that shape what the planner learns. A formula does only where the goal names it."""
    shaping = {key: value for key, value in settings.dump().items() if key not in SPARE_THE_MEMORY}
    served = [formula_named(settings, name) for name in settings.goal.outputs(settings)]
    used = {*settings.measured, *(step for formula in served for step in formula.steps)}
    shaping["outputs"] = {
        name: each | {"unit": None} for name, each in shaping["outputs"].items() if name in used
    }
    return zlib.crc32(json.dumps(shaping).encode())


def _error_note(errors: Mapping[str, ErrorEstimate]) -> dict[str, Any]:
    return {
        "errors": {name: error.estimate for name, error in errors.items()},
        "accuracy": {name: error.model_dump() for name, error in errors.items()},
    }


def _allowed(settings: Settings, sources: Sequence[str] | None) -> Mask:
    names = settings.source_names if sources is None else [sources] if isinstance(sources, str) else sources
    return np.isin(np.arange(len(settings.sources)), [settings.source_index(name) for name in names])
