"""dask's scheduler and worker, closed to whoever lacks the key that is made for each start of a campaign.

Whoever can talk to either can run code as its owner, and on a shared machine loopback keeps nobody out.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from distributed import Client, Scheduler, Security, SpecCluster, Worker

LOOPBACK = "127.0.0.1"


class _WithoutHttp:
    """Even with no dashboard, dask serves tasks and logs over HTTP, to anyone, and no option stops it."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class PrivateScheduler(_WithoutHttp, Scheduler):
    """A scheduler whose only port is that of its workers and clients."""


class PrivateWorker(_WithoutHttp, Worker):
    """A worker whose only port is that of its scheduler and peers."""


@contextmanager
def private_cluster(
    scheduler: Mapping[str, Any], worker: Mapping[str, Any] | None = None
) -> Iterator[tuple[Scheduler, Client]]:
    """A scheduler in this process, and a worker if its options are given. Both ends of a connection must
    show the same new TLS key."""
    security = Security.temporary()
    closed = {"protocol": "tls", "security": security, "dashboard": False}
    workers = {"local": {"cls": PrivateWorker, "options": {**worker, **closed}}} if worker else {}
    head = {"cls": PrivateScheduler, "options": {"port": 0, **scheduler, **closed}}
    with (
        SpecCluster(workers, head, security=security, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster, security=security, set_as_default=False) as client,
    ):
        assert cluster.scheduler is not None
        yield cluster.scheduler, client
