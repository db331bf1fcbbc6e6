"""Repeat the experiment of Marmin et al. (2015) on a crack-like function: python -m tests.benchmarks.warping

Seven models are fitted to the same Latin hypercubes of 43 runs. Then campaigns choose as many runs by each
criterion. Errors are root mean squared, over the standard deviation of the truth.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from tests.benchmarks.campaigns import filled_campaign, spend
from tests.benchmarks.cases import Case, relative_error

PLOT = Path(__file__).parents[2] / "docs" / "images" / "warping.png"


def released_energy(X):
    """Low while an interface holds a crack. Past an oblique line it breaks, and x₁ stops mattering."""
    u, v = X.T
    broken = expit(55 * (u + 0.35 * v - 0.6))
    return (1 - broken) * (0.2 + 0.9 * u * u + 0.2 * v) + broken * (2.2 - 0.7 * v + 0.2 * np.cos(4 * v))


CRACK = Case("crack", "sharp", 2, 43, released_energy)
MODELS = {
    "1 stationary": {"name": "stationary"},
    "2 exponential, normal": {"name": "warped"},
    "3 piecewise, normal": {"name": "warped", "density": "piecewise"},
    "4 exponential, along x₁": {"name": "warped", "direction": [1, 0]},
    "5 piecewise, along x₁": {"name": "warped", "density": "piecewise", "direction": [1, 0]},
    "6 combination, shared mean": {"name": "combination", "mean": "shared"},
    "7 combination, separate means": {"name": "combination", "mean": "separate"},
}
SEQUENTIAL_MODELS = ("1 stationary", "2 exponential, normal")
CRITERIA = {
    "variance": "variance",
    "imse": "imse",
    "gradient, integrated": "gradient_variance",
    "gradient, pointwise": {"name": "gradient_variance", "integrated": False},
}


def surrogate(model):
    return {**MODELS[model], "kernel": "matern32"}


def error(campaign):
    X, truth = CRACK.holdout()
    return relative_error(campaign.predict(X).mean, truth)


def compare_models(designs):
    """For each model, its error on each design."""
    runs = [CRACK.design(seed) for seed in range(designs)]
    return {
        model: [error(filled_campaign(design, surrogate=surrogate(model))) for design in runs]
        for model in MODELS
    }


def compare_criteria(designs):
    """For each model and criterion, a finished campaign from each first design."""
    return {
        (model, name): [
            spend(CRACK, seed, surrogate=surrogate(model), criterion=criterion) for seed in range(designs)
        ]
        for model in SEQUENTIAL_MODELS
        for name, criterion in CRITERIA.items()
    }


def print_table(heading, errors):
    print(f"\n| {heading} | median error | least | worst |\n| --- | --- | --- | --- |")
    for label, values in errors.items():
        print(f"| {label} | {np.median(values):.2g} | {min(values):.2g} | {max(values):.2g} |", flush=True)


def draw_errors(axes, title, errors):
    for row, values in enumerate(errors.values()):
        axes.plot(values, np.full(len(values), row), "o", color="tab:blue", alpha=0.45)
        axes.plot(np.median(values), row, "|", color="black", markersize=16, markeredgewidth=2)
    axes.set_yticks(range(len(errors)), errors)
    axes.set(title=title, xscale="log", xlabel="error of each design, and the median")
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)


def draw_runs(axes, title, campaign):
    grid = np.meshgrid(*[np.linspace(0, 1, 150)] * 2)
    energy = released_energy(np.reshape(grid, (2, -1)).T).reshape(grid[0].shape)
    axes.contourf(*grid, energy, levels=14, cmap="cividis")
    axes.scatter(campaign.runs["x0"], campaign.runs["x1"], 16, "white", edgecolors="black", clip_on=False)
    axes.set(xlabel="x₁", ylabel="x₂", aspect="equal", xticks=[0, 1], yticks=[0, 1])
    axes.set_title(title, fontsize="medium")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=10)
    parser.add_argument("--plot", type=Path, default=PLOT)
    args = parser.parse_args(arguments)
    fixed = compare_models(args.designs)
    print_table("model", fixed)
    campaigns = compare_criteria(args.designs)
    sequential = {
        f"model {model[0]}: {name}": list(map(error, made)) for (model, name), made in campaigns.items()
    }
    print_table("criterion", sequential)

    figure = Figure((11, 6.5), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(6, 5))
    left, right = top.subplots(1, 2, sharex=True)
    draw_errors(left, "43 runs in a Latin hypercube", fixed)
    draw_errors(right, "43 runs chosen one by one", sequential)
    shown = [(model, name) for model in SEQUENTIAL_MODELS for name in ("imse", "gradient, integrated")]
    for axes, (model, name) in zip(bottom.subplots(1, 4), shown, strict=True):
        draw_runs(axes, f"model {model[0]}: {name}", campaigns[model, name][0])
    args.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.plot, dpi=100)


if __name__ == "__main__":
    main()
