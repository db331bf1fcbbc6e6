"""zarr arrays whose writes survive a crash.

zarr neither syncs files nor orders its writes, so it only encodes, and the files are put in place here.
"""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import Crc32cCodec
from zarr.storage import LocalStore, MemoryStore, StorePath

from doe_engine.errors import StoreError
from doe_engine.store.locks import LocksUnsupported

METADATA = "zarr.json"
ROOM = 2**40
"""The length that zarr is told of, so that chunks can be written before the true length is."""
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


class GrowingArray:
    """A checksummed zarr array that is chunked along, and grows along, its first axis.

    Its length changes only in `commit`. Whatever a crash left past that length is not part of it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._metadata = json.loads((folder / METADATA).read_bytes())
        self.step: int = self._metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        self._roomy = self._metadata | {"shape": [ROOM, *self._metadata["shape"][1:]]}
        self._reader = zarr.Array.from_dict(StorePath(LocalStore(folder, read_only=True)), self._roomy)

    @classmethod
    def create(
        cls, folder: Path, dimensions: Sequence[str], chunk: tuple[int, ...], dtype: type
    ) -> GrowingArray:
        """Make an empty array of floats or of texts."""
        staged: dict[str, Any] = {}
        zarr.create_array(
            staged,
            shape=(0, *chunk[1:]),
            chunks=chunk,
            dtype=dtype,
            fill_value="" if dtype is str else np.nan,
            compressors=[Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=dimensions,
            attributes={"length": 0},
        )
        folder.mkdir()
        put(folder / METADATA, staged[METADATA].to_bytes())
        return cls(folder)

    def length(self) -> int:
        """The length on disk, which is written twice so that a change to either shows."""
        metadata = json.loads((self.folder / METADATA).read_bytes())
        length: int = metadata["shape"][0]
        if length != metadata["attributes"]["length"]:
            raise ValueError(
                f"{self.folder.name} has {length} of its {metadata['attributes']['length']} rows"
            )
        return length

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Rows from disk. A chunk that is missing reads as NaN or as empty texts."""
        return np.asarray(self._reader[start:stop])

    def write(self, start: int, rows: NDArray[Any]) -> None:
        """Replace whole chunks: `start` is the first row of one, and the last is padded."""
        staged: dict[str, Any] = {}
        array = zarr.Array.from_dict(StorePath(MemoryStore(staged)), self._roomy)
        array.with_config({"write_empty_chunks": True})[start : start + len(rows)] = rows
        for key, content in staged.items():
            put(self.folder / key, content.to_bytes())

    def commit(self, length: int) -> None:
        """Make the rows that were written part of the array."""
        grown = {"shape": [length, *self._metadata["shape"][1:]], "attributes": {"length": length}}
        put(self.folder / METADATA, json.dumps(self._metadata | grown).encode())
