"""A campaign whose simulator or outputs are edited between two runs."""

import shutil

import numpy as np
import pytest

from doe_engine import Campaign, DoeError
from doe_engine.run.changes import adopt
from doe_engine.run.session import prepare
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.simulator import SimulatorSpec
from tests.run.helpers import small_campaign


def echo(text, **spec):
    return SimulatorSpec(command=["echo", text], **spec)


def resume(campaign, specs, folder, runs=0, keep=False, exclude=False, tell=True):
    """What `run` does, with no cluster."""
    simulators = prepare(campaign.settings, specs, folder)
    folders = RunFolders(folder, campaign.id)
    adopt(campaign, simulators, folders, keep=keep, exclude=exclude)
    for source, simulator in simulators.items():
        for trial in campaign.ask(runs, [source], driven=True):
            result = simulator.run(trial, folders)
            simulator.release()
            if tell:
                campaign.tell(trial, result.outputs)


def test_a_changed_function_stops_the_run_until_the_user_has_spoken(tmp_path):
    def times(factor):
        return lambda x: factor * x

    def run(budget, factor, **verdict):
        campaign = small_campaign(budget, store=tmp_path / "s.zarr")
        campaign.run(times(factor), workers=1, **verdict)
        return campaign.runs

    run(2, 1)
    with pytest.raises(DoeError, match=r"(?s)changed since it gave 2 results: the function.*keep_results"):
        run(4, 2)
    assert len(Campaign.open(tmp_path / "s.zarr").runs) == 2
    runs = run(4, 2, exclude_results=True)
    assert list(runs["run_status"]) == ["excluded", "excluded", "done", "done"]
    assert runs["y"] == pytest.approx(runs["x"] * [1, 1, 2, 2])


def test_a_verdict_is_needed_once_and_touches_only_what_the_changed_simulator_made(tmp_path):
    campaign = small_campaign(20, sources={"a": {}, "b": {}, "c": {}})
    for source in "abc":
        campaign.queue([[0.25]], source)
    resume(campaign, {"a": echo("1"), "b": echo("2"), "c": echo("3")}, tmp_path, 1)
    campaign.add([[0.5]], [9], "a")
    changed = {"a": echo("4"), "b": echo("5"), "c": echo("3", timeout=9)}
    with pytest.raises(DoeError, match="of 'b' has changed"):
        resume(campaign, changed, tmp_path, exclude=["a"])
    with pytest.raises(DoeError, match="both kept and excluded"):
        resume(campaign, changed, tmp_path, keep=True, exclude=True)
    assert campaign.counts["excluded"] == 0
    resume(campaign, changed, tmp_path, keep=True, exclude=["a"])
    resume(campaign, changed, tmp_path)
    resume(campaign, changed, tmp_path, exclude=True)
    assert list(campaign.runs["run_status"]) == ["excluded", "done", "done", "done"]


def test_an_unstored_result_of_the_old_simulator_is_never_taken_for_a_new_one(tmp_path):
    campaign = small_campaign(1)
    resume(campaign, echo("1"), tmp_path, 1, tell=False)
    with pytest.raises(DoeError, match="1 results: the command"):
        resume(campaign, echo("2"), tmp_path)
    resume(campaign, echo("2"), tmp_path, 1, exclude=True)
    runs = campaign.runs
    assert (list(runs["run_status"]), runs["y"][1], runs["x"][1]) == (["cancelled", "done"], 2, runs["x"][0])


@pytest.mark.parametrize("kind", ["json", "patterns", "function"])
def test_an_added_output_is_filled_in_from_the_folders_that_hold_it(tmp_path, kind):
    (tmp_path / "model.py").write_text("def f(x): return {'y': 1, 'z': x}")

    def spec(*outputs):
        if kind == "function":
            return SimulatorSpec(python="model.py:f")
        read = {name: f'"{name}": ([^,}}]+)' for name in outputs if kind == "patterns"}
        return echo('{"y": 1, "z": {{ x }} }', read=read)

    store = tmp_path / "s.zarr"
    resume(small_campaign(store=store), spec("y"), tmp_path, 3)
    shutil.rmtree(tmp_path / "1")
    campaign = Campaign.open(store, outputs=["y", "z"], inputs={"x": (0, 1)})
    resume(campaign, spec("y", "z"), tmp_path)
    runs = campaign.runs
    assert np.array_equal(runs["z"], runs["x"] * [1, np.nan, 1], equal_nan=True)
    assert campaign.spent == 3


def test_an_added_output_is_never_filled_in_from_a_listed_file_that_the_run_did_not_write(tmp_path):
    (tmp_path / "case").mkdir()
    (tmp_path / "case/old.txt").write_text("111")
    store, read = tmp_path / "s.zarr", {"y": "(.+)"}
    resume(small_campaign(store=store), echo("1", files=["case"], read=read), tmp_path, 1)
    campaign = Campaign.open(store, outputs=["y", "z"])
    resume(
        campaign, echo("1", files=["case"], read=read | {"z": {"file": "case/old.txt"}}), tmp_path, keep=True
    )
    assert np.isnan(campaign.runs["z"]).all()
