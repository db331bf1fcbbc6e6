"""The benchmark commands measure and judge correctly."""

import json
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.benchmarks import accuracy, curve, jobs, record, speed
from tests.benchmarks.cases import CASES, SEALED, Case, relative_error
from tests.benchmarks.stopwatch import Stopwatch, Timing, measure

TINY = Case("tiny", "formulas", 1, 9, lambda X: np.sin(4 * X[:, 0]))


@pytest.fixture
def tiny_record(tmp_path, monkeypatch):
    errors = {"smt": [0.2, 0.3, 0.9], "egobox": [0.01, None, None], "egobox+sequential": [0.1, 0.1, 0.1]}
    path = tmp_path / "peer_errors.json"
    path.write_text(json.dumps({"errors": {"tiny": {k: dict(enumerate(v)) for k, v in errors.items()}}}))
    monkeypatch.setattr(record, "RECORD", path)


def test_the_best_peer_has_the_least_median_and_chooses_its_runs_only_in_active_mode(tiny_record):
    assert record.best_peer(TINY, "fixed") == ("smt", 0.3)
    assert record.best_peer(TINY, "active") == ("egobox+sequential", 0.1)


@pytest.mark.parametrize("mode", ["fixed", "active"])
def test_the_table_gives_the_gain_over_the_best_peer(mode, tiny_record, capsys):
    accuracy.report_errors([TINY], mode, seeds=[0], **jobs.STATIONARY)
    cells = capsys.readouterr().out.splitlines()[2].split("|")
    error, peer_error, gain = (float(cells[i]) for i in (2, 5, 6))
    assert error < 0.05
    assert gain == pytest.approx(peer_error / max(error, accuracy.NEGLIGIBLE), rel=0.03)


def test_a_noisy_case_is_scored_against_its_mean_and_covered_on_new_runs():
    def measured(X, rng):
        return TINY.target(X) + 0.3 * rng.standard_normal(len(X))

    case = replace(TINY, runs=200, target=measured, mean=TINY.target)
    score = accuracy.score(case, 0, "fixed", **jobs.STATIONARY)
    noise = relative_error(case.fresh_runs(), case.holdout()[1])
    assert score.error < noise / 3
    assert 0.88 < score.cover < 0.995


@pytest.mark.parametrize("mode", ["fixed", "active"])
@pytest.mark.parametrize("family", ["fields", "derived", "gradients"])
def test_arrays_formulas_and_gradients_reach_the_campaign(family, mode):
    def members(X):
        return np.sin(2 * X + np.arange(4) / 4)

    case = {
        "fields": replace(
            TINY, target=lambda X: members(X).reshape(-1, 2, 2), axes={"u": [0, 1], "v": [0, 1]}
        ),
        "derived": replace(TINY, target=members, axes={"member": 4}),
        "gradients": replace(TINY, runs=4),
    }[family]
    assert accuracy.score(replace(case, family=family), 0, mode, batch=3, surrogate="stationary").error < 0.05


def test_stops_are_judged_by_their_true_error(tiny_record, capsys, tmp_path):
    accuracy.report_stops([replace(TINY, runs=15)], seeds=[0], save=tmp_path / "saved", **jobs.STATIONARY)
    saved = [json.loads(line) for line in (tmp_path / "saved").read_text().splitlines()]
    assert [result["goal"] for result in saved] == [0.1, 0.05]
    assert all(result["error"] < result["goal"] and result["cost"] < 30 for result in saved)
    assert "2 of 2 campaigns stopped, 2 of them within" in capsys.readouterr().out


def test_saved_campaigns_are_drawn_without_being_run_again(tiny_record, tmp_path, monkeypatch):
    saved, image = tmp_path / "results.jsonl", tmp_path / "plot.png"
    accuracy.report_errors([TINY], "active", seeds=[0], batch=3, save=saved, **jobs.STATIONARY)
    (seeds,) = curve.read(saved)["tiny"].values()
    costs, errors = np.transpose(seeds[0])
    assert list(costs) == [3, 6, 9] and errors[0] > errors[-1] == json.loads(saved.read_text())["error"]
    monkeypatch.setitem(CASES, "tiny", replace(TINY, target=None))
    curve.main([str(saved), "--output", str(image)])
    assert image.read_bytes().startswith(b"\x89PNG")


def test_sealed_cases_are_run_only_when_asked_for():
    def chosen(*names, sealed=False):
        return {case.name for case in accuracy.choose(names, sealed)}

    assert chosen() == set(CASES) - SEALED and chosen(sealed=True) == set(CASES)
    assert chosen("physics") == chosen("physics", sealed=True) - SEALED
    assert chosen("sealed", sealed=True) == SEALED
    with pytest.raises(ValueError, match="only with --sealed"):
        chosen(min(SEALED))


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
