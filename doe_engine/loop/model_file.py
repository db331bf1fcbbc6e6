"""A model in one .npz file: its runs as arrays, and its settings and parameters as JSON. No pickle."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from doe_engine.design.memory import Memory, OutputState
from doe_engine.design.problem import History
from doe_engine.errors import DoeError
from doe_engine.loop.snapshot import Snapshot, make_planner
from doe_engine.plugin.registry import Registry
from doe_engine.spec.settings import Settings

FORMAT = 2
"""Format 1 held the same runs. Its parameters are not read, so such a model is learnt again."""
ARRAYS = ("ids", "X", "sources", "Y", "pending", "failed")


def write_model(path: str | os.PathLike[str], snapshot: Snapshot, states: dict[str, OutputState]) -> None:
    history = snapshot.history
    header = {
        "format": FORMAT,
        "settings": snapshot.settings.dump(),
        "states": {name: state.model_dump(mode="json") for name, state in states.items()},
        "noise": list(history.noise),
        "gradients": list(history.gradients),
        "fields": list(history.fields),
        "since": dict(history.since),
        "spent": history.spent,
    }
    arrays: dict[str, Any] = {name: getattr(history, name) for name in ARRAYS}
    arrays |= {f"noise_{output}": variances for output, variances in history.noise.items()}
    arrays |= {f"gradients_{output}": slopes for output, slopes in history.gradients.items()}
    arrays |= {f"field_{place}": values for place, values in enumerate(history.fields.values())}
    write_whole(path, lambda file: np.savez_compressed(file, header=json.dumps(header).encode(), **arrays))


def write_whole(path: str | os.PathLike[str], write: Callable[[BinaryIO], object]) -> None:
    """An earlier file stays whole until the new one is."""
    partial = Path(f"{os.fspath(path)}.partial")
    try:
        with partial.open("wb") as file:
            write(file)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise DoeError(f"Cannot write the model to {path}: {error.strerror}.") from None


def read_model(path: str | os.PathLike[str], plugins: Iterable[object]) -> Snapshot:
    """The runs in the file, with each output's state as the memory."""
    try:
        content = io.BytesIO(Path(path).read_bytes())
    except OSError as error:
        raise DoeError(f"Cannot read the model {path}: {error.strerror}.") from None
    try:
        with np.lib.npyio.NpzFile(content, allow_pickle=False) as archive:
            if damaged := zipfile.ZipFile(content).testzip():
                raise ValueError(f"{damaged} fails its checksum")
            header = json.loads(archive["header"].item())
            if header["format"] > FORMAT:
                raise DoeError(
                    f"The model {path} has format {header['format']}, and this doe-engine reads up to "
                    f"format {FORMAT}. Upgrade doe-engine."
                )
            noise = {output: archive[f"noise_{output}"] for output in header.get("noise", ())}
            arrays: dict[str, Any] = {name: archive[name] for name in ARRAYS}
            history = History(
                **arrays,
                spent=header["spent"],
                noise=noise,
                gradients={output: archive[f"gradients_{output}"] for output in header.get("gradients", ())},
                fields={name: archive[f"field_{at}"] for at, name in enumerate(header.get("fields", ()))},
                since=header.get("since", {}),
            )
            settings, stored = (
                Settings.parse(header["settings"]),
                header["states"] if header["format"] > 1 else {},
            )
            states = {name: OutputState.model_validate(state) for name, state in stored.items()}
    except DoeError:
        raise
    except Exception as error:  # A changed bit makes the zip reader raise errors of a dozen kinds.
        raise DoeError(f"{path} is damaged, or was not written by `Model.save` ({error}).") from None
    return Snapshot(settings, make_planner(settings, Registry(plugins)), history, Memory(outputs=states))
