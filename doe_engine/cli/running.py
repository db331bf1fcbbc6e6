"""The commands that start a study and run its simulators: init, check and run."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from doe_engine.cli.common import PATH, declare, file_argument
from doe_engine.cli.summary import summary
from doe_engine.errors import DoeError, SpecError

if TYPE_CHECKING:
    from doe_engine.run.simulator import Simulator
    from doe_engine.spec.file import CampaignFile

STARTER = ("campaign.yaml", "model.py")


@click.command()
@click.argument("folder", type=PATH, default=".")
def init(folder: Path) -> None:
    """Write a campaign file and a simulator that run as they are."""
    for name in STARTER:
        if os.path.lexists(folder / name):
            raise DoeError(
                f"{folder / name} exists, and was left alone. Name another folder: doe init my-study"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for name in STARTER:
        (folder / name).write_bytes((Path(__file__).with_name("starter") / name).read_bytes())
    file, model = (folder / name for name in STARTER)
    click.echo(f"Wrote {file} and {model}. Next: doe run {file}")


@click.command()
@file_argument
@click.option("--no-run", is_flag=True, help="Check the file and the clusters, and try no simulator.")
def check(file: Path, no_run: bool) -> None:
    """Validate a campaign file and try each simulator once.

    It says what `doe run` will do with an existing store. The simulators run on this machine, all at one
    point, and nothing is stored.
    """
    from doe_engine.run.process import require_processes
    from doe_engine.run.rehearsal import rehearse
    from doe_engine.run.session import open_clusters, prepare
    from doe_engine.spec.file import read_campaign

    declared = read_campaign(file)
    campaign = declare(declared, store=None, budget=None)
    root = declared.folder.resolve()
    with _located(declared):
        simulators = prepare(declared.settings, declared.simulators, root)
        with open_clusters(declared.settings, list(simulators), declared.clusters, None, root):
            plan = _plan(declared, simulators)
    click.echo("\n".join([f"{file} is valid.", *plan]))
    if no_run:
        return
    require_processes()
    problems = []
    asked = campaign.ask(1, [declared.settings.target])
    if not asked:
        raise DoeError(f"There is no point to try. {campaign.reason}")
    for source, simulator in simulators.items():
        own = {
            name: value for name, value in asked[0].inputs.items() if name in declared.settings.takes(source)
        }
        trial = replace(asked[0], inputs=simulator.rounding.inputs(replace(asked[0], inputs=own)))
        click.echo(f"Trying {source} at {_listing(trial.inputs)}")
        result = rehearse(simulator, trial)
        if result.outputs:
            click.echo(f"  {_listing(result.outputs)} in {result.seconds:.3g} s")
        if result.problem:
            problems.append(f"The run of {source!r} went wrong: {result.problem}")
    if problems:
        raise DoeError("\n".join(problems))


@click.command()
@file_argument
@click.option(
    "--workers",
    type=click.IntRange(1),
    help="Run this many at a time on this machine, not on the file's cluster.",
)
@click.option("--retry-failed", is_flag=True, help="First make the failed runs again, at no further cost.")
@click.option(
    "--max-failures",
    type=click.IntRange(1),
    help="Stop after this many failures in a row.  [default: 8 or more]",
)
@click.option("--keep-results", is_flag=True, help="A simulator has changed, and its results still hold.")
@click.option("--exclude-results", is_flag=True, help="A simulator has changed, and its results do not hold.")
@click.option(
    "--exclude-results-of",
    metavar="SOURCE",
    multiple=True,
    help="The same for one source, where several have changed.",
)
@click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
def run(
    file: Path,
    workers: int | None,
    retry_failed: bool,
    max_failures: int | None,
    keep_results: bool,
    exclude_results: bool,
    exclude_results_of: tuple[str, ...],
    quiet: bool,
) -> None:
    """Run the campaign, or resume it."""
    from doe_engine.spec.file import read_campaign

    declared = read_campaign(file)
    # After the file is read, so that a mistake is told at once.
    from doe_engine.run.process import require_processes
    from doe_engine.run.session import prepare

    require_processes()
    with _located(declared):
        # Nothing is stored before the simulators are known to exist.
        simulators = prepare(declared.settings, declared.simulators, declared.folder.resolve())
        campaign = declare(declared)
        if declared.settings.budget is None and declared.settings.stop is None:
            click.echo("The campaign has no budget and no stop, so it runs until Ctrl-C.", err=True)
        campaign.run(
            simulators,
            None if workers else declared.clusters,
            workers=workers,
            retry_failed=retry_failed,
            max_failures=max_failures,
            keep_results=keep_results,
            exclude_results=exclude_results or exclude_results_of,
            progress=not quiet,
            root=declared.folder,
        )
    click.echo(summary(campaign.status, declared.store))


def _plan(file: CampaignFile, simulators: dict[str, Simulator]) -> list[str]:
    """What `doe run` will do with the store."""
    from doe_engine.loop.preview import preview
    from doe_engine.run.changes import forecast
    from doe_engine.run.workspace import RunFolders, beside

    resumed = preview(file.arguments)
    if resumed is None:
        return [f"doe run will start the store {file.store}."]
    campaign, status = resumed.campaign, resumed.campaign.status
    sentences = resumed.changes + forecast(
        campaign, simulators, RunFolders(beside(file.store.resolve()), campaign.id)
    )
    if waiting := len(campaign.driven):
        sentences.append(f"Pending runs that it takes over: {waiting}.")
    sentences += [status.reason] if status.reason else []
    budget = "" if status.budget is None else f" of {status.budget:g}"
    counts = ", ".join(f"{count} {name}" for name, count in status.counts.items() if count) or "no runs"
    return [
        f"doe run will resume {file.store}, with {counts} and a cost of {status.spent:g}{budget}.",
        *(f"  {sentence}" for sentence in sentences),
    ]


@contextmanager
def _located(file: CampaignFile) -> Iterator[None]:
    """Add the line to a mistake. The runner names a source's setting, which may be written at the top."""
    with file.located():
        try:
            yield
        except SpecError as error:
            match error.keys:
                case ("sources", str(source), str(key), *rest):
                    raise SpecError((*file.keys_of(source, key), *rest), error.problem) from None
            raise


def _listing(values: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, dict) or hasattr(value, "shape"):
            return f"{' × '.join(map(str, getattr(value, 'shape', [len(value)])))} values"
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name} = {shown(value)}" for name, value in values.items())
