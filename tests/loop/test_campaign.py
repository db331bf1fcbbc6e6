import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from doe_engine import Campaign, DoeError, Trial
from doe_engine.plugin.hooks import CriterionPlugin
from doe_plugins.surrogates.stationary import Stationary

SQUARE = {"a": (0, 1), "b": (0, 1)}
TWO_SOURCES = {"fine": {"cost": 4}, "coarse": {"cost": 1, "outputs": ["lift"]}}


def make(inputs=SQUARE, **arguments):
    return Campaign(inputs, **{"surrogate": "stationary", "criterion": "variance"} | arguments)


def smooth(a, b):
    return np.sin(3 * a) + b**2


def finish(campaign, simulate=smooth, batch=4):
    while trials := campaign.ask(batch):
        for trial in trials:
            campaign.tell(trial, simulate(**trial.inputs))


def test_importing_the_package_loads_no_numerical_library():
    script = "import sys, doe_engine; assert not {'numpy', 'scipy', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pending_runs_hold_their_cost_and_the_campaign_waits_for_them():
    campaign = make(budget=5)
    first, second = campaign.ask(3), campaign.ask(3)
    assert len({tuple(trial.inputs.values()) for trial in first + second}) == len(first + second) == 5
    assert (campaign.ask(), campaign.done, campaign.pending) == ([], False, first + second)
    assert "pending: 5" in campaign.reason
    campaign.cancel(first[0])
    assert (campaign.spent, campaign.reason, len(campaign.ask(3))) == (4, None, 1)
    for trial in campaign.pending:
        campaign.tell(trial.id, smooth(**trial.inputs))
    assert campaign.done and campaign.status.done
    assert "budget" in campaign.reason


def test_a_told_cost_replaces_the_expected_one():
    campaign = make(budget=10)
    first, second = campaign.ask(2)
    campaign.tell(first, 1.0, cost=7.5, seconds=2)
    campaign.fail(second, "diverged", cost=0.25)
    assert (campaign.spent, len(campaign.ask(5))) == (7.75, 2)
    assert campaign.runs["run_seconds"][0] == 2


def test_costs_that_do_not_add_up_exactly_still_buy_the_last_run():
    assert len(make(sources={"s": {"cost": 0.1}}, budget=0.3).ask(5)) == 3


def test_two_small_integers_give_nine_runs_and_a_reason():
    campaign = make({name: {"low": 1, "high": 3, "type": "integer"} for name in "ab"}, budget=12)
    finish(campaign, batch=2)
    assert len(set(zip(campaign.runs["a"], campaign.runs["b"], strict=True))) == len(campaign.runs) == 9
    assert campaign.done
    assert "9 allowed points" in campaign.reason == campaign.status.reason


def test_only_unused_candidates_are_asked_for():
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    campaign = make(candidates=table)
    campaign.add(table[:30], smooth(table.a, table.b)[:30])
    asked = {tuple(trial.inputs.values()) for trial in campaign.ask(10)}
    assert len(asked) == 10
    assert asked <= set(table[30:].itertuples(index=False, name=None))


def test_every_kind_of_input_is_asked_for_within_the_constraints():
    inputs = {
        "a": {"low": 1e-3, "high": 1, "scale": "log"},
        "n": {"low": 1, "high": 4, "type": "integer"},
        "metal": {"choices": ["steel", "brass"]},
        "kelvin": {"value": 300},
    }
    campaign = make(inputs, constraints=["a * n < 1.5"], budget=24)
    finish(campaign, lambda a, n, metal, kelvin: np.log(a) + n + (metal == "brass") + kelvin, batch=8)
    runs = campaign.runs
    assert (runs["a"] * runs["n"]).max() < 1.5
    assert (set(runs["n"]), set(runs["metal"])) == ({1, 2, 3, 4}, {"steel", "brass"})
    assert campaign.predict([0.01, 2, "brass"]).mean == pytest.approx(np.log(0.01) + 303, abs=0.1)


def test_a_region_that_gives_nan_is_recorded_and_avoided():
    campaign = make(budget=44)
    finish(campaign, lambda a, b: np.nan if a + b > 1.4 else smooth(a, b), batch=2)
    runs = campaign.runs
    failed = runs["run_status"] == "failed"
    assert failed.tolist() == (runs["a"] + runs["b"] > 1.4).tolist()
    assert failed.any()
    assert failed[22:].mean() < 0.18  # The region's share of the square.


def test_a_string_of_failures_stops_the_asking_until_they_are_dealt_with():
    campaign = make(budget=100)
    while trials := campaign.ask():
        campaign.fail(trials[0], "no licence")
    assert (campaign.spent, campaign.done) == (10, True)
    assert "no licence" in campaign.reason
    campaign.tell(campaign.retry(campaign.failed[-1]), 1.0)
    assert (campaign.spent, campaign.done, len(campaign.ask())) == (10, False, 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c: c.tell(0, {"lift": 1, "drag": 3}), "already has the result"),
        (lambda c: c.tell(9, {"lift": 1}), "no trial 9. Ids go from 0 to 3"),
        (lambda c: c.tell(-1, {"lift": 1}), "no trial -1"),
        (lambda c: c.tell("3", {"lift": 1}), "no trial '3'"),
        (lambda c: c.tell(Trial(3, "simulator", {"a": 7}), {"lift": 1}), "another point"),
        (lambda c: c.tell(3, {"lfit": 1}), "Did you mean 'lift'"),
        (lambda c: c.tell(3, 1.0), "dict with the outputs lift, drag"),
        (lambda c: c.tell(3, {"lift": [1, 2]}), "one real number"),
        (lambda c: c.tell(3, {"lift": np.complex128(1j)}), "one real number"),
        (lambda c: c.tell(3, {"lift": 1}, cost=-1), "cost must be"),
        (lambda c: c.tell(1, {"lift": 1}), "failed.*Retry it"),
        (lambda c: c.tell(2, {"lift": 1}), "cancelled.*`add`"),
        (lambda c: c.fail(0, "late"), "is done"),
        (lambda c: c.cancel(0), "is done"),
        (lambda c: c.retry(2), "is cancelled"),
        (lambda c: c.ask(-1), "whole number"),
        (lambda c: c.ask(1, ["cheap"]), "Unknown source 'cheap'"),
        (lambda c: c.add([[0, 0], [1, 1]], [[1, 2]]), "X has 2 rows and y has 1"),
        (lambda c: c.add([[0, 0]], [[1, 2, 3]]), r"shape \(m, 2\)"),
        (lambda c: c.add([[0, 0]], {"lift": [1], "darg": [2]}), "Did you mean 'drag'"),
        (lambda c: c.add([[0, 0], [1, np.inf]], np.ones((2, 2))), "'b', row 1"),
        (lambda c: c.add([[0, 0]], [[1, 2]], source="cheap"), "Unknown source"),
        (lambda c: c.add([[0, 0]]), "no results"),
    ],
)
def test_a_mistake_is_refused_and_leaves_the_history_untouched(mistake, message):
    campaign = make(outputs=["lift", "drag"])
    done, failed, cancelled, _ = campaign.ask(4)
    campaign.tell(done, {"lift": 1, "drag": 2})
    campaign.fail(failed, "diverged")
    campaign.cancel(cancelled)
    before = campaign.runs.to_pandas()
    with pytest.raises(DoeError, match=message):
        mistake(campaign)
    pd.testing.assert_frame_equal(campaign.runs.to_pandas(), before)


@pytest.mark.parametrize(
    ("result", "status", "reason", "stored"),
    [
        ({"lift": np.float32(1), "drag": np.array([2.0])}, "done", "", [1, 2]),
        ({"lift": 1, "drag": None}, "done", "", [1, np.nan]),
        ({"lift": 1, "drag": np.inf}, "done", "drag is infinite", [1, np.nan]),
        ({"lift": 1, "drag": -2}, "done", "drag is too low for its log scale", [1, -2]),
        ({"lift": -np.inf}, "failed", "lift is infinite", [np.nan, np.nan]),
        (np.nan, "failed", "no output", [np.nan, np.nan]),
    ],
)
def test_an_unusable_output_is_missing_with_its_reason(result, status, reason, stored):
    campaign = make(outputs={"lift": {}, "drag": {"scale": "log"}})
    (trial,) = campaign.ask()
    for _ in range(2):
        campaign.tell(trial, result)
    assert campaign.outcome(trial)[0] == status
    assert reason in campaign.outcome(trial)[1]
    np.testing.assert_array_equal([campaign.runs["lift"][0], campaign.runs["drag"][0]], stored)


def test_a_long_or_broken_reason_keeps_both_its_ends(tmp_path):
    campaign = make(store=tmp_path / "s.zarr")
    campaign.fail(campaign.ask()[0], "début\0\udcff" + "." * 10_000 + "end")
    _, reason = Campaign.open(campaign.store).outcome(0)
    assert (reason[:7], reason[-3:], len(reason)) == ("début\0?", "end", 4000)


def test_added_rows_are_free_and_their_repeats_are_kept_but_a_second_call_adds_none():
    campaign = make({"x": (0, 1)}, budget=1)
    x, y = [0.0, 0.5, 0.5, 0.5, 7.0, 0.9, -0.0], [0, 1, 1.2, 1, 3, np.nan, 0]
    assert [campaign.add(x, y), campaign.add(x, y), campaign.add([], [])] == [7, 0, 0]
    assert campaign.runs["run_status"].tolist() == ["done"] * 5 + ["failed", "done"]
    assert campaign.add([0.5] * 3, [1] * 3) == 1
    assert (campaign.spent, len(campaign.ask(3))) == (0, 1)


def test_a_source_gives_only_its_own_outputs_and_a_table_of_runs_can_be_added():
    campaign, copy = (make(outputs=["lift", "drag"], sources=TWO_SOURCES) for _ in range(2))
    campaign.add([[0, 0], [1, 1]], [5, 6], source="coarse")
    campaign.add(pd.DataFrame({"b": [0.5], "drag": [2], "lift": [1], "a": [0.25], "remark": ["x"]}))
    assert campaign.ask(1, ["fine"])[0].source == "fine"
    assert copy.add(campaign.runs) == 3
    table = copy.runs.to_xarray()
    assert table.run_source.values.tolist() == ["coarse", "coarse", "fine"]
    np.testing.assert_array_equal(
        [table.a, table.lift, table.drag], [[0, 1, 0.25], [5, 6, 1], [np.nan, np.nan, 2]]
    )


def test_the_table_of_runs_is_a_copy():
    campaign = make()
    campaign.add([[0.5, 0.5]], [1])
    for column in campaign.runs.values():
        column[:] = 9
    assert pd.DataFrame(campaign.runs).loc[0, ["a", "y", "run_cost"]].tolist() == [0.5, 1, 0]


def test_a_campaign_stops_at_the_error_asked_for():
    campaign = make(budget=80, stop={"error": 0.02})
    finish(campaign)
    assert campaign.accurate and campaign.done and campaign.spent < 80
    assert campaign.status.errors["y"] < 0.02
    assert "error is below 0.02" in campaign.status.reason


def test_a_run_takes_over_only_what_nobody_took_with_ask():
    campaign = make()
    (mine,), (driven,) = campaign.ask(), campaign.ask(driven=True)
    assert campaign.driven == [driven]
    campaign.fail(mine)
    campaign.retry(mine, driven=True)
    assert campaign.driven == [mine, driven]


@pytest.mark.parametrize("stored", [False, True])
def test_one_run_drives_at_a_time(tmp_path, stored):
    campaign = make(store=tmp_path / "s.zarr" if stored else None)
    other = Campaign.open(campaign.store) if stored else campaign
    with campaign.driving(), pytest.raises(DoeError, match="being run"), other.driving():
        pass
    with other.driving():
        pass


class Leftmost(CriterionPlugin):
    name: ClassVar[str] = "leftmost"
    hook: ClassVar = staticmethod(lambda: None)
    power: int = 1

    def scorer(self, posterior, context):
        self.hook()
        return lambda X, source: np.exp(-20 * X[:, 0]) ** self.power


def seeded(**arguments):
    campaign = make(criterion=Leftmost(power=2), **arguments)
    X = np.random.default_rng(0).random((30, 2))
    campaign.add(X, smooth(*X.T))
    return campaign


def test_a_plugin_passed_in_is_used_and_is_needed_only_for_asking(tmp_path):
    (trial,) = seeded(store=tmp_path / "s.zarr").ask()
    assert trial.inputs["a"] < 0.05
    bare = Campaign.open(tmp_path / "s.zarr")
    bare.tell(trial, 0.5)
    assert bare.settings.criterion == {"name": "leftmost", "power": 2}
    with pytest.raises(DoeError, match="Unknown criterion 'leftmost'"):
        bare.ask()
    assert Campaign.open(bare.store, plugins=[Leftmost]).ask()[0].inputs["a"] < 0.05


@pytest.mark.parametrize("meanwhile", ["tell", "dear tell", "new bounds"])
def test_choosing_points_holds_nobody_up_and_heeds_what_they_did(tmp_path, monkeypatch, meanwhile):
    campaign = seeded(store=tmp_path / "s.zarr", budget=3)
    (earlier,) = campaign.ask()
    choosing, resume = threading.Event(), threading.Event()
    monkeypatch.setattr(Leftmost, "hook", staticmethod(lambda: (choosing.set(), resume.wait(60))))
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(campaign.ask, 2)
        assert choosing.wait(60)
        if meanwhile == "new bounds":
            Campaign.open(campaign.store, plugins=[Leftmost], inputs={"a": (0.5, 1), "b": (0, 1)})
        campaign.tell(earlier, 1.0, cost=2 if meanwhile == "dear tell" else 1)
        assert Campaign.open(campaign.store).counts["pending"] == 0
        resume.set()
    assert len(asking.result()) == (1 if meanwhile == "dear tell" else 2)
    assert campaign.spent == 3
    assert all((trial.inputs["a"] >= 0.5) == (meanwhile == "new bounds") for trial in asking.result())


def test_a_long_campaign_learns_in_few_of_its_asks(monkeypatch):
    campaign, lessons, learn = make(budget=40), [], Stationary.learn
    monkeypatch.setattr(Stationary, "learn", lambda *arguments: lessons.append(1) or learn(*arguments))
    X = np.random.default_rng(0).random((300, 2))
    campaign.add(X, smooth(*X.T))
    finish(campaign, batch=1)
    assert 1 <= len(lessons) <= 8


def test_a_finished_campaign_is_not_learnt_again_until_its_runs_change(tmp_path, monkeypatch):
    first, points = make(budget=14, store=tmp_path / "c.zarr"), np.random.default_rng(0).random((5, 2))
    finish(first, batch=2)
    expected, lessons, learn = first.predict(points).mean, [], Stationary.learn
    monkeypatch.setattr(Stationary, "learn", lambda *arguments: lessons.append(1) or learn(*arguments))
    assert np.array_equal(Campaign.open(first.store).predict(points).mean, expected) and not lessons
    first.add(points, smooth(*points.T))
    assert not np.array_equal(Campaign.open(first.store).predict(points).mean, expected) and lessons


def test_threads_that_share_a_campaign_spend_the_budget_exactly():
    campaign = make(budget=16)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: finish(campaign, batch=1), range(4)))
    assert campaign.counts["done"] == len(set(zip(campaign.runs["a"], campaign.runs["b"], strict=True))) == 16


def test_the_notebook_summary_escapes_names():
    html = make({"<b>x": (0, 1)}, budget=3)._repr_html_()
    assert "&lt;b&gt;x" in html and "<b>" not in html and "0 of 3" in html
