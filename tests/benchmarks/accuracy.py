"""Score the product against the best recorded peer: python -m tests.benchmarks.accuracy active sharp

In fixed mode every method gets the same runs. In active mode each spends the same budget as it likes.
Each figure is a median over the seeds:

  error     root mean squared error over the standard deviation of the truth
  gain      the best peer's median error over ours
  cover     share of the test points inside the 95% interval
  width     root mean predicted variance over root mean squared error
  matched   first checked share of the budget at which the best peer's final error was reached
  estimate  the campaign's own estimate of its error over the true error
  worst     the largest error of any seed
"""

import argparse
import json
import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import doe_engine
from tests.benchmarks import record
from tests.benchmarks.cases import CASES, CHEAP_COST, relative_error

SHARES = (1 / 6, 1 / 4, 1 / 3, 1 / 2, 3 / 4)


class Score(NamedTuple):
    error: float
    cover: float
    width: float
    matched: float
    estimate: float
    seconds: float


def new_campaign(dim, cheap=0, **options):
    """A campaign on the unit cube, with the sources "0" (the target), "1", "2" and so on."""
    sources = {str(source): {"cost": CHEAP_COST if source else 1} for source in range(cheap + 1)}
    return doe_engine.Campaign(inputs={f"x{i}": (0, 1) for i in range(dim)}, sources=sources, **options)


def filled_campaign(runs, **options):
    """A campaign that holds these runs by source."""
    campaign = new_campaign(runs[0][0].shape[1], len(runs) - 1, **options)
    for source, (X, y) in enumerate(runs):
        campaign.add(X, y, source=str(source))
    return campaign


def spend(case, seed, batch=1, shares=(), **options):
    """Run a campaign to its end. Return it, and its error just before each share of the budget was passed.

    That error is infinite while the target has no result.
    """
    campaign = new_campaign(case.dim, len(case.cheap), budget=case.budget, seed=seed, **options)
    X, truth = case.holdout() if len(shares) else (None, None)
    spent, told_target, errors = 0.0, False, []

    def check_up_to(cost):
        if passed := np.sum(np.multiply(shares, case.budget) < cost - 1e-9) - len(errors):
            errors.extend(
                passed * [relative_error(campaign.predict(X).mean, truth) if told_target else np.inf]
            )

    while trials := campaign.ask(batch):
        for trial in trials:
            source = int(trial.source)
            spent += CHEAP_COST if source else 1
            check_up_to(spent)
            point = np.array([list(trial.inputs.values())])
            campaign.tell(trial, float((case.target, *case.cheap)[source](point)[0]))
            told_target |= source == 0
    assert spent <= case.budget + 1e-9, f"{case.name} overdrew its budget"
    check_up_to(np.inf)
    return campaign, errors


def score(case, mode, seed, peer_error, batch=1, **options):
    X, truth = case.holdout()
    start = time.process_time()
    if mode == "fixed":
        campaign, earlier = filled_campaign(case.design(seed), seed=seed, **options), [np.inf] * len(SHARES)
    else:
        campaign, earlier = spend(case, seed, batch, SHARES, **options)
    prediction = campaign.predict(X)
    miss, error = prediction.mean - truth, relative_error(prediction.mean, truth)
    reached = [share for share, e in zip((*SHARES, 1), (*earlier, error), strict=True) if e <= peer_error]
    return Score(
        error=error,
        cover=np.mean(np.abs(miss) <= 1.96 * prediction.std),
        width=np.linalg.norm(prediction.std) / np.linalg.norm(miss),
        matched=min(reached, default=np.inf),
        estimate=campaign.assess().get("y", np.nan) / error,
        seconds=time.process_time() - start,
    )


def report(cases, mode, seeds, **options):
    """Print a Markdown table, a row as each case ends, and the geometric mean gain of each family."""
    print(
        "| case | error | worst | best peer | its error | gain | cover | width | matched | estimate | CPU s |"
    )
    print("| --- " * 11 + "|")
    gains = defaultdict(list)
    for case in cases:
        peer, peer_error = record.best_peer(case, mode)
        scores = [score(case, mode, seed, peer_error, **options) for seed in range(seeds)]
        median = Score(*np.median(scores, axis=0))
        gains[case.family].append(peer_error / median.error)
        matched = f"{median.matched:4.0%}" if mode == "active" and median.matched <= 1 else "   -"
        print(
            f"| {case.name:11} | {median.error:8.3g} | {max(s.error for s in scores):8.3g} | {peer:24} "
            f"| {peer_error:7.3g} | {peer_error / median.error:5.1f} | {median.cover:.2f} "
            f"| {median.width:.1f} | {matched} | {median.estimate:.2f} | {median.seconds:.1f} |",
            flush=True,
        )
    print(f"\nMean gain, {mode}:", ", ".join(f"{family} {gmean(g):.1f}×" for family, g in gains.items()))
    for case in cases:
        if gaps := record.gaps(case, mode, seeds):
            print(f"{case.name}: fewer than {seeds} seeds are recorded for {', '.join(gaps)}.")


def plugin_choice(text):
    return json.loads(text) if text.lstrip().startswith("{") else text


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["fixed", "active"])
    parser.add_argument("names", nargs="*", help="cases or families; none means all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--batch", type=int, default=1, help="runs asked for at a time")
    parser.add_argument("--surrogate", type=plugin_choice, default="auto", help="a name, or a JSON object")
    parser.add_argument("--criterion", type=plugin_choice, default="auto", help="a name, or a JSON object")
    parser.add_argument("--stop", type=float, help="end each campaign at this estimated error")
    parser.add_argument("--peers", action="store_true", help="record the peers' missing errors instead")
    args = parser.parse_intermixed_args(arguments)
    known = {*CASES, *(case.family for case in CASES.values())}
    if unknown := set(args.names) - known:
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Choose from: {', '.join(sorted(known))}")
    cases = [case for case in CASES.values() if {case.name, case.family} & set(args.names or known)]
    for case in cases:
        if not case.available:
            print(f"{case.name} is left out: it needs {case.needs}.\n")
    cases = [case for case in cases if case.available]
    with threadpool_limits(1):
        if args.peers:
            for seed in range(args.seeds):
                for case in cases:
                    for name in record.peers_of(case, args.mode):
                        record.run_peer(case, name, seed)
        else:
            options = {"batch": args.batch, "surrogate": args.surrogate, "criterion": args.criterion}
            stop = {"stop": {"error": args.stop}} if args.stop else {}
            report(cases, args.mode, args.seeds, **options, **stop)


if __name__ == "__main__":
    main()
