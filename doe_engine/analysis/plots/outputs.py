"""Plots of outputs against each other, and against runs that the model has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from doe_engine.analysis.plots.canvas import (
    BLUE,
    GREY,
    INK,
    MANY_MARKS,
    RED,
    legend,
    mark,
    output_label,
    panels,
    space_log_ticks,
)
from doe_engine.analysis.study import Study, model_of
from doe_engine.analysis.validation import Validation
from doe_engine.design.sampling import draw
from doe_engine.errors import DoeError, unknown
from doe_engine.loop.quantities import declaration
from doe_engine.plugin.protocols import TARGET

MOST_COMPARED = 4
"""Outputs, which make six pairs."""
_POINTS = 1500


def plot_outputs(
    study: Study, outputs: Sequence[str] | None = None, *, figure: Figure | None = None
) -> Figure:
    """Each pair of outputs against each other: the runs, among predictions from all over the domain.

    By default `outputs` are the first four that are one number.
    """
    model = model_of(study)
    numbers = [name for name in model.outputs if not model.axes(name)]
    names = [model.number_name(name) for name in outputs or numbers[:MOST_COMPARED]]
    if len(names) < 2:
        raise DoeError(f"Give at least two outputs to plot against each other, not {names}.")
    X = model.space.columns(model.space.decode(draw(model.space, _POINTS, np.random.default_rng(0))))
    # A prediction is no promise where a run would fail.
    works = np.min([model.chance(X, name) for name in names], axis=0) > 0.5
    predicted = {name: model.predict(X, name).mean[works] for name in names}
    results = {name: model.results(name)[model.history.sources == TARGET] for name in names}
    pairs = list(combinations(names, 2))
    figure, grid = panels(figure, len(pairs), 3, 4.2 if len(pairs) == 1 else 3.0)
    for axes, (x, y) in zip(grid, pairs, strict=True):
        axes.plot(
            predicted[x],
            predicted[y],
            ".",
            color=BLUE,
            alpha=0.25,
            markersize=4,
            label="prediction",
            rasterized=True,
        )
        mark(axes, results[x], results[y], "run", "o", INK)
        axes.set(xscale=declaration(model.settings, x).scale, xlabel=output_label(model, x))
        axes.set(yscale=declaration(model.settings, y).scale, ylabel=output_label(model, y))
        space_log_ticks(axes.xaxis, axes.yaxis)
    legend(figure)
    return figure


def plot_new_runs(
    study: Study, validation: Validation, output: str | None = None, *, figure: Figure | None = None
) -> Figure:
    """The results of a validation's runs against their predictions. A curve has a mark for each value."""
    model = model_of(study)
    if (output := model.output_name(output)) not in validation.comparisons:
        raise DoeError(unknown("validated output", output, validation.comparisons))
    found = validation.comparisons[output]
    actual, mean, low, high = (values[np.isfinite(found.actual + found.mean)] for values in found)
    figure, (axes,) = panels(figure, 1, 1, 3.8)
    scale, label = model.settings.outputs[output].scale, output_label(model, output)
    axes.set(xscale=scale, yscale=scale, xlabel=f"actual {label}", ylabel=f"predicted {label}")
    inside = (low <= actual) & (actual <= high)
    for rows, words, colour in ((inside, "within its 95% interval", BLUE), (~inside, "outside it", RED)):
        mark(axes, actual[rows], mean[rows], words, "o", colour)
    axes.plot(np.sort(actual), np.sort(actual), color=GREY, linewidth=1)
    # Fixing the limits first keeps one wide interval from squeezing the runs together.
    axes.set_ylim(axes.get_ylim())
    if len(actual) <= MANY_MARKS:
        axes.vlines(actual, low, high, color=BLUE, alpha=0.3)
    space_log_ticks(axes.xaxis, axes.yaxis)
    legend(figure)
    return figure
