"""The timed jobs. Each takes a stopwatch, loads its code by a small trial, and then times its work."""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks.campaigns import filled_campaign, new_campaign, spend
from tests.benchmarks.cases import Case, relative_error
from tests.benchmarks.landscapes import cheap_terrain, cliff, terrain
from tests.benchmarks.simulators.plain import flowline
from tests.benchmarks.stopwatch import Timing, peak_megabytes

STATIONARY = {"surrogate": "stationary", "criterion": "imse"}


def points(n, dim, seed=0):
    return np.random.default_rng(seed).random((n, dim))


def sample(dim, *sizes):
    """Nested runs of the terrain by source, with `sizes` runs in each."""
    X = points(max(sizes), dim)
    return [(X[:n], cheap_terrain(X[:n], j) if j else terrain(X[:n])) for j, n in enumerate(sizes)]


def error_of(predict, dim, function=terrain):
    X = points(1024, dim, seed=1)
    return relative_error(predict(X)[0], function(X))


def predictor(campaign):
    def predict(X, std=True):
        return tuple(campaign.predict(X)) if std else campaign.predict(X).mean

    return predict


def product(runs, seed, **options):
    """The product as a peer's fit. A campaign fits at its first prediction."""
    predict = predictor(filled_campaign(runs, seed=seed, **options))
    predict(runs[0][0][:1])
    return predict


def product_ask(runs, seed):
    campaign = filled_campaign(runs, seed=seed, **STATIONARY)
    campaign.ask()
    return predictor(campaign)


def product_campaign(case, seed):
    return predictor(spend(case, seed))


def fitting(stopwatch, fit, dim, *sizes):
    fit(sample(2, *[8] * len(sizes)), 0)
    runs = sample(dim, *sizes)
    seconds, predict = stopwatch(lambda: fit(runs, 0))
    return Timing(seconds, error_of(predict, dim))


def predicting(stopwatch, fit, dim, n, m):
    predict, X = fit(sample(dim, n), 0), points(m, dim, seed=2)
    predict(X)  # At full size, since a process is slow to touch that much memory for the first time.
    return Timing(stopwatch(lambda: predict(X))[0], error_of(predict, dim))


def predicting_flow(stopwatch, fit, n, m):
    """Of a real simulator with five inputs: the mean alone, and with its deviation."""
    X, Z = points(n, 5), points(m, 5, seed=2)
    predict = fit([(X, flowline(X))], 0)
    error = error_of(predict, 5, flowline)
    predict(Z)
    return [Timing(stopwatch(partial(predict, Z, std))[0], error) for std in (False, True)]


def campaigning(stopwatch, design, dim, n):
    design(Case("warm-up", "sharp", 2, 7, cliff), 0)(points(8, 2))
    seconds, predict = stopwatch(lambda: design(Case("cliff", "sharp", dim, n, cliff), 0))
    return Timing(seconds, error_of(predict, dim, cliff))


def telling(stopwatch, dim, n, tells=30):
    with tempfile.TemporaryDirectory() as folder:
        campaign = new_campaign(dim, store=Path(folder, "runs.zarr"), **STATIONARY)
        trials = iter(campaign.ask(tells))
        campaign.add(*sample(dim, n)[0])
        return Timing(stopwatch(lambda: campaign.tell(next(trials), 1.5), tells)[0])


def writing_a_row(stopwatch, dim, n, writes=30):
    import zarr

    with tempfile.TemporaryDirectory() as folder:
        fields, rows = dim + 8, iter(range(n, n + writes))
        table = zarr.create_array(folder, shape=(n + writes, fields), chunks=(1, fields), dtype="f8")

        def write():
            row = next(rows)
            table[row] = np.arange(fields)
            with open(Path(folder, "c", str(row), "0"), "rb") as chunk:
                os.fsync(chunk.fileno())

        return Timing(stopwatch(write, writes)[0])


def commanding(stopwatch, *command):
    run = partial(subprocess.run, command, check=True, capture_output=True)
    run()
    return Timing(stopwatch(run, repeats=15)[0])


def showing_status(stopwatch, doe, dim, n):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "runs.zarr")
        filled_campaign(sample(dim, n), store=store)
        return commanding(stopwatch, doe, "status", store)


def keeping_busy(stopwatch, dim, slots, runs, mean_sleep):
    """The share of the slots' time spent inside simulators, by their own clocks.

    Returns it up to the start of the last run, after which there is nothing to hand out, and up to the end.
    """
    from distributed import Client

    def simulate(**inputs):
        start = time.time()
        time.sleep(mean_sleep * (0.5 + 1000 * inputs["x0"] % 1))
        return {"y": float(cliff(np.array([list(inputs.values())]))[0]), "start": start, "end": time.time()}

    outputs = {"y": {}, "start": {"learn": False}, "end": {"learn": False}}
    cluster = {"n_workers": 2, "threads_per_worker": slots // 2, "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, Client(host="127.0.0.1", **cluster) as client:
        campaign = new_campaign(dim, outputs=outputs, budget=runs, store=Path(folder, "runs.zarr"))
        campaign.run(simulate, client=client)
        assert campaign.counts["done"] == runs, campaign.counts
        start, end = (np.asarray(campaign.runs[name]) for name in ("start", "end"))
    return [busy_share(start, end, slots, until) for until in (start.max(), end.max())]


def busy_share(start, end, slots, until):
    return float((np.minimum(end, until) - start).sum() / (slots * (until - start.min())))


def asking(stopwatch, dim, n, batch, batches):
    """Asks with the defaults after a first fit. Each batch is told before the next is asked for."""
    campaign = filled_campaign(sample(dim, n))
    campaign.cancel(campaign.ask()[0])

    def ask():
        for _ in range(batches):
            for trial in campaign.ask(batch):
                campaign.tell(trial, float(terrain(np.array([list(trial.inputs.values())]))[0]))

    return Timing(stopwatch(ask, repeats=1)[0], error_of(predictor(campaign), dim))


def scaling(stopwatch, dim, *sizes):
    """A fit, an ask and 1,024 predictions with the defaults."""
    product(sample(2, *[8] * len(sizes)), 0)
    runs = sample(dim, *sizes)

    def work():
        campaign = filled_campaign(runs)
        campaign.ask()
        return error_of(predictor(campaign), dim)

    return Timing(*stopwatch(work, repeats=1), peak_megabytes())


def predicting_many(stopwatch, dim, n, m):
    predict, X = product(sample(dim, n), 0), points(m, dim, seed=2)
    return Timing(stopwatch(lambda: predict(X), repeats=1)[0], error_of(predict, dim), peak_megabytes())


def serving_outputs(stopwatch, dim, n, count):
    """A fit and an ask with the defaults. Outputs are the terrain, each shifted along a line of its own."""
    product(sample(2, 8), 0)
    X, names = points(n, dim), [f"y{k}" for k in range(count)]
    shifts = 0.5 * points(count, dim, seed=3) * np.linspace(0, 1, count)[:, None]
    Y = np.column_stack([terrain(X + shift) for shift in shifts])

    def work():
        campaign = filled_campaign([(X, Y)], outputs=names)
        campaign.ask()
        return campaign

    seconds, campaign = stopwatch(work)
    return Timing(seconds, error_of(lambda Z: [campaign.predict(Z, output="y0").mean], dim))
