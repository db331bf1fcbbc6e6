"""The goals against their peers, at the same budget.

python -m tests.benchmarks.goals FILE [TASK ...] [--seeds N] [--methods NAME ...] adds what FILE lacks, a line
of JSON for each campaign, and prints the medians. The peers need the group `peers`.
"""

import argparse
import json
import warnings
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

from tests.benchmarks.goals.rivals import RIVALS
from tests.benchmarks.goals.tasks import TASKS
from tests.benchmarks.goals.truths import miss, truth

OURS = "doe-engine"


def declaration(task):
    """The campaign's inputs, outputs and goal."""
    kind = {"distribution": "normal", "mean": 0, "std": 1} if task.kind == "probability" else (0, 1)
    inputs = {f"x{at}": kind for at in range(task.dim)}
    if task.kind == "match":
        measured = {"y0": {"value": task.measured, "std": task.std}}
        return inputs, {"y0": {"axes": {"step": np.arange(len(task.measured))}}}, {"match": measured}
    if task.kind == "probability":
        return inputs, ["y0"], {"probability": "y0 > 0"}
    if task.limits > 1:
        outputs = {"y0": {}, "y1": {"axes": {"limit": list(map(str, range(task.limits)))}}}
        return inputs, outputs, {"minimize": "y0", "subject_to": "max(y1) <= 0"}
    goal = {"minimize": ["y0", "y1"]} if task.kind == "front" else {"minimize": "y0", "subject_to": "y1 <= 0"}
    return inputs, {"y0": {"formula": task.known}, "y1": {}}, goal


def ours(task, seed, surrogate):
    """With the defaults. It also gives the share of its 95% intervals that hold the truth."""
    from doe_engine import Campaign, analysis

    inputs, outputs, goal = declaration(task)
    campaign, times = (
        Campaign(inputs, outputs, goal=goal, budget=task.budget, seed=seed, surrogate=surrogate),
        [],
    )
    for _ in range(task.budget):
        start = process_time()
        (trial,) = campaign.ask()
        times.append(process_time() - start)
        y = task.simulate(np.array([list(trial.inputs.values())]))[0]
        results = {"y0": y} if task.kind == "match" else {"y0": y[0], "y1": y[1:].squeeze()}
        campaign.tell(trial, {name: results[name] for name in campaign.settings.measured})
    times, true = times[2 * task.dim + 6 :], truth(task)  # After any first design.
    if task.kind == "probability":
        found = analysis.event_probability(campaign)
        return found.estimate, times, found.low <= true <= found.high
    if task.kind == "match":
        found = analysis.calibrate(campaign)
        held = [
            low <= x <= high
            for x, (_, low, high) in zip(task.true_inputs, found.intervals.values(), strict=True)
        ]
        return np.column_stack(list(found.samples.values())), times, np.mean(held)
    found, least = analysis.best(campaign), np.atleast_2d(true).min(axis=0)
    # The truth itself comes from a search that stops at this precision.
    held = [
        low - 1e-6 <= x <= high + 1e-6
        for x, (_, low, high) in zip(least, found.attainable.values(), strict=False)
    ]
    return np.column_stack([found["y0"], found["y1"]]), times, np.mean(held or [0])


def measure(task, method, seed):
    name, _, surrogate = method.partition(":")
    found, times, *held = (
        ours(task, seed, surrogate or "auto") if name == OURS else RIVALS[task.kind][name](task, seed)
    )
    figures = {"miss": miss(task, found), "ask": np.mean(times or [np.nan]), "held": float(*held or [np.nan])}
    return {"task": task.name, "method": method, "seed": seed} | figures


def table(records):
    yield "| task | method | seeds | median miss | intervals that hold | CPU seconds an ask |"
    yield "| --- " * 6 + "|"
    for task, method in product(TASKS, sorted({record["method"] for record in records})):
        own = [
            [r["miss"], r["held"], r["ask"]] for r in records if (r["task"], r["method"]) == (task, method)
        ]
        if own:
            misses, held, asks = np.transpose(own)
            line = f"{len(own)} | {np.median(misses):.2g} | {held.mean():.0%} | {asks.mean():.2g}"
            yield f"| {task} | {method} | {line} |".replace("nan%", "").replace("nan", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--methods", nargs="*", help=f"Peers, {OURS}, or {OURS}:SURROGATE. By default all.")
    arguments = parser.parse_args()
    arguments.file.touch()
    records = list(map(json.loads, arguments.file.read_text().splitlines()))
    done = {(record["task"], record["method"], record["seed"]) for record in records}
    for seed, task in product(range(arguments.seeds), map(TASKS.get, arguments.tasks)):
        for method in arguments.methods or [OURS, *RIVALS[task.kind]]:
            if (method.startswith(OURS) or method in RIVALS[task.kind]) and (
                task.name,
                method,
                seed,
            ) not in done:
                with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                    records.append(measure(task, method, seed))
                with arguments.file.open("a") as file:
                    print(json.dumps(records[-1]), file=file)
    print("\n".join(table(records)))


if __name__ == "__main__":
    main()
