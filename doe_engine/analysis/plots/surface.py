"""Plots of the prediction and its uncertainty."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doe_engine.analysis.plots import layers
from doe_engine.analysis.plots.canvas import (
    BLUE,
    label_inputs,
    legend,
    mark,
    output_label,
    panels,
    space_log_ticks,
)
from doe_engine.analysis.slicing import Slice, anchor, checked, strongest
from doe_engine.analysis.study import Study, model_of
from doe_engine.analysis.verdict import Z95
from doe_engine.loop.model import Model
from doe_engine.plugin.protocols import TARGET

MOST_SLICES = 12


def plot_map(
    study: Study,
    output: str | None = None,
    *,
    inputs: Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """The prediction and its standard deviation over two inputs, with the runs, fronts and failures.

    By default `inputs` are the two that matter most. `at` holds others at given values.
    """
    model = model_of(study)
    space, output = model.space, model.number_name(output)
    point = anchor(model, output, at)
    plane = layers.plane_through(model, point, _chosen(model, output, inputs, 2))
    mean, std = model.predict(plane.table, output)
    figure, (left, right) = panels(figure, 2, 2, 3.9)
    scale, name = model.settings.outputs[output].scale, output_label(model, output)
    doubt, title = (std, "standard deviation") if scale == "linear" else (std / mean, "relative deviation")
    space_log_ticks(figure.colorbar(layers.paint(left, plane, mean, cmap="viridis", norm=scale)).ax.yaxis)
    layers.draw_contours(left, plane, mean, scale)
    figure.colorbar(layers.paint(right, plane, doubt, cmap="Blues", vmin=0))
    left.set_title(f"predicted {name}", fontsize="medium")
    right.set_title(title, fontsize="medium")
    for axes, sources in ((left, [TARGET]), (right, range(len(model.sources)))):
        layers.draw_fronts(axes, plane, model, output)
        layers.draw_failing(axes, plane, model, output)
        layers.draw_runs(axes, plane, layers.run_groups(model, output, sources))
    layers.note_held(figure, space, point, plane.names)
    legend(figure)
    return figure


def plot_slices(
    study: Study,
    output: str | None = None,
    *,
    inputs: Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """The prediction and its 95% interval along each input in turn, with the fronts that it crosses.

    By default `inputs` are the twelve that matter most. The runs are drawn where only one input varies,
    since otherwise they do not lie on the slice.
    """
    model = model_of(study)
    space, output = model.space, model.number_name(output)
    point, names = anchor(model, output, at), _chosen(model, output, inputs, MOST_SLICES)
    columns = math.ceil(len(names) / math.ceil(len(names) / 4))
    figure, grid = panels(figure, len(names), columns, 3.8 if len(names) == 1 else 2.4)
    for index, (axes, name) in enumerate(zip(grid, names, strict=True)):
        axes.sharey(grid[0])
        axes.set_yscale(model.settings.outputs[output].scale)
        if index % columns:
            axes.tick_params(which="both", labelleft=False)
        else:
            axes.set_ylabel(output_label(model, output))
        _draw_line(axes, Slice.through(space, point, [name], layers.LINE_STEPS), model, output)
    if len(space.varying) == 1:
        _draw_results(grid[0], model, output)
    else:
        layers.note_held(figure, space, point, names if len(names) == 1 else ())
    for axes in grid:
        space_log_ticks(axes.yaxis)
    legend(figure)
    return figure


def _chosen(model: Model, output: str, inputs: Sequence[str] | None, count: int) -> list[str]:
    if inputs:
        return checked(model.space, inputs)
    encode = model.settings.outputs[output].encode
    return strongest(model.space, lambda table: encode(model.predict(table, output).mean), count)


def _draw_line(axes: Axes, line: Slice, model: Model, output: str) -> None:
    (name,), (ticks,) = line.names, line.ticks
    if model.quantity(output).width == 1:
        low, mean, high = (line.shaped(model.quantile(line.table, p, output)) for p in (0.025, 0.5, 0.975))
    else:  # The quantiles of a formula of a curve would take thousands of drawn curves at each point.
        mean, std = map(line.shaped, model.predict(line.table, output))
        low, high = mean - Z95 * std, mean + Z95 * std
    band: dict[str, Any] = {"color": BLUE, "alpha": 0.2, "linewidth": 0, "label": "95% interval"}
    if line.space.inputs[name].count > 30:
        axes.plot(ticks, mean, color=BLUE, label="prediction")
        axes.fill_between(ticks, low, high, **band)
    else:
        width = 0.6 * (np.diff(ticks).min() if len(ticks) > 1 else 1)
        axes.hlines(mean, ticks - width / 2, ticks + width / 2, color=BLUE, label="prediction")
        axes.bar(ticks, high - low, width, low, **band)
    layers.draw_fronts(axes, line, model, output)
    layers.draw_failing(axes, line, model, output)
    label_inputs(axes, line.space, line.names)


def _draw_results(axes: Axes, model: Model, output: str) -> None:
    """The runs of a campaign with one input. Those that have no result stand on the axis."""
    column = model.space.names.index(model.space.varying[0])
    for runs in layers.run_groups(model, output, range(len(model.sources))):
        floor, _ = limits = axes.get_ylim()
        heights = np.nan_to_num(runs.results, nan=floor)
        mark(axes, runs.values[:, column], heights, runs.label, runs.marker, runs.colour)
        if np.isnan(runs.results).any():
            axes.set_ylim(limits)
