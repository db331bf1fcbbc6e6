"""Score the product against the best recorded peer: python -m tests.benchmarks.accuracy active physics

  active  each method spends the same budget as it likes
  fixed   every method gets the same runs
  stop    the campaign is asked for the best peer's error, and for half of it, and may spend twice the budget

The figures of `active` and `fixed` are medians over the seeds:

  error     root mean squared error over the spread of the noise-free truth
  worst     the largest error of any seed
  gain      the best peer's error over ours, where an error under 0.001 counts as 0.001
  cover     share of new runs inside the 95% interval; in brackets, the least of any seed
  width     root mean predicted variance over root mean squared miss of those runs
  estimate  the campaign's own estimate of its error over the true error
"""

import argparse
import json
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from tests.benchmarks import record
from tests.benchmarks.campaigns import on_design, scored_output, spend
from tests.benchmarks.cases import CASES, SEALED, relative_error

NEGLIGIBLE = 1e-3
"""No solver is this close to the world, so a smaller error earns nothing."""
SHARES = np.arange(3, 12) / 12
"""Of the budget, after which the error is taken for the plot, as it is at the end."""
TOLERATED = 1.5
"""A stop is true if its error is within this factor of the goal."""


class Score(NamedTuple):
    error: float
    cover: float
    width: float
    estimate: float
    seconds: float
    cost: float
    stopped: bool
    progress: list
    """(cost, error) along the way, if it was traced."""


class Trace:
    """Takes a campaign's error as it passes each of SHARES, and counts the time that this takes."""

    def __init__(self, case):
        self.case, self.due, self.errors, self.seconds = case, SHARES * case.budget, {}, 0.0

    def __call__(self, campaign):
        if (passed := self.due <= campaign.spent + 1e-9).any():
            start, (X, truth) = time.process_time(), self.case.holdout()
            mean = campaign.predict(X, output=scored_output(self.case)).mean
            self.errors[campaign.spent] = relative_error(mean, truth)
            self.due, self.seconds = self.due[~passed], self.seconds + time.process_time() - start


def score(case, seed, mode, goal=None, batch=1, traced=False, **options):
    """Run one campaign."""
    (X, truth), fresh, trace = case.holdout(), case.fresh_runs(), Trace(case)
    if goal:
        options |= {"stop": {"error": goal}, "budget": 2 * case.budget}
    if traced and mode == "active":
        options |= {"watch": trace}
    with threadpool_limits(1):
        start = time.process_time()
        campaign = (
            on_design(case, seed, **options) if mode == "fixed" else spend(case, seed, batch, **options)
        )
        prediction = campaign.predict(X, output=scored_output(case))
        seconds = time.process_time() - start - trace.seconds
        estimate = campaign.assess().get(scored_output(case), np.nan)
    miss, error = prediction.mean - fresh, relative_error(prediction.mean, truth)
    # A field is exactly constant on a fixed boundary, where the miss and the interval are both rounding.
    rounding = 1e-9 * np.abs(fresh).max()
    return Score(
        error=error,
        cover=float(np.mean(np.abs(miss) <= 1.96 * prediction.std + rounding)),
        width=float(np.linalg.norm(prediction.std) / np.linalg.norm(miss)),
        estimate=estimate / error,
        seconds=seconds,
        cost=campaign.spent,
        stopped=campaign.accurate,
        progress=[*(trace.errors | {campaign.spent: error}).items()] if "watch" in options else [],
    )


def scores_of(jobs, mode, seeds, processes=1, save=None, **options):
    """For each (case, goal), as soon as it has ended: the case, the goal, and the score of each seed."""
    for case, _ in jobs:
        case.fresh_runs()  # Fills the cache before several processes do so at once.
    calls = [
        partial(score, case, seed, mode, goal, traced=save is not None, **options)
        for (case, goal), seed in product(jobs, seeds)
    ]
    with ProcessPoolExecutor(processes) as pool:
        results = (pool.map if processes > 1 else map)(partial.__call__, calls)
        for case, goal in jobs:
            scores = [next(results) for _ in seeds]
            if save:
                setting = {"case": case.name, "mode": mode, "goal": goal, "options": options}
                with save.open("a") as file:
                    for seed, result in zip(seeds, scores, strict=True):
                        print(json.dumps(setting | {"seed": seed} | result._asdict()), file=file)
            yield case, goal, scores


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))


def label(case):
    return f"{case.name + ' (sealed)' * (case.name in SEALED):10}"


def report_errors(cases, mode, seeds, **options):
    """Print a Markdown table, a row as each case ends, and the geometric mean gain of each family."""
    print_heading(
        "case", "error", "worst", "best peer", "its error", "gain", "cover", "width", "estimate", "CPU s"
    )
    gains = defaultdict(list)
    for case, _, scores in scores_of([(case, None) for case in cases], mode, seeds, **options):
        peer, peer_error = record.best_peer(case, mode)
        error, cover, width, estimate, seconds = np.median([result[:5] for result in scores], axis=0)
        gains[case.family].append(gain := max(peer_error, NEGLIGIBLE) / max(error, NEGLIGIBLE))
        print_row(
            label(case),
            f"{error:8.3g}",
            f"{max(result.error for result in scores):8.3g}",
            f"{peer:26}",
            f"{peer_error:7.3g}",
            f"{gain:5.2f}",
            f"{cover:.2f} ({min(result.cover for result in scores):.2f})",
            f"{width:.2f}",
            f"{estimate:.2f}",
            f"{seconds:.1f}",
        )
    print(f"\nMean gain, {mode}:", ", ".join(f"{family} {gmean(g):.2f}×" for family, g in gains.items()))


def report_stops(cases, seeds, **options):
    """Print what each campaign reached and spent, and how many of those that stopped were right to."""
    print_heading("case", "goal", "stopped", "true error / goal", "cost / the peer's", "CPU s")
    goals = {case.name: max(record.best_peer(case, "active")[1], NEGLIGIBLE) for case in cases}
    jobs = [(case, share * goals[case.name]) for case in cases for share in (1, 0.5)]
    at_stop, costs = [], []
    for case, goal, scores in scores_of(jobs, "stop", seeds, **options):
        at_stop += [result.error / goal for result in scores if result.stopped]
        costs += [result.cost / case.budget for result in scores if goal == goals[case.name]]
        print_row(
            label(case),
            f"{goal:7.3g}",
            " ".join("yes" if result.stopped else "no " for result in scores),
            " ".join(f"{result.error / goal:4.2f}" for result in scores),
            " ".join(f"{result.cost / case.budget:4.2f}" for result in scores),
            f"{np.median([result.seconds for result in scores]):.1f}",
        )
    print(
        f"\n{len(at_stop)} of {len(jobs) * len(seeds)} campaigns stopped,",
        f"{sum(ratio <= TOLERATED for ratio in at_stop)} of them within {TOLERATED} times the goal;",
        f"the worst was at {max(at_stop, default=np.nan):.2f} times.",
        f"Asked for the peer's error, the median campaign spent {np.median(costs):.2f} of the peer's budget.",
    )


def choose(names, sealed):
    """The cases that have one of these names or families, or all."""
    known = {*CASES, *(case.family for case in CASES.values()), "sealed"}
    if unknown := set(names) - known:
        raise ValueError(f"unknown: {', '.join(sorted(unknown))}. Choose from: {', '.join(sorted(known))}")
    if not sealed and (refused := set(names) & {*SEALED, "sealed"}):
        raise ValueError(f"{', '.join(sorted(refused))}: sealed cases are run only with --sealed")
    return [
        case
        for case in CASES.values()
        if (sealed or case.name not in SEALED)
        and {case.name, case.family, "sealed" if case.name in SEALED else case.name} & set(names or known)
    ]


def plugin_choice(text):
    return json.loads(text) if text.lstrip().startswith("{") else text


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["active", "fixed", "stop"])
    parser.add_argument("names", nargs="*", help="cases, families or 'sealed'; none means all")
    parser.add_argument("--sealed", action="store_true", help="run sealed cases too: for the published table")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--batch", type=int, default=1, help="runs asked for at a time")
    parser.add_argument("--surrogate", type=plugin_choice, default="auto", help="a name, or a JSON object")
    parser.add_argument("--criterion", type=plugin_choice, default="auto", help="a name, or a JSON object")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--save", type=Path, help="add a line of JSON for each campaign, for curve.py")
    options = vars(parser.parse_intermixed_args(arguments))
    mode, seeds = options.pop("mode"), range(options.pop("seeds"))
    try:
        cases = choose(options.pop("names"), options.pop("sealed"))
    except ValueError as error:
        parser.error(str(error))
    for case in cases:
        if not case.available:
            print(f"{case.name} is left out: it needs {case.needs}.\n")
    if not (cases := [case for case in cases if case.available]):
        parser.error("no case is left to run")
    if mode == "stop":
        report_stops(cases, seeds, **options)
    else:
        report_errors(cases, mode, seeds, **options)


if __name__ == "__main__":
    main()
