"""Kill a campaign's driver, workers and batch jobs at random moments, and check that nothing is lost.

    python -m tests.soak.soak --kills 200

The kills are shared among three clusters (the local one, a scheduler that stays up, and batch jobs) and
three simulators that misbehave. After each one the store must open with every result that it ever showed,
each right and there once, within the budget. Only the runs that give no answer may fail, and they must.
At the end no result was computed twice, and no process is left.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from doe_engine import cli
from doe_engine.run.workspace import RECEIPT
from tests.run.helpers import DaskProcesses, eventually, is_alive, lines, processes_in
from tests.run.slurm import FakeSlurm
from tests.soak.study import SIMULATORS, Study

# Drivers are forked from a process that has made the imports, so that the kills fall on their work.
IMPORTS = ["doe_engine.run", "doe_engine.loop.campaign", "doe_engine.loop.planning", "doe_engine.store.disk"]
TIMEOUT = 15
"""Ends the runs that hang, and is far more than the others take on a busy machine."""


class Local:
    """Its worker dies only with the driver."""

    share = 0
    """How many of the kills hit the cluster and not the driver."""

    def __init__(self, folder, stack):
        self.settings = {"workers": 3}


class Scheduler:
    share = 0.4

    def __init__(self, folder, stack):
        folder.mkdir()
        self.dask = stack.enter_context(DaskProcesses(folder))
        self.dask.add_worker(threads=2)
        self.dask.add_worker(threads=2)
        self.settings = {"scheduler": self.dask.address}

    def strike(self, rng):
        worker = self.dask.workers.pop(0)
        worker.kill()
        worker.wait()
        self.dask.add_worker(threads=2)
        return "worker SIGKILL"


class Batch:
    share = 0.7

    def __init__(self, folder, stack):
        self.slurm = FakeSlurm(folder)
        os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
        self.settings = {"jobqueue": "slurm", "jobs": 3, "cores": 1, "memory": "1GB", "walltime": "1:00:00"}
        self.settings |= {"nanny": False, "death_timeout": 20}

    def strike(self, rng):
        jobs = [job for job in self.slurm.jobs if is_alive(job)]
        if not jobs:
            return None
        if rng.random() < 0.5:
            self.slurm.signal(rng.choice(jobs))
            return "job SIGKILL"
        # As at the wall time: SIGTERM for every process of the jobs, in any order, and SIGKILL later.
        processes = []
        for job in jobs:
            with suppress(psutil.NoSuchProcess):
                processes += [psutil.Process(job), *psutil.Process(job).children(recursive=True)]
        for process in rng.sample(processes, len(processes)):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        time.sleep(0.3)
        for job in jobs:
            self.slurm.signal(job)
        return "jobs expire together"


def drive(folder, path):
    os.chdir(folder)
    os.environ["PATH"] = path
    with open("driver.log", "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    cli.main(["run", "campaign.yaml", "--max-failures", "100"])


class Soak:
    def __init__(self, study, cluster, rng):
        self.study, self.cluster, self.rng = study, cluster, rng
        self.folder, self.driver, self.kills = study.folder, None, Counter()
        (self.folder / "driver.log").touch()

    @property
    def starts(self):
        return len(lines(self.folder / "campaign.runs/calls"))

    def kill_something(self):
        """Start a driver if there is none, and strike while it starts, works or ends."""
        starts, at_cluster = self.starts, self.rng.random() < self.cluster.share
        if self.driver is None:
            self.start(more=self.rng.randint(4, 12))
        if at_cluster or self.rng.random() < 0.75:
            eventually(lambda: self.starts > starts or not self.driver.is_alive())
        time.sleep(self.rng.uniform(0, 0.5))
        self.check()
        if not self.driver.is_alive():
            self.reap(0)
        elif at_cluster:
            self.kills.update(filter(None, [self.cluster.strike(self.rng)]))
        else:
            number = signal.SIGKILL if self.rng.random() < 0.8 else signal.SIGTERM
            os.kill(self.driver.pid, number)
            self.reap(0, -number, 128 + number)
            self.kills[f"driver {number.name}"] += 1
        self.check()

    def finish(self):
        if self.driver is None:
            self.start(more=1)
        while not self.reap(0):
            self.start(more=0)
        self.study.check_finished()
        receipts = [path for path in self.folder.glob(f"campaign.runs/*/{RECEIPT}") if path.stat().st_size]
        results = [path for path in receipts if json.loads(path.read_text())["result"]["outputs"]]
        finishes = Counter(path.parent.name.partition(".")[0] for path in results)
        assert max(finishes.values()) == 1, f"computed twice: {finishes.most_common(3)}"
        return f"{dict(self.kills)}: {len(self.study.seen)} runs of {self.starts} starts"

    def start(self, more):
        # A killed solver may have left the disk full.
        for scratch in self.folder.glob("campaign.runs/*/scratch"):
            scratch.unlink(missing_ok=True)
        # The budget stays just ahead of the results, so that many kills fall near its end.
        self.study.declare(max(self.study.budget, len(self.study.seen) + more), self.cluster.settings)
        self.driver = multiprocessing.Process(target=drive, args=[self.folder, os.environ["PATH"]])
        self.driver.start()

    def reap(self, *codes):
        """Wait for the driver's end, and say whether it was spared a full disk."""
        eventually(lambda: not self.driver.is_alive())
        log, code = (self.folder / "driver.log").read_text(), self.driver.exitcode
        assert code in codes or (code == 1 and "space" in log.splitlines()[-1].lower()), log[-3000:]
        self.driver = None
        if not isinstance(self.cluster, Scheduler):
            eventually(lambda: not processes_in(self.folder))
        return code in codes

    def check(self):
        if self.starts:
            self.study.check()


def mount_small_disk(folder, stack):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "small", folder], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
    (folder / "small-disk").touch()


def endure(folder, kind, simulator, kills, rng, small_disk):
    with ExitStack() as stack:
        study = Study(folder / "study", SIMULATORS[simulator] | {"timeout": TIMEOUT})
        if small_disk:
            mount_small_disk(study.folder / "campaign.runs", stack)
        soak = Soak(study, kind(folder / "cluster", stack), rng)
        stack.callback(lambda: soak.driver and soak.driver.kill())
        while soak.kills.total() < kills:
            soak.kill_something()
        print(folder.name, soak.finish(), flush=True)
        eventually(lambda: not processes_in(study.folder))
    return soak.kills


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--short", action="store_true", help="give each cluster one simulator, and not all")
    parser.add_argument("--small-disk", action="store_true", help="let solvers fill a tmpfs; needs root")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it there")
    arguments = parser.parse_args()
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload([*IMPORTS, "doe_plugins", "doe_engine.cli"])
    rng, kills = random.Random(arguments.seed), Counter()
    pairs = list((zip if arguments.short else itertools.product)([Local, Scheduler, Batch], SIMULATORS))
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(arguments.keep or temporary).resolve()
        for done, (kind, simulator) in enumerate(pairs):
            share = (arguments.kills - kills.total()) // (len(pairs) - done)
            folder = root / f"{kind.__name__.lower()}-{simulator}"
            kills += endure(folder, kind, simulator, share, rng, arguments.small_disk)
        eventually(lambda: not processes_in(root))
    print(f"Nothing was lost in {kills.total()} kills: {dict(kills)}")


if __name__ == "__main__":
    main()
