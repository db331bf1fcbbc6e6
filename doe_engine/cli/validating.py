"""The command that tests a model on runs that it has not seen."""

from __future__ import annotations

import json
from pathlib import Path

import click

from doe_engine.cli.common import PATH, decimal_option, open_model, rename_option, store_argument


@click.command()
@store_argument
@click.argument("runs", type=PATH)
@rename_option
@decimal_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def validate(store: Path, runs: Path, rename: dict[str, str], decimal: str | None, as_json: bool) -> None:
    """Test the model on the runs of a CSV file, without adding them.

    STORE may be a saved model.
    """
    from doe_engine import analysis
    from doe_engine.spec.csv_reader import read_runs

    model = open_model(store)
    read = read_runs(runs, model.settings, rename=rename, decimal=decimal)
    found = analysis.validate(model, read.columns | {"run_source": read.sources})
    counts = {name: len(comparison.actual) for name, comparison in found.comparisons.items()}
    figures = {"error": found.error, "cover": found.cover, "estimated": found.estimated, "runs": counts}
    click.echo(json.dumps(figures | {"seen": found.seen}) if as_json else str(found))
    for name in found.comparisons:
        for suspect in model.suspects(name):
            click.echo(f"{name}: {suspect}", err=True)
