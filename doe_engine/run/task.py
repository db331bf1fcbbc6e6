"""What dask's workers execute."""

from __future__ import annotations

import asyncio
import errno
import pickle
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from distributed import Status, Worker, get_worker

from doe_engine.run.outcome import Finished, Outcome
from doe_engine.run.simulator import Simulator
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.trial import Trial

LINGER_SECONDS = 1.0
"""A batch system signals a job's processes one after the other. This covers the time between them."""


@dataclass(frozen=True)
class Lost:
    """The cluster took the run away, started or not. That never counts as the run's failure."""

    reason: str


def sealed(
    simulator: Simulator, trial: Trial, folders: RunFolders, topic: str, *, linger: bool
) -> Callable[[], Outcome | Lost]:
    """A task that a scheduler and a worker can unpickle with nothing of ours installed.

    A task that cannot be unpickled kills its worker and hangs its future. This one raises instead.
    It announces its start under `topic`. With `linger`, a run that went wrong first waits to see whether
    its worker is being ended too.
    """
    payload = pickle.dumps(partial(_execute, simulator, trial, folders, topic, linger))
    return lambda: pickle.loads(payload)()


async def settle(simulators: Sequence[Simulator], cancelled: Collection[str], dask_worker: Worker) -> None:
    """Wait until this worker has no process left of a driver that is leaving."""
    while any(task.key in cancelled for task in dask_worker.state.executing):
        await asyncio.sleep(0.02)
    await asyncio.gather(*(asyncio.to_thread(simulator.release) for simulator in simulators))


def _execute(
    simulator: Simulator, trial: Trial, folders: RunFolders, topic: str, linger: bool
) -> Outcome | Lost:
    worker = get_worker()
    key = worker.get_current_task()
    worker.log_event(topic, {"key": key, "address": worker.address})

    def abandoned() -> bool:
        # Cancelling a future stops no thread, but it shows in the worker's state.
        task = worker.state.tasks.get(key)
        return task is None or task.state == "cancelled" or worker.status in (Status.closing, Status.closed)

    try:
        folders.root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.ENOENT, errno.EROFS):  # This worker lacks the driver's disk.
            folders = replace(folders, root=Path(worker.local_directory, folders.root.name))
    outcome = simulator.run(trial, folders, abandoned)
    if isinstance(outcome, Finished) and outcome.outputs:
        return outcome
    if linger and not abandoned():
        time.sleep(LINGER_SECONDS)
    return Lost("its worker was stopped") if abandoned() else outcome
