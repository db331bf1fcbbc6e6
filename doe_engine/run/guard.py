"""Run a command, and leave none of its descendants alive.

This file is a script with few imports, since it starts once for each run. Its standard input is a socket
to the worker, the lifeline. The command ends when the worker closes the lifeline or dies. The guard
writes one line with the command's process id, then one with its exit code (minus the signal that
ended it), or a single line "error ..." if the command cannot start. In place of the exit code it writes
"error ..." if it could not keep all that the command printed.
"""

import os
import select
import signal
import sys
import threading
import time
from contextlib import suppress

GRACE_SECONDS = 3.0
"""The time between SIGTERM and SIGKILL, in which a solver can return its licence and flush its logs."""

STOPS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
PR_SET_CHILD_SUBREAPER = 36
PIPE_BYTES = 2**20
"""The most that a pipe holds, so one read empties it."""
POLL_SECONDS = 0.01


class Recorder(threading.Thread):
    """Copies the command's standard output to the guard's. Few solvers notice that a write has failed."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._outlet, self.inlet = os.pipe()
        self._ended = threading.Event()
        self._loss: str | None = None

    def run(self) -> None:
        while True:
            last = self._ended.is_set()
            if select.select([self._outlet], [], [], 0 if last else 1.0)[0]:
                printed = os.read(self._outlet, PIPE_BYTES)
                last = last or not printed
                try:
                    while printed:
                        printed = printed[os.write(1, printed) :]
                except OSError as error:
                    self._loss = error.strerror
            if last:
                return

    def finish(self) -> str | None:
        """Copy what is left, and return why any was lost. A process out of reach may still hold the pipe."""
        self._ended.set()
        self.join()
        return self._loss


def main(command: list[str]) -> None:
    # Some systems discard a signal that has no handler, even while it is blocked.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *STOPS})
    _adopt_orphans()
    recorder = Recorder()
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, recorder.inlet, 1),
            ],
            setpgroup=0,
            setsigmask=(),
            setsigdef={signal.SIGPIPE, signal.SIGXFSZ, *STOPS},
        )
    except OSError as error:
        _report(f"error {error.strerror}")
        return
    _report(child)
    os.close(recorder.inlet)
    recorder.start()
    threading.Thread(target=_watch_lifeline, daemon=True).start()
    code = _wait_for(child)
    if code is None:  # At once, so that nothing that the command answers from now on is taken for a result.
        _report(-signal.SIGTERM)
    _end_descendants(child)
    loss = recorder.finish()
    if code == 0 and signal.sigpending() & STOPS:
        # A batch system signals in any order, and a solver may print its latest iterate and exit with 0.
        _report(-signal.SIGTERM)
    elif code is not None:
        _report(f"error {loss}" if loss else code)


def _adopt_orphans() -> None:
    """Become the parent of descendants that leave the process group, as MPI ranks and daemons do."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _report(line: object) -> None:
    with suppress(OSError):
        os.write(0, f"{line}\n".encode())


def _watch_lifeline() -> None:
    with suppress(OSError):
        os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _wait_for(child: int) -> int | None:
    """The exit code, or None if the guard is told to stop first."""
    while signal.sigwait({signal.SIGCHLD, *STOPS}) == signal.SIGCHLD and not signal.sigpending() & STOPS:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1])
    return None


def _end_descendants(group: int) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    warned: set[int] = set()
    # Only Linux makes an orphan the guard's child. Elsewhere it is known as a member of the group.
    while _has_children() or (time.monotonic() < deadline and _has_members(group)):
        targets = {-group, *_strays(group)}
        if time.monotonic() < deadline:
            _send(targets - warned, signal.SIGTERM)
            warned |= targets
        else:
            _send(targets, signal.SIGKILL)
        time.sleep(POLL_SECONDS)
    _send({-group}, signal.SIGKILL)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def _strays(group: int) -> list[int]:
    """The guard's children outside the command's process group. Only Linux hands it any."""
    strays = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as stat:
            parent, its_group = map(int, stat.read().rpartition(b")")[2].split()[1:3])
            if parent == os.getpid() and its_group != group:
                strays.append(int(name))
    return strays


def _send(targets: set[int], number: int) -> None:
    for target in targets:
        with suppress(OSError):
            os.kill(target, number)


if __name__ == "__main__":
    main(sys.argv[1:])
