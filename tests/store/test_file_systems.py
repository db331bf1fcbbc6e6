"""File systems that lack `flock` or `fsync`, as some on clusters do."""

import errno
import fcntl
import os
import stat

import pytest

from doe_engine import Campaign, StoreError


def refuse(number):
    raise OSError(number, os.strerror(number))


def campaign_with_a_run(store):
    campaign = Campaign({"x": (0, 1)}, store=store)
    campaign.add({"x": [0.5], "y": [2.0]})
    return campaign


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_without_flock_a_store_is_read_and_a_write_says_what_is_lacking(tmp_path, monkeypatch, number):
    campaign_with_a_run(tmp_path / "old.zarr")
    monkeypatch.setattr(fcntl, "flock", lambda *_: refuse(number))
    campaign = Campaign.open(tmp_path / "old.zarr")
    assert campaign.runs["y"].tolist() == [2.0]
    for write in (
        campaign.ask,
        lambda: campaign.add({"x": [0.1], "y": [1.0]}),
        lambda: campaign.run(lambda x: x),
        lambda: campaign_with_a_run(tmp_path / "new.zarr"),
    ):
        with pytest.raises(StoreError, match=r"gives no locks \(flock"):
            write()


@pytest.mark.parametrize("number", [errno.EINVAL, errno.EOPNOTSUPP])
def test_a_store_works_where_folders_cannot_be_synced(tmp_path, monkeypatch, number):
    monkeypatch.setattr(os, "fsync", lambda fd: stat.S_ISDIR(os.fstat(fd).st_mode) and refuse(number))
    campaign_with_a_run(tmp_path / "s.zarr")
    assert Campaign.open(tmp_path / "s.zarr").runs["y"].tolist() == [2.0]


def test_a_sync_that_fails_is_no_success(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: refuse(errno.EIO))
    with pytest.raises(StoreError, match="Input/output error"):
        campaign_with_a_run(tmp_path / "s.zarr")
