"""Plots of how accurate a model is."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from doe_engine.analysis.plots.canvas import (
    BLUE,
    GREY,
    MANY_MARKS,
    ORANGE,
    RED,
    legend,
    mark,
    output_label,
    panels,
    space_log_ticks,
)
from doe_engine.analysis.study import Study, model_of
from doe_engine.analysis.verdict import Z95, target_results
from doe_engine.errors import DoeError
from doe_engine.grades import percent
from doe_engine.loop.campaign import Campaign

FEWEST_TO_VALIDATE = 3


def plot_error(campaign: Campaign, *, figure: Figure | None = None) -> Figure:
    """The estimated error of the worst output against the cost spent: whenever runs were chosen, and now."""
    model, status = campaign.model, campaign.status
    errors = [model.error(name) for name in model.outputs if len(target_results(model, name))]
    if not errors:
        raise DoeError("The target has no result yet, so there is no error to plot.")
    held = sum(runs["pending"] * model.settings.sources[name].cost for name, runs in status.sources.items())
    now = [status.spent - held, max(errors)]
    curve = [*(point for point in status.curve if point[0] < now[0]), now]
    figure, (axes,) = panels(figure, 1, 1, 3.0)
    axes.semilogy(*np.transpose(curve), color=BLUE, marker=".", label="estimated error")
    if (stop := model.settings.stop) and model.settings.goal.kind == "learn":
        axes.axhline(stop.error, color=ORANGE, linestyle="--", label="goal")
        legend(figure)
    # Whole decades, so that at least two ticks are labelled.
    low, high = np.log10(axes.get_ylim())
    axes.set(xlabel="cost", ylabel="error over spread", ylim=(10 ** np.floor(low), 10 ** np.ceil(high)))
    axes.set_xlim(left=0)
    axes.yaxis.set_major_formatter(lambda share, _: percent(share))
    axes.tick_params(which="minor", labelleft=False)
    axes.grid(alpha=0.3)
    return figure


def plot_validation(study: Study, output: str | None = None, *, figure: Figure | None = None) -> Figure:
    """Each target run against its prediction from the others, and its miss in standard deviations."""
    model = model_of(study)
    output = model.number_name(output)
    ids, actual, mean, std = model.leave_one_out(output)
    if len(ids) < FEWEST_TO_VALIDATE:
        raise DoeError(
            f"Leaving one run out needs {FEWEST_TO_VALIDATE} results of {output!r}, not {len(ids)}."
        )
    figure, (parity, misses) = panels(figure, 2, 2, 3.8)
    scale, name = model.settings.outputs[output].scale, output_label(model, output)
    parity.set(xscale=scale, yscale=scale, xlabel=f"actual {name}", ylabel=f"predicted {name}")
    misses.set(xlabel="run", ylabel="miss in standard deviations")
    misses.xaxis.set_major_locator(MaxNLocator(integer=True))
    misses.axhspan(-Z95, Z95, color=BLUE, alpha=0.12, linewidth=0, label="95% interval")

    z = (actual - mean) / std
    inside = abs(z) <= Z95
    for rows, label, colour in ((inside, "run within it", BLUE), (~inside, "run outside it", RED)):
        mark(parity, actual[rows], mean[rows], label, "o", colour)
        mark(misses, ids[rows].astype(float), z[rows], label, "o", colour)
    ends = [min(actual.min(), mean.min()), max(actual.max(), mean.max())]
    parity.plot(ends, ends, color=GREY, linewidth=1)
    # Fixing the limits first keeps one wide interval from squeezing the runs together.
    parity.set_ylim(parity.get_ylim())
    bars = mean - Z95 * std, mean + Z95 * std
    parity.vlines(actual, *bars, color=BLUE, alpha=0.3, rasterized=len(ids) > MANY_MARKS)
    space_log_ticks(parity.xaxis, parity.yaxis)
    legend(figure)
    return figure
