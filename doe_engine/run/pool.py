"""The runs on one cluster: those that wait for a slot, and those under way."""

from __future__ import annotations

import concurrent.futures
import logging
import math
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from distributed import CancelledError, Future, KilledWorker

from doe_engine.errors import DoeError
from doe_engine.run import task
from doe_engine.run.clusters import Cluster
from doe_engine.run.interruptions import MAX_KILLS, Interruptions
from doe_engine.run.outcome import Finished, Interrupted, Obstructed, Outcome
from doe_engine.run.simulator import Simulator
from doe_engine.run.task import Lost
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.trial import Trial

logger = logging.getLogger(__name__)

CENSUS_SECONDS = 0.5
"""How often the workers are counted."""
NOTICE_SECONDS = 10.0
"""How long runs wait for a first worker before the user is told."""
SETTLE_SECONDS = 15.0

OnEnd = Callable[[Trial], None]


class _Submitted(NamedTuple):
    future: Future[Outcome | Lost]
    fetch: concurrent.futures.Future[Outcome | Lost]
    """Done once the outcome has reached the driver."""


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
        self._runs: dict[int, _Submitted] = {}
        self._interruptions = Interruptions(cluster.walltime)
        self._starts: deque[tuple[dict[str, Any], float]] = deque()
        """What workers have announced, and when. Another thread adds to it."""
        self._topic = self._name("starts")
        self._counted_at = -math.inf
        self._notice_at = math.inf

    @property
    def running(self) -> int:
        return len(self._runs)

    @property
    def free(self) -> int:
        return max(0, self.slots - self.running)

    def take_over(self, pending: list[Trial], on_end: OnEnd) -> list[Trial]:
        """Of this pool's pending runs, follow those that an earlier driver left on the scheduler, return
        them, and queue the rest. What it left that is no longer pending, in any pool, is stopped."""
        own = [trial for trial in pending if trial.source in self.simulators]
        with self._connection():
            self._client.subscribe_topic(
                self._topic, lambda event: self._starts.append((event[1], time.monotonic()))
            )
            names = self._client.list_datasets() if self._cluster.lasting else []
            left = {name for name in names if str(name).startswith(self._name(""))}
            followed = [trial for trial in own if self._name(trial.id) in left]
            for trial in followed:
                self._follow(trial, self._client.get_dataset(self._name(trial.id)), on_end)
            for name in left - {self._name(trial.id) for trial in pending}:
                self._client.unpublish_dataset(name)
        self.queued.extend(trial for trial in own if trial.id not in self._runs)
        return followed

    def count_workers(self, *, winding_down: bool) -> None:
        """Keep `slots` current as workers join and leave."""
        now = time.monotonic()
        if now - self._counted_at < CENSUS_SECONDS:
            return
        self._counted_at = now
        wanted = bool(self.queued or self.running) and not winding_down
        self._note_starts()  # First, so that a run's worker is missing below only if it has left.
        with self._connection():
            threads = self._client.nthreads()  # scheduler_info may list only a few workers.
            self.slots = sum(threads.values())
            for run in self._interruptions.census(threads, now):
                logger.warning("Run %d lost its worker, and runs again at no cost.", run)
            self._give_up_hopeless()
            if wanted:
                self._cluster.tend()
        if self.slots or not wanted:
            self._notice_at = now + NOTICE_SECONDS
        elif now >= self._notice_at:
            self._notice_at = math.inf
            logger.warning(self._cluster.waiting())

    def start(self, on_end: OnEnd) -> None:
        """Start the next queued run. `on_end` is called in another thread."""
        trial = self.queued[0]
        name, simulator = self._name(trial.id), self.simulators[trial.source]
        run = task.sealed(simulator, trial, self._folders, self._topic, linger=self._cluster.remote)
        with self._connection():
            future = self._client.submit(run, key=f"{name}-{uuid.uuid4().hex[:8]}", pure=False)
            if self._cluster.lasting:
                self._client.publish_dataset(future, name=name, override=True)
        self._follow(self.queued.popleft(), future, on_end)

    def outcome(self, trial: Trial) -> Outcome | Lost:
        """How a run ended, which frees its slot."""
        self._note_starts()
        future, fetch = self._runs.pop(trial.id)
        outcome = fetch.result()
        future.release()
        if isinstance(outcome, Lost):
            self._interruptions.lost(trial.id, time.monotonic())
            return outcome
        outcome = self._folders.received(trial, outcome)
        if not isinstance(outcome, Interrupted):
            self._interruptions.ended(trial.id)
        elif self._interruptions.killed(trial.id, time.monotonic()):
            return Finished({}, f"interrupted {MAX_KILLS} times: {outcome.reason}", 0.0)
        return outcome

    def keep_only(self, pending: Collection[int]) -> None:
        """Drop the queued runs, and stop those under way, that someone has told or cancelled from outside."""
        self.queued = deque(trial for trial in self.queued if trial.id in pending)
        with self._connection():
            self._stop([run for run in self._runs if run not in pending])

    def forget(self, trial: Trial) -> None:
        """Let the scheduler drop a run whose outcome has been dealt with."""
        if self._cluster.lasting:
            with self._connection():
                self._client.unpublish_dataset(self._name(trial.id))

    def close(self) -> None:
        """End the runs under way, and wait until their processes are gone."""
        # A lost scheduler must not hide the error that ends the campaign. Its workers stop their runs.
        with suppress(DoeError), self._connection():
            self._stop(self._runs)
            keys = [submitted.future.key for submitted in self._runs.values()]
            simulators = list(self.simulators.values())
            self._client.run(
                task.settle, simulators, keys, on_error="ignore", callback_timeout=SETTLE_SECONDS
            )
            self._client.unsubscribe_topic(self._topic)
        for submitted in self._runs.values():
            submitted.fetch.cancel()

    def _follow(self, trial: Trial, future: Future[Outcome | Lost], on_end: OnEnd) -> None:
        fetch = self._cluster.schedule(self._fetch(future))
        self._runs[trial.id] = _Submitted(future, fetch)
        fetch.add_done_callback(lambda _: None if fetch.cancelled() else on_end(trial))

    async def _fetch(self, future: Future[Outcome | Lost]) -> Outcome | Lost:
        """Await the outcome, however long it takes to travel. dask redoes one that dies with its worker."""
        try:
            outcome: Outcome | Lost = await self._client.gather(future, asynchronous=True)
        except KilledWorker:
            return Lost("its worker died")
        except CancelledError:
            return Lost("its scheduler dropped it")
        except OSError:
            return Lost("its result could not be fetched")
        except Exception as error:
            return Obstructed(
                f"A worker cannot start runs: {type(error).__name__}: {error}. "
                "Workers need the same versions of Python and doe-engine as the driver."
            )
        return outcome

    def _stop(self, runs: Collection[int]) -> None:
        """Stop those that have not ended. The others keep their results on the scheduler."""
        unfinished = {run: self._runs[run].future for run in runs if not self._runs[run].future.done()}
        for run in unfinished:
            self._interruptions.ended(run)
            if self._cluster.lasting:
                self._client.unpublish_dataset(self._name(run))
        if unfinished:
            self._client.cancel(list(unfinished.values()), force=True)

    def _note_starts(self) -> None:
        runs = {submitted.future.key: run for run, submitted in self._runs.items()} if self._starts else {}
        while self._starts:
            start, when = self._starts.popleft()
            if start["key"] in runs:
                self._interruptions.started(runs[start["key"]], start["address"], when)

    def _give_up_hopeless(self) -> None:
        runs = [*self._runs, *(trial.id for trial in self.queued)]
        if reasons := {run: reason for run in runs if (reason := self._interruptions.hopeless(run))}:
            self._stop(reasons.keys() & self._runs.keys())
            raise DoeError(next(iter(reasons.values())))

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
