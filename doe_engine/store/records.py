"""The table of runs and what goes with it, held in memory."""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doe_engine.errors import DoeError
from doe_engine.spec.columns import Column, Indices
from doe_engine.spec.labelled import Labelled

Array = NDArray[np.float64]
Curves = Mapping[int, Mapping[str, Labelled]]
"""By run and then by field, the arrays whose digests a row holds."""
Coordinates = Mapping[str, Mapping[str, Column]]
"""By output and then by axis, the labels."""

RUN_FIELDS = ("run_status", "run_source", "run_origin", "run_cost", "run_seconds", "run_reason")
"""The first fields of a row. The inputs and the outputs follow."""
STATUS, SOURCE, ORIGIN, COST, SECONDS, REASON = range(len(RUN_FIELDS))
STATUSES = ("pending", "done", "failed", "cancelled", "excluded", "queued")
PENDING, DONE, FAILED, CANCELLED, EXCLUDED, QUEUED = range(len(STATUSES))
ORIGINS = ("ask", "run", "add", "queue")
ASKED, DRIVEN, ADDED, FROM_QUEUE = range(len(ORIGINS))
"""The last is a queued run that nobody has taken, or that a `run` has."""
EXCLUSION = "run_exclusion"
"""The field that says why a run is excluded, so that its own reason is kept for when it is included."""
NOTES = ("planner", "verdict")
"""What is kept to save work. Losing a note loses no run."""


@dataclass(frozen=True)
class Header:
    """What gives the table's numbers their meaning. All of it is JSON data."""

    id: str
    settings: dict[str, Any]
    fields: list[str]
    labels: dict[str, list[Any]]
    """For a field that holds codes, what each stands for. A list only grows, so codes stay valid."""
    folders: dict[str, str] = field(default_factory=dict)
    """For an output with axes, the name of its group."""
    since: dict[str, int] = field(default_factory=dict)
    """For an output that was added, how many runs there were before."""
    fingerprints: dict[str, Any] = field(default_factory=dict)
    """By source, what identifies the simulator that made its runs."""
    exclusion: str = EXCLUSION
    """The field that says why a run is excluded."""


def exclusion_field(taken: Collection[str]) -> str:
    """A name for that field which no input or output has."""
    return next(name for count in itertools.count() if (name := EXCLUSION + "_" * count) not in taken)


class Records:
    """A campaign's records. Use them only inside `with records.current():`."""

    path: Path | None = None

    def __init__(self) -> None:
        self.header: Header | None = None
        self.messages = [""]
        """Each distinct reason. A row holds its reason's position here."""
        self.revision = 0
        """Rises with every change."""
        self._buffer = np.empty((0, 0))
        self._count = 0
        self._message_codes = {"": 0}
        self._notes: dict[str, str] = {}
        self._curves: dict[tuple[str, int], Labelled] = {}
        self._threads = threading.Lock()
        self._asker = threading.Lock()
        self._driver = threading.Lock()

    @property
    def rows(self) -> Array:
        """Shape (runs, fields). A run's id is its position."""
        return self._buffer[: self._count]

    @contextmanager
    def current(self) -> Iterator[None]:
        """Keep all others out, and catch up with what they wrote. Hold it briefly, and do not nest it."""
        with self._threads:
            yield

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Wait for the turn to choose points. Others can still read and record results."""
        with self._asker:
            yield

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Be the only `run` of this campaign."""
        if not self._driver.acquire(blocking=False):
            raise DoeError(
                "This campaign is being run by another thread. Wait for that run to end, or stop it."
            )
        try:
            yield
        finally:
            self._driver.release()

    def copy(self) -> Records:
        """In memory, and without the curves."""
        copy = Records()
        assert self.header is not None
        copy.declare(self.header, self.rows)
        copy.message_codes(self.messages)
        copy._notes = {name: self._note_text(name) for name in NOTES}
        return copy

    def declare(
        self, header: Header, rows: Array | None = None, coordinates: Coordinates | None = None
    ) -> None:
        """Set the header, whose fields only grow. Give every row if any changes, and new folders' axes."""
        if rows is not None:
            self._buffer, self._count = rows.copy(), len(rows)
        self.header = header
        self.revision += 1

    def write(self, ids: Indices, rows: Array, curves: Curves | None = None) -> None:
        """Replace and append rows, given by rising ids: all of them or none."""
        self._hold(ids, rows)
        self._curves |= {(name, run): own[name] for run, own in (curves or {}).items() for name in own}

    def curve(self, name: str, run: int, digest: float) -> Labelled:
        """The array for which a run's field holds this digest. It never changes, so this needs no lock."""
        return self._curves[name, run]

    def message_codes(self, texts: Sequence[str]) -> list[int]:
        """The position of each text in `messages`, to which new ones are added."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._message_codes]:
            self._append_messages(new)
        return [self._message_codes[text] for text in texts]

    def note(self, name: str) -> dict[str, Any]:
        """A fresh copy of a note, which is empty at first."""
        note: dict[str, Any] = json.loads(self._note_text(name) or "{}")
        return note

    def set_note(self, name: str, note: dict[str, Any]) -> None:
        """Replace a note."""
        text = json.dumps(note, separators=(",", ":"))
        if text != self._note_text(name):
            self._set_note_text(name, text)

    def _note_text(self, name: str) -> str:
        return self._notes.get(name, "")

    def _set_note_text(self, name: str, text: str) -> None:
        self._notes[name] = text
        self.revision += 1

    def _append_messages(self, texts: Sequence[str]) -> None:
        self._message_codes.update({text: len(self.messages) + offset for offset, text in enumerate(texts)})
        self.messages.extend(texts)

    def _hold(self, ids: Indices, rows: Array) -> None:
        stop = int(ids[-1]) + 1
        if stop > len(self._buffer):
            # Doubling keeps the cost of an append flat.
            self._buffer = np.concatenate([self.rows, np.empty((2 * stop - self._count, rows.shape[1]))])
        self._buffer[ids] = rows
        self._count = max(self._count, stop)
        self.revision += 1
