"""Workers that run as batch jobs. dask-jobqueue writes and submits each script, and this keeps count."""

from __future__ import annotations

import asyncio
import logging
import math
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from distributed import Client, Scheduler, SchedulerPlugin, Security

from doe_engine.errors import DoeError, SpecError, missing_extra
from doe_engine.run.clusters import Cluster
from doe_engine.run.jobs import Job, job_class, listing
from doe_engine.run.jobscript import JobSettings
from doe_engine.run.servers import LOOPBACK, private_cluster
from doe_engine.spec.cluster import ClusterSpec

logger = logging.getLogger(__name__)

CLASSES = {"moab": "MoabJob", "htcondor": "HTCondorJob"}
LISTING_SECONDS = (2.0, 60.0)
"""The least and the most time between two listings of the queue. Sites ask for few, so the pause grows."""
PAUSE_SECONDS = (1.0, 300.0)
"""The first and the longest pause before a submission that follows a setback. It doubles with each."""
FIRST_REFUSALS = 3
"""While no job was ever accepted, the settings are the likely cause of a refusal."""
LATER_REFUSALS = 20
"""After that it is the batch system, which these tries give an hour to come back."""
FAILED_REPLACEMENTS = 2
"""When every job and this many replacements have died before they connected, more would do the same."""
JOBS_AT_ONCE = 16
"""How many jobs are submitted in one round, or cancelled side by side."""
LEAVING_SECONDS = 10.0
"""How long a driver that leaves waits for a submission under way, whose job it has to cancel."""


class _Arrivals(SchedulerPlugin):
    """Collects the jobs whose workers connect, since one may come and go between two looks."""

    def __init__(self) -> None:
        self.jobs: set[str] = set()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.jobs.add(_job_of(scheduler.workers[worker].name))


def _job_of(worker_name: object) -> str:
    """The workers of a job with several are named after it, with a suffix."""
    return str(worker_name).partition("-")[0]


class BatchCluster(Cluster):
    """Submits its jobs once there is work, and replaces those that end, as at their wall time.

    The work is done on the scheduler's event loop, so a slow batch system never holds a result back.
    """

    def __init__(
        self,
        client: Client,
        scheduler: Scheduler,
        spec: ClusterSpec,
        settings: JobSettings,
        new_job: Callable[[str], Any],
    ) -> None:
        super().__init__(client, walltime=settings.walltime)
        self._scheduler, self._spec, self._settings, self._new_job = scheduler, spec, settings, new_job
        self._jobs: dict[str, Job] = {}
        self._arrivals = _Arrivals()
        scheduler.add_plugin(self._arrivals)
        self._round: Future[None] | None = None
        self._accepted = self._leaving = False
        self._refusals = self._false_starts = 0
        """How many submissions in a row failed, and how many jobs in a row died before they connected."""
        self._submit_at = self._listed_at = self._submitted_at = -math.inf

    def tend(self) -> None:
        if self._round and not self._round.done():
            return
        last, self._round = self._round, None
        if last:
            last.result()
        self._round = self.schedule(self._keep_jobs())

    def waiting(self) -> str:
        address = self._scheduler.address
        return f"Waiting for jobs to start and join {address}.{self._loopback_hint()}"

    def close(self) -> None:
        """Cancel every job."""
        self._leaving = True
        if self._round:
            with suppress(DoeError, TimeoutError):
                self._round.result(LEAVING_SECONDS)
            self._round.cancel()
        self.schedule(self._cancel(list(self._jobs))).result()

    async def _keep_jobs(self) -> None:
        await self._list_queue()
        for name in self._arrivals.jobs & self._jobs.keys():
            self._arrivals.jobs.remove(name)
            self._jobs[name].connected, self._false_starts = True, 0
        present = {_job_of(worker.name) for worker in self._scheduler.workers.values()}
        absent = {name: job for name, job in self._jobs.items() if name not in present}
        ended = {name: job for name, job in absent.items() if job.connected or job.has_ended()}
        await self._cancel(list(ended))  # The batch system might start it again, or it may hang.
        if unconnected := [job for job in ended.values() if not job.connected]:
            self._note_false_starts(unconnected, working=bool(present))
        # A few at a time, so that a long row of submissions does not hide the jobs that come and go.
        for _ in range(min(self._spec.jobs - len(self._jobs), JOBS_AT_ONCE)):
            if time.monotonic() >= self._submit_at and not self._leaving:
                await self._submit()

    async def _list_queue(self) -> None:
        """Ask the batch system about the jobs that have not connected. Workers speak for the others."""
        least, most = LISTING_SECONDS
        pause = min(max(least, self._listed_at - self._submitted_at), most)
        awaited = [job for job in self._jobs.values() if not job.connected]
        if awaited and (self._listed_at < self._submitted_at or time.monotonic() >= self._listed_at + pause):
            lines = await listing(str(self._spec.jobqueue))
            self._listed_at = time.monotonic()
            if lines is not None:
                for job in awaited:
                    job.note(lines)

    def _note_false_starts(self, jobs: list[Job], *, working: bool) -> None:
        first, self._false_starts = not self._false_starts, self._false_starts + len(jobs)
        if not working and self._false_starts >= self._spec.jobs + FAILED_REPLACEMENTS:
            raise DoeError(
                f"{self._false_starts} jobs in a row ended before their workers connected."
                f"{self._loopback_hint()} {jobs[-1].account()}"
            )
        if first:
            logger.warning("A job ended before its worker connected, and is replaced. %s", jobs[-1].account())
        self._pause(self._false_starts - self._spec.jobs + 1)

    async def _submit(self) -> None:
        # A call that timed out may have queued its job all the same, so no name is used twice.
        name = f"doe_{secrets.token_hex(6)}"
        try:
            with suppress(OSError):  # The job then keeps its log on its node.
                self._settings.logs.mkdir(parents=True, exist_ok=True)
            handle = self._new_job(name)
            await handle.start()
        except (OSError, RuntimeError, ValueError) as error:
            self._refusals += 1
            problem = f"Cannot submit a job: {' '.join(str(error).split())}"
            limit = LATER_REFUSALS if self._accepted else FIRST_REFUSALS
            # While some jobs stand, the site may simply allow no more.
            if not self._jobs and self._refusals >= limit:
                raise DoeError(f"{problem} (tried {self._refusals} times)") from None
            if self._refusals == 1:
                logger.warning("%s (it is tried again)", problem)
            self._pause(self._refusals)
        else:
            self._jobs[name] = Job(handle, self._settings.log(name))
            self._accepted, self._refusals, self._submitted_at = True, 0, time.monotonic()

    async def _cancel(self, names: list[str]) -> None:
        for start in range(0, len(names), JOBS_AT_ONCE):
            some = names[start : start + JOBS_AT_ONCE]
            await asyncio.gather(*(self._jobs[name].handle.close() for name in some), return_exceptions=True)
            for name in some:
                del self._jobs[name]

    def _pause(self, setbacks: int) -> None:
        first, longest = PAUSE_SECONDS
        doublings = min(max(0, setbacks - 1), math.log2(longest / first))
        self._submit_at = time.monotonic() + first * 2**doublings

    def _loopback_hint(self) -> str:
        if LOOPBACK not in self._scheduler.address:
            return ""
        return (
            " Only jobs on this machine can reach the scheduler: for other machines, name the cluster's "
            "network, as in `interface: ib0`."
        )


@contextmanager
def batch_cluster(spec: ClusterSpec, root: Path) -> Iterator[Cluster]:
    """A scheduler in this process. Leaving the context cancels the jobs."""
    system = str(spec.jobqueue)
    try:
        module = import_module(f"dask_jobqueue.{system}")
    except ImportError:
        raise missing_extra("dask-jobqueue", "jobqueue") from None
    kind = job_class(getattr(module, CLASSES.get(system, f"{system.upper()}Job")))

    def new_job(name: str) -> Any:
        job = kind(address, **settings.job_options(name, key))
        job.job_header = job.job_header and settings.quote_logs(job.job_header)
        return job

    with ExitStack() as stack:
        try:
            settings = JobSettings(system, spec.model_extra or {}, root)
            scheduler, client = stack.enter_context(private_cluster(settings.scheduler))
            address = scheduler.contact_address or scheduler.address
            key = stack.enter_context(_job_key(scheduler.security, settings.key_folder))
            new_job("trial").job_script()
        except SpecError:
            raise
        except (ValueError, TypeError, RuntimeError, OSError) as error:
            raise SpecError((), f"dask-jobqueue refuses these settings: {error}") from None
        cluster = BatchCluster(client, scheduler, spec, settings, new_job)
        stack.callback(cluster.close)
        yield cluster


@contextmanager
def _job_key(security: Security, folder: Path | None) -> Iterator[Path | str]:
    """The certificate with its key: in a private file if there is a folder for one, or else as text."""
    tls = security.get_tls_config_for_role("worker")
    text: str = tls["cert"] + tls["key"]
    if folder is None:
        yield text
        return
    with tempfile.NamedTemporaryFile("w", prefix=".doe-key-", suffix=".pem", dir=folder) as file:
        file.write(text)
        file.flush()
        yield Path(file.name)
