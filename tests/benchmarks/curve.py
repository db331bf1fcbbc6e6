"""Draw error against cost for a sharp and a regional case: python -m tests.benchmarks.curve"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tests.benchmarks.accuracy import spend
from tests.benchmarks.cases import CASES
from tests.benchmarks.record import best_peer

SHARES = np.linspace(0.1, 1, 19)
METHODS = {
    "doe-engine, defaults": ("#1463b8", {}),
    "stationary GP with IMSE": ("#8a8a8a", {"surrogate": "stationary", "criterion": "imse"}),
}


def draw(axes, case, seeds):
    """The median error of each method, in a band from the best seed to the worst."""
    cost = SHARES * case.budget
    for label, (colour, options) in METHODS.items():
        errors = np.array([spend(case, seed, shares=SHARES, **options)[1] for seed in range(seeds)])
        axes.plot(cost, np.median(errors, axis=0), color=colour, linewidth=2, label=label)
        axes.fill_between(cost, errors.min(axis=0), errors.max(axis=0), color=colour, alpha=0.15, linewidth=0)
    peer, error = best_peer(case, "active")
    axes.plot(case.budget, error, "D", color="#c8501e", label=f"best peer: {peer}")
    sources = f", {len(case.cheap)} cheap sources" if case.cheap else ""
    axes.set(title=f"{case.name}: {case.family}, {case.dim} inputs{sources}", yscale="log", xlim=0)
    axes.set(xlabel="Cost, in runs of the target", ylabel="RMS error / spread of the output")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False, loc="lower left")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["amplifier3", "pond2"])
    parser.add_argument("--seeds", type=int, default=3)
    default = Path(__file__).parents[2] / "docs" / "images" / "error-against-cost.png"
    parser.add_argument("--output", type=Path, default=default)
    args = parser.parse_args()
    figure = Figure(figsize=(5 * len(args.cases), 3.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(args.cases), squeeze=False)[0], args.cases, strict=True):
        draw(axes, CASES[name], args.seeds)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.output, dpi=130)
    print(args.output)


if __name__ == "__main__":
    main()
