"""Lines and planes through the domain, along which a model can be drawn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from doe_engine.design.sampling import draw
from doe_engine.errors import DoeError, unknown
from doe_engine.loop.model import Model
from doe_engine.plugin.protocols import Array
from doe_engine.spec.columns import Column
from doe_engine.spec.inputs import Continuous
from doe_engine.spec.space import Space

PROBES = 256


@dataclass(frozen=True)
class Slice:
    """A grid over one or two inputs, with the others held at one point."""

    space: Space
    names: tuple[str, ...]
    ticks: tuple[Array, ...]
    """The values that each of those inputs takes."""
    values: Array
    """Shape (m, inputs). The first name varies fastest."""

    @classmethod
    def through(cls, space: Space, point: Array, names: Sequence[str], steps: int) -> Slice:
        ticks = tuple(_ticks(space, name, steps) for name in names)
        grids = np.meshgrid(*ticks)
        values = np.tile(point, (grids[0].size, 1))
        for name, grid in zip(names, grids, strict=True):
            values[:, space.names.index(name)] = grid.ravel()
        return cls(space, tuple(names), ticks, values)

    @property
    def table(self) -> dict[str, Column]:
        return self.space.columns(self.values)

    @property
    def cube(self) -> Array:
        return self.space.encode(self.values)

    def shaped(self, field: Array) -> Array:
        """A field (m,) on the grid, with NaN where the constraints forbid a run."""
        shape = [len(ticks) for ticks in reversed(self.ticks)]
        return np.where(self.space.allows(self.cube), field, np.nan).reshape(shape)


def anchor(model: Model, output: str, at: Mapping[str, Any] | None) -> Array:
    """The values (inputs,) that slices pass through: `at`, else on a front, else near the middle."""
    space, fronts = model.space, model.explain(output).fronts
    if fronts:
        point = fronts[0].centre
    else:
        cube = space.from_uniform(np.full((1, len(space.varying)), 0.5))
        if not space.allows(cube)[0]:
            allowed = draw(space, PROBES, np.random.default_rng(0))
            cube = allowed[[np.linalg.norm(allowed - allowed.mean(axis=0), axis=1).argmin()]]
        point = space.point(space.decode(cube)[0])
    checked(space, list(at or ()))
    values: Array = space.values([{**point, **(at or {})}])[0]
    return values


def checked(space: Space, names: Sequence[str]) -> list[str]:
    """The names, if each is that of an input that varies."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in space.varying:
            raise DoeError(unknown("varying input", name, space.varying))
    return names


def strongest(space: Space, field: Callable[[dict[str, Column]], Array], count: int) -> list[str]:
    """The `count` inputs that move a field the most when drawn afresh, in the order of their declaration."""
    if len(space.varying) <= count:
        return list(space.varying)
    base, other = np.random.default_rng(0).random((2, PROBES, len(space.varying)))

    def evaluate(shares: Array) -> Array:
        return field(space.columns(space.decode(space.from_uniform(shares))))

    before = evaluate(base)
    effects = [
        np.sum((evaluate(np.where(moved, other, base)) - before) ** 2)
        for moved in np.eye(len(space.varying), dtype=bool)
    ]
    return [space.varying[index] for index in np.sort(np.argsort(effects)[-count:])]


def _ticks(space: Space, name: str, steps: int) -> Array:
    kind = space.inputs[name]
    if isinstance(kind, Continuous):
        return np.unique(kind.decode(np.linspace(0, 1, steps)[:, None]))
    return kind.levels()
