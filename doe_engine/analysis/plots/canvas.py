"""Figures, axes and labels, as every plot sets them up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import Locator, MaxNLocator, NullFormatter

from doe_engine.loop.model import Model
from doe_engine.loop.quantities import declaration
from doe_engine.plugin.protocols import Array
from doe_engine.spec.inputs import Choices, Continuous, Integer
from doe_engine.spec.space import Space

WIDTH = 10.0  # inches
BLUE, ORANGE, RED, GREY, INK = "#2563a8", "#e07b00", "#d1242f", "#8c959f", "#1f2328"
MANY_MARKS = 500
"""More marks than this are drawn as an image, which keeps a vector file small."""
LABEL_CHARACTERS = 40
MOST_OPTIONS = 20
_LOG_LABEL = "{x:.6g}"
_DIGIT = 0.65  # A digit's width, over the font's size.
_SLACK = 1e-9  # A round number at an axis's end is on it, however that end was rounded.


def panels(figure: Figure | None, count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes in rows of the given height."""
    figure = pyplot.figure() if figure is None else figure
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure.set_size_inches(WIDTH, rows * height + 0.5)
    figure.set_layout_engine("constrained")
    grid = [figure.add_subplot(rows, columns, 1 + index) for index in range(count)]
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
        axes.use_sticky_edges = False
    return figure, grid


def literal(text: object) -> str:
    """A user's text as a label: short, on one line, and never read as a formula."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    short = line if len(line) <= LABEL_CHARACTERS else line[: LABEL_CHARACTERS - 1] + "…"
    return short.replace("$", r"\$")


def with_unit(name: str, unit: str | None) -> str:
    return f"{literal(name)} ({literal(unit)})" if unit else literal(name)


def output_label(model: Model, output: str) -> str:
    return with_unit(output, declaration(model.settings, output).unit)


def legend(figure: Figure) -> None:
    """One legend under all panels, with each label once."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)


def label_inputs(axes: Axes, space: Space, names: Sequence[str]) -> None:
    """Give the horizontal axis, and the vertical one if there is a second name, to these inputs."""
    for name, letter, axis in zip(names, "xy", (axes.xaxis, axes.yaxis), strict=False):
        kind = space.inputs[name]
        axis.set_label_text(with_unit(name, kind.unit))
        if isinstance(kind, Continuous):
            axes.set(**{f"{letter}scale": kind.scale, f"{letter}lim": kind.ends})
            axis.set_major_locator(_even_ticks(whole=isinstance(kind, Integer)))
            space_log_ticks(axis)
        elif isinstance(kind, Choices):
            shown = np.arange(0, kind.width, math.ceil(kind.width / MOST_OPTIONS))
            labels = [literal(kind.choices[position]) for position in shown]
            if letter == "x" and len("".join(labels)) > 20:
                axis.set_ticks(shown, labels, rotation=40, ha="right")
            else:
                axis.set_ticks(shown, labels)
            axes.set(**{f"{letter}lim": (-0.5, kind.width - 0.5)})


def space_log_ticks(*axes: Axis) -> None:
    """On each log axis, label as many round numbers as have room, however short or long it is."""
    for axis in axes:
        if axis.get_scale() == "log":
            axis.set_major_locator(_RoomyLogLocator())
            axis.set_major_formatter(_LOG_LABEL)
            axis.set_minor_formatter(NullFormatter())


class _RoomyLogLocator(Locator):
    """It chooses while the figure is drawn, as only then is the axis's length known."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        horizontal, box = axis.axis_name == "x", axis.axes.bbox
        em = FontProperties(size=rcParams["xtick.labelsize" if horizontal else "ytick.labelsize"]).get_size()
        length = (box.width if horizontal else box.height) * 72 / axis.axes.figure.dpi / em
        choices = _round_numbers(low, high)
        for ticks in choices:
            sizes = np.array([len(_LOG_LABEL.format(x=tick)) * _DIGIT if horizontal else 1 for tick in ticks])
            gaps = np.diff(np.log(ticks)) / np.log(high / low) * length
            if len(ticks) > 1 and np.all(gaps >= (sizes[1:] + sizes[:-1]) / 2 + 1):
                return ticks
        return choices[0][:1]


def _round_numbers(low: float, high: float) -> list[Array]:
    """Sets of them between two positive numbers, the best first."""

    def within(ticks: Array) -> Array:
        return ticks[(ticks >= low * (1 - _SLACK)) & (ticks <= high * (1 + _SLACK))]

    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    fine = np.outer(decades, (1, 2, 5)).ravel() if high >= 10 * low else _even_ticks().tick_values(low, high)
    fine, decades = within(np.asarray(fine)), within(decades)
    return [fine, *(ticks[::stride] for ticks in (decades, fine) for stride in range(1, len(ticks)))]


def _even_ticks(*, whole: bool = False) -> MaxNLocator:
    return MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=whole)


def mark(axes: Axes, x: Array, y: Array, label: str, marker: str, colour: str) -> None:
    """Draw runs, smaller the more there are."""
    if len(x):
        axes.scatter(
            x,
            y,
            s=np.clip(3000 / len(x), 2, 24),
            marker=marker,
            facecolors=colour,
            edgecolors="white",
            linewidths=0.6 if len(x) <= MANY_MARKS else 0,
            label=label,
            zorder=3,
            clip_on=False,
            rasterized=len(x) > MANY_MARKS,
        )
