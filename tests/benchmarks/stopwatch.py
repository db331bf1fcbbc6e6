"""Timing a job in a process of its own, on one thread and within a limit."""

import multiprocessing
import os
import resource
import signal
import statistics
import time
import warnings
from dataclasses import dataclass

THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")]
PRELOADED = [
    "tests.benchmarks.jobs",
    "doe_plugins",
    "botorch",
    "egobox",
    "pylibkriging",
    "sklearn.gaussian_process",
    "smt.applications",
]


@dataclass(frozen=True)
class Timing:
    """What a job measured, or why it measured nothing."""

    seconds: float = float("nan")
    error: float | None = None
    megabytes: float | None = None
    stopped: bool = False
    """Whether it reached its limit, so that `seconds` is a lower bound."""
    failure: str | None = None

    def __str__(self):
        if self.failure:
            return f"failed: {self.failure}"
        parts = [f"{self.seconds:.3g} s" if self.seconds >= 1 else f"{self.seconds * 1e3:.3g} ms"]
        if self.error is not None:
            parts.append(f"error {self.error:.2g}")
        if self.megabytes is not None:
            parts.append(f"{self.megabytes:.0f} MB")
        return "over " * self.stopped + ", ".join(parts)


@dataclass(frozen=True)
class Stopwatch:
    """Times calls, and ends the process if one of them passes the limit."""

    limit: float

    def __call__(self, work, repeats=5):
        """The median seconds of `work()`, and its last result. Repeating ends after 0.7 s in all."""
        times = []
        while len(times) < repeats and sum(times) < 0.7:
            # Unhandled, the alarm ends the process even inside compiled code.
            signal.setitimer(signal.ITIMER_REAL, self.limit)
            start = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - start)
            signal.setitimer(signal.ITIMER_REAL, 0)
        return statistics.median(times), result


def peak_megabytes():
    """The most memory this process has held. Linux counts it in KiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def prepare_environment():
    """Give the processes started from now on one thread, and cached bytecode as an installed package has."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))


def serve(pipe, job, arguments, limit):
    warnings.simplefilter("ignore")
    try:
        pipe.send(job(Stopwatch(limit), *arguments))
    except Exception as error:  # One failing job must not cost the rest of the table.
        pipe.send(Timing(failure=" ".join(f"{type(error).__name__}: {error}".split())[:200]))


def measure(job, *arguments, limit, lean=False):
    """The result of `job(stopwatch, *arguments)`. A lean process loads no peer, so its memory counts."""
    multiprocessing.set_forkserver_preload(PRELOADED)
    context = multiprocessing.get_context("spawn" if lean else "forkserver")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=serve, args=(sender, job, arguments, limit))
    process.start()
    sender.close()
    process.join()
    if process.exitcode == -signal.SIGALRM:
        return Timing(limit, stopped=True)
    return Timing(failure=f"exit code {process.exitcode}") if process.exitcode else receiver.recv()
