"""The report's plots as matplotlib functions.

Each takes a campaign or a model, and returns a figure: a new one of pyplot's, unless `figure` is given.
"""

from doe_engine.errors import missing_extra

try:
    import matplotlib  # noqa: F401
except ImportError:
    raise missing_extra("matplotlib", "report") from None

from doe_engine.analysis.plots.accuracy import plot_error, plot_validation
from doe_engine.analysis.plots.answers import (
    plot_best,
    plot_distributions,
    plot_event,
    plot_fit,
    plot_posterior,
)
from doe_engine.analysis.plots.failures import plot_failures
from doe_engine.analysis.plots.fields import plot_field, plot_held_out
from doe_engine.analysis.plots.outputs import plot_new_runs, plot_outputs
from doe_engine.analysis.plots.sensitivity import plot_sensitivity
from doe_engine.analysis.plots.surface import plot_map, plot_slices
from doe_engine.analysis.plots.trust import plot_trust

__all__ = [
    "plot_best",
    "plot_distributions",
    "plot_error",
    "plot_event",
    "plot_failures",
    "plot_field",
    "plot_fit",
    "plot_held_out",
    "plot_map",
    "plot_new_runs",
    "plot_outputs",
    "plot_posterior",
    "plot_sensitivity",
    "plot_slices",
    "plot_trust",
    "plot_validation",
]
