"""`Campaign.run`. The simulators are closures, so that their processes need not import this module."""

import asyncio
import errno
import math
import os
import shutil
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from doe_engine import Campaign, DoeError, StoreError
from doe_engine.run import driver, interruptions, reserve
from doe_engine.spec.simulator import SimulatorSpec
from tests.run.helpers import eventually, lines, small_campaign


def counted(log, function=lambda x: x):
    def simulator(x):
        with open(log, "a") as file:
            file.write(f"{x}\n")
        return function(x)

    return simulator


def wrap(campaign, name, before):
    """Call `before` with the arguments of each call of a campaign's method."""
    method = getattr(campaign, name)
    setattr(campaign, name, lambda *args, **kwargs: (before(*args), method(*args, **kwargs))[1])


def test_a_script_with_no_main_guard_runs_once_and_leaves_nothing(tmp_path):
    (tmp_path / "study.py").write_text(
        "import os, psutil\n"
        "from doe_engine import Campaign\n"
        "def f(x): return x + float(os.environ.get('OMP_NUM_THREADS', 0))\n"
        "campaign = Campaign({'x': (0, 1)}, surrogate='stationary', budget=4)\n"
        "campaign.run(f)\n"
        "print(campaign.counts['done'], campaign.runs['y'].max() <= 1, psutil.Process().children())\n"
    )
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    env["TMPDIR"] = str(tmp_path)
    ended = subprocess.run(
        [sys.executable, "study.py"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert (ended.stdout, ended.stderr) == ("4 True []\n", "")
    assert not list(tmp_path.glob("doe-runs-*"))


def test_it_runs_inside_an_event_loop_as_in_a_notebook():
    async def cell():
        campaign.run(lambda x: x)

    campaign = small_campaign(3)
    asyncio.run(cell())
    assert campaign.counts["done"] == 3


def test_one_worker_makes_the_runs_of_a_plain_loop_even_across_a_restart(tmp_path):
    by_hand = small_campaign(12)
    while trials := by_hand.ask():
        by_hand.tell(trials[0], math.sin(9 * trials[0].inputs["x"]))
    for budget in (7, 12):
        campaign = small_campaign(budget, store=tmp_path / "s.zarr")
        campaign.run(lambda x: math.sin(9 * x), workers=1)
    assert campaign.runs["x"].tolist() == by_hand.runs["x"].tolist()
    assert campaign.done
    assert campaign.status.errors
    assert (campaign.runs["run_seconds"] > 0).all()


def test_a_free_slot_is_refilled_while_another_run_goes_on(tmp_path):
    def first_waits_for_the_rest(x):
        while os.environ["DOE_RUN_ID"] == "0" and len((tmp_path / "calls").read_text().split()) < 6:
            time.sleep(0.01)
        return x

    campaign = small_campaign(6)
    campaign.run(counted(tmp_path / "calls", first_waits_for_the_rest), workers=2, timeout=60)
    assert campaign.counts["done"] == 6


def test_results_are_stored_and_slots_refilled_during_a_slow_ask(monkeypatch):
    monkeypatch.setattr(reserve.Pace, "reserve", lambda *_: 4)
    campaign, asks = small_campaign(12), []

    def second_ask_waits_for_the_whole_reserve(count, sources):
        asks.append(count)
        if len(asks) == 2:
            eventually(lambda: campaign.counts["done"] == asks[0])

    wrap(campaign, "ask", second_ask_waits_for_the_whole_reserve)
    campaign.run(lambda x: x, workers=2)
    assert asks[0] > 2
    assert campaign.counts["done"] == 12


def test_the_reserve_is_refunded_once_the_accuracy_is_reached(monkeypatch, tmp_path):
    monkeypatch.setattr(reserve.Pace, "reserve", lambda *_: 8)
    campaign = small_campaign(500, stop={"error": 0.2})
    campaign.run(counted(tmp_path / "calls", lambda x: time.sleep(0.1) or x), workers=1)
    assert campaign.done
    assert campaign.counts["cancelled"] > 0
    assert campaign.spent == len(lines(tmp_path / "calls")) < 100


def test_queued_points_are_run_even_once_the_accuracy_is_reached():
    campaign = small_campaign(500, stop={"error": 0.2})
    campaign.run(lambda x: x, workers=1)
    campaign.queue({"x": [0.123, 0.456]})
    campaign.run(lambda x: x, workers=4)
    assert {0.123, 0.456} <= set(campaign.runs["y"])


def test_a_point_that_is_queued_meanwhile_takes_an_idle_slot(tmp_path, monkeypatch):
    def first_waits_for_the_queued(x):
        (tmp_path / str(x)).touch()
        while not (tmp_path / "0.25").exists():
            time.sleep(0.01)
        return x

    def queue_later():
        eventually((tmp_path / "0.5").exists)
        time.sleep(0.5)
        campaign.queue({"x": [0.25]})

    monkeypatch.setattr(driver, "REVIEW_SECONDS", 0.1)
    campaign = small_campaign(2, candidates={"x": [0.5]})
    threading.Thread(target=queue_later).start()
    campaign.run(first_waits_for_the_queued, workers=2, timeout=30, folder=tmp_path / "runs")
    assert campaign.runs["y"].tolist() == [0.5, 0.25]


def test_a_queued_point_that_never_started_goes_back_to_the_queue(monkeypatch):
    monkeypatch.setattr(reserve.Pace, "reserve", lambda *_: 4)
    campaign = small_campaign(9)
    campaign.queue({"x": [0.1, 0.2, 0.3]})
    with pytest.raises(DoeError, match="Cannot start"):
        campaign.run(SimulatorSpec(command=["no-such-solver"]), workers=1)
    assert (campaign.counts["pending"], campaign.counts["queued"]) == (1, 2)


def test_a_curve_reaches_the_store_as_the_simulator_gave_it(client):
    campaign = small_campaign(2, outputs={"v": {"axes": {"t": 3}}})
    campaign.run(lambda x: {"v": x * np.arange(3) / 7}, client)
    assert np.array_equal(campaign.runs["v"], campaign.runs["x"][:, None] * np.arange(3) / 7)


def test_the_stored_input_is_the_value_that_the_format_wrote(tmp_path):
    campaign = small_campaign(3)
    campaign.run(SimulatorSpec(command=["echo", "{{ x:8.2f }}"]), workers=1, folder=tmp_path)
    assert campaign.runs["x"].tolist() == campaign.runs["y"].tolist()


def test_many_instant_runs_are_chosen_in_batches():
    campaign, asks = small_campaign(200), []
    wrap(campaign, "ask", lambda count, _: asks.append(count))
    campaign.run(lambda x: x, workers=4)
    assert campaign.counts["done"] == 200
    assert len(asks) < 80


def test_a_run_takes_over_its_own_pending_trials_and_not_those_of_ask():
    campaign = small_campaign(4)
    (mine,), (left,) = campaign.ask(), campaign.ask(driven=True)
    campaign.run(lambda x: x)
    assert campaign.pending == [mine]
    assert campaign.outcome(left)[0] == "done"
    assert campaign.spent == 4


def test_a_failing_region_is_recorded_and_does_not_stop_the_campaign(tmp_path):
    campaign = Campaign({"a": (0, 1), "b": (0, 1)}, surrogate="stationary", budget=30)
    campaign.run(lambda a, b: math.nan if a + b > 1 else a * b, workers=2, folder=tmp_path)
    runs = campaign.runs
    assert campaign.done
    assert np.array_equal(runs["run_status"] == "failed", runs["a"] + runs["b"] > 1)
    assert all("y is NaN" in reason for reason in runs["run_reason"][runs["run_status"] == "failed"])


def test_a_missing_output_keeps_the_others_and_its_reason(tmp_path):
    campaign = small_campaign(2, outputs=["lift", "drag"])
    campaign.run(lambda x: {"lift": x, "drag": math.inf}, folder=tmp_path)
    assert campaign.counts["done"] == 2
    assert "drag is infinite" in campaign.runs["run_reason"][0]


def test_an_outage_stops_the_campaign_early_and_its_runs_can_be_made_again(tmp_path):
    def unlicensed(x):
        raise RuntimeError("licence server is down")

    campaign = small_campaign(12, store=tmp_path / "s.zarr")
    with pytest.raises(DoeError, match=r"failed in a row.*licence server is down"):
        campaign.run(unlicensed, workers=2)
    assert campaign.spent <= 10
    campaign.run(lambda x: x, retry_failed=True)
    assert (campaign.counts["done"], campaign.spent) == (12, 12)


def test_a_log_output_that_is_never_positive_is_a_failure_that_can_be_mended(tmp_path):
    campaign = small_campaign(2, outputs={"y": {"scale": "log"}})
    with pytest.raises(DoeError, match="must be positive"):
        campaign.run(lambda x: -1, folder=tmp_path)
    campaign.run(lambda x: 1, folder=tmp_path, retry_failed=True)
    assert campaign.counts["done"] == 2


def test_a_campaign_whose_few_runs_all_fail_says_so(tmp_path):
    with pytest.raises(DoeError, match=r"Every run failed.*ZeroDivisionError"):
        small_campaign(2).run(lambda x: 1 / 0, folder=tmp_path)


def test_a_simulator_that_cannot_start_fails_no_run(tmp_path):
    campaign = small_campaign(20)
    with pytest.raises(DoeError, match="Cannot start 'no-such-solver'"):
        campaign.run(SimulatorSpec(command=["no-such-solver"]), workers=2, folder=tmp_path)
    assert campaign.counts["failed"] == 0
    assert campaign.spent <= 2


def test_a_run_that_always_kills_its_process_fails_in_the_end(tmp_path):
    campaign = small_campaign(3)
    poisoned = counted(tmp_path / "calls", lambda x: os._exit(1) if os.environ["DOE_RUN_ID"] == "1" else x)
    campaign.run(poisoned, folder=tmp_path)
    assert list(campaign.runs["run_status"]) == ["done", "failed", "done"]
    assert len(lines(tmp_path / "calls")) == 2 + interruptions.MAX_KILLS


def test_results_that_a_full_disk_kept_from_the_store_are_not_computed_again(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    campaign, simulator = small_campaign(8, store=tmp_path / "s.zarr"), counted(tmp_path / "calls")
    with monkeypatch.context() as disk:
        wrap(campaign, "tell", lambda trial, _: trial.id >= 3 and disk.setattr(os, "fsync", full))
        with pytest.raises(StoreError, match=r"No space left.*Not yet stored: run 3"):
            campaign.run(simulator, workers=1)
    campaign = Campaign.open(tmp_path / "s.zarr")
    assert campaign.counts["done"] >= 3
    campaign.run(simulator)
    assert campaign.counts["done"] == len(lines(tmp_path / "calls")) == 8


def test_a_run_that_fills_the_disk_is_not_blamed_on_its_inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1, free=0))
    campaign = small_campaign(4)
    with pytest.raises(DoeError, match="No space is left"):
        campaign.run(SimulatorSpec(command=["false"]), folder=tmp_path)
    assert campaign.counts["failed"] == 0


def test_a_fault_in_choosing_points_lets_the_runs_under_way_finish(tmp_path):
    def second_ask_breaks(*_):
        if campaign.spent:
            (tmp_path / "broken").touch()
            raise ArithmeticError("a broken plugin")

    def slow(x):
        while os.environ["DOE_RUN_ID"] == "0" and not (tmp_path / "broken").exists():
            time.sleep(0.01)
        time.sleep(0.3 if os.environ["DOE_RUN_ID"] == "0" else 0)
        return x

    campaign = small_campaign(9)
    wrap(campaign, "ask", second_ask_breaks)
    with pytest.raises(ArithmeticError):
        campaign.run(slow, workers=2, folder=tmp_path)
    assert campaign.counts["done"] == 2


def test_a_trial_that_is_cancelled_from_outside_does_not_stop_the_campaign():
    campaign = small_campaign(3)
    wrap(campaign, "tell", lambda trial, _: trial.id == 0 and campaign.cancel(trial))
    campaign.run(lambda x: x, workers=1)
    assert (campaign.counts["done"], campaign.counts["cancelled"]) == (3, 1)


def test_one_run_drives_at_a_time_and_any_thread_may(tmp_path):
    campaign = small_campaign(2, store=tmp_path / "s.zarr")
    with campaign.driving(), pytest.raises(DoeError, match="being run by another"):
        Campaign.open(tmp_path / "s.zarr").run(lambda x: x)
    thread = threading.Thread(target=campaign.run, args=[lambda x: x])
    thread.start()
    thread.join()
    assert campaign.done


@pytest.mark.parametrize(
    ("simulators", "options", "message"),
    [
        ({"simulatr": abs}, {}, "Did you mean 'simulator'"),
        ("model.py", {}, "must be a function"),
        ({}, {}, "No source has a simulator"),
        (abs, {"client": "tcp://127.0.0.1:1"}, "must be a dask Client"),
        (abs, {"workers": 0}, "workers"),
        (abs, {"timeout": -1}, "timeout"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_run(simulators, options, message):
    campaign = small_campaign()
    with pytest.raises(DoeError, match=message):
        campaign.run(simulators, **options)
    assert campaign.spent == 0
