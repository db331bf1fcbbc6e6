"""The locks that processes share, in a folder beside the store. The system frees a dead process's locks."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from doe_engine.errors import StoreError

STAMP_BYTES = 16
POLL_SECONDS = 0.02
CANNOT_LOCK = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


class LocksUnsupported(OSError):
    """The file system has no `flock`."""


class Locks:
    """The locks `write`, `ask` and `run`, and a stamp that changes before each write."""

    def __init__(self, store: Path) -> None:
        self.folder = store.with_name(f"{store.name}.locks")
        self._store = store

    @contextmanager
    def hold(self, name: str, *, wait: bool = True) -> Iterator[OSError | None]:
        """Take a lock. Where that cannot be done, as in another user's folder, yield the reason."""
        # A soft lock is a file, which outlives a killed holder and keeps out no machine that has flock.
        lock = FileLock(self.folder / name, fallback_to_soft=False)
        refusal = None
        try:
            lock.acquire(timeout=-1 if wait else 0, poll_interval=POLL_SECONDS)
        except Timeout:
            raise StoreError(
                f"{self._store} is being run by another process. Wait for that run to end, or stop it."
            ) from None
        except OSError as error:
            refusal = LocksUnsupported(error.errno, error.strerror) if error.errno in CANNOT_LOCK else error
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
