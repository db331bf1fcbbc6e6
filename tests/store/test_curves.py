import itertools
import os
import shutil

import numpy as np
import pytest
import xarray

from doe_engine import Campaign, StoreError
from doe_engine.store import files
from doe_engine.store.curves import CurveGroup
from doe_engine.store.status import read_status

OUTPUTS = {
    "y": {},
    "voltage": {"axes": {"time": [0, 1, 2]}},
    "../p/p0": {"axes": {"bar": ["left", "right"], "node": 2}},
}
ARGUMENTS = {"inputs": {"x": (0, 1)}, "outputs": OUTPUTS, "surrogate": "stationary"}
RESULT = {"y": 1, "voltage": [0, 3], "time": [0, 1.5], "../p/p0": [[1, 2], [3, 4]]}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Run 0 is done, runs 1 and 2 are pending, and 300 are added without curves."""
    campaign = Campaign(**ARGUMENTS, store=tmp_path_factory.mktemp("curves") / "s.zarr")
    campaign.tell(campaign.ask(3)[0], RESULT)
    campaign.add(np.arange(300) / 300, {"y": np.ones(300)})
    return campaign.store


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original, tmp_path / "s.zarr")


def opened(store, group=None):
    return xarray.open_zarr(store, group=group, consolidated=False, chunks=None)


def test_xarray_opens_each_output_with_its_labels_and_the_solvers_steps(store):
    voltage = opened(store, "outputs/voltage").voltage
    assert voltage.sizes == {"run": len(opened(store).runs), "time": 3}
    np.testing.assert_array_equal(voltage.sel(time=1)[:2], [2, np.nan])
    assert opened(store, "outputs/p_p0").p_p0.sel(run=0, bar="right").values.tolist() == [3, 4]
    assert opened(store, "outputs/voltage/own-steps/0").voltage.sel(time=1.5) == 3


def test_a_tell_writes_only_its_own_run_and_nothing_is_read_twice(store, monkeypatch):
    written, read, put, reader = [], [], files.put, CurveGroup.read
    monkeypatch.setattr(files, "put", lambda path, content: written.append(path) or put(path, content))
    monkeypatch.setattr(CurveGroup, "read", lambda group, run: read.append(run) or reader(group, run))
    campaign = Campaign.open(store)
    Campaign.open(store).tell(1, {"voltage": [1, 2, 3]})
    assert written == [store / "outputs/voltage/voltage/c.1.0", store / "runs/c.0.0"]
    assert read_status(store).counts["done"] == campaign.counts["done"] == 302 and not campaign.done
    assert not read
    assert campaign.model.history.fields["voltage"][1].tolist() == [1, 2, 3]
    Campaign.open(store).tell(2, {"voltage": [4, 5, 6]})
    assert campaign.model.history.fields["voltage"][2].tolist() == [4, 5, 6]
    assert read == [0, 1, 0, 2]


@pytest.mark.parametrize(
    "damage",
    [
        lambda group: (group / "voltage/c.0.0").unlink(),
        lambda group: os.truncate(group / "voltage/c.0.0", 9),
        lambda group: shutil.copy(group / "voltage/c.1.0", group / "voltage/c.0.0"),
        lambda group: (group / "own-steps/0/time/c.0").unlink(),
        lambda group: shutil.rmtree(group / "own-steps/0"),
        shutil.rmtree,
    ],
)
def test_a_missing_or_changed_curve_is_reported(store, damage):
    Campaign.open(store).tell(1, {"voltage": [1, 2, 3]})
    damage(store / "outputs/voltage")
    campaign = Campaign.open(store)
    with pytest.raises(StoreError, match=r"damaged \('voltage' of run 0"):
        campaign.runs, campaign.result(0)


@pytest.mark.parametrize(
    "operation",
    [
        lambda campaign: campaign.tell(1, RESULT),
        lambda campaign: campaign.add({"x": [0, 7], "y": 1, "voltage": np.ones((2, 3))}),
        lambda campaign: campaign.exclude([0, 302], "slips"),
        lambda campaign: campaign.queue([0.5]),
        lambda campaign: Campaign.open(campaign.store, outputs=OUTPUTS | {"z": {"axes": {"t": 2}}}),
    ],
    ids=["tell", "add and fill", "exclude", "queue", "new output"],
)
def test_a_write_that_stops_at_any_step_is_whole_or_absent(original, tmp_path, fail_sync, operation):
    def state(campaign):
        return {
            name: column.tobytes() if column.dtype != object else column.tolist()
            for name, column in campaign.runs.items()
        }

    reference = Campaign.open(shutil.copytree(original, tmp_path / "reference"))
    before = state(reference)
    operation(reference)
    after = state(reference)
    for step in itertools.count():
        campaign = Campaign.open(shutil.copytree(original, tmp_path / str(step)))
        fail_sync(step, KeyboardInterrupt)
        try:
            operation(campaign)
            break
        except KeyboardInterrupt:
            assert state(Campaign.open(campaign.store)) == state(campaign) in (before, after)
        operation(campaign)
        assert state(Campaign.open(campaign.store)) == after != before
    assert step >= 4


def test_what_a_crash_left_is_gone_after_the_next_write(store, monkeypatch):
    campaign, put = Campaign.open(store), files.put

    def crash(path, content):
        if path in (store / "runs/c.0.0", store / "zarr.json"):
            raise KeyboardInterrupt
        put(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(files, "put", crash)
        for operation in (
            lambda: campaign.tell(1, RESULT),
            lambda: Campaign.open(store, outputs=OUTPUTS | {"z": {}}),
        ):
            with pytest.raises(KeyboardInterrupt):
                operation()
    campaign.fail(1, "diverged")
    assert np.isnan(opened(store, "outputs/voltage").voltage[1]).all()
    assert not (store / "outputs/voltage/own-steps/1").exists()
    assert "z" not in opened(store).runs.field
