"""Replacing a file in a way that survives a crash."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from doe_engine.errors import StoreError
from doe_engine.store.locks import LocksUnsupported

CANNOT_SYNC = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
"""How a file system says that it has no `fsync`, as some network ones do for folders."""


def put(path: Path, content: bytes) -> None:
    """Replace a file in one step, and return once it is on disk. The caller holds the write lock."""
    partial = path.with_name(".partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            _sync(file.fileno())
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make a rename in this folder last. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def unwritable(store: Path, error: OSError) -> StoreError:
    """Why a store cannot be written, and what to do."""
    if isinstance(error, LocksUnsupported):
        return StoreError(
            f"Cannot write to {store}: its file system gives no locks (flock: {error.strerror}), and two "
            "writers could then lose runs. Keep the store on another disk, or have this one mounted with "
            "locks: `flock` on Lustre, a running lock manager on NFS."
        )
    return StoreError(
        f"Cannot write to {store}: {error.strerror}. What was stored before is safe. "
        "Check the folder's free space and permissions, and try again."
    )


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in CANNOT_SYNC:
            raise
