"""zarr arrays and groups whose writes survive a crash.

zarr neither syncs files nor orders its writes, so it only encodes, and the files are put in place here.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import Crc32cCodec
from zarr.storage import LocalStore, MemoryStore, StorePath

from doe_engine.store import files

METADATA = "zarr.json"
UNREADABLE = (OSError, ValueError, KeyError, TypeError, IndexError)
"""What zarr and json raise for a damaged file."""
ROOM = 2**40
"""The length that zarr is told of, so that chunks can be written before the true length is."""
CHECKSUM_BYTES = 4
CHUNK_NAMES = {"default": "c.*", "v2": "[0-9]*"}
"""zarr's two ways to name chunks, as `c.0.0` and as `0.0`, by which two versions can lie side by side."""


class GrowingArray:
    """A checksummed zarr array that is chunked along, and grows along, its first axis.

    Its length changes only in `commit`. Whatever a crash left past that length is not part of it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._adopt(json.loads((folder / METADATA).read_bytes()))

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
        _create_node(folder, staged[METADATA].to_bytes())
        return cls(folder)

    @classmethod
    def holding(
        cls, folder: Path, dimensions: Sequence[str], values: NDArray[Any], step: int | None = None
    ) -> GrowingArray:
        """Make an array of these values, by default in one chunk."""
        dtype = str if values.dtype == object else float
        array = cls.create(folder, dimensions, (step or len(values), *values.shape[1:]), dtype)
        array.write(0, values)
        array.commit(len(values))
        return array

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self._metadata["shape"][1:])

    @property
    def dimensions(self) -> tuple[str, ...]:
        return tuple(self._metadata["dimension_names"])

    def length(self) -> int:
        """The length on disk, which is written twice so that a change to either shows.

        If another process has replaced the array, this one is the new one from here on.
        """
        metadata = json.loads((self.folder / METADATA).read_bytes())
        length: int = metadata["shape"][0]
        if length != metadata["attributes"]["length"]:
            raise ValueError(
                f"{self.folder.name} has {length} of its {metadata['attributes']['length']} rows"
            )
        if _with_length(metadata, 0) != _with_length(self._metadata, 0):
            self._adopt(metadata)
        return length

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Rows from disk. A chunk that is missing reads as NaN or as empty texts."""
        return np.asarray(self._reader[start:stop])

    def checksum(self, start: int) -> bytes:
        """That of the chunk which starts at this row, which shows whether the chunk has changed."""
        with self._chunk(start).open("rb", buffering=0) as file:
            file.seek(-CHECKSUM_BYTES, os.SEEK_END)
            return file.read(CHECKSUM_BYTES)

    def write(self, start: int, rows: NDArray[Any]) -> None:
        """Replace whole chunks: `start` is the first row of one, and the last is padded."""
        self._write(self._metadata, start, rows)

    def discard(self, start: int) -> None:
        """Remove the chunk that starts at this row, if there is one."""
        if self._chunk(start).exists():
            self._chunk(start).unlink()
            files.sync_folder(self.folder)

    def commit(self, length: int) -> None:
        """Make the rows that were written part of the array."""
        files.put(self.folder / METADATA, json.dumps(_with_length(self._metadata, length)).encode())

    def replace(self, rows: NDArray[Any]) -> None:
        """Make these its only rows, which may be of another width, with a single rename."""
        old = self._metadata["chunk_key_encoding"]["name"]
        (new,) = CHUNK_NAMES.keys() - {old}
        metadata = self._metadata | {
            "shape": list(rows.shape),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [self.step, *rows.shape[1:]]}},
            "chunk_key_encoding": {"name": new, "configuration": {"separator": "."}},
        }
        self._remove_chunks(new)
        self._write(metadata, 0, rows)
        files.put(self.folder / METADATA, json.dumps(_with_length(metadata, len(rows))).encode())
        self._adopt(metadata)
        self._remove_chunks(old)

    def _adopt(self, metadata: dict[str, Any]) -> None:
        self._reader = _roomy(LocalStore(self.folder, read_only=True), metadata)
        self._metadata = metadata
        self.step: int = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]

    def _write(self, metadata: dict[str, Any], start: int, rows: NDArray[Any]) -> None:
        staged: dict[str, Any] = {}
        array = _roomy(MemoryStore(staged), metadata)
        array.with_config({"write_empty_chunks": True})[start : start + len(rows)] = rows
        for key, content in staged.items():
            files.put(self.folder / key, content.to_bytes())

    def _chunk(self, start: int) -> Path:
        position = (start // self.step, *(0 for _ in self.row_shape))
        return self.folder / str(self._reader.metadata.encode_chunk_key(position))

    def _remove_chunks(self, naming: str) -> None:
        for chunk in list(self.folder.glob(CHUNK_NAMES[naming])):
            chunk.unlink()


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def create_group(folder: Path) -> None:
    _create_node(folder, group_metadata({}))


def _create_node(folder: Path, metadata: bytes) -> None:
    folder.mkdir(exist_ok=True)
    files.put(folder / METADATA, metadata)
    files.sync_folder(folder.parent)


def _with_length(metadata: dict[str, Any], length: int) -> dict[str, Any]:
    return metadata | {"shape": [length, *metadata["shape"][1:]], "attributes": {"length": length}}


def _roomy(store: LocalStore | MemoryStore, metadata: dict[str, Any]) -> Any:
    return zarr.Array.from_dict(StorePath(store), _with_length(metadata, ROOM))
