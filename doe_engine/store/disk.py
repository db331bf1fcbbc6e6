"""Records that are kept in a zarr store, which several processes may share."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np

from doe_engine.errors import StoreError
from doe_engine.spec.columns import Indices
from doe_engine.spec.labelled import Labelled, original_name
from doe_engine.store import files
from doe_engine.store.arrays import METADATA, UNREADABLE, GrowingArray
from doe_engine.store.curves import CurveGroup
from doe_engine.store.header import FORMAT, StoredHeader, decode_header, encode_header
from doe_engine.store.locks import Locks
from doe_engine.store.records import NOTES, REASON, Array, Coordinates, Curves, Header, Records
from doe_engine.store.table import RunTable

CHUNK_MESSAGES = 32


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
        self._stored: StoredHeader | None = None
        self._table = RunTable(self.path)
        self._arrays: dict[str, GrowingArray] = {}
        self._groups: dict[str, CurveGroup] = {}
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
            with self.current(), self._changing():
                pass  # From here on, whoever holds this lock is known to read today's format.
            yield

    def declare(
        self, header: Header, rows: Array | None = None, coordinates: Coordinates | None = None
    ) -> None:
        with self._changing():
            if self.header is None:
                self._create(header, coordinates or {})
                self._adopt(header, rows)
                return
            unused = [group for name, group in self._groups.items() if name not in header.folders.values()]
            for output, axes in (coordinates or {}).items():
                CurveGroup(self.path, header.folders[output]).create(axes, len(self.rows))
            self._put_header(header, rows)
            for group in unused:
                group.remove()

    def write(self, ids: Indices, rows: Array, curves: Curves | None = None) -> None:
        with self._changing():
            self._write_curves(ids, rows, curves or {})
            self._table.write(self.rows, ids, rows)
            super().write(ids, rows, curves)

    def curve(self, name: str, run: int, digest: float) -> Labelled:
        assert self.header is not None
        if (name, run) not in self._curves:
            folders = self.header.folders
            output = (
                name if name in folders else next(each for each in folders if original_name(each) == name)
            )
            try:
                group = self._groups[folders[output]]
                curve = group.read(run) if name == output else group.read_original(run)
                if curve.digest() != digest:
                    raise ValueError("its values are missing or have changed")
            except UNREADABLE as error:
                raise self._damaged(f"{output!r} of run {run}: {error}") from None
            self._curves[name, run] = curve
        return super().curve(name, run, digest)

    def _write_curves(self, ids: Indices, rows: Array, curves: Curves) -> None:
        """They go before their rows, and count only once a row holds their digest."""
        assert self.header is not None
        for output, folder in self.header.folders.items():
            group = self._groups[folder]
            for name, write in ((output, group.write), (original_name(output), group.write_original)):
                for run, digest in zip(ids.tolist(), rows[:, self.header.fields.index(name)], strict=True):
                    if (curve := curves.get(run, {}).get(name)) or np.isnan(digest):
                        write(run, curve)
            if ids[-1] >= len(self.rows):
                group.commit(int(ids[-1]) + 1)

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
            self._bring_up_to_date()
            yield
        except OSError as error:
            if self.header is not None:
                self._require_store()
            raise files.unwritable(self.path, error) from None
        self._stamp = stamp

    def _bring_up_to_date(self) -> None:
        """Migrate from an earlier format, or undo a widening of the table whose header was never written."""
        if self._stored is None:
            return
        header = self._stored.header
        if self._stored.format < FORMAT:
            # A `run` of an earlier release could not store the results that it waits for.
            with nullcontext() if self._driver.locked() else self._locks.hold("run", wait=False):
                self._put_header(header, self.rows)
        elif self._table.width != len(header.fields):
            self._table.replace(header.fields, self.rows)

    def _put_header(self, header: Header, rows: Array | None) -> None:
        """The table goes first: columns that the header does not name yet are not read."""
        if rows is not None:
            self._table.replace(header.fields, rows)
        files.put(self.path / METADATA, encode_header(header))
        self._adopt(header, rows)

    def _adopt(self, header: Header, rows: Array | None, stored: StoredHeader | None = None) -> None:
        self._groups = {name: CurveGroup(self.path, name) for name in header.folders.values()}
        super().declare(header, rows)
        self._stored = stored or StoredHeader(header, FORMAT, len(header.fields))
        self._header_bytes = b"" if stored else encode_header(header)

    def _create(self, header: Header, coordinates: Coordinates) -> None:
        draft = self._locks.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        RunTable(draft).create(header.fields)
        GrowingArray.holding(draft / "messages", ("message",), np.array([""], dtype=object), CHUNK_MESSAGES)
        _create_notes(draft)
        for output, axes in coordinates.items():
            CurveGroup(draft, header.folders[output]).create(axes, 0)
        files.put(draft / METADATA, encode_header(header))
        draft.replace(self.path)
        files.sync_folder(self.path.parent)

    def _catch_up(self) -> None:
        if self.header is None and self._is_free():
            return None
        self._require_store()
        self._notes.clear()
        if self._refusal:
            with suppress(*UNREADABLE):  # With no lock, the owner may replace the table while it is read.
                return self._read()
        try:
            return self._read()
        except UNREADABLE as error:
            raise self._damaged(error) from None

    def _read(self) -> None:
        stored = self._read_header()
        width = len(stored.header.fields)
        for ids, found in self._table.changes(len(self.rows), stored.width, locked=not self._refusal):
            rows = np.pad(found, ((0, 0), (0, width - stored.width)), constant_values=np.nan)
            if ids[-1] >= len(self.rows) or not np.array_equal(rows, self.rows[ids], equal_nan=True):
                self._hold(ids, rows)
        # Last, so that a reader with no lock finds the message of every row that it has.
        self._read_messages(stored.header)

    def _read_header(self) -> StoredHeader:
        content = (self.path / METADATA).read_bytes()
        if self._stored and content == self._header_bytes:
            return self._stored
        stored = decode_header(content, self.path)
        if self.header is not None and self.header.id != stored.header.id:
            raise StoreError(f"{self.path} now holds another campaign. Open it again.")
        rows = np.full((len(self.rows), len(stored.header.fields)), np.nan)
        rows[:, : self.rows.shape[1]] = self.rows
        self._table.forget()
        self._adopt(stored.header, rows, stored)
        self._header_bytes = content
        return stored

    def _read_messages(self, header: Header) -> None:
        messages, known = self._array("messages"), len(self.messages)
        length = messages.length()
        texts = messages.read(known, length).tolist() if length > known else []
        if "" in texts or (self.rows[:, [REASON, header.fields.index(header.exclusion)]] >= length).any():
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
            raise files.unwritable(self.path, refusal)

    def _damaged(self, cause: object) -> StoreError:
        return StoreError(
            f"The store {self.path} is damaged ({cause}). Nothing was changed. Restore it from a copy."
        )


def _create_notes(store: Path) -> GrowingArray:
    return GrowingArray.holding(store / "notes", ("note",), np.array([""] * len(NOTES), dtype=object), 1)
