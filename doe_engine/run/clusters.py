"""Reaching workers: on this machine, at an existing scheduler, or through a batch system."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, Security

from doe_engine.errors import DoeError, SpecError
from doe_engine.run.servers import LOOPBACK, private_cluster
from doe_engine.spec.cluster import ClusterSpec, TlsSpec

DEFAULT_WORKERS = min(CPU_COUNT, 4)
"""More runs at once are each chosen with less knowledge, so more is the user's decision."""

T = TypeVar("T")


@dataclass
class Cluster:
    """A connection to a scheduler."""

    client: Client
    lasting: bool = False
    """Whether the workers go on when the driver dies."""
    remote: bool = True
    """Whether a worker can die while the driver lives."""
    walltime: float = math.inf
    """The seconds for which a worker lasts at most."""

    def tend(self) -> None:
        """Called now and then while there is work to do."""

    def waiting(self) -> str:
        """What to tell a user for whom no worker has come."""
        return f"Waiting for workers to join {self.client.scheduler_info()['address']}."

    def schedule(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Do something on the client's event loop, without waiting for it."""
        tornado_loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(work, tornado_loop.asyncio_loop)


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
    worker = {"host": LOOPBACK, "nthreads": workers, "memory_limit": 0}
    # The worker cannot die apart from its scheduler, but it falls silent while a laptop sleeps.
    config = {"distributed.scheduler.worker-ttl": None, "distributed.worker.profile.enabled": False}
    with dask.config.set(config), private_cluster({"host": LOOPBACK}, worker) as (_, client):
        yield Cluster(client, remote=False)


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
