"""The locks that processes share, in a folder beside the store. The system frees a dead process's locks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from doe_engine.errors import StoreError

STAMP_BYTES = 16
POLL_SECONDS = 0.02


class Locks:
    """The locks `write`, `ask` and `run`, and a stamp that changes before each write."""

    def __init__(self, store: Path) -> None:
        self.folder = store.with_name(f"{store.name}.locks")
        self._store = store

    @contextmanager
    def hold(self, name: str, *, wait: bool = True) -> Iterator[OSError | None]:
        """Take a lock. Where its file cannot be made, as in another user's folder, yield the reason."""
        lock = FileLock(self.folder / name)
        refusal = None
        try:
            lock.acquire(timeout=-1 if wait else 0, poll_interval=POLL_SECONDS)
        except Timeout:
            raise StoreError(
                f"{self._store} is being run by another process. Wait for that run to end, or stop it."
            ) from None
        except OSError as error:
            refusal = error
        try:
            yield refusal
        finally:
            lock.release()

    def stamp(self) -> bytes:
        """What the last writer left, or nothing."""
        try:
            return (self.folder / "stamp").read_bytes()
        except OSError:
            return b""

    def restamp(self) -> bytes:
        """Tell the others to read the store again."""
        stamp = os.urandom(STAMP_BYTES)
        with open(os.open(self.folder / "stamp", os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(stamp)
        return stamp
