from pathlib import Path

import pytest
from click.testing import CliRunner

from doe_engine.cli import main

FILE = """\
inputs:
  x: [0, 1]
outputs: [y]
surrogate: stationary
criterion: variance
budget: 6
simulator:
  command: [echo, "{{ x }}"]
"""


@pytest.fixture
def doe(tmp_path, monkeypatch):
    """Run a command in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def doe(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return doe


@pytest.fixture
def file(doe):
    """A campaign file whose simulator is y = x."""
    Path("c.yaml").write_text(FILE)
    return Path("c.yaml")
