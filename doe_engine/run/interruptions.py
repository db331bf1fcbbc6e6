"""Telling a run that the cluster cut short from one that brings about its own end."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

MAX_KILLS = 4
"""A simulator that is killed this often, on workers that live on, is the cause, as by its use of memory."""
WARNING_SECONDS = 600.0
"""A batch system may kill a job's programs this long before it ends the job, as in a grace time."""
MAX_LOSSES = 10
"""Pre-emption may take a long run's worker several times. After this many the user should look."""
WHOLE_JOB = 0.8
"""A run that lasted this share of the wall time had all that a job can give: the rest is the job's start."""
MAX_WHOLE_JOBS = 2
"""The first such run may have begun a little late in its job."""


class Start(NamedTuple):
    worker: str
    time: float


class Interruptions:
    """Follows the starts that workers report. dask's own count blames every task that it had assigned to a
    dying worker, started or not.

    A run that loses its worker never fails for it. If that goes on, `hopeless` gives a reason to stop.
    """

    def __init__(self, walltime: float = math.inf) -> None:
        self._walltime = walltime
        self._joined: dict[str, float] = {}
        self._starts: dict[int, Start] = {}
        self._kills: dict[int, list[Start]] = defaultdict(list)
        """By run, the worker and the time of each kill."""
        self._losses: dict[int, list[float]] = defaultdict(list)
        self._whole_jobs: Counter[int] = Counter()

    def started(self, run: int, worker: str, now: float) -> None:
        self.lost(run, now)  # dask starts a run again only if the last start lost its worker.
        self._starts[run] = Start(worker, now)

    def ended(self, run: int) -> None:
        self._starts.pop(run, None)

    def killed(self, run: int, now: float) -> bool:
        """Note that a signal ended the simulator, and say whether the run is now taken to be the cause."""
        start = self._starts.pop(run, None)
        self._kills[run].append(Start(start.worker if start else "", now))
        return len(self._kills[run]) >= MAX_KILLS

    def lost(self, run: int, now: float) -> None:
        """Note that the run has no worker any more, which matters only if it had started."""
        if start := self._starts.pop(run, None):
            self._whole_jobs[run] += now - start.time >= WHOLE_JOB * self._walltime
            self._count_loss(run, start.worker, now)

    def census(self, workers: Collection[str], now: float) -> list[int]:
        """Note which workers there are, and return the runs that have lost theirs."""
        gone = self._joined.keys() - workers
        for run, kills in self._kills.items() if gone else ():
            for kill in [kill for kill in kills if kill.worker in gone and now - kill.time < WARNING_SECONDS]:
                kills.remove(kill)
                self._count_loss(run, kill.worker, now)
        orphans = [run for run, start in self._starts.items() if start.worker not in workers]
        for run in orphans:
            self.lost(run, now)
        self._joined = {worker: self._joined.get(worker, now) for worker in workers}
        return orphans

    def hopeless(self, run: int) -> str | None:
        """Why another start of this run would be wasted."""
        if (jobs := self._whole_jobs[run]) >= MAX_WHOLE_JOBS:
            return f"Run {run} had {jobs} whole jobs and did not end in either. Give them a longer walltime."
        if (losses := len(self._losses.get(run, ()))) >= MAX_LOSSES:
            return (
                f"Run {run} lost its worker {losses} times, and stays pending. If the jobs end too soon, "
                "give them a longer walltime or another queue. If the run kills its worker, give it more "
                f"memory, or give it up with `doe tell STORE {run} --fail REASON`."
            )
        return None

    def _count_loss(self, run: int, worker: str, now: float) -> None:
        # Jobs that expire together hand a run from one to the next, which is one loss.
        losses = self._losses[run]
        if not losses or self._joined.get(worker, now) >= losses[-1]:
            losses.append(now)
