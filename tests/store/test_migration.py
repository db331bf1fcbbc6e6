"""The release_0_2 stores and the table were written by doe-engine 0.2.0."""

import errno
import itertools
import json
import shutil
from pathlib import Path

import pytest
import xarray
import zarr

from doe_engine import Campaign, StoreError
from doe_engine.store import locks

ORIGINAL = Path(__file__).with_name("release_0_2.zarr")
TABLE = ORIGINAL.with_suffix(".csv").read_text(encoding="utf-8")


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(ORIGINAL, tmp_path / "s.zarr")


def table(store):
    return Campaign.open(store).runs.to_pandas().to_csv()


def format_of(store):
    return json.loads((store / "zarr.json").read_bytes())["attributes"]["doe_engine_format"]


def contents(store):
    return {path.relative_to(store): path.read_bytes() for path in store.rglob("*") if path.is_file()}


def test_reading_it_or_resuming_it_unchanged_writes_nothing(store):
    campaign = Campaign(**Campaign.open(store).settings.dump(), store=store)
    assert table(store) == TABLE and campaign.predict([0.5, "steel"], "lift").std > 0
    assert contents(store) == contents(ORIGINAL)


def test_it_opens_in_a_read_only_folder(store, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(locks.FileLock, "acquire", refuse)
    assert table(store) == TABLE
    with pytest.raises(StoreError, match="Permission denied"):
        Campaign.open(store).exclude(0)
    assert contents(store) == contents(ORIGINAL)


def test_the_first_write_migrates_it_for_all_who_have_it_open(store):
    earlier, campaign = Campaign.open(store), Campaign.open(store)
    campaign.tell(4, {"lift": 0.5, "lift_std": 0.25})
    assert (format_of(store), earlier.runs["lift_std"][4], earlier.id) == (2, 0.25, campaign.id)
    assert xarray.open_zarr(store, consolidated=False).runs.sel(field="lift_std")[4] == 0.25
    assert [trial.id for trial in earlier.driven] == [5]


def test_it_is_not_migrated_under_a_run_of_the_earlier_release(store):
    with locks.Locks(store).hold("run"), pytest.raises(StoreError, match="being run"):
        Campaign.open(store).exclude(0)
    assert contents(store) == contents(ORIGINAL)
    with Campaign.open(store).driving():
        assert format_of(store) == 2


def test_a_migration_that_stops_at_any_step_loses_nothing(tmp_path, fail_sync):
    for step in itertools.count():
        store = shutil.copytree(ORIGINAL, tmp_path / str(step))
        fail_sync(step, KeyboardInterrupt)
        try:
            with Campaign.open(store).driving():
                break
        except KeyboardInterrupt:
            assert table(store) == TABLE
        group = zarr.open_group(store, mode="r")
        assert group["runs"][265, group.attrs["fields"].index("mach")] == 259 / 256 + 0.125
        Campaign.open(store).set_fingerprint("fine", 1)
        assert (table(store), format_of(store)) == (TABLE, 2)
        assert xarray.open_zarr(store, consolidated=False).runs.sel(field="steps")[0] == 7
    assert step >= 8


def test_it_may_have_an_output_named_like_a_later_field(tmp_path):
    store = shutil.copytree(ORIGINAL.with_name("release_0_2_names.zarr"), tmp_path / "s.zarr")
    before = Campaign.open(store).runs.to_pandas()
    Campaign.open(store).exclude(0, "mistyped")
    after = Campaign.open(store).runs.to_pandas()
    assert after["run_reason"][0] == "mistyped" and format_of(store) == 2
    assert after["run_exclusion"].tolist() == before["run_exclusion"].tolist() == before["x"].tolist()
