"""The pictures of a goal's answer. Each takes the answer, or a study with that goal."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from doe_engine.analysis.answers import Distributions, Told
from doe_engine.analysis.calibration import Calibration, calibrate
from doe_engine.analysis.events import EventProbability, event_probability
from doe_engine.analysis.optimum import Best, best
from doe_engine.analysis.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    WIDTH,
    legend,
    literal,
    mark,
    panels,
)
from doe_engine.analysis.study import Study
from doe_engine.design.problem import Array

MOST_INPUTS = 6
"""In a corner plot."""
_BINS = 40
_SHADES = LinearSegmentedColormap.from_list("density", ["white", BLUE])


def plot_best(study: Study | Best, *, figure: Figure | None = None) -> Figure:
    """One objective against the run, or each pair of several, with the best runs marked."""
    found = study if isinstance(study, Best) else best(study)
    columns = {literal(name): values for name, values in found.tried.items()}
    pairs = list(combinations([("run", found.ids)] * (len(columns) == 1) + list(columns.items()), 2))
    figure, grid = panels(figure, len(pairs), 3, 3.6)
    leading = np.isin(found.ids, found["run_id"])
    for axes, ((across, x), (up, y)) in zip(grid, pairs, strict=True):
        for rows, label, marker, colour in (
            (~found.allowed, "not allowed", "X", GREY),
            (found.allowed & ~leading, "beaten", "o", BLUE),
            (leading, "best", "D", ORANGE),
        ):
            mark(
                axes,
                np.asarray(x[rows], dtype=np.float64),
                np.asarray(y[rows], dtype=np.float64),
                label,
                marker,
                colour,
            )
        axes.set(xlabel=across, ylabel=up)
    if len(columns) == 1:
        grid[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure)
    return figure


def plot_event(study: Study | EventProbability, *, figure: Figure | None = None) -> Figure:
    """The distribution of the event's margin, on a log scale that shows its tail."""
    found = study if isinstance(study, EventProbability) else event_probability(study)
    figure, (axes,) = panels(figure, 1, 1, 3.0)
    known = np.isfinite(found.margins)
    margins, weights = found.margins[known], found.weights[known]
    if known.any():
        width = np.ptp(margins) / _BINS or 1.0
        # One edge lies at zero, so that no bar is partly the event's.
        steps, bars = np.unique(np.floor(margins / width), return_inverse=True)
        heights = np.bincount(bars, weights)
        for rows, label, colour in ((steps < 0, "it does not happen", BLUE), (steps >= 0, "it happens", RED)):
            axes.bar(
                width * steps[rows], heights[rows], width, align="edge", color=colour, label=label, log=True
            )
        axes.set_ylim(bottom=max(min(heights.min(), found.estimate or 1), 1e-3 * found.estimate, 1e-12) / 2)
    axes.set(xlabel=f"margin of {literal(found.event)}", ylabel="probability")
    legend(figure)
    return figure


def plot_distributions(study: Study | Distributions, *, figure: Figure | None = None) -> Figure:
    """A histogram of each output, as the inputs follow their distributions."""
    found = study if isinstance(study, Distributions) else Distributions(study)
    figure, grid = panels(figure, len(found.outputs), 3, 2.6)
    for axes, (name, output) in zip(grid, found.outputs.items(), strict=True):
        _histogram(axes, output.values)
        axes.set_xlabel(literal(name))
    return figure


def plot_posterior(study: Study | Calibration, *, figure: Figure | None = None) -> Figure:
    """A corner plot: each input's posterior, and below those each pair's. Confounded inputs come first."""
    found = study if isinstance(study, Calibration) else calibrate(study)
    tied = [name for group in found.confounded for name in group]
    names = list(dict.fromkeys([*tied, *found.samples]))[:MOST_INPUTS]
    figure, grid = panels(figure, len(names) ** 2, len(names), min(3.0, 0.8 * WIDTH / len(names)))
    draws, options = {}, {}
    for name in names:
        if name in found.intervals:
            draws[name] = np.asarray(found.samples[name], dtype=np.float64)
        else:
            options[name], places = np.unique(found.samples[name].astype(str), return_inverse=True)
            draws[name] = places.astype(np.float64)
    for place, axes in enumerate(grid):
        up, across = (names[at] for at in divmod(place, len(names)))
        if names.index(across) > names.index(up):
            axes.remove()
            continue
        if up == across:
            _histogram(axes, draws[up])
        elif (both := np.isfinite(draws[across] + draws[up])).any():
            axes.hist2d(draws[across][both], draws[up][both], _BINS, cmap=_SHADES, rasterized=True)
        for name, axis in [(across, axes.xaxis)] + [(up, axes.yaxis)] * (up != across):
            axis.set_major_locator(MaxNLocator(3))
            if name in options:
                axis.set_ticks(range(len(options[name])), list(map(literal, options[name])))
        axes.set(xlabel=literal(across) * (up == names[-1]), ylabel=literal(up) * (across == names[0] != up))
    return figure


def plot_fit(study: Study | Calibration, *, figure: Figure | None = None) -> Figure:
    """The measurements, and what the posterior predicts for them."""
    found = study if isinstance(study, Calibration) else calibrate(study)
    figure, grid = panels(figure, len(found.fits), 3, 3.0)
    for axes, (name, (measured, median, low, high)) in zip(grid, found.fits.items(), strict=True):
        along = list(measured.at.items())
        if len(along) == 1 and isinstance(along[0][1].item(0), float):
            x = np.asarray(along[0][1], dtype=np.float64)
            order = np.argsort(x)
            axes.plot(x[order], median[order], color=BLUE)
            axes.fill_between(
                x[order], low[order], high[order], color=BLUE, alpha=0.3, label="95% of the fits"
            )
            axes.set_xlabel(literal(along[0][0]))
        else:
            x = np.arange(1, len(median) + 1, dtype=np.float64)
            axes.vlines(x, low, high, color=BLUE, alpha=0.5, linewidth=6, label="95% of the fits")
            axes.set(xlabel="measurement", xlim=(0, len(x) + 1))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.errorbar(
            x, measured.value, 2 * measured.std, fmt=".", color=INK, linewidth=0.8, label="measured ± 2 std"
        )
        axes.set_ylabel(literal(name))
    legend(figure)
    return figure


def pictures(found: Told) -> dict[str, Callable[..., Figure]]:
    """By title, the plots that show an answer."""
    if isinstance(found, Best):
        return {"The runs, and the best of them": plot_best}
    if isinstance(found, EventProbability):
        return {"How near the event comes": plot_event}
    if isinstance(found, Calibration):
        return {"The fit to the measurements": plot_fit, "The posterior of the inputs": plot_posterior}
    return {"Distributions": plot_distributions}


def _histogram(axes: Axes, values: Array) -> None:
    known = values[np.isfinite(values)]
    distinct = np.ptp(known) > _BINS * np.spacing(abs(known).max()) if len(known) else False
    axes.hist(known, _BINS if distinct else 1, color=BLUE)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
