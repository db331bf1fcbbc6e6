"""What has changed since a campaign last ran: its simulators, and the outputs that are asked of them."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from doe_engine.errors import DoeError, unknown
from doe_engine.run.declared import READING
from doe_engine.run.fingerprint import Fingerprint
from doe_engine.run.protocol import Driven
from doe_engine.run.simulator import Simulator
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.trial import Trial

logger = logging.getLogger(__name__)

Sources = bool | Collection[str]
"""All, none, or those that are named."""

MAX_PARTS_NAMED = 8
WAYS_ON = (
    "If they still hold, run again with --keep-results. If they do not, --exclude-results leaves them on "
    "record and learns nothing from them. In Python, give keep_results=True or exclude_results=True."
)


class Edited(Driven, Protocol):
    """A campaign, with the operations by which it follows its simulators."""

    @property
    def fingerprints(self) -> dict[str, Any]: ...

    def set_fingerprint(self, source: str, data: Any) -> None: ...

    def finished(self, source: str, *, driven: bool) -> list[Trial]: ...

    def lacking(self, output: str) -> list[Trial]: ...

    def outcome(self, trial: Trial) -> tuple[str, str]: ...

    def exclude(self, trial: Sequence[Trial], reason: str) -> None: ...

    def fill(self, trial: Trial, result: Mapping[str, Any]) -> None: ...

    def cancel(self, trial: Trial) -> None: ...

    def queue(self, X: Any, source: str) -> list[Trial]: ...


@dataclass(frozen=True)
class Change:
    """A source whose simulator is not the one that made its runs."""

    source: str
    parts: list[str]
    results: int
    """How many it puts in doubt."""

    @property
    def what(self) -> str:
        more = len(self.parts) - MAX_PARTS_NAMED
        return ", ".join(self.parts[:MAX_PARTS_NAMED]) + (f" and {more} more" if more > 0 else "")

    def __str__(self) -> str:
        return (
            f"The simulator of {self.source!r} has changed since it gave {self.results} results: {self.what}."
        )


def changes(campaign: Edited, simulators: Mapping[str, Simulator], folders: RunFolders) -> list[Change]:
    """Compare each simulator with the stored fingerprint. One that has none yet is taken as it is."""
    found, stored = [], campaign.fingerprints
    for source, simulator in simulators.items():
        if source in stored and (parts := _differences(stored[source], simulator.fingerprint)):
            done = sum(
                campaign.outcome(trial)[0] == "done" for trial in campaign.finished(source, driven=True)
            )
            unstored = sum(bool(folders.recall(trial)) for trial in campaign.driven if trial.source == source)
            found.append(Change(source, parts, done + unstored))
    return found


def adopt(
    campaign: Edited,
    simulators: Mapping[str, Simulator],
    folders: RunFolders,
    *,
    keep: Sources,
    exclude: Sources,
) -> None:
    """Make these the campaign's simulators, and fill in added outputs from the runs' folders.

    It raises if the user must first say whether results still hold.
    """
    found = changes(campaign, simulators, folders)
    holds = _verdicts(campaign.settings.sources, keep, exclude)
    if doubts := [str(change) for change in found if change.results and change.source not in holds]:
        raise DoeError(f"{' '.join(doubts)} No run was made.\n{WAYS_ON}")
    for change in found:
        if not holds.get(change.source):
            _withdraw(campaign, change, exclude=change.source in holds)
    # After that, so that a driver that dies on the way leaves the question open.
    for source, simulator in simulators.items():
        campaign.set_fingerprint(source, simulator.fingerprint)
    for trial, _, values in found_in_folders(campaign, simulators, folders):
        if values:
            campaign.fill(trial, values)


def found_in_folders(
    campaign: Edited, simulators: Mapping[str, Simulator], folders: RunFolders
) -> Iterator[tuple[Trial, list[str], dict[str, Any]]]:
    """Each done run that lacks some added outputs, those outputs, and what its folder holds of them."""
    lacking: dict[Trial, list[str]] = {}
    for output in campaign.settings.measured:
        for trial in campaign.lacking(output):
            lacking.setdefault(trial, []).append(output)
    for trial, outputs in lacking.items():
        made = folders.of_result(trial) if trial.source in simulators else None
        yield trial, outputs, simulators[trial.source].read_again(*made, outputs) if made else {}


def forecast(campaign: Edited, simulators: Mapping[str, Simulator], folders: RunFolders) -> list[str]:
    """In plain sentences, what a run would do about changed simulators and added outputs."""
    doubts = [str(change) for change in changes(campaign, simulators, folders) if change.results]
    sentences = [*doubts, f"It will stop before any run. {WAYS_ON}"] if doubts else []
    lacked, found = Counter[str](), Counter[str]()
    for _, outputs, values in found_in_folders(campaign, simulators, folders):
        lacked.update(outputs)
        found.update(values.keys())
    return sentences + [
        f"Of the {count} runs that lack {name!r}, {found[name]} get it from their folders."
        for name, count in lacked.items()
    ]


def _differences(old: Fingerprint, new: Fingerprint) -> list[str]:
    # To read one output more or fewer changes none of the others.
    parts = [part for part in new | old if not part.startswith(READING) or (part in old and part in new)]
    return [part for part in parts if old.get(part) != new.get(part)]


def _verdicts(sources: Collection[str], keep: Sources, exclude: Sources) -> dict[str, bool]:
    """Whether results hold, by source. A source that is named overrides a word on all."""
    every: dict[str, bool] = {}
    named: dict[str, bool] = {}
    for given, holds in ((keep, True), (exclude, False)):
        verdicts = every if given is True else named
        for source in sources if given is True else [given] if isinstance(given, str) else given or ():
            if source not in sources:
                raise DoeError(unknown("source", source, sources))
            if verdicts.setdefault(source, holds) != holds:
                raise DoeError(f"The results of {source!r} cannot be both kept and excluded. Choose one.")
    return every | named


def _withdraw(campaign: Edited, change: Change, *, exclude: bool) -> None:
    # A pending run may have a result of the old simulator in its folder, or on a scheduler. So its point
    # gets a new id.
    for trial in campaign.driven:
        if trial.source == change.source:
            with suppress(DoeError):  # An imported run may lie outside the bounds.
                campaign.queue({name: [value] for name, value in trial.inputs.items()}, trial.source)
            campaign.cancel(trial)
    if exclude and (runs := campaign.finished(change.source, driven=True)):
        campaign.exclude(runs, f"The simulator has changed: {change.what}.")
        logger.warning("%d runs of %r are excluded. They stay charged.", len(runs), change.source)
