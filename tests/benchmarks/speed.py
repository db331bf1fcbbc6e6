"""Time the product beside its peers, one job at a time on one thread: python -m tests.benchmarks.speed

A ratio is the other's time over the product's. A peer is stopped at `--patience` seconds, or at up to thirty
times that if its target is still undecided; its time and the ratio are then lower bounds. Rows with no peer
use the middle one of `--inputs`. In the fit rows every peer has a Matérn 5/2 kernel, and `stationary` chooses
its own. In the predict rows it is given scikit-learn's. The default rows need the group `simulators`.
"""

import argparse
import os
import platform
import re
import sys
import time
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from tests.benchmarks import jobs, peers
from tests.benchmarks.stopwatch import Timing, measure, prepare_environment

PACKAGES = ("numpy", "scipy", "zarr", "pylibkriging", "egobox", "scikit-learn", "botorch", "smt", "dgpsi")
measure_ours = partial(measure, limit=120)
NO_CONDITION = ("", True)
STATIONARY = partial(jobs.product, surrogate="stationary")
RADIAL = partial(jobs.product, surrogate={"name": "stationary", "kernel": "matern52"})
COKRIGING = partial(jobs.product, surrogate={"name": "cokriging", "model": "stationary"})


def line(*cells):
    print("| " + " | ".join(str(cell).replace("|", "/") for cell in cells) + " |", flush=True)


def compare(work, ours, other, theirs, least=None, also=NO_CONDITION):
    """Print a row. Its target is a `least` ratio and perhaps `also` a (condition, whether it holds)."""
    ratio = theirs.seconds / ours.seconds
    target = ", ".join(filter(None, [least and f"≥ {least:.3g}×", also[0]]))
    if ours.failure or theirs.failure or (ours.stopped and theirs.stopped):
        return line(work, ours, other, theirs, "", target, "not measured")
    if least is None and not also[0]:
        verdict = ""
    elif ratio >= (least or 0):
        verdict = "undecided" if ours.stopped or also[1] is None else "yes" if also[1] else "no"
    else:
        verdict = "undecided" if theirs.stopped else "no"
    bound = "over " * theirs.stopped + "under " * ours.stopped
    return line(work, ours, other, theirs, f"{bound}{ratio:.3g}×", target, verdict)


def as_accurate(ours, theirs, factor):
    known = ours.error is not None and theirs.error is not None
    return f"error ≤ {factor:g}× theirs", ours.error <= factor * theirs.error if known else None


def race(work, ours, peer, theirs, least):
    """Print a row whose target is a ratio at the peer's accuracy, or the ratio alone if it was stopped."""
    compare(
        work, ours, peer, theirs, least, NO_CONDITION if theirs.stopped else as_accurate(ours, theirs, 1.25)
    )


@dataclass(frozen=True)
class Rows:
    """Each public method prints one group of rows."""

    dims: list[int]
    patience: float
    quick: bool

    def fit(self):
        egobox = partial(peers.egobox, kernel="MATERN52")
        others = {"libKriging": peers.libkriging, "egobox": egobox, "scikit-learn": peers.sklearn}
        for n, least in self._size({100: 1, 300: 2, 1000: 2}, {40: 1}).items():
            for dim in self.dims:
                ours = measure_ours(jobs.fitting, STATIONARY, dim, n)
                for name, fit in others.items():
                    # libKriging is the fastest and sets the error to match, so it gets the time to finish.
                    times = 3 if fit is peers.libkriging else 0.5
                    theirs = self._peer(ours, least, jobs.fitting, fit, dim, n, times=times)
                    race(f"Stationary fit, {n:,} runs, {dim} inputs", ours, name, theirs, least)

    def predict(self):
        fit, m = partial(peers.sklearn, learn_from=100), self._size(8192, 512)
        for n, least in self._size({100: 2, 300: 2, 1000: 1.5}, {40: 2}).items():
            for dim in self.dims:
                ours = measure_ours(jobs.predicting, RADIAL, dim, n, m)
                theirs = self._peer(ours, least, jobs.predicting, fit, dim, n, m)
                work = f"Mean and std at {m:,} points, {n:,} runs, {dim} inputs"
                race(work, ours, "scikit-learn", theirs, least)

    def default(self):
        fit, m = partial(peers.sklearn, learn_from=100), self._size(8192, 512)
        for n in self._size([100, 300, 1000], [20]):
            ours, theirs = (measure_ours(jobs.predicting_flow, each, n, m) for each in (jobs.product, fit))
            for at, (moments, least) in enumerate({"mean": 2, "mean and std": 1}.items()):
                mine, other = (each if isinstance(each, Timing) else each[at] for each in (ours, theirs))
                race(
                    f"The default's {moments} at {m:,} points, {n:,} runs", mine, "scikit-learn", other, least
                )

    def ask(self):
        for n in self._size([100, 300], [20]):
            for dim in self.dims:
                ours = measure_ours(jobs.fitting, jobs.product_ask, dim, n)
                theirs = self._peer(ours, 100, jobs.fitting, peers.botorch_ask, dim, n)
                race(f"Fit and ask by IMSE, {n} runs, {dim} inputs", ours, "BoTorch", theirs, 100)

    def sources(self):
        others = {"SMT MFK": partial(peers.smt_mfk, chain=(1, 2)), "MultiTaskGP": peers.botorch_multitask}
        n, cheap = self._size((30, 300), (10, 25))
        for dim in self.dims:
            plain, default = (
                measure_ours(jobs.fitting, fit, dim, n, cheap, cheap) for fit in (COKRIGING, jobs.product)
            )
            for name, fit in others.items():
                theirs = self._peer(default, 10, jobs.fitting, fit, dim, n, cheap, cheap)
                for kind, ours in (("Co-kriging", plain), ("Default", default)):
                    race(f"{kind} fit, {n} + 2 × {cheap} runs, {dim} inputs", ours, name, theirs, 10)

    def campaign(self):
        n = self._size(60, 12)
        for dim in self.dims:
            ours = measure_ours(jobs.campaigning, jobs.product_campaign, dim, n)
            # dgpsi is waited for once, so that the table shows its error.
            times = 7 if dim == self.dims[0] else 1
            theirs = self._peer(ours, 3, jobs.campaigning, peers.dgpsi_sequential, dim, n, times=times)
            race(f"Default campaign, {n} runs, {dim} inputs", ours, "dgpsi", theirs, 3)

    def tell(self):
        timings = {n: measure_ours(jobs.telling, self._dim, n) for n in (10, self._size(10_000, 200))}
        for n, ours in timings.items():
            theirs = measure_ours(jobs.writing_a_row, self._dim, n)
            compare(f"Durable tell, {n:,} stored runs", ours, "zarr row with fsync", theirs, 1 / 3)
        compare(f"Durable tell, {n:,} stored runs", ours, "10 stored runs", timings[10])

    def workers(self):
        slots, runs, sleep = self._size((64, 1000, 10), (4, 16, 1))
        busy = measure_ours(jobs.keeping_busy, self._dim, slots, runs, sleep, lean=True)
        work = f"{slots} slots, {runs:,} runs of {sleep / 2:g} to {1.5 * sleep:g} s, {self._dim} inputs"
        if isinstance(busy, Timing):
            return line(work, busy, "", "", "", "95% busy", "not measured")
        shares = f"{busy[0]:.1%} busy until the last run starts, {busy[1]:.1%} until it ends"
        return line(
            work, shares, "", "", "", "95% until the last run starts", "yes" if busy[0] >= 0.95 else "no"
        )

    def cli(self):
        doe, n = Path(sys.executable).with_name("doe"), self._size(10_000, 200)
        for work, ours, module, least in (
            ("`doe --help`", measure_ours(jobs.commanding, doe, "--help"), "numpy", 1 / 1.5),
            (
                f"`doe status`, {n:,} runs",
                measure_ours(jobs.showing_status, doe, self._dim, n),
                "zarr",
                1 / 2,
            ),
        ):
            theirs = measure_ours(jobs.commanding, sys.executable, "-c", f"import {module}")
            compare(work, ours, f"`import {module}`", theirs, least)

    def batch(self):
        n, size = self._size((60, 100), (20, 5))
        together, singly = (
            measure_ours(jobs.asking, self._dim, n, *split) for split in ((size, 1), (1, size))
        )
        work = f"A batch of {size} after {n} runs, {self._dim} inputs"
        compare(work, together, f"{size} asks, each told", singly)

    def large(self):
        exact, some, many = self._size((2000, 5000, 50_000), (50, 100, 1000))
        small, big = (measure_ours(jobs.scaling, self._dim, 30, n, lean=True) for n in (some, many))
        work = f"Default fit, ask and predict, 30 + {many:,} runs, {self._dim} inputs"
        memory = "under 2,000 MB", big.megabytes and big.megabytes < 2000
        compare(work, big, f"30 + {some:,} runs", small, 1 / 15, memory)
        ours = measure_ours(jobs.fitting, STATIONARY, self._dim, many)
        theirs = measure(jobs.fitting, peers.libkriging, self._dim, exact, limit=6 * self.patience)
        work, other = f"Stationary fit, {many:,} runs, {self._dim} inputs", f"libKriging, exact on {exact:,}"
        compare(work, ours, other, theirs, also=as_accurate(ours, theirs, 1))

    def million(self):
        n, m = self._size((100, 1_000_000), (20, 20_000))
        few, many = (measure_ours(jobs.predicting_many, self._dim, n, k, lean=True) for k in (m // 100, m))
        compare(f"{m:,} predictions, {n} runs, {self._dim} inputs", many, f"{m // 100:,} predictions", few)

    def outputs(self):
        n, count = self._size((40, 50), (20, 3))
        one, many = (measure_ours(jobs.serving_outputs, self._dim, n, k) for k in (1, count))
        apart = Timing(count * one.seconds, one.error, stopped=one.stopped, failure=one.failure)
        work = f"Default fit and ask, {count} outputs, {n} runs, {self._dim} inputs"
        compare(work, many, f"{count} × the time of one output", apart)

    @property
    def _dim(self):
        return self.dims[len(self.dims) // 2]

    def _size(self, full, quick):
        return quick if self.quick else full

    def _peer(self, ours, least, job, *arguments, times=1):
        deciding = 0 if ours.failure else min(1.1 * least * ours.seconds, 30 * self.patience)
        return measure(job, *arguments, limit=max(times * self.patience, deciding))


ROWS = [name for name in vars(Rows) if not name.startswith("_")]


def hardware():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        try:
            versions.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            versions.append(f"no {package}")
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, one thread; {', '.join(versions)}."


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; none means all")
    parser.add_argument("--inputs", type=int, nargs="+", help="numbers of inputs; default 2 6 20")
    parser.add_argument("--patience", type=float, default=5, help="seconds to wait for a peer; default 5")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that the rows run")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Choose from: {', '.join(ROWS)}")
    prepare_environment()
    rows = Rows(args.inputs or ([2] if args.quick else [2, 6, 20]), args.patience, args.quick)
    start = time.perf_counter()
    line("work", "doe-engine", "against", "theirs", "ratio", "target", "met")
    line(*["---"] * 7)
    for name in args.rows or ROWS:
        getattr(rows, name)()
    print(f"\n{hardware()} The table took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
