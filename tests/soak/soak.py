"""Kill a campaign's driver and workers at random moments, and check that nothing is lost.

    python -m tests.soak.soak --kills 200

Half of the kills hit a driver with its local cluster, and half a driver and the workers of a scheduler
that stays up. After each one the store must open with every result that it ever showed, each right and
there once, within the budget. At the end no result was computed twice, and no process is left.
"""

import argparse
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from doe_engine import Campaign, cli
from doe_engine.run.workspace import RECEIPT
from tests.run.helpers import DaskProcesses, eventually, lines, processes_in

CAMPAIGN = """\
inputs: {x: [0, 1], z: [0, 1]}
surrogate: stationary
criterion: variance
simulator:
  command: [sh, -c, "echo $DOE_RUN_ID >> ../../calls; sleep 600 & sleep 0.$((DOE_RUN_ID %% 3)); echo {{ x }}"]
budget: %d
cluster: %s
"""
# Drivers are forked from a process that has made the imports, so that the kills fall on their work.
IMPORTS = ["doe_engine.run", "doe_engine.loop.campaign", "doe_engine.loop.planning", "doe_engine.store.disk"]


def drive(folder):
    os.chdir(folder)
    with open("driver.log", "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    cli.main(["run", "campaign.yaml"])


class Soak:
    def __init__(self, folder, rng, dask=None):
        self.folder, self.rng, self.dask = folder, rng, dask
        self.budget, self.driver = 0, None
        self.seen, self.kills = {}, Counter()
        folder.mkdir()

    def kill_something(self):
        """Start a driver if there is none, and strike while it starts, works or ends."""
        calls = len(lines(self.folder / "calls"))
        if self.driver is None:
            self.start(more=self.rng.randint(2, 8))
        if self.rng.random() < 0.75:
            eventually(lambda: len(lines(self.folder / "calls")) > calls or not self.driver.is_alive())
        time.sleep(self.rng.uniform(0, 0.5))
        self.check_store()
        if not self.driver.is_alive():
            self.reap(0)
        elif self.dask and self.rng.random() < 0.4:
            worker = self.dask.workers.pop(0)
            worker.kill()
            worker.wait()
            self.dask.add_worker(threads=2)
            self.kills["worker SIGKILL"] += 1
        else:
            number = signal.SIGKILL if self.rng.random() < 0.8 else signal.SIGTERM
            os.kill(self.driver.pid, number)
            self.reap(0, -number, 128 + number)
            self.kills[f"driver {number.name}"] += 1
        self.check_store()

    def finish(self):
        if self.driver:
            self.driver.join()
            self.reap(0)
        self.start(more=1)
        self.reap(0)
        runs = self.check_store()
        assert sum(runs["run_cost"]) == self.budget
        for status, reason in zip(runs["run_status"], runs["run_reason"], strict=True):
            assert status in ("done", "cancelled") or reason.startswith("interrupted"), (status, reason)
        receipts = self.folder.glob(f"campaign.runs/*/{RECEIPT}")
        finishes = Counter(path.parent.name.partition(".")[0] for path in receipts if path.stat().st_size)
        assert max(finishes.values()) == 1, f"computed twice: {finishes.most_common(3)}"
        eventually(lambda: not processes_in(self.folder))
        return f"{dict(self.kills)}: {len(self.seen)} results of {len(lines(self.folder / 'calls'))} starts"

    def start(self, more):
        # The budget stays just ahead of the results, so that many kills fall near its end.
        self.budget = max(self.budget, len(self.seen) + more)
        cluster = f"{{scheduler: '{self.dask.address}'}}" if self.dask else "{workers: 3}"
        (self.folder / "campaign.yaml").write_text(CAMPAIGN % (self.budget, cluster))
        self.driver = multiprocessing.Process(target=drive, args=[self.folder])
        self.driver.start()

    def reap(self, *codes):
        self.driver.join()
        assert self.driver.exitcode in codes, (self.folder / "driver.log").read_text()[-3000:]
        self.driver = None
        if not self.dask:
            eventually(lambda: not processes_in(self.folder))

    def check_store(self):
        if not (self.folder / "calls").exists():
            return None
        runs = Campaign.open(self.folder / "campaign.zarr").runs
        done = runs["run_status"] == "done"
        points = zip(runs["x"][done], runs["z"][done], strict=True)
        results = dict(zip(runs["run_id"][done], points, strict=True))
        assert self.seen.items() <= results.items(), "a result was lost or changed"
        assert len(set(results.values())) == len(results), "a result is there twice"
        assert (runs["y"][done] == runs["x"][done]).all(), "a result belongs to another run"
        assert sum(runs["run_cost"]) <= self.budget, "the budget is overdrawn"
        self.seen = results
        return runs


def endure(soak, kills):
    try:
        while soak.kills.total() < kills:
            soak.kill_something()
        print(soak.folder.name, soak.finish(), flush=True)
    finally:
        if soak.driver:
            soak.driver.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload([*IMPORTS, "doe_plugins", "doe_engine.cli"])
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        endure(Soak(folder / "local", rng), arguments.kills // 2)
        with DaskProcesses(folder) as dask:
            dask.add_worker(threads=2)
            dask.add_worker(threads=2)
            endure(Soak(folder / "scheduler", rng, dask), arguments.kills - arguments.kills // 2)
    print(f"Nothing was lost in {arguments.kills} kills.")


if __name__ == "__main__":
    main()
