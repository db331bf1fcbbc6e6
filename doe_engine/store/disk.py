"""Records that are kept in a zarr store, which several processes may share."""

from __future__ import annotations

import json
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from doe_engine.errors import StoreError
from doe_engine.store.files import METADATA, GrowingArray, put, sync_folder
from doe_engine.store.locks import Locks
from doe_engine.store.records import (
    ADDED,
    FAILED,
    NOTES,
    ORIGIN,
    PENDING,
    REASON,
    STATUS,
    Array,
    Header,
    Records,
)

FORMAT = 1
FORMAT_KEY = "doe_engine_format"
CHUNK_RUNS = 256
CHUNK_MESSAGES = 32
UNREADABLE = (OSError, ValueError, KeyError, TypeError, IndexError)
"""What zarr and json raise for a damaged file."""


class DiskRecords(Records):
    """Each change is on disk before it is in memory, and is made visible by a single rename."""

    path: Path

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        super().__init__()
        self.path = Path(path).expanduser().resolve()
        self._locks = Locks(self.path)
        self._stamp = b""
        self._refusal: OSError | None = None
        self._header_bytes = b""
        self._arrays: dict[str, GrowingArray] = {}
        if not (create and self._is_free()):
            self._require_store()

    @contextmanager
    def current(self) -> Iterator[None]:
        with super().current(), self._locks.hold("write") as self._refusal:
            stamp = b"" if self._refusal else self._locks.stamp()
            if not stamp or stamp != self._stamp:
                self._catch_up()
                self._stamp = stamp
            yield

    @contextmanager
    def asking(self) -> Iterator[None]:
        with super().asking(), self._locks.hold("ask") as refusal:
            self._require_lock(refusal)
            yield

    @contextmanager
    def driving(self) -> Iterator[None]:
        with super().driving(), self._locks.hold("run", wait=False) as refusal:
            self._require_lock(refusal)
            yield

    def declare(self, header: Header) -> None:
        attributes = {FORMAT_KEY: FORMAT, **vars(header), "checksum": _checksum(header)}
        content = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()
        with self._changing():
            if self.header is None:
                self._create(header, content)
            else:
                put(self.path / METADATA, content)
            super().declare(header)
            self._header_bytes = content

    def write(self, start: int, rows: Array) -> None:
        with self._changing():
            runs, stop = self._array("runs"), start + len(rows)
            first, last = start - start % runs.step, stop + -stop % runs.step
            runs.write(first, np.concatenate([self.rows[first:start], rows, self.rows[stop:last]]))
            if stop > len(self.rows):
                runs.commit(stop)
            self._hold(start, rows)

    def _append_messages(self, texts: Sequence[str]) -> None:
        with self._changing():
            messages, known = self._array("messages"), len(self.messages)
            first = known - known % messages.step
            messages.write(first, np.array([*self.messages[first:], *texts], dtype=object))
            messages.commit(known + len(texts))
            super()._append_messages(texts)

    def _note_text(self, name: str) -> str:
        if name not in self._notes:
            position = NOTES.index(name)
            try:
                self._notes[name] = str(self._array("notes").read(position, position + 1)[0])
            except UNREADABLE:
                self._notes[name] = ""
        return self._notes[name]

    def _set_note_text(self, name: str, text: str) -> None:
        with self._changing():
            try:
                notes = self._array("notes")
            except UNREADABLE:
                shutil.rmtree(self.path / "notes", ignore_errors=True)
                notes = _create_notes(self.path)
            notes.write(NOTES.index(name), np.array([text], dtype=object))
            super()._set_note_text(name, text)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self._require_lock(self._refusal)
        # After an interruption, memory may lag behind the disk: the missing stamp has it read again.
        self._stamp = b""
        try:
            stamp = self._locks.restamp()
            yield
        except OSError as error:
            if self.header is not None:
                self._require_store()
            raise self._unwritable(error) from None
        self._stamp = stamp

    def _create(self, header: Header, content: bytes) -> None:
        draft = self._locks.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        GrowingArray.create(draft / "runs", ("run", "field"), (CHUNK_RUNS, len(header.fields)), float)
        _create_texts(draft / "field", "field", len(header.fields), header.fields)
        _create_texts(draft / "messages", "message", CHUNK_MESSAGES, [""])
        _create_notes(draft)
        put(draft / METADATA, content)
        draft.replace(self.path)
        sync_folder(self.path.parent)

    def _catch_up(self) -> None:
        if self.header is None and self._is_free():
            return
        self._require_store()
        self._notes.clear()
        try:
            self._read_header()
            self._read_runs()
            # Last, so that a reader with no lock finds the message of every row that it has.
            self._read_messages()
        except UNREADABLE as error:
            raise StoreError(
                f"The store {self.path} is damaged ({error}). Nothing was changed. Restore it from a copy."
            ) from None

    def _read_header(self) -> None:
        content = (self.path / METADATA).read_bytes()
        if content == self._header_bytes:
            return
        attributes = json.loads(content)["attributes"]
        if FORMAT_KEY not in attributes:
            raise StoreError(f"{self.path} holds other zarr data, not a campaign. Give another path.")
        if attributes[FORMAT_KEY] > FORMAT:
            raise StoreError(
                f"The store {self.path} has format {attributes[FORMAT_KEY]}, and this doe-engine reads up to "
                f"format {FORMAT}. Upgrade doe-engine."
            )
        header = Header(attributes["id"], attributes["settings"], attributes["fields"], attributes["labels"])
        if attributes["checksum"] != _checksum(header):
            raise ValueError(f"the settings in {METADATA} do not match their checksum")
        if self.header is not None and self.header.id != header.id:
            raise StoreError(f"{self.path} now holds another campaign. Open it again.")
        super().declare(header)
        self._header_bytes = content

    def _read_runs(self) -> None:
        runs, known = self._array("runs"), len(self.rows)
        length = runs.length()
        if length < known:
            raise ValueError(f"it held {known} runs and now holds {length}")
        # Done and cancelled runs never change, so most chunks need no second reading.
        open_runs = np.flatnonzero(np.isin(self.rows[:, STATUS], (PENDING, FAILED)))
        for start in np.unique(open_runs - open_runs % runs.step).tolist():
            self._read_rows(start, min(start + runs.step, known))
        if length > known:
            # An append that a crash cut short leaves new rows past the end, but never a told one.
            beyond = runs.read(length, length + runs.step)
            if not self._refusal and ((beyond[:, STATUS] > PENDING) & (beyond[:, ORIGIN] != ADDED)).any():
                raise ValueError(f"runs/{METADATA} is older than the runs, and counts only {length}")
            self._read_rows(known, length)

    def _read_rows(self, start: int, stop: int) -> None:
        rows = self._array("runs").read(start, stop)
        if (lost := np.isnan(rows[:, STATUS])).any():
            raise ValueError(f"{lost.sum()} runs are missing, from run {start + lost.argmax()} on")
        if not np.array_equal(rows, self.rows[start:stop], equal_nan=True):
            self._hold(start, rows)

    def _read_messages(self) -> None:
        messages, known = self._array("messages"), len(self.messages)
        length = messages.length()
        texts = messages.read(known, length).tolist() if length > known else []
        if "" in texts or self.rows[:, REASON].max(initial=0) >= length:
            raise ValueError("some of the runs' reasons are missing")
        super()._append_messages(texts)

    def _array(self, name: str) -> GrowingArray:
        if name not in self._arrays:
            self._arrays[name] = GrowingArray(self.path / name)
        return self._arrays[name]

    def _is_free(self) -> bool:
        return not os.path.exists(self.path) or (self.path.is_dir() and not any(self.path.iterdir()))

    def _require_store(self) -> None:
        if os.path.isfile(self.path / METADATA):
            return
        if self._is_free():
            raise StoreError(
                f"There is no store at {self.path}. Check the path, or start the campaign first."
            )
        if os.path.isfile(self.path / "runs" / METADATA):
            raise StoreError(
                f"The store {self.path} is damaged ({METADATA} is gone). Restore it from a copy."
            )
        raise StoreError(f"{self.path} exists and is not a campaign's store. Give another path.")

    def _require_lock(self, refusal: OSError | None) -> None:
        if refusal:
            raise self._unwritable(refusal)

    def _unwritable(self, error: OSError) -> StoreError:
        return StoreError(
            f"Cannot write to {self.path}: {error.strerror}. What was stored before is safe. "
            "Check the folder's free space and permissions, and try again."
        )


def _checksum(header: Header) -> int:
    return zlib.crc32(json.dumps(vars(header)).encode())


def _create_texts(folder: Path, dimension: str, chunk: int, texts: Sequence[str]) -> GrowingArray:
    array = GrowingArray.create(folder, (dimension,), (chunk,), str)
    array.write(0, np.array(texts, dtype=object))
    array.commit(len(texts))
    return array


def _create_notes(store: Path) -> GrowingArray:
    return _create_texts(store / "notes", "note", 1, [""] * len(NOTES))
