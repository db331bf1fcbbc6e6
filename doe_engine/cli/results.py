"""The commands that only read: status, predict, export, report and plugins."""

from __future__ import annotations

import io
import json
import sys
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click

from doe_engine.cli.common import (
    PATH,
    decimal_option,
    open_store,
    pairs_of,
    rename_option,
    store_argument,
    store_path,
)
from doe_engine.cli.summary import summary
from doe_engine.errors import DoeError

if TYPE_CHECKING:
    from doe_engine.plugin.hooks import Plugin
    from doe_engine.spec.axes import Axes


@click.command()
@store_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(store: Path, as_json: bool) -> None:
    """Show runs, failures, cost spent and estimated error."""
    from doe_engine.store.status import read_status

    path = store_path(store)
    found = read_status(path)
    click.echo(json.dumps(vars(found)) if as_json else summary(found, path))


@click.command()
@store_argument
@click.argument("points", type=PATH)
@rename_option
@decimal_option
@click.option(
    "--output",
    "outputs",
    multiple=True,
    metavar="NAME",
    help="Predict only this output or expression. It may be repeated.",
)
@click.option("--long", is_flag=True, help="Give a row for each entry of a curve or a field.")
def predict(
    store: Path,
    points: Path,
    rename: dict[str, str],
    decimal: str | None,
    outputs: tuple[str, ...],
    long: bool,
) -> None:
    """Print the points of a CSV file with their predictions.

    Each learnt output and each formula adds the columns <output> and <output>_std, and a curve adds them for
    each entry. Where the file has that output, its values are kept as <output>_measured. STORE may be a saved
    model.
    """
    from doe_engine.loop.model import Model
    from doe_engine.spec.csv_reader import read_points

    is_saved = store.suffix.lower() == ".npz" or zipfile.is_zipfile(store)
    model = Model.load(store) if is_saved else open_store(store).model
    space = model.settings.space
    table = read_points(points, space, rename, decimal, list(model.settings.noises))
    columns = {name: table[name] for name in space.names}
    for rule, rows in space.breaches(space.values(table)).items():
        click.echo(
            f"{rows.sum()} of the {len(rows)} points break {rule}. "
            "The model extrapolates there. Check their units.",
            err=True,
        )
    axes: dict[str, Axes] = {}
    for name in map(model.output_name, outputs) if outputs else model.settings.outputs:
        if outputs or name in model.outputs:
            columns[name], columns[f"{name}_std"] = model.predict(table, name)
            axes |= dict.fromkeys((name, f"{name}_std"), model.axes(name)) if model.axes(name) else {}
        if name in table:
            title = f"{name}_measured"
            while title in (*space.names, *model.settings.outputs):
                title += "_"
            columns[title] = table[name]
    if long and axes:
        columns, axes = _lengthened(columns, axes), {}
    _write_table(columns, axes)


def _lengthened(columns: Mapping[str, Any], axes: Mapping[str, Axes]) -> dict[str, Any]:
    """With a row for each point and entry, and a column for the point's number and for each axis."""
    import numpy as np

    (first, own), *others = axes.items()
    if differing := [name for name, theirs in others if list(theirs) != list(own)]:
        raise DoeError(f"{first!r} and {differing[0]!r} have different axes. Choose with --output.")
    point, *places = np.indices(columns[first].shape).reshape(len(own) + 1, -1)
    title = "point"
    while title in (*columns, *own):
        title += "_"
    labels = {name: axis.labels[at] for (name, axis), at in zip(own.items(), places, strict=True)}
    cells = {name: np.ravel(each) if name in axes else each[point] for name, each in columns.items()}
    return {title: point, **labels, **cells}


@click.command()
@store_argument
def export(store: Path) -> None:
    """Print every run as CSV."""
    runs = open_store(store).runs
    _write_table(runs, runs.axes)


@click.command()
@store_argument
@click.option(
    "--output", "-o", type=PATH, default="report.html", show_default=True, help="The file to write."
)
@click.option(
    "--at",
    metavar="INPUT=VALUE",
    multiple=True,
    callback=pairs_of("an input and its value, as in mach=0.7"),
    help="Pass the slices and maps through this value, and start the profiler there.",
)
@click.option("--validate", "runs", type=PATH, metavar="RUNS.csv", help="Also test the model on these runs.")
@rename_option
@decimal_option
def report(
    store: Path,
    output: Path,
    at: dict[str, str],
    runs: Path | None,
    rename: dict[str, str],
    decimal: str | None,
) -> None:
    """Write a report as one HTML page."""
    from doe_engine.analysis.report import write_report
    from doe_engine.spec.csv_reader import read_runs

    campaign, table = open_store(store), None
    if runs:
        read = read_runs(runs, campaign.settings, rename=rename, decimal=decimal)
        table = read.columns | {"run_source": read.sources}
    write_report(campaign, output, at=at, validate=table)
    click.echo(f"Wrote {output}.")


@click.command()
def plugins() -> None:
    """List the installed plugins with their options."""
    from doe_engine.plugin.registry import Registry

    registry, page = Registry(), click.HelpFormatter()
    groups: dict[str, Mapping[str, type[Plugin]]] = {
        "Surrogates": registry.surrogates,
        "Models of curves and fields": registry.fields,
        "Criteria": registry.criteria,
    }
    for title, known in groups.items():
        with page.section(title):
            page.write_dl([row for name in sorted(known) for row in _plugin_rows(known[name])])
    click.echo(page.getvalue(), nl=False)


def _plugin_rows(kind: type[Plugin]) -> Iterator[tuple[str, str]]:
    yield kind.name, (kind.__doc__ or "").strip().partition("\n")[0]
    for name, field in kind.model_fields.items():
        forms = [field.annotation, *get_args(field.annotation)]
        choices = [str(value) for form in forms if get_origin(form) is Literal for value in get_args(form)]
        default = field.get_default(call_default_factory=True)
        notes = [f"choices: {', '.join(choices)}"] if choices else []
        notes.append("required" if field.is_required() else f"default: {json.dumps(default, default=str)}")
        yield f"  {name}", f"{' '.join((field.description or '').split())} [{'; '.join(notes)}]".strip()


def _write_table(columns: Mapping[str, Any], axes: Mapping[str, Axes] | None = None) -> None:
    from doe_engine.spec.csv_writer import write_csv

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    write_csv(columns, sys.stdout, axes)
    sys.stdout.flush()  # So that a full disk is reported here.
