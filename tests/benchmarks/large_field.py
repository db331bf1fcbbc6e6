"""Fit a large field beside principal components on scikit-learn: python -m tests.benchmarks.large_field

Each row is a process of its own, on one thread. Its CPU time covers taking in the runs, fitting and
predicting, and its memory is the process's peak, the runs included.
"""

import argparse
import time

import numpy as np
from scipy.stats import qmc

from doe_engine import Campaign
from tests.benchmarks import peers
from tests.benchmarks.stopwatch import Timing, measure, peak_megabytes, prepare_environment

INPUTS = 5
TEST_POINTS = 16


def heated_plate(X, values):
    """Rosenthal's temperature around a moving torch, softened at its tip, at scattered points of a plate."""
    east, north = qmc.Halton(2, rng=0).random(values).T
    field = np.empty((len(X), values))
    for row, (place, offset, speed, power, tip) in zip(field, X, strict=True):
        ahead = east - 0.4 - 0.3 * place
        distance = np.sqrt(ahead**2 + (north - 0.4 - 0.2 * offset) ** 2 + (0.1 + 0.1 * tip) ** 2)
        row[:] = (1 + power) / distance * np.exp(-(1 + 4 * speed) * (distance + ahead))
    return field


def product(X, Y, Z):
    campaign = Campaign({f"x{i}": (0, 1) for i in range(INPUTS)}, {"y": {"axes": {"node": Y.shape[1]}}})
    campaign.add(X, {"y": Y})
    return campaign.predict(Z).mean


def peer(X, Y, Z):
    return peers.principal_components([(X, Y)], 0, peers.sklearn)(Z)[0]


def job(_, method, runs, values):
    X, Z = qmc.Halton(INPUTS, rng=1).random(runs), qmc.Halton(INPUTS, rng=2).random(TEST_POINTS)
    Y, truth = heated_plate(X, values), heated_plate(Z, values)
    method(X[:9], Y[:9, :2], Z)  # So that no import is timed.
    start = time.process_time()
    mean = method(X, Y, Z)
    seconds = time.process_time() - start
    return Timing(
        seconds, np.linalg.norm(mean - truth) / np.linalg.norm(truth - truth.mean(axis=0)), peak_megabytes()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--values", type=int, default=100_000)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    prepare_environment()
    for method in (product,) if options.no_peer else (product, peer):
        timing = measure(job, method, options.runs, options.values, limit=0, lean=True)
        print(f"{method.__name__}, {options.runs:,} runs of {options.values:,} values: {timing}", flush=True)


if __name__ == "__main__":
    main()
