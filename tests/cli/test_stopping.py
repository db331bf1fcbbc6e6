"""`doe run` under an impatient hand, and on a system that cannot run simulators."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from tests.run.helpers import DOE, eventually, processes_in


def test_quick_presses_of_ctrl_c_are_one_clean_stop(file):
    file.write_text(file.read_text().replace("[echo,", '[sh, -c, "touch ../../began; sleep 600",'))
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*DOE, "run", "-q", file], stderr=subprocess.PIPE, preexec_fn=heed) as driver:
        eventually(Path("began").exists)
        while driver.poll() is None:
            driver.send_signal(signal.SIGINT)
            time.sleep(0.05)
        said = driver.stderr.read()
    assert driver.returncode == 130
    assert b"Traceback" not in said
    eventually(lambda: not processes_in(Path("c.runs").resolve()))


def test_without_posix_signals_run_says_what_it_needs(file):
    as_on_windows = "import signal; del signal.SIGKILL, signal.SIGHUP; import doe_engine.cli.__main__"
    ended = subprocess.run([sys.executable, "-c", as_on_windows, "run", file], capture_output=True, text=True)
    assert ended.stderr.startswith("Error: Running simulators needs Linux or macOS.")
    assert os.listdir() == ["c.yaml"]
