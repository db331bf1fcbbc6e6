"""A simulator's process, as its worker sees it: started, awaited and ended through a guard."""

from __future__ import annotations

import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from doe_engine.errors import DoeError
from doe_engine.run.outcome import Interruption, Obstruction, SimulatorFailure
from doe_engine.run.reading import last_words
from doe_engine.run.workspace import STDERR, STDOUT

Abandoned = Callable[[], bool]
"""Whether nobody waits for the run any more."""

POLL_SECONDS = 0.2
OUTSIDE_SIGNALS = {getattr(signal, name, None) for name in ("SIGKILL", "SIGTERM", "SIGHUP")} - {None}
"""What a batch system, an administrator or a lack of memory ends a process with. Windows lacks two."""


def require_processes() -> None:
    """Refuse a system that has no process groups, by which a simulator's processes are ended."""
    if sys.platform == "win32" or not hasattr(signal, "SIGKILL") or not hasattr(signal, "SIGHUP"):
        raise DoeError(
            "Running simulators needs Linux or macOS. On Windows use WSL, or make the runs yourself "
            "with ask and tell."
        )


class GuardedProcess:
    """A command that dies, with all its descendants, when `end` is called or this process dies."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        folder: Path,
        env: Mapping[str, str],
        fds: Sequence[int] = (),
    ) -> None:
        self.lifeline, far_end = socket.socketpair()
        with far_end, open(folder / STDOUT, "ab") as stdout, open(folder / STDERR, "ab") as stderr:
            self._guard = subprocess.Popen(
                [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py")), *command],
                stdin=far_end.fileno(),
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env={**os.environ, "PWD": str(folder), **env},
                pass_fds=fds,
                start_new_session=True,
            )
        # Unbuffered, so that the lifeline stays readable once the guard has written its second line.
        self._lines = self.lifeline.makefile("rb", buffering=0)
        self._code: int | None = None
        self.loss: str | None = None
        """Why some of what the command printed could not be kept. Known after `end`."""
        self._pid = self._lines.readline().decode().strip()
        if self._pid.startswith("error"):
            self.end()
            raise Obstruction(f"Cannot start {command[0]!r}: {self._pid.removeprefix('error ')}.")

    def end(self) -> int:
        """End whatever still runs, and return the exit code, or minus the signal that ended the command."""
        if self._code is None:
            with self.lifeline, self._lines:
                with suppress(OSError):
                    self.lifeline.shutdown(socket.SHUT_WR)
                report = self._lines.readline().decode().strip()
                if self._guard.wait() and self._pid.isdigit():  # Someone killed the guard itself.
                    with suppress(OSError):
                        os.killpg(int(self._pid), signal.SIGKILL)
            if report.startswith("error"):
                self.loss, report = report.removeprefix("error "), ""
            self._code = int(report) if report else -signal.SIGKILL
        return self._code


def await_any(
    channels: Sequence[socket.socket | Connection], timeout: float | None, abandoned: Abandoned
) -> None:
    """Wait until a channel is readable."""
    deadline = time.monotonic() + (timeout or math.inf)
    while not wait(channels, min(POLL_SECONDS, deadline - time.monotonic())):
        if abandoned():
            raise Interruption("it was stopped")
        if time.monotonic() >= deadline:
            raise SimulatorFailure(f"timeout: timed out after {timeout:g} s")


def ending(code: int, logs: Path) -> SimulatorFailure | Interruption:
    """What it means that a simulator's process ended with this code."""
    how = f"exit code {code}"
    if code < 0:
        with suppress(ValueError):
            how = f"killed by {signal.Signals(-code).name}"
    # A shell reports a signal that ended its child as 128 plus the signal's number.
    kind = Interruption if -code in OUTSIDE_SIGNALS or code - 128 in OUTSIDE_SIGNALS else SimulatorFailure
    words = last_words(logs / STDERR) or last_words(logs / STDOUT)
    return kind(f"{how}: {words}" if words else how)
