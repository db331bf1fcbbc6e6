"""What is drawn on a slice of the domain: fields, runs, fronts, and where the slice lies."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from doe_engine.analysis.plots.canvas import GREY, INK, ORANGE, RED, label_inputs, literal, mark
from doe_engine.analysis.slicing import Slice
from doe_engine.design.problem import Mask
from doe_engine.errors import DoeError
from doe_engine.loop.model import Model
from doe_engine.plugin.derived import findings
from doe_engine.plugin.protocols import TARGET, Array
from doe_engine.spec.inputs import Choices
from doe_engine.spec.space import Space

LINE_STEPS, PLANE_STEPS = 400, 120
MANY_RUNS = 1000
"""Beyond this each point is dear to predict, so maps are coarser."""
FRONT = "#e0218a"
FORBIDDEN = "#e4e7eb"
CHEAP_STYLES = (("^", GREY), ("s", "#8250df"), ("D", "#1a7f37"), ("v", "#9a6700"))
MOST_HELD = 12
CONTOURS = 7
FAILING = "runs likely to fail"


class RunGroup(NamedTuple):
    """Runs that are drawn alike."""

    label: str
    marker: str
    colour: str
    values: Array
    """Shape (m, inputs)."""
    results: Array
    """NaN for the runs that failed or are pending."""


def run_groups(model: Model, output: str, sources: Iterable[int]) -> list[RunGroup]:
    """The runs within the bounds: the results of these sources, then the target's failed and pending runs."""
    history = model.history
    results = model.results(output)
    inside = np.all(abs(history.X - 0.5) <= 0.5 + 1e-9, axis=1)
    given, of_target = np.isfinite(results).any(axis=tuple(range(1, results.ndim))), history.sources == TARGET

    def group(label: str, style: tuple[str, str], rows: Mask) -> RunGroup:
        rows = rows & inside
        return RunGroup(label, *style, model.space.decode(history.X[rows]), results[rows])

    def of_source(source: int) -> RunGroup:
        label = f"run of {literal(model.sources[source])}" if len(model.sources) > 1 else "run"
        style = ("o", INK) if source == TARGET else CHEAP_STYLES[(source - 1) % len(CHEAP_STYLES)]
        return group(label, style, given & (history.sources == source))

    return [
        *map(of_source, sorted(sources, reverse=True)),  # The target's are drawn last, on top.
        group("failed run", ("X", RED), of_target & ~given & ~history.pending),
        group("pending run", ("P", ORANGE), of_target & history.pending),
    ]


def plane_through(model: Model, point: Array, names: Sequence[str]) -> Slice:
    if len(names) != 2 or names[0] == names[1]:
        raise DoeError(f"A map needs two different inputs, not {list(names)}. For one, use plot_slices.")
    steps = PLANE_STEPS if len(model.history.ids) <= MANY_RUNS else PLANE_STEPS // 2
    return Slice.through(model.space, point, names, steps)


def paint(axes: Axes, plane: Slice, field: Array, **style: Any) -> QuadMesh:
    """Colour a plane by a field, and leave grey what the constraints forbid."""
    axes.set_facecolor(FORBIDDEN)
    mesh = axes.pcolormesh(*plane.ticks, plane.shaped(field), shading="nearest", rasterized=True, **style)
    label_inputs(axes, plane.space, plane.names)
    return mesh


def draw_contours(axes: Axes, plane: Slice, field: Array, scale: str) -> None:
    """Labelled lines of equal value at round numbers. Between a choice's options there is nothing to draw."""
    grid = np.ma.masked_invalid(plane.shaped(field))
    ordered = not any(isinstance(plane.space.inputs[name], Choices) for name in plane.names)
    if not (ordered and grid.count() and min(grid.shape) > 1 and grid.min() < grid.max()):
        return
    levels = np.asarray(MaxNLocator(CONTOURS).tick_values(grid.min(), grid.max()))
    if scale == "log" and grid.max() > 10 * grid.min():
        levels = np.unique(
            [float(f"{level:.1g}") for level in np.geomspace(grid.min(), grid.max(), CONTOURS + 2)]
        )
    lines = axes.contour(
        *plane.ticks, grid, levels=levels, colors="white", linewidths=0.7, linestyles="solid"
    )
    for label in axes.clabel(lines, fmt="%g", fontsize="small", colors=INK, inline=False):
        label.set_bbox({"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1})


def draw_failing(axes: Axes, cut: Slice, model: Model, output: str) -> None:
    """Shade where a run is likelier to fail than not, since no run bears the prediction out there."""
    chance = cut.shaped(model.chance(cut.table, output))
    if not np.any(chance < 0.5) or min(chance.shape) < 2:
        return
    places = list(cut.ticks)
    for at, name in enumerate(cut.names):
        if cut.space.inputs[name].count == len(ticks := places[at]):
            # Each of a few values is shaded over its whole cell, as it is painted.
            middles = (ticks[:-1] + ticks[1:]) / 2
            places[at] = np.hstack(
                [2 * ticks[0] - middles[0], middles.repeat(2), 2 * ticks[-1] - middles[-1]]
            )
            chance = chance.repeat(2, axis=-1 - at)
    style: dict[str, Any] = {"facecolor": "none", "edgecolor": RED, "linewidth": 0}
    if chance.ndim == 2:
        axes.contourf(*places, chance, levels=[0, 0.5], hatches=["//"]).set(**style)
    else:
        axes.fill_between(
            places[0], 0, 1, where=chance < 0.5, transform=axes.get_xaxis_transform(), hatch="//", **style
        )
    axes.fill([], [], hatch="//", label=FAILING, **style)


def draw_runs(axes: Axes, plane: Slice, groups: Iterable[RunGroup]) -> None:
    """Project runs on a plane."""
    across, up = (plane.space.names.index(name) for name in plane.names)
    for runs in groups:
        mark(axes, runs.values[:, across], runs.values[:, up], runs.label, runs.marker, runs.colour)


def draw_fronts(axes: Axes, cut: Slice, model: Model, output: str) -> None:
    """The middle of each front, where a line or a plane crosses it."""
    style: dict[str, Any] = {"linewidths": 1.3, "linestyles": "dashed", "colors": FRONT}
    for front in findings(model.posterior(output)).fronts:
        level = cut.shaped(front.level(cut.cube))
        if not (np.any(level < 0) and np.any(level > 0)):
            continue
        if level.ndim == 2:
            axes.contour(*cut.ticks, level, levels=[0], **style)
        else:
            (ticks,) = cut.ticks
            middles = ((ticks[:-1] + ticks[1:]) / 2)[np.abs(np.diff(np.sign(level))) > 0]
            axes.vlines(middles, 0, 1, transform=axes.get_xaxis_transform(), **style)
        axes.plot([], [], color=FRONT, linestyle="--", label="front")


def note_held(figure: Figure, space: Space, point: Array, free: Sequence[str]) -> None:
    """Say where the inputs that are not `free` are held."""
    held = [
        f"{literal(name)} = {format(value, '.4g') if isinstance(value, float) else literal(value)}"
        + f" {literal(space.inputs[name].unit or '')}".rstrip()
        for name, value in space.point(point).items()
        if name in space.varying and name not in free
    ]
    if held:
        more = f" and {len(held) - MOST_HELD} more" if len(held) > MOST_HELD else ""
        figure.suptitle(textwrap.fill(f"At {', '.join(held[:MOST_HELD])}{more}", 120), fontsize="medium")
