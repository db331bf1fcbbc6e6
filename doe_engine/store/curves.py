"""The zarr group of an output that has axes. What a run gave is in files of that run alone."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from doe_engine.spec.columns import Column
from doe_engine.spec.labelled import Labelled
from doe_engine.store import files
from doe_engine.store.arrays import GrowingArray, create_group

OUTPUTS = "outputs"
OWN_STEPS = "own-steps"
"""No axis and no output's folder has a hyphen."""


class CurveGroup:
    """An array (run, *axes) with its coordinates, and a group for each run that had steps of its own."""

    def __init__(self, store: Path, name: str) -> None:
        if not re.fullmatch(r"\w+", name):
            raise ValueError(f"{name!r} is no folder of an output")
        self._name, self._folder = name, store / OUTPUTS / name

    @cached_property
    def _array(self) -> GrowingArray:
        return GrowingArray(self._folder / self._name)

    def create(self, axes: Mapping[str, Column], runs: int) -> None:
        """Make the group afresh, for so many runs that gave nothing."""
        self.remove()
        for folder in (self._folder.parent, self._folder, self._folder / OWN_STEPS):
            create_group(folder)
        for axis, labels in axes.items():
            if labels.dtype.kind != "i":  # Members that are only counted need no coordinate.
                GrowingArray.holding(self._folder / axis, (axis,), labels)
        chunk = (1, *map(len, axes.values()))
        GrowingArray.create(self._folder / self._name, ("run", *axes), chunk, float).commit(runs)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def commit(self, runs: int) -> None:
        self._array.commit(runs)

    def write(self, run: int, curve: Labelled | None) -> None:
        """Store a run's values on the declared axes, or remove any that a crash left."""
        if curve is None:
            self._array.discard(run)
        else:
            self._array.write(run, curve.values[None])

    def write_original(self, run: int, curve: Labelled | None) -> None:
        """The same for its values on the solver's own steps."""
        folder = self._folder / OWN_STEPS / str(run)
        if folder.exists():
            shutil.rmtree(folder)
            files.sync_folder(folder.parent)
        if curve is not None:
            create_group(folder)
            for axis, steps in curve.coordinates.items():
                GrowingArray.holding(folder / axis, (axis,), steps)
            GrowingArray.holding(folder / self._name, curve.dimensions, curve.values)

    def read(self, run: int) -> Labelled:
        return Labelled(self._array.read(run, run + 1)[0], self._array.dimensions[1:])

    def read_original(self, run: int) -> Labelled:
        folder, dimensions = self._folder / OWN_STEPS / str(run), self._array.dimensions[1:]
        arrays = {
            name: GrowingArray(folder / name)
            for name in (self._name, *dimensions)
            if (folder / name).exists()
        }
        found = {name: array.read(0, array.length()) for name, array in arrays.items()}
        return Labelled(found.pop(self._name), dimensions, found)
