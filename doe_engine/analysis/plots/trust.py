"""The plot of where each source is trusted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from doe_engine.analysis.plots import layers
from doe_engine.analysis.plots.canvas import label_inputs, legend, literal, panels
from doe_engine.analysis.slicing import Slice, anchor, checked, strongest
from doe_engine.analysis.study import Study, model_of
from doe_engine.plugin.protocols import TARGET

SHARE = "share in the prediction"


def plot_trust(
    study: Study,
    output: str | None = None,
    *,
    inputs: Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Each source's share in the prediction, over one or two inputs: by default those that move it most.

    The target's share is what no cheap source explains.
    """
    model = model_of(study)
    space, output = model.space, model.number_name(output)
    point = anchor(model, output, at)
    names = checked(space, inputs or ()) or strongest(
        space, lambda table: np.array([*model.trust(table, output).values()]), 2
    )
    titles = [f"trust in {literal(name)}" for name in model.sources]
    titles[TARGET] = f"left to {literal(model.sources[TARGET])}"
    if len(names) == 1:
        line = Slice.through(space, point, names, layers.LINE_STEPS)
        figure, (axes,) = panels(figure, 1, 1, 2.6)
        shares = [line.shaped(share) for share in model.trust(line.table, output).values()]
        axes.stackplot(*line.ticks, shares, labels=titles, step="mid", alpha=0.8)
        axes.set(ylabel=SHARE, ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        label_inputs(axes, space, names)
    else:
        plane = layers.plane_through(model, point, names)
        columns = 2 if len(titles) in (2, 4) else 3
        figure, grid = panels(figure, len(titles), columns, 7.5 / columns)
        for source, share in enumerate(model.trust(plane.table, output).values()):
            mesh = layers.paint(grid[source], plane, share, cmap="YlGnBu", vmin=0, vmax=1)
            grid[source].set_title(titles[source], fontsize="medium")
            layers.draw_runs(grid[source], plane, layers.run_groups(model, output, [source])[:1])
        figure.colorbar(mesh, ax=grid, format=PercentFormatter(1), label=SHARE)
    layers.note_held(figure, space, point, names)
    legend(figure)
    return figure
