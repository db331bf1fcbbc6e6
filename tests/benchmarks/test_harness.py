"""The benchmark commands measure and judge correctly."""

import json
import time
from functools import partial

import numpy as np
import pytest

from tests.benchmarks import accuracy, jobs, record, speed
from tests.benchmarks.cases import Case
from tests.benchmarks.stopwatch import Stopwatch, Timing, measure

TINY = Case("tiny", "smooth", 1, 9, lambda X: np.sin(4 * X[:, 0]))


@pytest.fixture
def tiny_record(tmp_path, monkeypatch):
    errors = {"smt": [0.2, 0.3, 0.9], "egobox": [0.01, None, None], "egobox+sequential": [0.1, 0.1, 0.1]}
    path = tmp_path / "peer_errors.json"
    path.write_text(json.dumps({"errors": {"tiny": {k: dict(enumerate(v)) for k, v in errors.items()}}}))
    monkeypatch.setattr(record, "RECORD", path)


def test_the_best_peer_has_the_least_median_and_chooses_its_runs_only_in_active_mode(tiny_record):
    assert record.best_peer(TINY, "fixed") == ("smt", 0.3)
    assert record.best_peer(TINY, "active") == ("egobox+sequential", 0.1)


def test_a_peer_that_lacks_a_seed_is_named(tiny_record):
    assert "smt" not in record.gaps(TINY, "fixed", seeds=3)
    assert {"smt", "dgpsi"} <= set(record.gaps(TINY, "fixed", seeds=4))


@pytest.mark.parametrize("mode", ["fixed", "active"])
def test_the_table_gives_the_gain_over_the_best_peer(mode, tiny_record, capsys):
    accuracy.report([TINY], mode, seeds=1, **jobs.STATIONARY)
    cells = capsys.readouterr().out.splitlines()[2].split("|")
    error, peer_error, gain = (float(cells[i]) for i in (2, 5, 6))
    assert error < 0.05
    assert gain == pytest.approx(peer_error / error, rel=0.03)


def test_errors_along_the_way_are_those_of_the_runs_paid_for_by_then():
    campaign, errors = accuracy.spend(TINY, seed=0, batch=2, shares=[0.05, 0.35, 1], **jobs.STATIONARY)
    assert campaign.spent == TINY.budget
    assert errors[0] == np.inf > errors[1] > errors[2]


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        (Timing(1, 0.1), Timing(3, 0.1), "yes"),
        (Timing(1, 0.1), Timing(1.5, 0.1), "no"),
        (Timing(1, 0.2), Timing(3, 0.1), "no"),
        (Timing(1, 0.1), Timing(1.5, stopped=True), "undecided"),
        (Timing(1, 0.1), Timing(3, stopped=True), "undecided"),
        (Timing(9, stopped=True), Timing(3, 0.1), "no"),
        (Timing(1, 0.1), Timing(failure="ImportError"), "not measured"),
    ],
)
def test_a_speed_target_is_met_only_when_time_and_error_are_known_to_meet_it(ours, theirs, verdict, capsys):
    speed.compare("work", ours, "peer", theirs, 2, speed.as_accurate(ours, theirs, 1.25))
    assert capsys.readouterr().out.endswith(f"| {verdict} |\n")


def test_idle_slots_lower_the_busy_share():
    start, end = np.array([0.0, 0, 6]), np.array([4.0, 10, 10])
    assert jobs.busy_share(start, end, slots=2, until=6) == pytest.approx(10 / 12)
    assert jobs.busy_share(start, end, slots=2, until=10) == pytest.approx(18 / 20)


def test_a_job_that_passes_its_limit_is_stopped():
    assert measure(Stopwatch.__call__, partial(time.sleep, 60), limit=0.05, lean=True) == Timing(
        0.05, stopped=True
    )
