"""Writing an export, once every output's copy is close enough to the model."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from doe_engine.errors import DoeError, unknown
from doe_engine.export.c_code import OPENING, c_file
from doe_engine.export.copying import Copier, Predictor
from doe_engine.export.graph import Graph
from doe_engine.export.interface import Interface
from doe_engine.grades import percent


class Difference(NamedTuple):
    """Between an export and the model at fresh points, over the output's spread. Print it for words."""

    rms: float
    largest: float
    limit: float
    points: int

    def __str__(self) -> str:
        return (
            f"differs from the model by {percent(self.rms)} of its spread, where {percent(self.limit)} is "
            f"allowed, and by at most {percent(self.largest)} at {self.points:,} fresh points"
        )


def is_export(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".onnx", ".c")


def exported(
    model: Predictor, path: str | os.PathLike[str], known: Sequence[str], outputs: Sequence[str] | None
) -> tuple[bytes, dict[str, Difference]]:
    """The file's content, for some or all of the `known` outputs, and how far each is from the model."""
    names = [outputs] if isinstance(outputs, str) else list(dict.fromkeys(outputs or known))
    for name in names:
        if name not in known:
            raise DoeError(unknown("modelled output", name, known))
    write, copier, differences = _writer(Path(path), names), Copier(model), {}
    for name in names:
        copy, limit = copier.mean(name), copier.limit(name)
        if not copy.high < limit:
            why = (
                f"may be off by {percent(copy.high)} of the spread, and {percent(limit)} is allowed"
                if copy.high < float("inf")
                else "has no value in part of the domain"
            )
            raise DoeError(
                f"The export is refused, since its copy of {name} {why}. Save the model as .npz, which is "
                "exact, or name the other outputs to export."
            )
        differences[name] = Difference(float(copy.difference), float(copy.largest), limit, copy.points)
    graph = Graph({name: copier.in_units(name).flat() for name in names})
    return write(
        graph, Interface(model.settings, {name: str(each) for name, each in differences.items()})
    ), differences


def _writer(path: Path, names: Sequence[str]) -> Callable[[Graph, Interface], bytes]:
    """Found first, so that what would stop the writing is told before the fit."""
    if not path.parent.is_dir():
        raise DoeError(f"Cannot write the model to {path}: there is no such folder.")
    if path.suffix.lower() == ".c":
        if path.is_file() and path.stat().st_size and not path.read_bytes().startswith(OPENING.encode()):
            raise DoeError(f"The export would replace {path}, which is no export. Give another name.")
        return c_file
    from doe_engine.export.onnx_model import INPUT, onnx_file

    if INPUT in names:
        raise DoeError(
            f"The ONNX graph's input is named {INPUT!r}, so no output can be. Export to .c instead."
        )
    return onnx_file
