"""Every socket on which a campaign listens, tried without the campaign's key."""

import stat
from contextlib import suppress

import psutil
import pytest
from distributed import Security

from doe_engine.run.clusters import connect as open_cluster
from doe_engine.spec.cluster import ClusterSpec
from tests.run.helpers import processes_in, small_campaign
from tests.run.probe import lets_in

JOB = {"jobqueue": "slurm", "cores": 1, "memory": "1GB", "walltime": "10"}


def listening(processes):
    """The sockets that anyone could address: those of the network, and Unix ones that have a name."""
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections("all")
            found |= {s.laddr for s in sockets if s.laddr and (s.status == "LISTEN" or not s.raddr)}
    return found


def test_the_probe_gets_in_with_the_key_and_at_an_open_scheduler(dask, tmp_path):
    assert all(map(lets_in, listening([psutil.Process(dask.scheduler.pid)])))
    earlier = listening([psutil.Process()])
    with open_cluster(ClusterSpec(workers=1), tmp_path) as cluster:
        addresses = listening([psutil.Process()]) - earlier
        assert [lets_in(address, cluster.client.security) for address in addresses] == [True, True]


@pytest.mark.parametrize(
    ("cluster", "servers"),
    [
        ({"workers": 2}, 2),
        (JOB | {"security": False, "scheduler_options": {"dashboard_address": "127.0.0.1:0"}}, 3),
    ],
    ids=["scheduler and worker", "scheduler, nanny and worker"],
)
def test_nothing_that_a_campaign_starts_answers_without_its_key(slurm, tmp_path, cluster, servers):
    if "jobqueue" in cluster:
        pytest.importorskip("dask_jobqueue")
    campaign, earlier, seen = small_campaign(1), listening([psutil.Process()]), {}
    tell, stranger = campaign.tell, Security.temporary()

    def probe_and_tell(*arguments, **options):
        processes = [psutil.Process(), *processes_in(tmp_path)]
        for address in listening(processes) - earlier:
            seen[address] = address[0] != "127.0.0.1" or lets_in(address) or lets_in(address, stranger)
        assert not any("PRIVATE KEY" in f"{p.cmdline()}{p.environ()}" for p in processes[1:])
        tell(*arguments, **options)

    campaign.tell = probe_and_tell
    campaign.run(lambda x: x, ClusterSpec(**cluster), root=tmp_path, folder=tmp_path / "runs")
    assert list(seen.values()) == [False] * servers, seen
    assert all(stat.S_IMODE(script.stat().st_mode) == 0o600 for script in slurm.scripts)
