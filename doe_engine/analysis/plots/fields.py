"""Plots of outputs with axes: curves, members and fields."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from doe_engine.analysis.plots import layers
from doe_engine.analysis.plots.accuracy import FEWEST_TO_VALIDATE
from doe_engine.analysis.plots.canvas import (
    BLUE,
    GREY,
    INK,
    MANY_MARKS,
    MOST_OPTIONS,
    legend,
    literal,
    output_label,
    panels,
    space_log_ticks,
)
from doe_engine.analysis.slicing import anchor
from doe_engine.analysis.study import Study, model_of
from doe_engine.analysis.verdict import Z95
from doe_engine.errors import DoeError
from doe_engine.loop.model import Model
from doe_engine.loop.quantities import declaration
from doe_engine.plugin.fields import defined_mean
from doe_engine.plugin.protocols import Array
from doe_engine.spec.axes import Axis

MOST_RUNS = 60
"""Drawn behind a prediction. More would hide each other."""


def plot_field(
    study: Study,
    output: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """The prediction at one point, with its uncertainty. A curve or members are drawn among the runs.

    `at` gives inputs; the others are near their middle. Any axis after the second is held at its middle.
    """
    model, output = _with_axes(study, output)
    point = anchor(model, output, at)
    (mean,), (std,) = model.predict(model.space.columns(point[None]), output)
    if mean.ndim == 1:
        figure, (axes,) = panels(figure, 1, 1, 3.8)
        _draw_runs(axes, model, output)
        _draw_band(axes, model, output, mean, std)
    else:
        figure = _maps(
            figure,
            model,
            output,
            {f"predicted {output_label(model, output)}": mean},
            "standard deviation",
            std,
        )
    layers.note_held(figure, model.space, point, ())
    legend(figure)
    return figure


def plot_held_out(study: Study, output: str | None = None, *, figure: Figure | None = None) -> Figure:
    """Whole runs beside their prediction from the others: the worst one, and for a curve a typical one."""
    model, output = _with_axes(study, output)
    ids, actual, mean, std = model.leave_one_out(output)
    if len(ids) < FEWEST_TO_VALIDATE:
        raise DoeError(
            f"Leaving one run out needs {FEWEST_TO_VALIDATE} results of {output!r}, not {len(ids)}."
        )
    ranking = np.argsort(defined_mean(np.square(actual - mean).reshape(len(ids), -1), axis=1))
    typical, worst = ranking[len(ids) // 2], ranking[-1]
    if actual.ndim > 2:
        shown = {f"run {ids[worst]}, the worst": actual[worst], "predicted from the others": mean[worst]}
        return _maps(figure, model, output, shown, "size of the miss", abs(actual - mean)[worst])
    figure, grid = panels(figure, 2, 2, 3.4)
    for axes, row, word in zip(grid, (typical, worst), ("a typical one", "the worst"), strict=True):
        places = _draw_band(axes, model, output, mean[row], std[row])
        style = "--" if _axes(model, output)[0].ordered else "x"
        axes.plot(places, actual[row], style, color=INK, label="run", rasterized=len(places) > MANY_MARKS)
        axes.set_title(f"run {ids[row]}, {word}", fontsize="medium")
    legend(figure)
    return figure


def _with_axes(study: Study, output: str | None) -> tuple[Model, str]:
    model = model_of(study)
    if not model.axes(name := model.output_name(output)):
        raise DoeError(f"{name!r} is one number. Draw it with plot_slices, plot_map or plot_validation.")
    return model, name


def _axes(model: Model, output: str) -> list[Axis]:
    return list(model.axes(output).values())


def _places(axis: Axis) -> Array:
    return axis.labels if axis.ordered else np.arange(len(axis), dtype=np.float64)


def _label(axes: Axes, model: Model, output: str) -> None:
    for (name, axis), side in zip(model.axes(output).items(), (axes.xaxis, axes.yaxis), strict=False):
        side.set_label_text(literal(name))
        if axis.logarithmic:
            axes.set(**{f"{side.axis_name}scale": "log"})  # type: ignore[attr-defined]
        elif axis.labels.dtype == object and len(axis) <= MOST_OPTIONS:
            side.set_ticks(_places(axis), [literal(label) for label in axis.labels], rotation=40, ha="right")
        elif not axis.ordered:
            side.set_major_locator(MaxNLocator(integer=True))
    space_log_ticks(axes.xaxis, axes.yaxis)


def _draw_runs(axes: Axes, model: Model, output: str) -> None:
    (axis,), declared = _axes(model, output), declaration(model.settings, output)
    results = declared.decode(model.quantity(output).runs.Y[-MOST_RUNS:])
    places = np.broadcast_to(_places(axis), results.shape)
    style: dict[str, Any] = {"color": GREY, "alpha": 0.5, "label": "runs", "rasterized": True}
    if axis.ordered:
        axes.add_collection(
            LineCollection(list(np.stack([places, results], axis=-1)), linewidths=0.6, **style)
        )
    else:
        axes.plot(places.ravel(), results.ravel(), ".", markersize=2, **style)


def _draw_band(axes: Axes, model: Model, output: str, mean: Array, std: Array) -> Array:
    (axis,), declared = _axes(model, output), declaration(model.settings, output)
    places, many = _places(axis), len(axis) > MANY_MARKS
    ends = mean + Z95 * np.array([-std, std])
    if declared.scale == "log":
        ends = mean * np.exp(Z95 * np.array([-1, 1])[:, None] * np.log1p(std / mean))
    band = axes.fill_between if axis.ordered else axes.vlines
    band(
        places,
        *ends,
        color=BLUE,
        alpha=0.25,
        linewidth=0 if axis.ordered else 3,
        label="95% interval",
        rasterized=many,
    )
    axes.plot(places, mean, "-" if axis.ordered else ".", color=BLUE, label="prediction", rasterized=many)
    axes.set(yscale=declared.scale, ylabel=output_label(model, output))
    _label(axes, model, output)
    return places


def _maps(
    figure: Figure | None, model: Model, output: str, fields: dict[str, Array], title: str, doubt: Array
) -> Figure:
    """Fields on one colour scale, and then a measure of doubt on its own."""
    figure, grid = panels(figure, len(fields) + 1, 3, 3.4)
    first, second, *others = _axes(model, output)
    plane: Any = (..., *(len(axis) // 2 for axis in others))
    known = [field[plane][np.isfinite(field[plane])] for field in fields.values()]
    low, high = (
        float(end(np.concatenate(known), initial=start))
        for end, start in ((np.min, np.inf), (np.max, -np.inf))
    )
    shared: dict[str, Any] = {"cmap": "viridis", "norm": declaration(model.settings, output).scale}
    shared |= {"vmin": low, "vmax": high} if low < high else {}
    for axes, (name, field) in zip(grid, (fields | {title: doubt}).items(), strict=True):
        colours: dict[str, Any] = {"cmap": "Blues", "vmin": 0} if field is doubt else shared
        figure.colorbar(
            axes.pcolormesh(_places(first), _places(second), field[plane].T, rasterized=True, **colours)
        )
        axes.set_title(name, fontsize="medium")
        _label(axes, model, output)
    return figure
