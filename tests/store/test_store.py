import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr

from doe_engine import Campaign, StoreError
from doe_engine.store import arrays, files, locks
from doe_engine.store.status import read_status

ARGUMENTS = {"inputs": {"x": (0, 1), "metal": {"choices": ["steel", "brass"]}}, "surrogate": "stationary"}


def rows(count, start=0):
    x = np.arange(start, start + count) / 20_000
    return {"x": x, "metal": "brass", "y": np.sin(x)}


def table(campaign):
    return campaign.runs.to_pandas().to_csv()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Runs 0 to 3 are done, failed, pending and pending, and 600 are added."""
    campaign = Campaign(**ARGUMENTS, budget=10, store=tmp_path_factory.mktemp("store") / "s.zarr")
    campaign.ask(4)
    campaign.tell(0, 1.5)
    campaign.fail(1, "maillage cassé")
    campaign.add(rows(600))
    return campaign.store


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original, tmp_path / "s.zarr")


def test_plain_zarr_and_xarray_read_everything(store):
    group = zarr.open_group(store, mode="r")
    failed = dict(zip(group.attrs["fields"], group["runs"][1], strict=True))
    assert group.attrs["labels"]["run_status"][int(failed["run_status"])] == "failed"
    assert group["messages"][int(failed["run_reason"])] == "maillage cassé"
    data = xarray.open_zarr(store, consolidated=False, chunks=None)
    np.testing.assert_array_equal(data.runs.sel(field="y"), Campaign.open(store).runs["y"])
    assert data.messages.values.tolist() == ["", "maillage cassé"]


def test_the_first_format_opens_whole_and_goes_on(tmp_path):
    campaign = Campaign.open(shutil.copytree(Path(__file__).with_name("format_1.zarr"), tmp_path / "s.zarr"))
    assert table(campaign) == Path(__file__).with_name("format_1.csv").read_text(encoding="utf-8")
    assert [trial.id for trial in campaign.driven] == [campaign.pending[-1].id]
    campaign.tell(campaign.pending[0], {"lift": 1.0, "drag": 2.0})
    assert len(campaign.ask()) == 1
    assert campaign.predict([0.5, 1e6, 2, "steel"], "lift").mean == pytest.approx(2.5, abs=0.2)


def test_status_and_tell_load_only_what_they_need(store):
    script = """
import sys
from doe_engine.store.status import read_status
assert read_status(sys.argv[1]).counts["done"] == 601
assert not {"scipy", "pydantic", "dask"} & set(sys.modules)
from doe_engine import Campaign
campaign = Campaign.open(sys.argv[1])
campaign.tell(2, 1.0)
assert len(campaign.runs) == 604
assert not {"scipy", "pluggy", "dask"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, store], check=True)
    status = read_status(store)
    assert status.counts == {
        "pending": 1,
        "done": 602,
        "failed": 1,
        "cancelled": 0,
        "excluded": 0,
        "queued": 0,
    }
    assert (status.spent, status.budget, status.done) == (4, 10, False)
    assert status.failures == [(1, "maillage cassé")]


def test_a_tell_writes_one_chunk_and_reads_none_however_many_runs_there_are(store, monkeypatch):
    campaign, written = Campaign.open(store), []
    campaign.add(rows(10_000, 600))
    monkeypatch.setattr(files, "put", lambda path, content: written.append((path.name, len(content))))
    monkeypatch.setattr(arrays.GrowingArray, "read", None)
    campaign.tell(2, 1.0)
    assert written == [("c.0.0", 256 * 11 * 8 + 4)]


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "name", ["zarr.json", "runs/zarr.json", "runs/c.0.0", "runs/c.2.0", "messages/zarr.json", "messages/c.0"]
)
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_missing_or_truncated_file_is_reported(store, name, kept):
    path = store / name
    if kept is None:
        path.unlink()
    else:
        os.truncate(path, int(path.stat().st_size * kept))
    for read in (Campaign.open, read_status, lambda store: Campaign(**ARGUMENTS, store=store)):
        with pytest.raises(StoreError, match="damaged"):
            read(store)


@pytest.mark.parametrize(
    "damage",
    [
        lambda store: flip(store / "runs/c.1.0"),
        lambda store: flip(store / "messages/c.0"),
        lambda store: edit(store / "runs/zarr.json", lambda array: array.update(shape=[600, 11])),
        lambda store: edit(
            store / "zarr.json", lambda group: group["attributes"]["labels"]["metal"].reverse()
        ),
    ],
)
def test_a_changed_file_is_reported(store, damage):
    damage(store)
    with pytest.raises(StoreError, match="damaged"):
        Campaign.open(store)


@pytest.mark.parametrize("name", ["runs/zarr.json", "runs/c.0.0"])
def test_a_copy_in_which_one_file_is_out_of_date_is_reported(tmp_path, name):
    campaign = Campaign(**ARGUMENTS, store=tmp_path / "s.zarr")
    campaign.ask()
    stale = (campaign.store / name).read_bytes()
    campaign.tell(campaign.ask()[0], 1.0)
    (campaign.store / name).write_bytes(stale)
    with pytest.raises(StoreError, match="damaged"):
        Campaign.open(campaign.store)


@pytest.mark.parametrize("damage", [lambda notes: flip(notes / "c.0"), shutil.rmtree])
def test_losing_the_notes_loses_no_run(tmp_path, damage):
    campaign = Campaign(**ARGUMENTS, store=tmp_path / "s.zarr")
    campaign.ask(2)
    damage(campaign.store / "notes")
    assert [trial.id for trial in Campaign.open(campaign.store).ask(2)] == [2, 3]


def test_a_newer_format_is_refused_by_name(store):
    edit(store / "zarr.json", lambda group: group.update(attributes={"doe_engine_format": 3}))
    with pytest.raises(StoreError, match=r"has format 3.*up to format 2. Upgrade"):
        Campaign.open(store)


def test_what_is_not_a_store_is_left_alone(tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.txt").write_text("precious")
    zarr.open_group(tmp_path / "other.zarr")
    for name in ("thesis", "thesis/draft.txt", "other.zarr"):
        with pytest.raises(StoreError, match="Give another path"):
            Campaign(**ARGUMENTS, store=tmp_path / name)
    assert [path.read_text() for path in (tmp_path / "thesis").iterdir()] == ["precious"]
    with pytest.raises(StoreError, match="no store"):
        Campaign.open(tmp_path / "absent.zarr")
    assert not list(tmp_path.glob("absent*"))


def test_a_store_that_is_removed_or_replaced_takes_no_more_results(store):
    campaign = Campaign.open(store)
    shutil.rmtree(store)
    with pytest.raises(StoreError, match="no store"):
        campaign.tell(2, 1.0)
    Campaign(**ARGUMENTS, store=store).ask(3)
    with pytest.raises(StoreError, match="another campaign"):
        campaign.tell(2, 1.0)


def test_a_store_in_a_read_only_folder_can_be_read(store, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(errno.EACCES, "Permission denied")

    owner = Campaign.open(store)
    owner.tell(2, 1.0)
    monkeypatch.setattr(locks.FileLock, "acquire", refuse)
    guest = Campaign.open(store)
    assert guest.counts["done"] == 602
    with pytest.raises(StoreError, match="Permission denied"):
        guest.tell(3, 1.0)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(
    "operation",
    [
        lambda campaign: campaign.tell(2, 1.0),
        lambda campaign: campaign.fail(2, "a new reason"),
        lambda campaign: campaign.add(rows(300, 600)),
        lambda campaign: Campaign(**ARGUMENTS, store=campaign.store.with_name("new.zarr")),
    ],
    ids=["tell", "fail", "add", "create"],
)
def test_a_write_that_stops_at_any_step_is_whole_or_absent_and_can_be_repeated(
    original, tmp_path, fail_sync, operation, fault
):
    def copy(name):
        return Campaign.open(shutil.copytree(original, tmp_path / name / "s.zarr"))

    reference = copy("reference")
    before = table(reference)
    operation(reference)
    for step in itertools.count():
        campaign = copy(str(step))
        fail_sync(step, fault)
        try:
            operation(campaign)
            break
        except (StoreError, KeyboardInterrupt) as error:
            assert error is fault or "No space left" in str(error)
        assert table(Campaign.open(campaign.store)) == table(campaign) in (before, table(reference))
        operation(campaign)
        assert table(Campaign.open(campaign.store)) == table(reference)
    assert step >= 2
