import shutil

import numpy as np
import pytest

from doe_engine import Campaign, DoeError

INPUTS = {
    "a": (-1, 1),
    "b": {"low": 0.1, "high": 10, "scale": "log"},
    "metal": {"choices": ["steel", "brass"]},
    "kelvin": {"value": 300},
}
ARGUMENTS = {"inputs": INPUTS, "outputs": ["y", "z"], "surrogate": "stationary", "budget": 4}
SOURCES = {"fine": {"cost": 1}, "coarse": {"cost": 0.5}}


def advance(campaign, count):
    for _ in range(count):
        (trial,) = campaign.ask()
        campaign.tell(trial, np.sin(3 * trial.inputs["a"]) * np.log(trial.inputs["b"]))


@pytest.fixture
def store(tmp_path):
    campaign = Campaign(**ARGUMENTS, sources=SOURCES, store=tmp_path / "s.zarr")
    campaign.add([[-0.5, 1, "brass"], [0.5, 2, "steel"]], [[1, 2], [3, 4]], source=["fine", "coarse"])
    campaign.ask()
    return campaign.store


def contents(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def test_reopening_and_predicting_change_no_trial(tmp_path):
    arguments = {"inputs": {"a": INPUTS["a"], "b": INPUTS["b"]}, "surrogate": "stationary", "seed": 3}
    whole, first = Campaign(**arguments), Campaign(**arguments, store=tmp_path / "s.zarr")
    advance(whole, 25)
    advance(first, 15)
    first.predict([[0, 1]])
    first.assess()
    advance(Campaign.open(first.store), 5)
    advance(Campaign(**arguments, store=first.store), 5)
    for name in ("a", "b", "y"):
        assert first.runs[name].tolist() == whole.runs[name].tolist()


def test_resuming_with_the_same_settings_writes_nothing(store):
    before = contents(store)
    assert Campaign(**ARGUMENTS, sources=SOURCES, store=store).id == Campaign.open(store).id
    assert contents(store) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"inputs": {"alpha" if k == "a" else k: v for k, v in INPUTS.items()}},
            "lacks 'a' and adds 'alpha'",
        ),
        ({"outputs": ["y"]}, "outputs: .*lacks 'z'"),
        ({"inputs": INPUTS | {"c": (0, 1)}}, "inputs.c: This input is new.*`was`"),
        ({"inputs": INPUTS | {"kelvin": {"value": 310}}}, "inputs.kelvin: The stored run 0 has 300"),
        ({"inputs": INPUTS | {"metal": {"choices": ["steel", "tin"]}}}, "run 0 has 'brass'"),
        ({"inputs": INPUTS | {"metal": (0, 1)}}, "holds this input as choices"),
        ({"inputs": INPUTS | {"a": INPUTS["b"]}}, "run 0 has -0.5"),
        ({"sources": {"fine": {}}}, "runs of the source 'coarse'"),
        ({"sources": dict(reversed(SOURCES.items()))}, "target is 'fine', but 'coarse' is now listed first"),
        ({"surrogate": "magic"}, "Unknown surrogate"),
    ],
)
def test_a_change_that_would_alter_the_runs_is_refused_before_any_write(store, change, message):
    before = contents(store)
    with pytest.raises(DoeError, match=message):
        Campaign(**ARGUMENTS | {"sources": SOURCES} | change, store=store)
    assert contents(store) == before


@pytest.mark.parametrize(
    "change",
    [
        {"budget": None},
        {"inputs": INPUTS | {"a": (-5, 5), "kelvin": (250, 350)}},
        {"inputs": INPUTS | {"a": (0, 1)}, "constraints": ["b < 5"]},
        {"outputs": {"w": {}, "y": {"gradient": True}, "z": {}, "ratio": {"formula": "y / z"}}},
        {"inputs": dict(reversed(INPUTS.items())), "outputs": {"z": {"scale": "log"}, "y": {}}},
        {"inputs": INPUTS | {"metal": {"choices": ["tin", "brass", "steel"]}}},
        {"sources": {"rough": {"cost": 0.1}} | SOURCES},
        {"target": "coarse"},
        {"surrogate": {"name": "stationary", "kernel": "matern32"}, "criterion": "variance"},
    ],
)
def test_other_changes_keep_every_run_and_reach_those_who_have_it_open(store, change):
    earlier = Campaign.open(store)
    runs, pending = earlier.runs, earlier.pending
    resumed = Campaign.open(store, **change)
    assert earlier.settings.dump() == resumed.settings.dump() and earlier.pending == pending
    for name, column in runs.items():
        np.testing.assert_array_equal(resumed.runs[name], column)
    (trial,) = earlier.ask()
    assert Campaign.open(store).trial(trial.id) == trial
    assert list(trial.inputs) == list(change.get("inputs", INPUTS))


def test_a_finished_campaign_goes_on_with_a_larger_budget_wider_bounds_and_named_sources(tmp_path):
    campaign = Campaign(
        {"a": (0, 1), "b": (1, 2)}, surrogate="stationary", budget=16, store=tmp_path / "s.zarr"
    )
    advance(campaign, 16)
    assert not campaign.ask() and campaign.done
    curve = campaign.status.curve
    resumed = Campaign.open(campaign.store, budget=18, inputs={"a": (0, 2), "b": (1, 2)}, sources=SOURCES)
    assert not resumed.done and not resumed.status.done
    advance(resumed, 2)
    assert set(resumed.runs["run_source"]) == {"fine"}
    assert resumed.runs["a"][-2:].max() > 1
    assert curve and resumed.status.curve[: len(curve)] == curve


def test_a_batch_that_was_cut_short_keeps_its_results_and_its_pending_trials(tmp_path):
    campaign = Campaign({"x": (0, 1)}, surrogate="stationary", store=tmp_path / "s.zarr")
    trials = campaign.ask(10)
    for trial in trials[:7]:
        campaign.tell(trial, trial.id)
    reopened = Campaign.open(campaign.store)
    assert (reopened.runs["y"][:7].tolist(), reopened.pending) == (list(range(7)), trials[7:])


def test_a_choice_cannot_turn_from_a_number_into_a_text(tmp_path):
    campaign = Campaign({"n": {"choices": [1, 2]}}, surrogate="stationary", store=tmp_path / "s.zarr")
    campaign.add([2], [0.5])
    with pytest.raises(DoeError, match="run 0 has 2, which no longer fits"):
        Campaign.open(campaign.store, inputs={"n": {"choices": ["1", "2"]}})


def test_a_store_can_be_moved(store, tmp_path):
    campaign_id = Campaign.open(store).id
    moved = Campaign.open(shutil.move(store, tmp_path / "elsewhere"))
    assert (moved.id, len(moved.runs), len(moved.ask())) == (campaign_id, 3, 1)
