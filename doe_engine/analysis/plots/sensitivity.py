"""The plot of Sobol indices."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from doe_engine.analysis.plots.canvas import BLUE, INK, ORANGE, legend, literal, panels
from doe_engine.analysis.sensitivity import Sensitivity, sobol_indices
from doe_engine.analysis.study import Study

MOST_INPUTS = 20


def plot_sensitivity(
    study: Study | Sensitivity, output: str | None = None, *, figure: Figure | None = None
) -> Figure:
    """The Sobol indices of the inputs that matter most, with their intervals. They may be given ready."""
    indices = study if isinstance(study, Sensitivity) else sobol_indices(study, output)
    names = indices.ranking[:MOST_INPUTS]
    figure, (axes,) = panels(figure, 1, 1, 0.7 + 0.36 * len(names))
    rows = np.arange(len(names))
    for table, offset, colour, label in (
        (indices.first_order, -0.2, BLUE, "alone (first order)"),
        (indices.total, 0.2, ORANGE, "with interactions (total)"),
    ):
        estimate, low, high = np.transpose([table[name] for name in names])
        axes.barh(rows + offset, estimate, height=0.38, color=colour, label=label)
        axes.hlines(rows + offset, low, high, color=INK, linewidth=1.2, label="95% interval")
    axes.set_yticks(rows, [literal(name) for name in names])
    axes.set(xlabel=f"share of the variance of {literal(indices.output)}", ylim=(len(names) - 0.5, -0.5))
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(figure)
    return figure
