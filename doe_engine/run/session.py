"""Setting a campaign's run up, and taking it down."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client

from doe_engine.errors import DoeError, SpecError, unknown
from doe_engine.run import declared
from doe_engine.run.changes import Edited, Sources, adopt
from doe_engine.run.clusters import Cluster, connect
from doe_engine.run.display import Display
from doe_engine.run.driver import Driver
from doe_engine.run.pool import Pool
from doe_engine.run.process import require_processes
from doe_engine.run.reading import Extras
from doe_engine.run.signals import deferred_signals
from doe_engine.run.simulator import Simulator
from doe_engine.run.workspace import RunFolders, runs_folder
from doe_engine.spec.cluster import ClusterSpec
from doe_engine.spec.settings import Settings
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.validation import validate

Given = Callable[..., object] | SimulatorSpec | Simulator
Place = Client | ClusterSpec

SWITCH_SECONDS = 0.0005
"""Storing a result passes the interpreter's lock around hundreds of times, and while points are being
chosen each pass may wait for a whole switch interval."""


def drive(
    campaign: Edited,
    simulators: Given | Mapping[str, Given],
    client: Place | Mapping[str, Place | None] | None = None,
    *,
    workers: int | None = None,
    timeout: float | None = None,
    retries: int = 0,
    files: Sequence[str | os.PathLike[str]] = (),
    max_failures: int | None = None,
    retry_failed: bool = False,
    keep_results: Sources = False,
    exclude_results: Sources = False,
    progress: bool = False,
    folder: str | os.PathLike[str] | None = None,
    root: str | os.PathLike[str] = ".",
) -> None:
    """Ask and tell until the campaign ends.

    Args:
        simulators: The target's function or `SimulatorSpec`, or a dict of them by source.
        client: A dask client or a `ClusterSpec`, or a dict of them by source. By default, this machine.
        workers: How many runs this machine makes at a time.
        timeout: The seconds after which a function is killed and its run has failed.
        retries: How often a function that fails is tried again.
        files: Files and folders that a function finds in each run's folder.
        max_failures: How many failures in a row stop the campaign. By default it follows their rate.
        retry_failed: Make the failed runs again first, at no further cost.
        keep_results: If a simulator has changed, its results still hold. True, or the names of sources.
        exclude_results: The same, where they do not. They are excluded.
        progress: Show progress on standard error.
        folder: Where the runs' folders go. By default beside the store.
        root: What `files` and the paths in a spec are relative to.
    """
    require_processes()
    base = Path(root).resolve()
    prepared = prepare(campaign.settings, simulators, base, timeout, retries, files)
    with ExitStack() as stack:
        stack.enter_context(campaign.driving())
        folders = RunFolders(stack.enter_context(runs_folder(campaign.store, folder)), campaign.id)
        adopt(campaign, prepared, folders, keep=keep_results, exclude=exclude_results)
        driver = Driver(campaign, max_failures)
        display = stack.enter_context(Display(campaign)) if progress else None
        with (
            deferred_signals(driver.stop),
            _quick_switching(),
            open_clusters(campaign.settings, list(prepared), client, workers, base) as clusters,
        ):
            pools = [
                Pool(cluster, {source: prepared[source] for source in sources}, folders)
                for cluster, sources in clusters
            ]
            for trial in campaign.failed if retry_failed else ():
                if trial.source in prepared:
                    campaign.retry(trial, driven=True)
            driver.run(pools, campaign.driven, display.show if display else lambda *_: None)
        campaign.assess()
        if display:
            display.show(final=True)


def prepare(
    settings: Settings,
    simulators: Given | Mapping[str, Given],
    root: Path,
    timeout: float | None = None,
    retries: int = 0,
    files: Sequence[str | os.PathLike[str]] = (),
) -> dict[str, Simulator]:
    """Check each source's simulator and pack it for the workers."""
    given = simulators if isinstance(simulators, Mapping) else {settings.target: simulators}
    if not given:
        raise SpecError(
            (), "No source has a simulator. Add one, such as `simulator: {python: 'model.py:simulate'}`."
        )
    listed = [str(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    options = validate(
        SimulatorSpec, {"command": ["_"], "timeout": timeout, "retries": retries, "files": listed}, ()
    )
    prepared = {}
    for source, simulator in given.items():
        if source not in settings.sources:
            raise DoeError(unknown("source", source, settings.sources))
        outputs, extras = settings.gives(source), Extras.of(settings, source)
        if isinstance(simulator, SimulatorSpec):
            with _within("sources", source, "simulator"):
                simulator = Simulator.of_spec(simulator, root, settings.takes(source), outputs, extras)
        elif callable(simulator):
            contents = declared.contents(options, root, settings.takes(source))
            simulator = Simulator.of_function(
                simulator, outputs, options.timeout, options.retries, contents, extras
            )
        elif not isinstance(simulator, Simulator):
            raise DoeError(f"The simulator of {source!r} must be a function, not {simulator!r:.80}.")
        with _within("sources", source, "simulator"):
            prepared[source] = simulator.serving(settings, source)
    return prepared


@contextmanager
def open_clusters(
    settings: Settings, sources: list[str], client: Any, workers: int | None, root: Path
) -> Iterator[list[tuple[Cluster, list[str]]]]:
    """Each cluster with its sources. Sources that were given the same object share it."""
    by_source = client if isinstance(client, Mapping) else dict.fromkeys(sources, client)
    for source in by_source:
        if source not in settings.sources:
            raise DoeError(unknown("source", source, settings.sources))
    if workers is not None and all(by_source.get(source) is not None for source in sources):
        raise DoeError("workers is for a run on this machine. Leave it out, or leave the client out.")
    local = validate(ClusterSpec, {"workers": workers}, ())
    opened: dict[int, tuple[Cluster, list[str]]] = {}
    with ExitStack() as stack:
        for source in sources:
            place = local if by_source.get(source) is None else by_source[source]
            if not isinstance(place, Place):
                raise DoeError(f"client must be a dask Client or a ClusterSpec, not {place!r:.80}.")
            if id(place) not in opened:
                with _within("sources", source, "cluster"):
                    opened[id(place)] = stack.enter_context(connect(place, root)), []
            opened[id(place)][1].append(source)
        yield list(opened.values())


@contextmanager
def _within(*keys: str) -> Iterator[None]:
    """Give a mistake in a spec its whole path."""
    try:
        yield
    except SpecError as error:
        raise SpecError((*keys, *error.keys), error.problem) from None


@contextmanager
def _quick_switching() -> Iterator[None]:
    earlier = sys.getswitchinterval()
    sys.setswitchinterval(min(earlier, SWITCH_SECONDS))
    try:
        yield
    finally:
        sys.setswitchinterval(earlier)
