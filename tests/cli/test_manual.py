"""The manual's pages on the command line say what it does."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from doe_engine.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def test_the_reference_shows_the_help_of_every_command():
    shown = re.findall(r"```text\n(.*?)```", (DOCS / "cli.md").read_text(), re.DOTALL)
    calls = [["--help"], *([name, "--help"] for name in main.commands)]
    assert shown == [
        CliRunner().invoke(main, call, prog_name="doe", terminal_width=100).output for call in calls
    ]


def test_the_tutorial_works_from_the_starter_to_predictions(doe, monkeypatch):
    printed = {}
    for line in re.findall(r"^\$ (.*)", (DOCS / "tutorial-campaign-file.md").read_text(), re.MULTILINE):
        match shlex.split(line):
            case ["doe", command, *arguments]:
                printed[command] = doe(command, *arguments).stdout
            case ["cd", folder]:
                monkeypatch.chdir(folder)
            case _:
                subprocess.run(line, shell=True, check=True)
    assert "amplitude = " in printed["check"]
    assert "30 done, 0 failed" in printed["run"]
    amplitudes = [float(row.split(",")[2]) for row in printed["predict"].splitlines()[1:]]
    assert amplitudes == pytest.approx([2, 1.109], rel=0.15)
    assert "Added 1" in printed["import"]
