"""The runs on one cluster: those that wait for a slot, and those under way."""

from __future__ import annotations

import logging
import math
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from distributed import CancelledError, Future, KilledWorker

from doe_engine.errors import DoeError
from doe_engine.run import task
from doe_engine.run.clusters import Cluster
from doe_engine.run.outcome import Finished, Interrupted, Obstructed, Outcome
from doe_engine.run.simulator import Simulator
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.trial import Trial

logger = logging.getLogger(__name__)

CENSUS_SECONDS = 0.5
"""How often the workers are counted."""
NOTICE_SECONDS = 10.0
"""How long runs wait for a first worker before the user is told."""
SETTLE_SECONDS = 15.0

OnEnd = Callable[[Trial], None]


class Pool:
    """Submits only into free slots, so that every run that has not started can still be refunded.

    Where the workers outlast the driver, each run is published on the scheduler under a name that the
    next driver knows. That keeps it going, and keeps its result, until the result has been stored.
    """

    def __init__(self, cluster: Cluster, simulators: Mapping[str, Simulator], folders: RunFolders) -> None:
        self.simulators = simulators
        self.queued: deque[Trial] = deque()
        self.slots = 0
        self._cluster, self._client, self._folders = cluster, cluster.client, folders
        self._futures: dict[int, Future[Outcome]] = {}
        self._finished = 0
        self._counted_at = -math.inf
        self._notice_at = math.inf

    @property
    def running(self) -> int:
        return len(self._futures)

    @property
    def free(self) -> int:
        return max(0, self.slots - self.running)

    def take_over(self, trials: list[Trial], on_end: OnEnd) -> list[Trial]:
        """Follow the runs that an earlier driver left on the scheduler, return them, and queue the rest."""
        with self._connection():
            names = self._client.list_datasets() if self._cluster.lasting else []
            left = {name for name in names if str(name).startswith(self._name(""))}
            followed = [trial for trial in trials if self._name(trial.id) in left]
            for trial in followed:
                self._follow(trial, self._client.get_dataset(self._name(trial.id)), on_end)
            for name in left - {self._name(trial.id) for trial in trials}:
                self._client.unpublish_dataset(name)
        self.queued.extend(trial for trial in trials if trial.id not in self._futures)
        return followed

    def count_workers(self, *, winding_down: bool) -> None:
        """Keep `slots` current as workers join and leave."""
        now = time.monotonic()
        if now - self._counted_at < CENSUS_SECONDS:
            return
        self._counted_at = now
        wanted = bool(self.queued or self.running) and not winding_down
        with self._connection():
            self.slots = sum(self._client.nthreads().values())
            if wanted:
                self._cluster.tend(self._finished)
        if self.slots or not wanted:
            self._notice_at = now + NOTICE_SECONDS
        elif now >= self._notice_at:
            self._notice_at = math.inf
            logger.warning(self._cluster.waiting())

    def start(self, on_end: OnEnd) -> Trial:
        """Start the next queued run. `on_end` is called in another thread."""
        trial = self.queued[0]
        name = self._name(trial.id)
        run = task.sealed(self.simulators[trial.source], trial, self._folders)
        with self._connection():
            future = self._client.submit(run, key=f"{name}-{uuid.uuid4().hex[:8]}", pure=False)
            if self._cluster.lasting:
                self._client.publish_dataset(future, name=name, override=True)
        self._follow(self.queued.popleft(), future, on_end)
        return trial

    def outcome(self, trial: Trial) -> Outcome | None:
        """How a run ended, which frees its slot. None if its worker died with the result, and it goes on."""
        future = self._futures[trial.id]
        outcome: Outcome
        try:
            outcome = future.result(timeout=CENSUS_SECONDS)
        except TimeoutError:
            return None
        except KilledWorker as error:
            outcome = Interrupted("its worker died", error.allowed_failures + 1)
        except CancelledError:
            outcome = Interrupted("its scheduler dropped it")
        except OSError:
            outcome = Interrupted("its result could not be fetched")
        except Exception as error:
            outcome = Obstructed(
                f"A worker cannot start runs: {type(error).__name__}: {error}. "
                "Workers need the same versions of Python and doe-engine as the driver."
            )
        del self._futures[trial.id]
        future.release()
        self._finished += isinstance(outcome, Finished)
        return outcome

    def watch(self, trial: Trial, on_end: OnEnd) -> None:
        """Call `on_end` once the run has ended."""
        self._futures[trial.id].add_done_callback(lambda _: on_end(trial))

    def forget(self, trial: Trial) -> None:
        """Let the scheduler drop a run whose outcome has been dealt with."""
        if self._cluster.lasting:
            with self._connection():
                self._client.unpublish_dataset(self._name(trial.id))

    def close(self) -> None:
        """End the runs under way, and wait until their processes are gone."""
        unfinished = {run: future for run, future in self._futures.items() if not future.done()}
        # A lost scheduler must not hide the error that ends the campaign. Its workers stop their runs.
        with suppress(DoeError), self._connection():
            for run in unfinished if self._cluster.lasting else ():
                self._client.unpublish_dataset(self._name(run))
            self._client.cancel(list(unfinished.values()), force=True)
            keys = [future.key for future in unfinished.values()]
            simulators = list(self.simulators.values())
            self._client.run(
                task.settle, simulators, keys, on_error="ignore", callback_timeout=SETTLE_SECONDS
            )

    def _follow(self, trial: Trial, future: Future[Outcome], on_end: OnEnd) -> None:
        self._futures[trial.id] = future
        self.watch(trial, on_end)

    def _name(self, run: int | str) -> str:
        return f"doe-{self._folders.campaign}-{run}"

    @contextmanager
    def _connection(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except (OSError, CancelledError) as error:
            self.slots = 0
            raise DoeError(
                "The connection to the dask scheduler is lost. Once it is back, run the campaign again."
            ) from error
