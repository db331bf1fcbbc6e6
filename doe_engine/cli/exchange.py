"""The commands by which other programs bring runs in: import, queue, ask and tell."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from doe_engine.cli.common import (
    PATH,
    decimal_option,
    file_argument,
    open_or_declare,
    open_store,
    rename_option,
    store_argument,
)
from doe_engine.errors import DoeError, unknown

if TYPE_CHECKING:
    from doe_engine.loop.campaign import Campaign

ACTIONS = ("outputs", "fail", "cancel", "retry", "exclude", "include")
MESSAGE_KEYS = ("id", *ACTIONS, "reason", "cost", "seconds", "source", "inputs")
MAX_MESSAGE_CHARACTERS = 50_000_000
EXAMPLE = '{"id": 3, "outputs": {"lift": 0.42}}'


@click.command("import")
@file_argument
@click.argument("runs", type=PATH)
@click.option("--source", metavar="NAME", help="The source of every row.  [default: the target]")
@click.option("--source-column", metavar="COLUMN", help="The column that names each row's source.")
@rename_option
@decimal_option
def import_runs(
    file: Path,
    runs: Path,
    source: str | None,
    source_column: str | None,
    rename: dict[str, str],
    decimal: str | None,
) -> None:
    """Add existing runs from a CSV file, free of budget.

    Runs that the campaign already has are not added again. A bad cell stops the import before it adds any.
    """
    from doe_engine.spec.csv_reader import read_runs

    campaign = open_or_declare(file)
    read = read_runs(runs, campaign.settings, source, source_column, rename, decimal)
    added = campaign.add(read.columns, source=read.sources, reasons=read.reasons)
    repeats = len(read.sources) - added
    known = f" {repeats} more {'was' if repeats == 1 else 'were'} there already." if repeats else ""
    click.echo(f"Added {added} {'run' if added == 1 else 'runs'}.{known}")


@click.command()
@file_argument
@click.argument("points", type=PATH)
@click.option("--source", metavar="NAME", help="The source to run them.  [default: the target]")
@rename_option
@decimal_option
def queue(file: Path, points: Path, source: str | None, rename: dict[str, str], decimal: str | None) -> None:
    """Make the points of a CSV file the next trials.

    They are charged when `doe run` or `doe ask` takes them.
    """
    from doe_engine.spec.csv_reader import read_points

    campaign = open_or_declare(file)
    waiting = {trial.id for trial in campaign.queued}
    settings = campaign.settings
    taken = settings.taken[settings.source_index(settings.target if source is None else source)]
    trials = campaign.queue(read_points(points, settings.space, rename, decimal, taken=taken), source)
    repeats = sum(trial.id in waiting for trial in trials)
    click.echo(
        f"Queued {len(trials) - repeats} points."
        + (f" {repeats} more were waiting already." if repeats else "")
    )


@click.command()
@store_argument
@click.option(
    "-n", "--count", type=click.IntRange(0), default=1, show_default=True, help="The most trials to give."
)
@click.option("--source", "sources", metavar="NAME", multiple=True, help="Choose only among these sources.")
@click.option("--pending", is_flag=True, help="List the trials that await a result, and choose no new one.")
def ask(store: Path, count: int, sources: tuple[str, ...], pending: bool) -> None:
    """Print the next trials as JSON.

    With no trial, "done" says whether the campaign has finished or only waits, and "reason" says why.
    """
    campaign = open_or_declare(store)
    trials = campaign.pending if pending else campaign.ask(count, sources or None)
    done, reason = (False, None) if trials else (campaign.done, campaign.reason)
    click.echo(json.dumps({"trials": [vars(trial) for trial in trials], "done": done, "reason": reason}))


# An unknown option is taken as an argument, so that a result may be negative.
@click.command(context_settings={"ignore_unknown_options": True})
@store_argument
@click.argument("trial", metavar="[ID]", type=int, required=False)
@click.argument("result", required=False)
@click.option(
    "--fail", metavar="REASON", help="The run failed. It stays charged, and later runs avoid the place."
)
@click.option("--cancel", is_flag=True, help="The run was not made. It is refunded.")
@click.option("--retry", is_flag=True, help="Make a failed trial pending again.")
@click.option("--exclude", is_flag=True, help="Learn nothing from the run. It stays on record, and charged.")
@click.option("--include", is_flag=True, help="Learn from an excluded run again.")
@click.option("--reason", metavar="TEXT", help="Why the run is excluded, or why an output is missing.")
@click.option("--cost", type=float, help="What the run cost, if not its source's usual cost.")
@click.option("--seconds", type=float, help="How long the run took.")
def tell(store: Path, trial: int | None, result: str | None, **options: Any) -> None:
    """Record results, given as arguments or as JSON.

    RESULT is a number, a JSON list for a curve, or a JSON object by output. With no ID, standard input
    holds objects such as {"id": 3, "outputs": {"lift": 0.42}}, one after another or in a list.
    """
    given = {key: value for key, value in options.items() if value is not None and value is not False}
    if given.get("exclude") and result is not None and "reason" not in given:
        given["reason"], result = result, None  # As in: --exclude "a typing error"
    if trial is not None:
        messages = [{"id": trial, **given} | ({} if result is None else {"outputs": _result(result)})]
    elif given or sys.stdin.isatty():
        raise click.UsageError(f"Give the trial's ID, or JSON such as {EXAMPLE} on standard input.")
    else:
        messages = _messages(sys.stdin.read(MAX_MESSAGE_CHARACTERS + 1))
    campaign, mistakes = open_store(store), []
    for message in messages:
        try:
            _apply(campaign, message)
        except DoeError as error:  # One bad message must not cost the results that come after it.
            mistakes.append(str(error))
        else:
            status, reason = campaign.outcome(message["id"])
            click.echo(json.dumps({"id": message["id"], "status": status, "reason": reason}))
    if mistakes:
        raise DoeError("\n".join(mistakes))


def _result(text: str) -> Any:
    try:
        return (
            json.loads(text)
            if text.lstrip().startswith(("{", "["))
            else float(text.lower().replace("d", "e"))
        )
    except (ValueError, RecursionError):
        raise DoeError(
            f'The result is a number or JSON such as {{"lift": 0.42}}, not {text!r:.80}.'
        ) from None


def _messages(text: str) -> list[Any]:
    """The JSON values in a text, with lists unpacked."""
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise DoeError("Standard input is longer than 50 MB. Tell the results in parts.")
    decoder, visible = json.JSONDecoder(), re.compile(r"[^\s\ufeff]")
    messages: list[Any] = []
    position = 0
    while start := visible.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise DoeError(
                f"Standard input is not JSON such as {EXAMPLE}: {error}. Nothing was stored."
            ) from None
        messages += value if isinstance(value, list) else [value]
    if not position:
        raise DoeError(f"Standard input is empty. Give JSON such as {EXAMPLE}.")
    return messages


def _apply(campaign: Campaign, message: Any) -> None:
    from doe_engine.spec.trial import Trial

    if not isinstance(message, dict) or "id" not in message:
        raise DoeError(f"Give an object with an id, such as {EXAMPLE}, not {json.dumps(message):.80}.")
    for key in message:
        if key not in MESSAGE_KEYS:
            raise DoeError(f"Trial {message['id']}: {unknown('key', key, MESSAGE_KEYS)}")
    trial = campaign.trial(message["id"])
    if isinstance(message.get("inputs"), dict):  # The campaign then checks that they are this trial's.
        trial = Trial(trial.id, trial.source, message["inputs"])
    amounts: dict[str, Any] = {"cost": message.get("cost"), "seconds": message.get("seconds")}
    match [key for key in ACTIONS if message.get(key) is not None and message[key] is not False]:
        case ["outputs"]:
            campaign.tell(trial, message["outputs"], reason=message.get("reason") or "", **amounts)
        case ["fail"]:
            campaign.fail(trial, message["fail"], **amounts)
        case ["cancel"]:
            campaign.cancel(trial)
        case ["retry"]:
            campaign.retry(trial)
        case ["exclude"]:
            reason = message["exclude"] if isinstance(message["exclude"], str) else message.get("reason")
            campaign.exclude(trial, reason or "")
        case ["include"]:
            campaign.include(trial)
        case _:
            raise DoeError(f"Trial {trial.id}: give exactly one of {', '.join(ACTIONS)}.")
