"""The report: one HTML page that needs no other file and no network."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from doe_engine.analysis import plots
from doe_engine.analysis.answers import answer
from doe_engine.analysis.plots.accuracy import FEWEST_TO_VALIDATE
from doe_engine.analysis.plots.answers import pictures
from doe_engine.analysis.plots.outputs import MOST_COMPARED
from doe_engine.analysis.profiler import profiler
from doe_engine.analysis.sensitivity import Sensitivity, sobol_indices
from doe_engine.analysis.slicing import anchor, checked
from doe_engine.analysis.validation import Validation, validate
from doe_engine.analysis.verdict import judge, target_results, varies
from doe_engine.errors import DoeError, missing_extra
from doe_engine.gp.threads import one_thread
from doe_engine.grades import percent
from doe_engine.loop.campaign import Campaign
from doe_engine.loop.explanation import Explanation
from doe_engine.loop.model import Model
from doe_engine.loop.runs import Runs
from doe_engine.spec.distributions import Distributed

try:
    import jinja2
    from matplotlib import style
    from matplotlib.figure import Figure
except ImportError:
    raise missing_extra("jinja2", "report") from None

MOST_SECTIONS = 12
"""Outputs that get plots, unless they are named. Every output gets its verdict."""
MOST_ROWS = 100
"""Of each table of failed or excluded runs."""
SCRIPTS = ("graph.js", "profiler.js")
"""The page's security policy names their hash, so no other script can run in it."""
# The browser sets the text, so it can be read in any script, and a user's own style is left out.
_STYLE: list[Any] = ["default", {"svg.fonttype": "none", "savefig.dpi": 150}]


@dataclass(frozen=True)
class Section:
    """What the page shows of one output."""

    explanation: Explanation
    sensitivity: Sensitivity | None
    images: dict[str, str]


def write_report(
    campaign: Campaign,
    path: str | os.PathLike[str],
    *,
    outputs: Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    validate: Any = None,
) -> None:
    """Write the page for the results so far. The store is only read, so the campaign may be running.

    `outputs` are those to plot, by default the first twelve. `at` gives inputs of the point that slices and
    maps pass through, and where the profiler starts. `validate` is a table of runs to test the model on.
    """
    path = Path(path)
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise DoeError(
            f"The report would replace {path}, which is no web page. Give a name that ends in .html."
        )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(percent=percent, number=_number)
    script = "".join(templates.get_template(name).render() for name in SCRIPTS)
    with one_thread():
        contents = _contents(campaign, outputs, at, validate)
    page = templates.get_template("report.html").render(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **contents,
    )
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise DoeError(f"Cannot write {path}: {error.strerror}. Give another path.") from None


def _answer(campaign: Campaign) -> dict[str, Any] | None:
    """In words and pictures. Learning has one only where an input is declared to be uncertain."""
    settings = campaign.settings
    if settings.goal.kind == "learn" and not any(
        isinstance(kind, Distributed) for kind in settings.space.inputs.values()
    ):
        return None
    try:
        found = answer(campaign)
    except DoeError as error:
        return {"sentences": ["There is no answer yet.", str(error)], "images": {}}
    images = {title: _image(plot, found) for title, plot in pictures(found).items()}
    return {"sentences": found.sentences, "images": images}


def _contents(
    campaign: Campaign, outputs: Sequence[str] | None, at: Mapping[str, Any] | None, table: Any
) -> dict[str, Any]:
    model, status, runs = campaign.model, campaign.status, campaign.runs
    checked(model.space, list(at or ()))
    validation = None if table is None else validate(model, table)
    plotted = [model.output_name(name) for name in outputs or model.outputs[:MOST_SECTIONS]]
    modelled = [name for name in plotted if len(target_results(model, name))]
    compared = [name for name in modelled if not model.axes(name) and varies(target_results(model, name))]
    failing = _failing(model, modelled)
    return {
        "title": model.settings.title or (campaign.store.stem if campaign.store else "Campaign"),
        "written": datetime.now().astimezone(),
        "settings": model.settings,
        "status": status,
        "answer": _answer(campaign),
        "verdicts": {name: judge(model, name, validation) for name in model.outputs},
        "error_curve": _image(plots.plot_error, campaign) if status.curve else None,
        "profiler": profiler(model, modelled, anchor(model, modelled[0], at), failing) if modelled else None,
        "sections": {name: _section(model, name, at, validation) for name in modelled},
        "unplotted": len(model.outputs) - len(plotted),
        "pairs": _image(plots.plot_outputs, model, compared[:MOST_COMPARED]) if len(compared) > 1 else None,
        "extremes": {
            name: _extremes(runs, model.settings.target, name) for name in plotted if name not in runs.axes
        },
        "troubles": _troubles(runs),
        "failing": failing and (failing, _image(partial(plots.plot_failures, at=at), model, failing)),
        "excluded": [
            _row(runs, row) for row in np.flatnonzero(runs["run_status"] == "excluded")[-MOST_ROWS:]
        ],
    }


def _section(
    model: Model, output: str, at: Mapping[str, Any] | None, validation: Validation | None
) -> Section:
    results, several_inputs = target_results(model, output), len(model.space.varying) > 1
    informative, number = len(results) >= FEWEST_TO_VALIDATE and varies(results), not model.axes(output)
    # A formula of a curve draws that curve at every point, and these two take tens of thousands.
    surveyed = number and several_inputs and model.quantity(output).width == 1
    sensitivity = sobol_indices(model, output) if informative and surveyed else None
    wanted: dict[str, tuple[Callable[..., Figure], object]] = {
        "field": (partial(plots.plot_field, at=at), not number),
        "held_out": (plots.plot_held_out, not number and informative),
        "validation": (plots.plot_validation, number and informative),
        "map": (partial(plots.plot_map, at=at), surveyed),
        "slices": (partial(plots.plot_slices, at=at), number),
        "trust": (partial(plots.plot_trust, at=at), number and len(model.sources) > 1),
    }
    images = {key: _image(plot, model, output) for key, (plot, shown) in wanted.items() if shown}
    if sensitivity:
        images["sensitivity"] = _image(plots.plot_sensitivity, sensitivity)
    if validation and output in validation.comparisons:
        images["new_runs"] = _image(plots.plot_new_runs, model, validation, output)
    return Section(model.explain(output), sensitivity, images)


def _image(plot: Callable[..., Figure], *arguments: object) -> str:
    """A plot as the address of an SVG image, in which nothing can run or touch the page."""
    stream = io.BytesIO()
    with style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        plot(*arguments, figure=Figure()).savefig(stream, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}"


def _extremes(runs: Runs, target: str, output: str) -> dict[str, dict[str, Any]]:
    """The target's runs with the lowest and the highest result."""
    results = np.where((runs["run_source"] == target) & (runs["run_status"] == "done"), runs[output], np.nan)
    if np.isnan(results).all():
        return {}
    return {"Lowest": _row(runs, np.nanargmin(results)), "Highest": _row(runs, np.nanargmax(results))}


def _failing(model: Model, outputs: Sequence[str]) -> str | None:
    """The output that fewest runs gave, if there are places where a run is unlikely to give it."""
    if not outputs:
        return None
    scarcest = min(outputs, key=lambda name: len(target_results(model, name)))
    places = model.space.columns(model.space.decode(model.history.X))
    return scarcest if np.any(model.chance(places, scarcest) < 0.5) else None


def _troubles(runs: Runs) -> dict[str, Any]:
    """The runs that failed, and those that gave a reason for a missing output."""
    status, reasons = runs["run_status"], runs["run_reason"]
    rows = np.flatnonzero((status == "failed") | ((status == "done") & (reasons != "")))
    return {
        "count": len(rows),
        "reasons": Counter(reasons[rows]).most_common(MOST_ROWS),
        "latest": [_row(runs, row) for row in rows[-MOST_ROWS:]],
    }


def _row(runs: Runs, row: Any) -> dict[str, Any]:
    return {name: column.item(row) for name, column in runs.items() if name not in runs.axes}


def _number(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
