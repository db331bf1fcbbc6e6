import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from doe_engine import Campaign


@pytest.fixture
def store(file):
    campaign = Campaign({"x": (0, 1)}, ["y", "z"], surrogate="stationary", budget=9, store="c.zarr")
    for trial in campaign.ask(6):
        campaign.tell(trial, {"y": trial.inputs["x"], "z": -trial.inputs["x"]})
    failed, _ = campaign.ask(2)
    campaign.fail(failed, "=diverged")
    campaign.assess()
    return "c.zarr"


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_status_takes_a_store_or_its_file(doe, store, file):
    text = doe("status", store).stdout
    assert text == doe("status", file).stdout
    assert "6 done, 1 failed, 1 pending" in text
    status = json.loads(doe("status", store, "--json").stdout)
    assert (status["spent"], status["budget"], status["done"]) == (8, 9, False)
    assert status["errors"].keys() == {"y", "z"}


def test_predict_reads_a_spreadsheets_file_and_agrees_with_the_campaign(doe, store):
    Path("points.csv").write_text("Points for review\nlabel;Position\n\na;0,25\nb;0,75\n")
    rows = table(doe("predict", store, "points.csv", "--rename", "Position=x").stdout)
    assert list(rows[0]) == ["x", "y", "y_std", "z", "z_std"]
    expected = Campaign.open(store).predict([[0.25], [0.75]], "z")
    assert [float(row["z"]) for row in rows] == expected.mean.tolist()
    assert [float(row["z_std"]) for row in rows] == expected.std.tolist()


def test_export_has_every_run_with_blanks_and_no_formula(doe, store):
    rows = table(doe("export", store).stdout)
    assert ",".join(rows[0]) == "run_id,run_source,run_status,x,y,z,run_cost,run_seconds,run_reason"
    assert [row["run_status"] for row in rows] == ["done"] * 6 + ["failed", "pending"]
    assert (rows[6]["y"], rows[6]["run_reason"]) == ("", "'=diverged")


def test_report_writes_a_page(doe, store):
    pytest.importorskip("matplotlib")
    doe("report", store)
    assert "diverged" in Path("report.html").read_text()


def test_plugins_are_listed_with_their_options(doe):
    listing = " ".join(doe("plugins").stdout.split())
    assert all(word in listing for word in ("stationary", "kernel", "matern32, matern52", "imse"))


@pytest.mark.parametrize("command", ["status", "export", "ask", "report", "run", "check"])
def test_a_wrong_path_is_named_and_nothing_is_made(doe, command):
    assert "absent.zarr" in doe(command, "absent.zarr", code=1).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["numpy", "pydantic", "rich", "ruamel"]),
        (["status", "c.yaml"], ["scipy", "pydantic", "rich", "distributed"]),
        (["tell", "c.yaml", "7", "--cancel"], ["scipy", "distributed"]),
    ],
)
def test_quick_commands_import_only_what_they_need(store, arguments, unwanted):
    call = f"cli.main({arguments}, standalone_mode=False)"
    script = f"import sys, doe_engine.cli as cli; {call}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()
    assert not set(loaded) & set(unwanted)


def test_predict_keeps_measured_outputs_and_takes_a_saved_model(doe, store):
    Campaign.open(store).model.save("model.npz")
    Path("points.csv").write_text("x,z\n0.25,7\n0.5,\n")
    result = doe("predict", "model.npz", "points.csv")
    rows = table(result.stdout)
    assert [row["z_measured"] for row in rows] == ["7.0", ""] and not result.stderr
    assert [float(row["z"]) for row in rows] == pytest.approx([-0.25, -0.5], abs=0.01)


def test_predict_gives_notice_of_points_outside_the_bounds(doe, store):
    Path("points.csv").write_text("x\n25\n0.5\n")
    result = doe("predict", store, "points.csv")
    assert len(table(result.stdout)) == 2
    assert "1 of the 2 points break the bounds of x, 0 to 1" in result.stderr


def test_export_is_utf_8_whatever_the_locale(doe):
    Campaign({"x": (0, 1)}, ["Δp"], surrogate="stationary", store="c.zarr").add([0.5], [1])
    command = [sys.executable, "-m", "doe_engine.cli", "export", "c.zarr"]
    assert (
        ",Δp," in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).decode()
    )
