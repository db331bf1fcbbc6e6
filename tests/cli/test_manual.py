"""The manual's pages on the command line say what it does."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from doe_engine.cli import main
from tests.shown import is_shown_by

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
    assert "Added 1 run." in printed["import"]


@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")
def test_the_readmes_study_prints_what_it_shows(doe):
    """With quicker models, and up to the report and the exports, which are slow and have their own tests."""
    study = (DOCS.parent / "README.md").read_text(encoding="utf-8").split("**Hand it over.**")[0]
    study = study.split("## A study of your own")[1]
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", study, re.MULTILINE | re.DOTALL))
    quick = blocks["yaml"].replace("axes:", "model: components, axes:")
    quick += "surrogate: {name: fronts, searches: 1}\n"
    Path("campaign.yaml").write_text(quick, encoding="utf-8")
    Path("filter.cir").write_text(blocks["spice"], encoding="utf-8")
    for line, shown in re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", study, re.MULTILINE):
        match shlex.split(line):
            case ["doe", *arguments, ">", target]:
                Path(target).write_text(doe(*arguments).stdout, encoding="utf-8")
            case ["doe", *arguments]:
                printed = doe(*arguments).output
                assert is_shown_by(printed, shown or "..."), printed
            case _:
                subprocess.run(line, shell=True, check=True)
    assert "20 done, 0 failed, 1 excluded" in doe("status", "campaign.yaml").stdout
