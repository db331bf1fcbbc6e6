"""Real dask processes on loopback, and ways to watch the processes that a test causes."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from doe_engine import Campaign

DOE = [sys.executable, "-m", "doe_engine.cli"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PATIENCE = 90


def small_campaign(budget=6, **arguments):
    return Campaign({"x": (0, 1)}, surrogate="stationary", criterion="variance", budget=budget, **arguments)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def lines(path):
    return path.read_text().split() if path.exists() else []


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def processes_in(folder):
    """The live processes whose working directory lies in a folder."""
    found = psutil.process_iter(["cwd", "cmdline"])
    return [p for p in found if p.info["cwd"] and Path(p.info["cwd"]).is_relative_to(folder)]


class DaskProcesses:
    """A `dask scheduler` and its `dask worker`s, which run in a folder of their own."""

    def __init__(self, folder, options=()):
        self._folder, self._options = folder, list(options)
        self.workers = []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        self.address = json.loads(eventually(lambda: file.exists() and file.read_text()))["address"]

    def add_worker(self, threads=1):
        options = ["--no-nanny", "--nthreads", str(threads), "--local-directory", self._folder]
        self.workers.append(self._start("worker", self.address, *options))
        return self.workers[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, *self._options]
        with open(self._folder / "dask.log", "ab") as log:
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
