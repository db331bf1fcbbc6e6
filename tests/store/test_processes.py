"""Real processes on one store. They are forked from a server that has done the imports, which is quick."""

import multiprocessing
import time
from contextlib import suppress

import numpy as np
import pytest

from doe_engine import Campaign

ARGUMENTS = {"inputs": {"x": (0, 1)}, "surrogate": "stationary", "criterion": "variance"}


def write_until_killed(store, acknowledge):
    campaign = Campaign.open(store)
    with campaign.driving():
        while True:
            start = len(campaign.runs)
            campaign.add(np.arange(start, start + 100), np.full(100, np.nan))
            acknowledge.send(("failed", start + 99))
            for run in range(start, start + 3):
                campaign.tell(campaign.retry(run), run, reason=f"remark {run}")
                acknowledge.send(("done", run))


def tell_one(store, run, barrier):
    barrier.wait()
    Campaign.open(store).tell(run, run)


def work_to_the_end(store, barrier):
    barrier.wait()
    campaign = Campaign(**ARGUMENTS, budget=12, store=store)
    while trials := campaign.ask():
        campaign.tell(trials[0], trials[0].inputs["x"])


@pytest.fixture(scope="module")
def context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [__name__, "doe_engine.store.disk", "doe_engine.loop.planning", "doe_plugins"]
    )
    return context


def run_all(processes):
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert {process.exitcode for process in processes} == {0}


def test_a_killed_writer_loses_nothing_that_it_acknowledged_and_frees_its_locks(context, tmp_path):
    store = Campaign(**ARGUMENTS, store=tmp_path / "s.zarr").store
    acknowledged = []
    for delay in np.random.default_rng(0).uniform(0, 0.04, 15):
        receiver, sender = context.Pipe(duplex=False)
        writer = context.Process(target=write_until_killed, args=(store, sender))
        writer.start()
        sender.close()
        acknowledged.append(receiver.recv())
        time.sleep(delay)
        writer.kill()
        writer.join()
        with suppress(EOFError):
            while True:
                acknowledged.append(receiver.recv())
        runs = Campaign.open(store).runs
        assert len(runs) % 100 == 0 and runs["x"].tolist() == list(range(len(runs)))
        for status, run in acknowledged:
            assert runs["run_status"][run] == status
            assert status == "failed" or (runs["y"][run], runs["run_reason"][run]) == (run, f"remark {run}")


def test_fifty_processes_that_tell_at_once_are_all_stored(context, tmp_path):
    campaign, barrier = Campaign(**ARGUMENTS, store=tmp_path / "s.zarr"), context.Barrier(50)
    run_all(
        [context.Process(target=tell_one, args=(campaign.store, t.id, barrier)) for t in campaign.ask(50)]
    )
    assert campaign.runs["y"].tolist() == list(range(50))


def test_processes_that_start_the_same_campaign_share_it(context, tmp_path):
    store, barrier = tmp_path / "deep" / "s.zarr", context.Barrier(4)
    run_all([context.Process(target=work_to_the_end, args=(store, barrier)) for _ in range(4)])
    runs = Campaign.open(store).runs
    assert len(set(runs["x"])) == len(runs) == 12
    assert runs["y"].tolist() == runs["x"].tolist()
