"""Draw error against cost from saved campaigns.

python -m tests.benchmarks.accuracy active --sealed --save results.jsonl
python -m tests.benchmarks.curve results.jsonl
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from tests.benchmarks.cases import CASES, SEALED
from tests.benchmarks.record import best_peer

COLUMNS = 4
COLOURS = ("#1463b8", "#8a8a8a", "#2e8b57")


def read(path):
    """{case: {method: {seed: [(cost, error), ...]}}} of active campaigns; a later line counts."""
    traces = defaultdict(lambda: defaultdict(dict))
    for result in map(json.loads, path.read_text().splitlines()):
        if result["progress"]:
            chosen = [
                f"{key} {value}" for key, value in result["options"].items() if value not in ("auto", 1)
            ]
            traces[result["case"]][", ".join(["doe-engine", *chosen])][result["seed"]] = result["progress"]
    return traces


def draw(axes, case, methods):
    """The median error of each method, in a band from the best seed to the worst."""
    for index, (label, seeds) in enumerate(sorted(methods.items())):
        traces, colour = [np.transpose(trace) for trace in seeds.values()], COLOURS[index % len(COLOURS)]
        cost = np.unique(np.concatenate([spent for spent, _ in traces]))
        errors = np.exp([np.interp(cost, spent, np.log(error)) for spent, error in traces])
        axes.plot(cost, np.median(errors, axis=0), color=colour, linewidth=2, label=label)
        axes.fill_between(cost, errors.min(axis=0), errors.max(axis=0), color=colour, alpha=0.15, linewidth=0)
    peer, error = best_peer(case, "active")
    axes.axhline(error, color="#c8501e", linewidth=0.8, linestyle=":")
    axes.plot(case.budget, error, "D", color="#c8501e", label=f"best peer: {peer}")
    title = f"{case.name}: {case.needs or 'a formula'}, {case.family}" + ", sealed" * (case.name in SEALED)
    axes.set(yscale="log", xlim=0)
    low, high = axes.get_ylim()
    axes.set_ylim(low, high * (high / low) ** 0.25)  # Room for the legend.
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 3, 5)), major_formatter="{x:g}", minor_formatter="")
    axes.set_title(title, fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small", loc="upper right")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path, help="what `accuracy active --save` wrote")
    parser.add_argument("names", nargs="*", help="cases; none means all that were saved")
    default = Path(__file__).parents[2] / "docs" / "images" / "error-against-cost.png"
    parser.add_argument("--output", type=Path, default=default)
    args = parser.parse_intermixed_args(arguments)
    traces = read(args.results)
    names = args.names or list(traces)
    if not names or set(names) - set(traces):
        parser.error(f"{args.results} has active campaigns of: {', '.join(traces) or 'no case'}")
    rows = -(-len(names) // COLUMNS)
    columns = -(-len(names) // rows)
    figure = Figure(figsize=(3.6 * columns, 2.8 * rows + 0.4), layout="constrained")
    for index, name in enumerate(names, start=1):
        draw(figure.add_subplot(rows, columns, index), CASES[name], traces[name])
    figure.supxlabel("Cost, in runs of the target")
    figure.supylabel("RMS error / spread of the output")
    args.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.output, dpi=130)
    print(args.output)


if __name__ == "__main__":
    main()
