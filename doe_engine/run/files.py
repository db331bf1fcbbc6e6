"""The files that a simulator lists, put into a run's folder so that it can change no original.

Each run gets its own copy of the small ones. Large ones, such as a mesh, are copied once for all runs,
and watched. A run that finds such a copy written to is made again, and later runs get their own.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from doe_engine.run.outcome import Interruption, Obstruction

OWN_BYTES = 64 * 2**20
"""What is copied for each run, smallest files first. It takes under a second."""
WATCH_SECONDS = 5.0
"""How often a run looks at the shared copies. A cluster's disk is asked by every run at once."""
SHARED = ".files"
"""The folder of the shared copies, among the runs' folders."""


def listed_files(listed: Mapping[Path, Path]) -> dict[Path, Path]:
    """Each original by its path within a run's folder, with all that the listed folders hold."""

    def walk(name: Path, original: Path) -> Iterator[tuple[Path, Path]]:
        if original.exists():
            yield name, original
        for entry in sorted(original.iterdir()) if original.is_dir() else ():
            yield from walk(name / entry.name, entry)

    for original in listed.values():
        if not original.exists():
            raise Obstruction(f"The worker cannot see {original}. Put it on a disk that the workers share.")
    return {name: path for top, original in listed.items() for name, path in walk(top, original)}


class PlacedFiles:
    """The listed files of one run."""

    def __init__(self, originals: Mapping[Path, Path], folder: Path) -> None:
        self._originals, self._folder = originals, folder
        self._own: dict[Path, tuple[int, int]] = {}
        self._shared: dict[Path, tuple[Path, tuple[int, int]]] = {}
        self._watched_at = time.monotonic()
        room = OWN_BYTES
        for name, original in sorted(originals.items(), key=lambda item: item[1].stat().st_size):
            path = folder / name
            (path if original.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
            if os.path.lexists(path):  # A folder, or a template's place.
                continue
            room -= original.stat().st_size
            if not original.is_file() or (room < 0 and not os.access(original, os.W_OK)):
                path.symlink_to(original)
            elif room < 0 and (shared := _shared_copy(original, folder.parent / SHARED)):
                path.symlink_to(shared[0])
                self._shared[name] = shared
            else:
                self._own[name] = _copy(original, path)

    def watch(self) -> None:
        """Like `require_unshared`, but only now and then."""
        if time.monotonic() - self._watched_at > WATCH_SECONDS:
            self._watched_at = time.monotonic()
            self.require_unshared()

    def require_unshared(self) -> None:
        """Interrupt the run if it may have read what another wrote."""
        for name, (copy, stamp) in self._shared.items():
            if _stamp(copy) != stamp:
                raise Interruption(f"the simulator writes to {name}, so each run now gets its own copy")

    def tidy(self, *, succeeded: bool) -> None:
        """Put links to the originals in place of unchanged copies.

        A failed run keeps its copies, since it may well be tried by hand, and then write to them.
        """
        spare = [name for name, stamp in self._own.items() if _stamp(self._folder / name) == stamp]
        links = [name for name in self._shared if (self._folder / name).is_symlink()]
        for name in links + (spare if succeeded else []):
            with suppress(OSError):
                (self._folder / name).unlink()
                (self._folder / name).symlink_to(self._originals[name])


def drop_shared_copies(root: Path) -> None:
    """Free the space of the shared copies. One that was written to is only emptied, and so stays known."""
    with suppress(OSError):
        for entry in list((root / SHARED).iterdir()):
            if not entry.is_dir():
                entry.unlink()
            elif (copy := next(entry.iterdir(), None)) and _is_written(copy):
                os.truncate(copy, 0)
            else:
                shutil.rmtree(entry)
        (root / SHARED).rmdir()


def _shared_copy(original: Path, shared: Path) -> tuple[Path, tuple[int, int]] | None:
    """The copy that all runs read, with its stamp, or None if a run has written to it."""
    status = original.stat()
    key = hashlib.sha256(f"{original} {status.st_size} {status.st_mtime_ns}".encode(errors="replace"))
    copy = shared / f"{key.hexdigest()[:16]}.{_copy_time(original)}" / original.name
    if not copy.exists():
        shared.mkdir(exist_ok=True)
        with ExitStack() as stack:
            # The lock only saves work. Of several copies, the first to be renamed serves all.
            with suppress(OSError, NotImplementedError):
                stack.enter_context(FileLock(f"{copy.parent}.lock"))
            if not copy.exists():
                partial = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=shared)), "copy")
                partial.mkdir()
                _copy(original, partial / original.name)
                with suppress(OSError):
                    partial.rename(copy.parent)
    stamp = _stamp(copy)
    return None if stamp is None or _is_written(copy) else (copy, stamp)


def _is_written(copy: Path) -> bool:
    """Whether a shared copy has lost the time that its folder's name records."""
    return f".{copy.stat().st_mtime:.0f}" != copy.parent.suffix


def _copy(original: Path, path: Path) -> tuple[int, int]:
    shutil.copyfile(original, path)
    path.chmod(original.stat().st_mode | 0o200)
    os.utime(path, (time.time(), _copy_time(original)))
    return path.stat().st_size, path.stat().st_mtime_ns


def _copy_time(original: Path) -> int:
    """Just before the original's time, so that any write shows, also on a disk that keeps whole seconds."""
    return int(original.stat().st_mtime) - 2


def _stamp(path: Path) -> tuple[int, int] | None:
    # NFS asks its server when a file is opened, and else may answer from a cache.
    with suppress(OSError), open(path, "rb") as file:
        status = os.fstat(file.fileno())
        return status.st_size, status.st_mtime_ns
    return None
