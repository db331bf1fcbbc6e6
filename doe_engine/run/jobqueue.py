"""Workers that run as batch jobs, through dask-jobqueue."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Client, Status

from doe_engine.errors import DoeError, SpecError, missing_extra
from doe_engine.run.clusters import LOOPBACK, NO_DASHBOARD, Cluster
from doe_engine.spec.cluster import ClusterSpec

CLASSES = {"oar": "OARCluster", "moab": "MoabCluster", "htcondor": "HTCondorCluster"}
FRUITLESS_ROUNDS = 3
"""Jobs that are shorter than a run would otherwise be replaced for ever."""
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class BatchCluster(Cluster):
    """Submits its jobs once there is work, and replaces those that end, as at their wall time."""

    def __init__(self, client: Client, queue: Any, jobs: int) -> None:
        super().__init__(client)
        self._queue, self._jobs = queue, jobs
        self._started: set[str] = set()
        self._finished = self._fruitless = 0

    def tend(self, finished: int) -> None:
        queue = self._queue
        names = {
            str(worker["name"]) for worker in self.client.scheduler_info(n_workers=-1)["workers"].values()
        }
        # The workers of a job with several are named after it, with a suffix.
        names |= {name.rpartition("-")[0] for name in names}
        ended = self._started - names
        self._fruitless = len(ended) + (self._fruitless if finished == self._finished else 0)
        self._finished = finished
        if self._fruitless >= FRUITLESS_ROUNDS * self._jobs:
            raise DoeError(f"{self._fruitless} jobs ended before any run did. Give them a longer walltime.")
        if ended or not queue.worker_spec:
            try:
                queue.sync(self._submit, ended)
            except (OSError, RuntimeError, ValueError) as error:
                raise DoeError(f"Cannot submit a job: {' '.join(str(error).split())}") from None
        self._started = names & queue.worker_spec.keys()

    def waiting(self) -> str:
        address = self._queue.scheduler_address
        if LOOPBACK in address:
            return (
                f"Waiting for jobs to start. Only jobs on this machine can reach {address}: for other "
                "machines, name the cluster's network, as in `interface: ib0`."
            )
        return f"Waiting for jobs to start and join {address}."

    async def _submit(self, ended: set[str]) -> None:
        # The new jobs come first, or they would get the old ones' names and be cancelled in their place.
        self._queue.scale(jobs=self._jobs + len(ended))
        for job in ended:
            del self._queue.worker_spec[job]
        await self._queue


@contextmanager
def batch_cluster(spec: ClusterSpec, root: Path) -> Iterator[Cluster]:
    """A scheduler in this process. Leaving the context cancels the jobs."""
    try:
        import dask_jobqueue
    except ImportError:
        raise missing_extra("dask-jobqueue", "jobqueue") from None
    system = str(spec.jobqueue)
    kind = getattr(dask_jobqueue, CLASSES.get(system, f"{system.upper()}Cluster"))

    class Job(kind.job_cls):  # type: ignore[misc, name-defined]
        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # dask asserts this on leaving, and dask-jobqueue never sets it.

    Job.__name__ = kind.job_cls.__name__
    try:
        queue = kind(job_cls=Job, **_options(spec, root))
    except (ValueError, TypeError, RuntimeError, OSError, ImportError) as error:
        raise SpecError((), f"dask-jobqueue refuses these settings: {error}") from None
    with queue, Client(queue, set_as_default=False) as client:
        yield BatchCluster(client, queue, spec.jobs)


def _options(spec: ClusterSpec, root: Path) -> dict[str, Any]:
    """The user's options over defaults that suit simulators and expose nothing."""
    options: dict[str, Any] = {"processes": 1, "silence_logs": logging.CRITICAL, **(spec.model_extra or {})}
    scheduler = {**NO_DASHBOARD, **options.get("scheduler_options", {})}
    # Each worker process makes one run at a time, which has that share of the job's cores.
    arguments = ["--nthreads", "1", "--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"]
    if "interface" in options or scheduler.keys() & {"host", "interface"}:
        # Whoever reaches a scheduler can run code on its workers, so it takes only those with our keys.
        if options.setdefault("security", True):
            options.setdefault("shared_temp_directory", str(root))
    else:
        scheduler["host"] = LOOPBACK
    if options.get("security") is False:
        del options["security"]
    if options.get("log_directory"):
        options["log_directory"] = str(root / Path(options["log_directory"]).expanduser())
    # dask's nanny would otherwise hold each simulator to one thread.
    share = max(1, int(options.get("cores") or 1) // int(options["processes"]))
    prologue = [f"export {name}=${{{name}:-{share}}}" for name in THREAD_LIMITS]
    return options | {
        "scheduler_options": scheduler,
        "worker_extra_args": [*arguments, *options.get("worker_extra_args", [])],
        "job_script_prologue": [*prologue, *options.get("job_script_prologue", [])],
    }
