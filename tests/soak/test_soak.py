import subprocess
import sys
from pathlib import Path


def test_nothing_is_lost_when_the_driver_and_workers_are_killed():
    command = [sys.executable, "-m", "tests.soak.soak", "--short", "--kills", "9"]
    ended = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600
    )
    assert ended.returncode == 0, ended.stderr
    assert "driver SIGKILL" in ended.stdout
