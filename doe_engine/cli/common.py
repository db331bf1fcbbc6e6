"""Arguments and options that several commands share, and the ways to open a campaign."""

from __future__ import annotations

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from doe_engine.loop.campaign import Campaign
    from doe_engine.loop.model import Model
    from doe_engine.spec.file import CampaignFile

PATH = click.Path(path_type=Path)
file_argument = click.argument("file", type=PATH)
store_argument = click.argument("store", type=PATH)


def pairs_of(wanted: str) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], dict[str, str]]:
    """The callback of an option that is given as A=B, any number of times."""

    def parse(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
        for pair in pairs:
            if "=" not in pair:
                raise click.BadParameter(f"Give {wanted}, not {pair!r}.")
        return {left.strip(): right.strip() for left, _, right in (pair.rpartition("=") for pair in pairs)}

    return parse


rename_option = click.option(
    "--rename",
    metavar="COLUMN=NAME",
    multiple=True,
    callback=pairs_of("the file's name and the campaign's, as in Ma=mach"),
    help="Read a column under another name.",
)
decimal_option = click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the file leaves it in doubt."
)


def store_path(store: Path) -> Path:
    """The store that a STORE argument stands for."""
    if store.is_dir():
        return store
    from doe_engine.spec.document import store_of

    return store_of(store)


def open_store(store: Path) -> Campaign:
    """The campaign as it is stored, whatever its file says now."""
    from doe_engine.loop.campaign import Campaign

    return Campaign.open(store_path(store))


def open_study(store: Path) -> Campaign | Model:
    """A saved model, or a campaign."""
    from doe_engine.loop.model import Model

    is_saved = store.suffix.lower() == ".npz" or zipfile.is_zipfile(store)
    return Model.load(store) if is_saved else open_store(store)


def open_model(store: Path) -> Model:
    """A saved model, or that of a campaign."""
    from doe_engine.loop.model import Model

    return study if isinstance(study := open_study(store), Model) else study.model


def declare(file: CampaignFile, **changes: Any) -> Campaign:
    """Start the campaign of a file, or resume it with the file's settings."""
    from doe_engine.loop.campaign import Campaign

    with file.located():
        return Campaign(**file.arguments | changes)


def open_or_declare(store: Path) -> Campaign:
    """The campaign of a store, or that of a campaign file, which need not have started."""
    from doe_engine.spec.file import read_campaign

    return declare(read_campaign(store)) if store.is_file() else open_store(store)
