"""A model in one .npz file: its runs as arrays, and its settings and parameters as JSON. No pickle."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from doe_engine.design.problem import History
from doe_engine.errors import DoeError
from doe_engine.loop.snapshot import Snapshot, make_planner
from doe_engine.plugin.registry import Registry
from doe_engine.spec.settings import Settings

FORMAT = 1
ARRAYS = ("ids", "X", "sources", "Y", "pending", "failed")


def write_model(path: str | os.PathLike[str], snapshot: Snapshot, states: dict[str, Any]) -> None:
    """Write the file. An earlier one stays whole until the new one is."""
    history = snapshot.history
    header = {
        "format": FORMAT,
        "settings": snapshot.settings.dump(),
        "states": states,
        "spent": history.spent,
    }
    arrays: dict[str, Any] = {name: getattr(history, name) for name in ARRAYS}
    partial = Path(f"{os.fspath(path)}.partial")
    try:
        with partial.open("wb") as file:
            np.savez_compressed(file, header=json.dumps(header).encode(), **arrays)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise DoeError(f"Cannot write the model to {path}: {error.strerror}.") from None


def read_model(path: str | os.PathLike[str], plugins: Iterable[object]) -> tuple[Snapshot, dict[str, Any]]:
    """The runs in the file, and each output's state."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            if header["format"] > FORMAT:
                raise DoeError(
                    f"The model {path} has format {header['format']}, and this doe-engine reads up to "
                    f"format {FORMAT}. Upgrade doe-engine."
                )
            arrays: dict[str, Any] = {name: archive[name] for name in ARRAYS}
            history = History(**arrays, spent=header["spent"])
            settings, states = Settings.parse(header["settings"]), header["states"]
    except OSError as error:
        raise DoeError(f"Cannot read the model {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError) as error:
        raise DoeError(f"{path} is damaged, or was not written by `Model.save` ({error}).") from None
    return Snapshot(settings, make_planner(settings, Registry(plugins)), history, {}), states
