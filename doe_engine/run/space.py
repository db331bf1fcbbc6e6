"""Telling whether a run's disk was ever full, since what it wrote then may be cut short."""

from __future__ import annotations

import math
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from doe_engine.run.outcome import Interruption, Obstruction

FULL_BYTES = 2**16
"""A disk refuses writes while its last few blocks still count as free."""
NEARLY_FULL_BYTES = 2**26
"""A disk with less can be filled and freed between two looks."""
BYTES_PER_SECOND = 5e9
"""No solver writes faster, so the free space tells how soon the next look is due."""
SHORTEST_WAIT, LONGEST_WAIT = 0.002, 10.0
BLOCK_BYTES = 4096
"""A write fails where it needs a new block, so a file that is cut short ends with a whole one."""


class SpaceWatch:
    """Follows the free space while a run is made. A solver may delete its scratch files before it ends."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lowest = folder, math.inf
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def require_space(self) -> None:
        """Raise if the disk is full, or was while the run went on."""
        if self._free() < FULL_BYTES:
            raise Obstruction(f"No space is left on the disk of {self._folder.parent}. Free some.")
        if self._lowest < FULL_BYTES or (self._lowest < NEARLY_FULL_BYTES and self._has_cut_file()):
            raise Interruption("its disk was full for a while, so its output may be cut short")

    def _follow(self) -> None:
        wait = 0.0
        while not self._ended.wait(wait):
            wait = min(max(self._free() / BYTES_PER_SECOND, SHORTEST_WAIT), LONGEST_WAIT)

    def _free(self) -> float:
        with suppress(OSError):
            disk = shutil.disk_usage(self._folder)
            if disk.total:  # Some file systems report no size at all.
                self._lowest = min(self._lowest, disk.free)
                return disk.free
        return math.inf

    def _has_cut_file(self) -> bool:
        written = (path for path in self._folder.rglob("[!.]*") if path.is_file() and not path.is_symlink())
        return any(size and not size % BLOCK_BYTES for size in (path.stat().st_size for path in written))
