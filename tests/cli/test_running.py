import csv
import io
import json
import os
import pty
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.run.helpers import DOE


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_init_overwrites_nothing(doe):
    Path("model.py").write_text("mine")
    assert "model.py exists" in doe("init", code=1).stderr
    assert os.listdir() == ["model.py"]
    assert Path("model.py").read_text() == "mine"


def test_a_run_goes_on_with_a_larger_budget_and_another_cluster(doe, file):
    doe("run", file)
    doe("run", file)
    assert len(os.listdir("c.runs")) == 6
    edit(file, "budget: 6", "budget: 8\ncluster: {workers: 1}")
    assert "finished" in doe("run", file).stdout
    runs = list(csv.DictReader(io.StringIO(doe("export", file).stdout)))
    assert [run["x"] for run in runs] == [run["y"] for run in runs]
    assert len(runs) == len(os.listdir("c.runs")) == 8


def test_progress_is_plain_lines_in_a_log(doe, file, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    log = doe("run", file).stderr
    assert "\x1b" not in log
    assert "6 runs done, 0 failed, cost 6 of 6, estimated error" in log.splitlines()[-1]
    assert doe("run", file, "--quiet").stderr == ""


def test_progress_is_a_live_line_in_a_terminal(file):
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "120", "TTY_INTERACTIVE": "1"}
    shown = b""
    with subprocess.Popen([*DOE, "run", file], stdout=terminal, stderr=terminal, env=env):
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):
            while chunk := reader.read(4096):
                shown += chunk
    assert b"\x1b[2K" in shown
    assert b"6 runs done" in shown


def test_an_outage_ends_with_the_simulators_message_and_the_way_on(doe, file):
    edit(file, '[echo, "{{ x }}"]', '[sh, -c, "cat ../../licence"]')
    message = doe("run", file, "--max-failures", 3, "--workers", 1, code=1).stderr
    assert "3 runs failed in a row" in message
    assert "licence: No such file" in message
    assert "run 2: exit code 1" in doe("status", file).stdout
    Path("licence").write_text("1")
    doe("run", file, "--retry-failed")
    assert json.loads(doe("status", file, "--json").stdout)["counts"]["done"] == 6


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("  templates:\n    - absent.txt", "c.yaml, line 10: simulator.templates: There is no file"),
        ("  read: {y: 'y = .*'}", "line 9: simulator.read.y: 'y = .*' needs parentheses"),
        ("  timout: 3", "line 9: simulator.timout: Unknown key 'timout'. Did you mean 'timeout'?"),
        ("cluster: {worker: 2}", "line 9: cluster: Unknown key 'worker'. Did you mean 'workers'?"),
        ("sources:\n  a:\n    simulator: {python: 'no.py:f'}", "line 11: sources.a.simulator.python"),
    ],
)
def test_a_mistake_gives_its_line_and_stores_nothing(doe, file, command, addition, message):
    file.write_text(file.read_text() + addition)
    assert message in doe(command, file, code=1).stderr
    assert os.listdir() == ["c.yaml"]


def test_a_missing_tls_file_gives_its_line(doe, file):
    file.write_text(
        file.read_text() + "cluster:\n  scheduler: tls://127.0.0.1:1\n  tls: {ca_file: a, cert: b}"
    )
    assert "line 11: cluster.tls.ca_file: There is no file" in doe("check", file, code=1).stderr


def test_check_tries_each_source_and_reports_the_one_that_fails(doe, file):
    sources = "sources:\n  fine: {cost: 9}\n  coarse: {simulator: {command: [echo, oops]}}\n  tunnel: {}"
    file.write_text(file.read_text() + sources)
    result = doe("check", file, code=1)
    assert "Trying fine" in result.stdout
    assert "y = " in result.stdout
    assert "'coarse' went wrong" in result.stderr
    assert "oops" in result.stderr
    doe("check", file, "--no-run")
    assert os.listdir() == ["c.yaml"]


def test_check_says_what_run_will_do_with_the_store_and_run_does_it(doe, file):
    edit(file, '"{{ x }}"', """'{"y": {{ x }}, "z": 7}'""")
    assert "will start the store" in doe("check", file, "--no-run").stdout
    doe("run", file)
    shutil.rmtree("c.runs/0")
    for old, new in (("[y]", "[y, z]"), ("budget: 6", "budget: 7"), ('"z": 7', '"z": 8')):
        edit(file, old, new)
    before = doe("export", file).stdout
    said = doe("check", file, "--no-run").stdout
    assert "6 done and a cost of 6 of 7" in said
    assert "has changed since it gave 6 results: the command" in said
    assert "Of the 6 runs that lack 'z', 5 get it from their folders" in said
    assert doe("export", file).stdout == before
    assert "--keep-results" in doe("run", file, code=1).stderr
    doe("run", file, "--keep-results")
    runs = csv.DictReader(io.StringIO(doe("export", file).stdout))
    assert [run["z"] for run in runs] == ["", *["7.0"] * 5, "8.0"]
    edit(file, "[y, z]", "[z]")
    assert "line 3: outputs: Compared with the store" in doe("check", file, code=1).stderr
