"""Lines and planes through the domain, along which a model can be drawn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from doe_engine.analysis.dependence import redrawn
from doe_engine.design.sampling import draw
from doe_engine.errors import DoeError, unknown
from doe_engine.loop.model import Model
from doe_engine.plugin.protocols import Array
from doe_engine.spec.columns import Column
from doe_engine.spec.inputs import Choices, Continuous
from doe_engine.spec.space import Space

PROBES = 256


@dataclass(frozen=True)
class Slice:
    """A grid over one or two inputs, with the others held at one point as far as equalities let them."""

    space: Space
    names: tuple[str, ...]
    ticks: tuple[Array, ...]
    """The values that each of those inputs takes."""
    values: Array
    """Shape (m, inputs). The first name varies fastest."""

    @classmethod
    def through(cls, space: Space, point: Array, names: Sequence[str], steps: int) -> Slice:
        ticks = tuple(ticks_of(space, name, steps) for name in names)
        grids = np.meshgrid(*ticks)
        values = np.tile(point, (grids[0].size, 1))
        for name, grid in zip(names, grids, strict=True):
            values[:, space.names.index(name)] = grid.ravel()
        return cls(space, tuple(names), ticks, space.masked(space.settled(values, names)))

    @property
    def table(self) -> dict[str, Column]:
        return self.space.columns(self.values)

    @property
    def cube(self) -> Array:
        return self.space.encode(self.values)

    def shaped(self, field: Array) -> Array:
        """A field (m,) on the grid, with NaN where no run is allowed or one of its inputs is absent."""
        shape = [len(ticks) for ticks in reversed(self.ticks)]
        exists = ~np.isnan(self.values[:, list(map(self.space.names.index, self.names))]).any(axis=1)
        return np.where(self.space.allows(self.cube) & exists, field, np.nan).reshape(shape)


def anchor(model: Model, output: str, at: Mapping[str, Any] | None) -> Array:
    """The values (inputs,) that slices pass through: `at`, else on a front, else near the middle.

    An input that is absent there has a value too, for the slices along which it comes to exist.
    """
    space, fronts, at = model.space, model.explain(output).fronts, dict(at or {})
    checked(space, list(at))
    values = _middle(space)
    for name, value in ((fronts[0].centre if fronts and not space.conditions else {}) | at).items():
        values[:, space.names.index(name)] = space.inputs[name].values(name, np.array([value], dtype=object))
    return np.asarray(space.settled(values, list(at))[0])


def _middle(space: Space) -> Array:
    """The values (1, inputs) of a central allowed point, at which as many inputs as possible exist."""
    cube = space.from_uniform(np.full((1, len(space.varying)), 0.5))
    if space.conditions or not space.allows(cube)[0]:
        allowed = draw(space, PROBES, np.random.default_rng(0))
        absent = np.isnan(space.decode(allowed)).sum(axis=1)
        allowed = allowed[absent == absent.min()]
        cube = allowed[[np.linalg.norm(allowed - allowed.mean(axis=0), axis=1).argmin()]]
    return space.unmasked(cube)


def checked(space: Space, names: Sequence[str]) -> list[str]:
    """The names, if each is that of an input that varies."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in space.varying:
            raise DoeError(unknown("varying input", name, space.varying))
    return names


def strongest(space: Space, field: Callable[[dict[str, Column]], Array], count: int) -> list[str]:
    """Of the inputs that exist in the middle, the `count` that move a field the most when drawn afresh.

    They are in the order of their declaration. Absent ones make up the two that a map needs.
    """
    exists = dict(zip(space.names, space.existing(_middle(space))[0], strict=True))
    names = [name for name in space.varying if exists[name]]
    names = names if len(names) > 1 else list(space.varying)
    if len(names) <= count:
        return names
    rng = np.random.default_rng(0)
    base = space.decode(draw(space, PROBES, rng))
    before = field(space.columns(base))
    after = [field(space.columns(space.decode(redrawn(space, base, name, rng)))) for name in names]
    effects = [np.nansum((moved - before) ** 2) for moved in after]
    return [names[index] for index in np.sort(np.argsort(effects)[-count:])]


def ticks_of(space: Space, name: str, steps: int) -> Array:
    """At most `steps` of an input's values, from end to end, or every option of a choice."""
    kind = space.inputs[name]
    if kind.count <= steps or isinstance(kind, Choices):
        return kind.levels()
    if isinstance(kind, Continuous):
        return np.unique(kind.decode(np.linspace(0, 1, steps)[:, None]))
    return np.linspace(*kind.bounds, steps)
