"""The plot of where runs fail."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from doe_engine.analysis.plots import layers
from doe_engine.analysis.plots.canvas import RED, label_inputs, legend, mark, panels
from doe_engine.analysis.slicing import Slice, anchor, checked, strongest
from doe_engine.analysis.study import Study, model_of
from doe_engine.plugin.protocols import TARGET

SHADES = LinearSegmentedColormap.from_list("failing", ["white", "#f5b25e"])
"""Pale, so that the runs stand out."""
CHANCE = "chance that a run fails"


def plot_failures(
    study: Study,
    output: str | None = None,
    *,
    inputs: Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """The chance that a run gives no value of the output, over the one or two inputs that move it most."""
    model = model_of(study)
    space, output = model.space, model.output_name(output)
    point = anchor(model, output, at)
    names = checked(space, inputs or ()) or strongest(space, lambda table: model.chance(table, output), 2)
    figure, (axes,) = panels(figure, 1, 1, 3.8)
    groups = layers.run_groups(model, output, [TARGET])[:2]
    if len(names) == 1:
        line = Slice.through(space, point, names, layers.LINE_STEPS)
        axes.plot(*line.ticks, line.shaped(1 - model.chance(line.table, output)), color=RED)
        for failed, runs in enumerate(groups):
            places = runs.values[:, space.names.index(names[0])]
            mark(axes, places, np.full(len(places), float(failed)), runs.label, runs.marker, runs.colour)
        axes.set_ylabel(CHANCE)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        label_inputs(axes, space, names)
    else:
        plane = layers.plane_through(model, point, names)
        mesh = layers.paint(axes, plane, 1 - model.chance(plane.table, output), cmap=SHADES, vmin=0, vmax=1)
        figure.colorbar(mesh, format=PercentFormatter(1), label=CHANCE)
        layers.draw_runs(axes, plane, groups)
    layers.note_held(figure, space, point, names)
    legend(figure)
    return figure
