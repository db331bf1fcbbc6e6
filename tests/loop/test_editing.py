"""A campaign is edited over weeks."""

import numpy as np
import pytest

from doe_engine import Campaign, DoeError
from doe_engine.loop.preview import preview

ARGUMENTS = {"inputs": {"x": (0, 1)}, "surrogate": "stationary", "criterion": "variance"}
GRID = np.linspace(0, 1, 50)


@pytest.fixture
def make(tmp_path):
    return lambda **changes: Campaign(**ARGUMENTS | changes, store=tmp_path / "s.zarr")


def advance(campaign, count, simulate=lambda x: np.sin(3 * x)):
    for _ in range(count):
        (trial,) = campaign.ask()
        campaign.tell(trial, simulate(**trial.inputs))


def statuses(campaign):
    return campaign.runs["run_status"].tolist()


def test_an_excluded_run_stays_charged_and_leaves_no_trace_in_the_model(make):
    campaign = make()
    advance(campaign, 10)
    advance(campaign, 1, lambda x: 25.0)
    advance(campaign, 3)
    other, curve = make(), campaign.status.curve
    assert abs(other.predict(GRID).mean - np.sin(3 * GRID)).max() > 0.1
    campaign.exclude(10, "a slip")
    fresh = Campaign(**ARGUMENTS)
    fresh.add(np.delete(campaign.runs["x"], 10), np.delete(campaign.runs["y"], 10))
    np.testing.assert_array_equal(other.predict(GRID).mean, fresh.predict(GRID).mean)
    assert (other.outcome(10), other.spent, other.status.errors) == (("excluded", "a slip"), 14, {})
    assert curve and other.status.curve == curve


def test_including_a_run_brings_back_its_status_and_reason(make):
    campaign = make()
    done, failed, pending = campaign.ask(3)
    campaign.tell(done, 1.0)
    campaign.fail(failed, "diverged")
    with pytest.raises(DoeError, match="pending, so it cannot be excluded"):
        campaign.exclude([done, pending])
    for _ in range(2):
        campaign.exclude([done, failed], "old mesh")
    campaign.tell(done, 1.0)
    with pytest.raises(DoeError, match="Include it first"):
        campaign.tell(done, 2.0)
    assert campaign.add([done.inputs], [1.0]) == 0
    assert campaign.runs["run_reason"].tolist() == ["old mesh", "old mesh", ""]
    campaign.include(range(2))
    assert [make().outcome(run) for run in range(2)] == [("done", ""), ("failed", "diverged")]


def test_a_finished_campaign_goes_on_when_a_run_is_excluded(make):
    campaign = make(inputs={"x": {"low": 1, "high": 3, "type": "integer"}})
    advance(campaign, 3)
    assert not campaign.ask() and campaign.status.done
    campaign.exclude(1)
    assert not campaign.status.done and campaign.ask()[0].inputs == campaign.trial(1).inputs


def test_queued_points_come_first_and_are_charged_when_taken(make):
    campaign = make(budget=4)
    queued = campaign.queue([0.3, 0.3, 0.7])
    assert campaign.queue([0.3, 0.7]) == queued[::2]
    assert (campaign.spent, campaign.pending, campaign.queued) == (0, [], queued)
    assert campaign.ask() == queued[:1]
    later = make(budget=4).ask(5)
    assert later[:2] == queued[1:] and len(later) == 3 and campaign.spent == 4
    campaign.queue([0.9])
    assert campaign.ask() == [] and campaign.counts["queued"] == 1


def test_the_queue_outlasts_a_stop_and_a_driver_that_hands_its_trials_back(make):
    campaign = make(inputs={"x": {"choices": [1, 2]}})
    advance(campaign, 2)
    assert not campaign.ask() and campaign.done
    (again,) = campaign.queue([2])
    assert not campaign.done and not campaign.status.done
    assert campaign.ask(3, driven=True) == campaign.driven == [again]
    campaign.release(again)
    assert (campaign.queued, campaign.spent) == ([again], 2)
    advance(campaign, 1)
    assert campaign.done and campaign.runs["x"].tolist().count(2) == 2


def test_a_queued_point_waits_for_its_source_and_must_be_allowed(make):
    campaign = make(sources={"fine": {"cost": 5}, "coarse": {}}, constraints=["x < 0.9"])
    for points, rule in [([0.5, 50], "the bounds of x, 0 to 1"), ([0.95], "the constraint 'x < 0.9'")]:
        with pytest.raises(DoeError, match=rule):
            campaign.queue(points)
    queued = campaign.queue([0.5], "coarse")
    assert campaign.ask(1, ["fine"]) != queued and campaign.ask() == queued and campaign.spent == 6


@pytest.mark.parametrize(
    "change", [{"inputs": {"x": (0, 0.5)}}, {"constraints": ["x < 0.5"]}, {"candidates": {"x": [0.2, 0.4]}}]
)
def test_waiting_runs_outside_a_new_domain_are_cancelled_but_can_still_be_told(make, change):
    campaign = make()
    campaign.queue([0.2, 0.8, 0.9, 0.7])
    campaign.fail(campaign.ask(3)[2])
    resumed = make(**change)
    assert (statuses(resumed), resumed.spent) == (["pending", "cancelled", "failed", "cancelled"], 2)
    assert "candidates" in change or resumed.failed == []
    campaign.tell(1, 5.0)
    assert (resumed.outcome(1), resumed.spent) == (("done", ""), 3)


def test_a_lower_budget_withdraws_the_latest_pending_runs(make):
    campaign = make(budget=6)
    advance(campaign, 1)
    campaign.ask(2)
    campaign.queue([0.5])
    campaign.ask(3, driven=True)
    resumed = make(budget=2)
    assert statuses(resumed) == ["done", "pending", "cancelled", "queued", "cancelled", "cancelled"]
    assert resumed.spent == 2


def test_an_added_output_is_missing_until_it_is_filled_or_imported(make):
    campaign = make()
    advance(campaign, 2)
    campaign.add([0.5], [1.0])
    resumed = make(outputs={"y": {}, "z": {}, "v": {"axes": {"t": 2}}, "sum": {"formula": "y + z"}})
    advance(resumed, 1, lambda x: {"y": 1})
    assert [trial.id for trial in campaign.lacking("z")] == [0, 1]
    for _ in range(2):
        campaign.fill(0, {"z": 3, "v": [1, 2]})
    with pytest.raises(DoeError, match="already has the result"):
        campaign.fill(0, {"z": 4})
    assert (
        resumed.add({"x": 0.5, "y": 1.0, "z": 7})
        == resumed.add({"x": 0.5, "y": 1.0, "z": np.nan, "v": None})
        == 0
    )
    runs = Campaign.open(campaign.store).runs
    np.testing.assert_array_equal(runs["sum"], [runs["y"][0] + 3, np.nan, 8, np.nan])
    assert (runs["v"][0].tolist(), resumed.spent, len(resumed.lacking("z"))) == ([1, 2], 3, 1)


def test_an_output_can_be_changed_or_dropped_only_while_no_run_has_it(make):
    advance(make(), 1)
    make(outputs={"y": {}, "typo": {}, "v": {"axes": {"t": 2}}})
    make(outputs={"y": {}, "v": {"axes": {"t": 3}}}).fill(0, {"v": [1, 2, 3]})
    with pytest.raises(DoeError, match="other axes"):
        make(outputs={"y": {}, "v": {"axes": {"t": 4}}})
    with pytest.raises(DoeError, match="lacks 'v'"):
        make()


def test_a_formula_can_be_added_to_a_finished_campaign_and_changed(make):
    campaign = make(stop={"error": 0.05})
    while trials := campaign.ask(4):
        for trial in trials:
            campaign.tell(trial, np.sin(3 * trial.inputs["x"]))
    for text, factor in [("2 * y", 2), ("-y", -1)]:
        resumed = Campaign.open(campaign.store, outputs={"y": {}, "f": {"formula": text}})
        assert resumed.done and resumed.runs["f"].tolist() == (factor * campaign.runs["y"]).tolist()


def test_an_added_input_has_the_value_that_it_was_in_earlier_runs(make, caplog):
    campaign = make()
    advance(campaign, 2)
    (pending,), old = campaign.ask(), campaign.runs
    inputs = {"k": {"low": 0.2, "high": 0.8, "was": 0.3}, "x": (0, 1)}
    inputs["metal"] = {"choices": ["tin", "steel"], "was": "steel"}
    resumed = make(inputs=inputs)
    assert resumed.pending[0].inputs == pending.inputs | {"k": 0.3, "metal": "steel"}
    campaign.tell(pending, 1.0)
    assert resumed.add(old) == 0 and "value that it was, 0.3" in caplog.text
    assert campaign.ask()[0].inputs["k"] != 0.3 and resumed.runs["k"][:3].tolist() == [0.3] * 3
    for kind, message in [({"was": 0.4}, "stored with 0.3"), ({"was": "thick"}, "k.was: Give a number")]:
        with pytest.raises(DoeError, match=message):
            make(inputs=inputs | {"k": inputs["k"] | kind})


def test_a_pending_trial_takes_the_inputs_that_were_written(make):
    campaign = make()
    (trial,) = campaign.ask()
    rounded = campaign.amend(trial, {"x": 0.25})
    campaign.tell(rounded, 1.0)
    assert make().runs["x"].tolist() == [0.25] == [rounded.inputs["x"]]
    with pytest.raises(DoeError, match="is done"):
        campaign.amend(rounded, {"x": 0.3})


def test_a_fingerprint_outlives_the_notes_and_follows_its_source(make):
    make().set_fingerprint("simulator", {"deck": ("abc", 1)})
    assert make(sources=["fine", "coarse"]).fingerprints == {"fine": {"deck": ["abc", 1]}}


def test_a_preview_says_what_resuming_does_and_writes_nothing(make, tmp_path):
    changes = {"budget": 2, "outputs": ["y", "z"]}
    arguments = ARGUMENTS | changes | {"store": tmp_path / "s.zarr"}
    assert preview(arguments) is None and not list(tmp_path.iterdir())
    campaign = make(budget=5)
    campaign.tell(campaign.ask(5)[0], 1.0)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    found = preview(arguments)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert found.changes == [
        "The output 'z' is added, and the stored runs lack it.",
        "The setting `budget` changes from 5.0 to 2.0.",
        "Runs that wait beyond the new budget are withdrawn: 3, with a refund of 3.",
    ]
    assert found.campaign.status == make(**changes).status
    assert preview(arguments).changes == []
