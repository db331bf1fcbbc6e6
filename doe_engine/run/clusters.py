"""Reaching workers: on this machine, at an existing scheduler, or through a batch system."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, Scheduler, Security, SpecCluster, Worker

from doe_engine.errors import DoeError, SpecError
from doe_engine.spec.cluster import ClusterSpec, TlsSpec

LOOPBACK = "127.0.0.1"
DEFAULT_WORKERS = min(CPU_COUNT, 4)
"""More runs at once are each chosen with less knowledge, so more is the user's decision."""

NO_DASHBOARD = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
"""Without a dashboard dask still serves some pages, by default on every interface."""


@dataclass
class Cluster:
    """A connection to a scheduler."""

    client: Client
    lasting: bool = False
    """Whether the workers go on when the driver dies."""

    def tend(self, finished: int) -> None:
        """Called now and then while there is work to do, with the number of runs finished so far."""

    def waiting(self) -> str:
        """What to tell a user for whom no worker has come."""
        return f"Waiting for workers to join {self.client.scheduler_info()['address']}."


def connect(place: ClusterSpec | Client, root: Path) -> AbstractContextManager[Cluster]:
    """Start or reach a cluster. Leaving the context stops only what was started here."""
    if isinstance(place, Client):
        return _borrowed(place)
    if place.scheduler:
        return _existing(place.scheduler, place.tls, root)
    if place.jobqueue:
        from doe_engine.run.jobqueue import batch_cluster

        return batch_cluster(place, root)
    return _local(place.workers or DEFAULT_WORKERS)


@contextmanager
def _borrowed(client: Client) -> Iterator[Cluster]:
    if client.asynchronous or client.status != "running":
        raise DoeError("The dask client is closed or asynchronous. Give an open one, made with Client(...).")
    yield Cluster(client, lasting=True)


@contextmanager
def _local(workers: int) -> Iterator[Cluster]:
    """A scheduler and one worker in this process, with a thread for each run at a time.

    The threads only wait for simulators, which have processes of their own. Worker processes would add
    seconds to the start, import the user's script again, and set OMP_NUM_THREADS for the simulators.
    """
    address = {"host": LOOPBACK, "protocol": "tcp", "security": Security(require_encryption=False)}
    scheduler = {"cls": Scheduler, "options": {**address, **NO_DASHBOARD, "port": 0}}
    worker = {"cls": Worker, "options": {**address, **NO_DASHBOARD, "nthreads": workers, "memory_limit": 0}}
    # The worker cannot die apart from its scheduler, but it falls silent while a laptop sleeps.
    config = {"distributed.scheduler.worker-ttl": None, "distributed.worker.profile.enabled": False}
    with (
        dask.config.set(config),
        SpecCluster({"local": worker}, scheduler, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield Cluster(client)


@contextmanager
def _existing(address: str, tls: TlsSpec | None, root: Path) -> Iterator[Cluster]:
    # With no files named, dask takes them from its own configuration.
    security = _security(tls, root) if tls else None
    try:
        client = Client(address, security=security, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise SpecError(
            ("scheduler",),
            f"Cannot reach the scheduler at {address}: {error.__cause__ or error}. "
            "Check that it runs, and its address and TLS files.",
        ) from None
    with client:
        yield Cluster(client, lasting=True)


def _security(tls: TlsSpec, root: Path) -> Security:
    files = {key: root / Path(name).expanduser() for key, name in tls.model_dump(exclude_none=True).items()}
    for key, path in files.items():
        if not path.is_file():
            raise SpecError(("tls", key), f"There is no file {path}.")
    options = {f"tls_{key}" if key == "ca_file" else f"tls_client_{key}": str(files[key]) for key in files}
    return Security(require_encryption=True, **options)
