"""Schedulers and workers that are processes of their own."""

import asyncio
import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from distributed import Security

from doe_engine import Campaign, DoeError
from doe_engine.run.clusters import Cluster
from doe_engine.run.pool import Pool
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.cluster import ClusterSpec
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.trial import Trial
from tests.run.helpers import DOE, DaskProcesses, eventually, is_alive, lines, processes_in, small_campaign

GATED = """\
inputs: {x: [0, 1]}
surrogate: stationary
budget: %d
simulator:
  command:
    - sh
    - -c
    - sleep 600 & echo $! >> ../../started; until test -e ../../open; do sleep 0.02; done; echo {{ x }}
cluster: %s
"""


@contextmanager
def gated_driver(folder, cluster, budget=2):
    """A driver whose two runs each have a child and wait for the file `open`. Leaving kills it."""
    (folder / "c.yaml").write_text(GATED % (budget, cluster))
    with subprocess.Popen([*DOE, "run", "c.yaml"], cwd=folder, stderr=subprocess.PIPE, text=True) as driver:
        try:
            eventually(lambda: len(lines(folder / "started")) == 2)
            yield driver
        finally:
            driver.kill()


def resume_gated(folder, client=None):
    campaign = Campaign.open(folder / "c.zarr")
    campaign.run(SimulatorSpec(command=["echo", "-1"]), client, keep_results=True)
    return campaign


def test_a_lost_worker_means_a_free_rerun_and_a_diverging_input_does_not(dask, client, tmp_path):
    def simulator(x):
        run = os.environ["DOE_RUN_ID"]
        with open(tmp_path / "calls", "a") as calls:
            calls.write(f"{run}\n")
        if run == "1" and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(str(os.getpid()))
            worker = subprocess.check_output(["ps", "-o", "ppid=", "-p", str(os.getppid())])
            os.kill(int(worker), signal.SIGKILL)
            time.sleep(600)
        return 1 / (run != "2")

    campaign = small_campaign(5, store=tmp_path / "s.zarr")
    try:
        campaign.run(simulator, client)
    finally:
        dask.add_worker()
    assert sorted(lines(tmp_path / "calls")) == ["0", "1", "1", "2", "3", "4"]
    assert list(campaign.runs["run_status"]) == ["done", "done", "failed", "done", "done"]
    assert campaign.spent == 5
    assert not is_alive(*lines(tmp_path / "killed"))


def test_a_users_client_is_left_open_and_clean(client):
    campaign = small_campaign(4)
    campaign.run(lambda x: os.getpid(), client=client)
    assert not any(is_alive(pid) for pid in campaign.runs["y"])
    assert not client.list_datasets()
    assert client.submit(abs, -1).result() == 1


def test_each_source_runs_on_its_own_cluster(client):
    sources = {"fine": {"cost": 5}, "coarse": {"cost": 1}, "tunnel": {"cost": 2}}
    campaign = Campaign({"x": (0, 1)}, sources=sources, surrogate="cokriging", budget=25)
    ancestry = SimulatorSpec(command=["sh", "-c", "ps -o ppid= -p $PPID"])
    campaign.run({"fine": ancestry, "coarse": ancestry}, {"fine": client})
    runs = campaign.runs
    parents = {
        source: set(runs["y"][runs["run_source"] == source]) for source in ("fine", "coarse", "tunnel")
    }
    assert parents["fine"] <= set(client.run(os.getpid).values())
    assert (parents["coarse"], parents["tunnel"]) == ({os.getpid()}, set())


@pytest.mark.parametrize("finishes", ["while the driver is down", "under the next driver"])
def test_a_run_that_outlasts_its_driver_is_picked_up(dask, client, tmp_path, finishes):
    with gated_driver(tmp_path, f"{{scheduler: '{dask.address}'}}"):
        eventually(lambda: len(client.list_datasets()) == 2)
    if finishes == "while the driver is down":
        (tmp_path / "open").touch()
        client.gather([client.get_dataset(name) for name in client.list_datasets()])
        shutil.rmtree(tmp_path / "c.runs")  # As if the workers had disks of their own.
    else:
        threading.Timer(1, (tmp_path / "open").touch).start()
    runs = resume_gated(tmp_path, client).runs
    assert runs["y"].tolist() == runs["x"].tolist()
    assert not processes_in(tmp_path)
    assert not client.list_datasets()


@pytest.mark.parametrize("when", ["while the driver is down", "under the driver"])
def test_a_run_that_is_cancelled_is_stopped_and_not_taken_over(dask, client, tmp_path, when):
    with gated_driver(tmp_path, f"{{scheduler: '{dask.address}'}}") as driver:
        eventually(lambda: len(client.list_datasets()) == 2)
        children = lines(tmp_path / "started")
        if when == "while the driver is down":
            driver.kill()
            driver.wait()
        campaign = Campaign.open(tmp_path / "c.zarr", budget=0)
        for trial in campaign.pending:
            campaign.cancel(trial)
        if when == "while the driver is down":
            resume_gated(tmp_path, client)
        else:
            assert driver.wait() == 0
    eventually(lambda: not any(map(is_alive, children)))
    assert list(campaign.runs["run_status"]) == ["cancelled"] * 2
    assert not client.list_datasets()


def test_two_pools_on_one_scheduler_leave_each_others_runs_alone(dask, client, tmp_path):
    folders, trials = RunFolders(tmp_path, "id"), [Trial(0, "fine", {"x": 0}), Trial(1, "coarse", {"x": 1})]
    client.publish_dataset(**{f"doe-id-{run}": client.submit(abs, run) for run in range(3)})
    pools = [Pool(Cluster(client, lasting=True), {trial.source: None}, folders) for trial in trials]
    assert [pool.take_over(trials, lambda _: None) for pool in pools] == [trials[:1], trials[1:]]
    assert sorted(client.list_datasets()) == ["doe-id-0", "doe-id-1"]
    for pool, trial in zip(pools, trials, strict=True):
        pool.forget(trial)


def test_a_result_may_take_long_to_travel(client, monkeypatch):
    fetch = client._gather_remote

    async def slowly(*arguments):
        await asyncio.sleep(1)
        return await fetch(*arguments)

    monkeypatch.setattr(client, "_gather_remote", slowly)
    campaign = small_campaign(1)
    campaign.run(lambda x: x, client)
    assert campaign.counts["done"] == 1


@pytest.mark.parametrize(
    ("where", "number"), [("local", signal.SIGINT), ("local", signal.SIGKILL), ("scheduler", signal.SIGTERM)]
)
def test_a_stopped_driver_leaves_no_process_and_its_runs_are_made_again_free(
    request, tmp_path, where, number
):
    cluster = "{workers: 2}"
    if where == "scheduler":
        cluster = f"{{scheduler: '{request.getfixturevalue('client').scheduler.address}'}}"
    with gated_driver(tmp_path, cluster, budget=3) as driver:
        driver.send_signal(number)
        assert "Traceback" not in driver.communicate()[1]
    if number == signal.SIGKILL:
        eventually(lambda: not processes_in(tmp_path))
    else:
        assert driver.returncode == 128 + number
        assert not processes_in(tmp_path)
    assert (tmp_path / "c.runs/0/stdout.txt").exists()
    assert list(resume_gated(tmp_path).runs["run_status"]) == ["done"] * 3


def test_a_tls_scheduler_takes_workers_that_join_late_and_its_loss_is_reported(tmp_path):
    pytest.importorskip("cryptography")
    keys = Security.temporary()
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    cert.write_text(keys.tls_client_cert)
    key.write_text(keys.tls_client_key)
    options = ["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    with DaskProcesses(tmp_path, options) as dask:
        campaign = small_campaign(None)
        with pytest.raises(DoeError, match="Cannot reach the scheduler"):
            campaign.run(lambda x: x, ClusterSpec(scheduler=dask.address))

        def serve_three_runs():
            eventually(lambda: campaign.pending)
            dask.add_worker()
            eventually(lambda: campaign.counts["done"] >= 3)
            dask.scheduler.kill()

        threading.Thread(target=serve_three_runs).start()
        cluster = ClusterSpec(
            scheduler=dask.address, tls={"ca_file": "cert.pem", "cert": "cert.pem", "key": "key.pem"}
        )
        with pytest.raises(DoeError, match="connection to the dask scheduler is lost"):
            campaign.run(lambda x: x, cluster, root=tmp_path, folder=tmp_path / "runs")
    assert campaign.counts["done"] >= 3
    assert campaign.counts["failed"] == 0
