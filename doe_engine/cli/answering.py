"""The command that prints the answer to a campaign's goal."""

from __future__ import annotations

import json
from pathlib import Path

import click

from doe_engine.cli.common import open_study, store_argument


@click.command()
@store_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def answer(store: Path, as_json: bool) -> None:
    """Print the answer to the campaign's goal, with its uncertainty.

    That is the best run or the trade-off, the probability, or the calibrated inputs. Where the goal is to
    learn, it is each output's distribution. STORE may be a saved model.
    """
    from doe_engine.analysis import answers
    from doe_engine.analysis.study import model_of

    study = open_study(store)
    found = answers.answer(study)
    if as_json:
        # JSON has no NaN, which stands for an output that a run lacks.
        data = json.loads(json.dumps(found.as_json()), parse_constant=lambda _: None)
        click.echo(json.dumps({"goal": model_of(study).settings.goal.kind} | data))
    else:
        click.echo("\n".join(found.sentences))
