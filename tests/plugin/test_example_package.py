import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = DOCS / "plugin-example"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python in a copy of the example's study, with its package and a broken one installed."""
    site, study = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("study")
    for name in ("campaign.yaml", "model.py", "test_contract.py"):
        shutil.copy(EXAMPLE / name, study)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, "-m", *arguments]
        ran = subprocess.run(command, cwd=study, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran

    run("pip", "install", "--no-index", "--no-build-isolation", "--target", site, EXAMPLE)
    (broken := site / "broken-1.dist-info").mkdir()
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[doe_engine]\nbroken = absent_module\n")
    return run


def test_a_campaign_file_uses_the_installed_plugins(python, tmp_path):
    python("doe_engine.cli", "run", "campaign.yaml")
    (tmp_path / "points.csv").write_text("speed,load\n1.5,0.8\n")
    header, row = python("doe_engine.cli", "predict", "campaign.yaml", tmp_path / "points.csv").stdout.split()
    assert header == "speed,load,power,power_std"
    assert float(row.split(",")[2]) == pytest.approx(1.636, abs=0.03)


def test_a_broken_package_is_named_and_does_not_stop_the_others(python):
    listed = python("doe_engine.cli", "plugins")
    assert {"stationary", "polynomial", "high_ground"} <= set(listed.stdout.split())
    assert "absent_module" in listed.stderr


def test_the_example_keeps_the_contract(python):
    assert "passed" in python("pytest", "test_contract.py").stdout


def test_the_tutorial_quotes_the_files_as_they_are():
    page = (DOCS / "plugins.md").read_text(encoding="utf-8")
    quoted = re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert len(quoted) == 6
    for name, text in quoted:
        assert (EXAMPLE / name).read_text(encoding="utf-8") == text
