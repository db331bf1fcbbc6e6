import json
import subprocess
import sys
from pathlib import Path

import pytest

from doe_engine import Campaign

# Forking after the imports starts fifty processes in the time of one. All go when the pipe closes.
FIFTY_TELLS = """
import os
import doe_engine.cli
doe_engine.Campaign.open("c.zarr")
gate, opener = os.pipe()
for run in map(str, range(50)):
    if not os.fork():
        os.close(opener)
        os.read(gate, 1)
        doe_engine.cli.main(["tell", "c.zarr", run, run], standalone_mode=False)
        os._exit(0)
os.close(opener)
assert not any(os.wait()[1] for _ in range(50))
"""


def ask(doe, *options):
    return json.loads(doe("ask", "c.yaml", *options).stdout)


def test_a_whole_campaign_can_be_driven_in_json(doe, file):
    while trials := (answer := ask(doe, "-n", 4))["trials"]:
        assert ask(doe, "--pending")["trials"] == trials
        doe(
            "tell",
            file,
            stdin="\n".join(json.dumps(t | {"outputs": {"y": t["inputs"]["x"]}}) for t in trials),
        )
    assert answer["done"]
    assert "budget" in answer["reason"]
    runs = Campaign.open("c.zarr").runs
    assert runs["y"].tolist() == runs["x"].tolist()


def test_waiting_is_not_done(doe, file):
    ask(doe, "-n", 6)
    answer = ask(doe)
    assert (answer["trials"], answer["done"]) == ([], False)


def test_each_ending_can_be_told_as_arguments(doe, file):
    ask(doe, "-n", 6)
    endings = [["-1.5e-3"], ['{"y": 2}', "--cost", 0.5], ["nan"], ["--fail", "diverged"], ["--cancel"], ["0"]]
    told = [json.loads(doe("tell", file, run, *ending).stdout) for run, ending in enumerate(endings)]
    assert [entry["status"] for entry in told] == ["done", "done", "failed", "failed", "cancelled", "done"]
    assert json.loads(doe("tell", file, 3, "--retry").stdout)["status"] == "pending"
    runs = Campaign.open("c.zarr").runs
    assert (runs["y"][0], runs["run_cost"][1]) == (-1.5e-3, 0.5)


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ({"id": 0, "outputs": 2}, "already has the result"),
        ({"id": 9, "outputs": 1}, "no trial 9"),
        ({"id": 1, "outputs": {"lift": 1}}, "lift"),
        ({"id": 1, "output": 1}, "Did you mean 'outputs'"),
        ({"id": 1, "outputs": 1, "fail": "diverged"}, "exactly one"),
        ({"id": 1, "outputs": 1, "inputs": {"x": 7}}, "has the inputs"),
        (3, "an object with an id"),
    ],
)
def test_a_bad_message_is_refused_and_the_others_are_stored(doe, file, message, error):
    ask(doe, "-n", 3)
    messages = [{"id": 0, "outputs": 1}, message, {"id": 2, "outputs": 3}]
    assert error in doe("tell", file, stdin=json.dumps(messages), code=1).stderr
    runs = Campaign.open("c.zarr").runs
    assert list(runs["run_status"]) == ["done", "pending", "done"]
    assert runs["y"][0] == 1


@pytest.mark.parametrize("text", ["", '{"id": 0, "outputs": 1} {"id"', "[" * 100_000])
def test_input_that_is_not_json_stores_nothing(doe, file, text):
    ask(doe)
    assert "JSON" in doe("tell", file, stdin=text, code=1).stderr
    assert Campaign.open("c.zarr").counts["done"] == 0


def test_fifty_job_scripts_can_tell_at_once(doe, file):
    file.write_text(file.read_text().replace("budget: 6", "budget: 50"))
    ask(doe, "-n", 50)
    subprocess.run([sys.executable, "-c", FIFTY_TELLS], check=True, capture_output=True)
    assert Campaign.open("c.zarr").runs["y"].tolist() == list(range(50))


def test_import_takes_sources_and_other_names_and_adds_a_row_once(doe, file):
    file.write_text(file.read_text() + "sources: {fine: {cost: 2}, tunnel: {}}")
    Path("old.csv").write_text("Rig;Pos;Y;note\nTunnel;0,5;1,5;ok\nfine;0,25;2;\n")
    options = ["--source-column", "Rig", "--rename", "Pos=x"]
    assert "Added 2" in doe("import", file, "old.csv", *options).stdout
    assert "Added 0" in doe("import", file, "old.csv", *options).stdout
    campaign = Campaign.open("c.zarr")
    assert list(campaign.runs["run_source"]) == ["tunnel", "fine"]
    assert (campaign.runs["y"].tolist(), campaign.spent) == ([1.5, 2], 0)


def test_a_bad_cell_is_named_and_nothing_is_imported(doe, file):
    Path("old.csv").write_text("x,y\n0.1,1\n0.2,high\n")
    assert "'high'" in doe("import", file, "old.csv", code=1).stderr
    assert len(Campaign.open("c.zarr").runs) == 0


def test_a_run_is_excluded_and_included(doe, file):
    doe("ask", file, "-n", 2)
    doe("tell", file, stdin='{"id": 0, "outputs": 2.5} {"id": 1, "outputs": 1}')
    assert json.loads(doe("tell", file, 0, "--exclude").stdout)["status"] == "excluded"
    assert json.loads(doe("tell", file, 1, "--exclude", "old mesh").stdout)["reason"] == "old mesh"
    assert "0 done, 0 failed, 2 excluded" in doe("status", file).stdout
    assert json.loads(doe("tell", file, 0, "--include").stdout)["status"] == "done"


def test_queued_points_are_the_next_trials(doe, file):
    Path("points.csv").write_text("Points to check\nX;remark\n0,25;a\n0,75;b\n")
    assert doe("queue", file, "points.csv").stdout == "Queued 2 points.\n"
    assert "2 more were waiting" in doe("queue", file, "points.csv").stdout
    trials = json.loads(doe("ask", file, "-n", 3).stdout)["trials"]
    assert [trial["inputs"]["x"] for trial in trials][:2] == [0.25, 0.75] and len(trials) == 3


def test_curves_noise_and_derivatives_go_from_tell_through_an_export_to_an_import(doe, file):
    outputs = "{y: {gradient: true}, v: {axes: {t: [0, 1, 2]}}, peak: {formula: 'at(v, t=0.5) + y'}}"
    text = file.read_text().replace("[y]", outputs) + "goal: {learn: [y]}\n"
    file.write_text(text)
    Path("copy.yaml").write_text(text)
    doe("ask", file)
    assert "(2,), but its axes call for (3,)" in doe("tell", file, 0, '{"v": [1, 2]}', code=1).stderr
    doe("tell", file, 0, '{"y": 1, "y_std": 0.5, "dy/dx": -2, "v": [0, 3], "t": [0, 1.5]}')
    Path("runs.csv").write_text(doe("export", file).stdout)
    doe("import", "copy.yaml", "runs.csv")
    header, row = doe("export", "copy.yaml").stdout.splitlines()
    assert header.endswith("x,y,y_std,dy/dx,peak,run_cost,run_seconds,run_reason,v[t=0.0],v[t=1.0],v[t=2.0]")
    assert row.endswith(",1.0,0.5,-2.0,2.0,0.0,,,0.0,2.0,")
