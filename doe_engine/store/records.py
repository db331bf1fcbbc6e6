"""The table of runs and what goes with it, held in memory."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doe_engine.errors import DoeError

Array = NDArray[np.float64]

RUN_FIELDS = ("run_status", "run_source", "run_origin", "run_cost", "run_seconds", "run_reason")
"""The first fields of a row. The inputs and the outputs follow."""
STATUS, SOURCE, ORIGIN, COST, SECONDS, REASON = range(len(RUN_FIELDS))
STATUSES = ("pending", "done", "failed", "cancelled")
PENDING, DONE, FAILED, CANCELLED = range(len(STATUSES))
ORIGINS = ("ask", "run", "add")
ASKED, DRIVEN, ADDED = range(len(ORIGINS))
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

    def declare(self, header: Header) -> None:
        """Set the header. Its fields never change."""
        if self.header is None:
            self._buffer = np.empty((0, len(header.fields)))
        self.header = header
        self.revision += 1

    def write(self, start: int, rows: Array) -> None:
        """Replace one row, or append several: all of them or none."""
        self._hold(start, rows)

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

    def _hold(self, start: int, rows: Array) -> None:
        stop = start + len(rows)
        if stop > len(self._buffer):
            # Doubling keeps the cost of an append flat.
            self._buffer = np.concatenate([self.rows, np.empty((2 * stop - self._count, rows.shape[1]))])
        self._buffer[start:stop] = rows
        self._count = max(self._count, stop)
        self.revision += 1
