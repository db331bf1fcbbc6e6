"""A simulator that is a Python function, and the processes in which a worker calls it."""

from __future__ import annotations

import json
import sys
import threading
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path

from doe_engine.run import reading
from doe_engine.run.outcome import Interruption, Obstruction, Reading, SimulatorFailure
from doe_engine.run.process import Abandoned, GuardedProcess, await_any, ending
from doe_engine.run.sources import Code
from doe_engine.run.workspace import RETURNED, STDERR, STDOUT

IDLE_SECONDS = 60.0
"""How long a host waits for another run. It matters when a driver dies and its workers go on."""
LOADING_SECONDS = 120.0
"""What imports may take on top of the timeout."""


@dataclass(frozen=True)
class Function:
    """A function, called in a host process that later runs reuse, so that its imports are paid for once."""

    code: Code
    outputs: tuple[str, ...]
    extras: reading.Extras
    env: dict[str, str]
    timeout: float | None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(
        self, inputs: Mapping[str, object], folder: Path, env: Mapping[str, str], abandoned: Abandoned
    ) -> Reading:
        host = _idle.take(self.token) or self._start_host(list(inputs), folder, abandoned)
        logs = [str(folder / STDOUT), str(folder / STDERR)]
        request = (
            inputs,
            str(folder),
            env,
            logs,
            {name: list(axes) for name, axes in self.extras.axes.items()},
        )
        answer = host.exchange(request, folder, self.timeout, abandoned)
        _idle.put(self.token, host)
        if "error" in answer:
            raise SimulatorFailure(" ".join(str(answer["error"]).split())[: reading.MAX_QUOTED])
        value = answer["value"]
        if isinstance(value, dict) and value.keys() - {*self.outputs, *self.extras.optional(self.outputs)}:
            others = {name: item for name, item in value.items() if name not in self.outputs}
            with suppress(OSError):  # It serves only an output that is declared later.
                (folder / RETURNED).write_text(json.dumps(others))
        return reading.from_value(value, self.outputs, self.extras)

    def read(self, folder: Path) -> Reading:
        """Those outputs of the run in a folder that it returned before they were declared."""
        with suppress(OSError, ValueError):
            return reading.from_value(json.loads((folder / RETURNED).read_text()), self.outputs, self.extras)
        return Reading({})

    def release(self) -> None:
        """End this function's idle hosts on this worker."""
        while host := _idle.take(self.token):
            host.end()

    def _start_host(self, inputs: list[str], folder: Path, abandoned: Abandoned) -> _Host:
        host = _Host(self.env, folder)
        request = (self.code.function, self.code.sources, self.code.search_path(), inputs)
        answer = host.exchange(request, folder, self.timeout and self.timeout + LOADING_SECONDS, abandoned)
        if "error" in answer:
            host.end()
            raise Obstruction(f"Cannot load the simulator: {answer['error']}")
        return host


class _Host:
    """The worker's end of one host.py process."""

    def __init__(self, env: Mapping[str, str], folder: Path) -> None:
        self._channel, far_end = Pipe()
        script = str(Path(__file__).with_name("host.py"))
        with far_end:
            command = [sys.executable, "-P", "-u", "-X", "faulthandler", script, str(far_end.fileno())]
            self._process = GuardedProcess(command, folder=folder, env=env, fds=[far_end.fileno()])

    def exchange(
        self, request: object, logs: Path, timeout: float | None, abandoned: Abandoned
    ) -> dict[str, object]:
        """Send a request and return the answer. The host is ended if there is none."""
        try:
            self._channel.send(request)
            await_any([self._channel, self._process.lifeline], timeout, abandoned)
            # A function that is told to stop may still return, with whatever it has reached.
            if wait([self._process.lifeline], 0):
                raise EOFError
            return dict(json.loads(self._channel.recv_bytes()))
        except (EOFError, OSError):
            code = self.end()
            error = ending(code, logs)
            # A function that crashes raises or dies of a signal. An exit takes its process away under it.
            raise (error if code < 0 else Interruption(error)) from None
        except BaseException:
            self.end()
            raise

    def end(self) -> int:
        code = self._process.end()
        self._channel.close()
        return code


class _IdleHosts:
    """The hosts of this worker that wait for a run, by their function's token."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[_Host, tuple[str, threading.Timer]] = {}

    def put(self, token: str, host: _Host) -> None:
        timer = threading.Timer(IDLE_SECONDS, self._expire, [host])
        timer.daemon = True
        with self._lock:
            self._waiting[host] = token, timer
        timer.start()

    def take(self, token: str) -> _Host | None:
        with self._lock:
            host = next((host for host, entry in self._waiting.items() if entry[0] == token), None)
            if host:
                self._waiting.pop(host)[1].cancel()
        return host

    def _expire(self, host: _Host) -> None:
        with self._lock:
            unwanted = self._waiting.pop(host, None)
        if unwanted:
            host.end()


_idle = _IdleHosts()
