"""The parts that a structure is made of, each with named hyperparameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from doe_engine.gp.kernels import Additive, Kernel, Modulated, Radial, Sum
from doe_engine.gp.maps import Map, Scale, Stack
from doe_engine.gp.prior import Prior
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.warps import SHAPE, Kink, Level, Ramp, Spot, Step, Stretch, Surface, Term
from doe_engine.plugin import Array, Parameters

_recent = lru_cache(maxsize=64)  # About as many as the searches of one output have in hand.

FRONTS: dict[str, Callable[[Surface], Map]] = {"step": Step, "kink": Kink}
MAPS: dict[str, Callable[[int], Map]] = {"ramp": Ramp, "scale": Scale, "stretch": Stretch}
KINDS = (*MAPS, *FRONTS, "additive", "layer", "bump")
"""In their order within θ."""
LOCATED = (*FRONTS, "bump")
"""The kinds of which a structure may have several, each in its place."""


@dataclass(frozen=True, eq=False)
class Part:
    kind: str
    values: Mapping[str, ArrayLike] = field(default_factory=dict)
    """By the names in its prior. One that is left out has the prior's mean."""
    surface: Surface | None = None
    """Where a front lies."""

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.values[name], dtype=float)

    def but(self, **values: ArrayLike) -> Part:
        return replace(self, values={**self.values, **values})

    @property
    def width(self) -> float:
        """Of a front."""
        return float(np.exp(-self["log_sharpness"]).item())

    def level(self, X: Array) -> Array:
        """Zero on a front, and roughly the signed distance from it."""
        assert self.surface
        return self.surface.level(self["surface"], X)

    def with_terms(self, terms: list[Term]) -> Part:
        """The same front, less the terms that are not listed and with the new ones at zero."""
        old = self.surface
        assert old
        terms = [term for term in terms if term != (old.pivot,)]
        known = dict(zip(((), *old.terms), self["surface"], strict=True))
        coefficients = [known.get(term, 0.0) for term in ((), *terms)]
        return replace(self.but(surface=coefficients), surface=Surface(old.anchor, old.pivot, terms))

    def to_json(self) -> Parameters:
        stored: Parameters = {
            "kind": self.kind,
            "values": {name: self[name].tolist() for name in self.values},
        }
        if surface := self.surface:
            stored |= {"anchor": surface.anchor.tolist(), "pivot": surface.pivot, "terms": surface.terms}
        return stored

    @classmethod
    def from_json(cls, stored: Parameters) -> Part:
        if stored["kind"] not in FRONTS:
            return cls(stored["kind"], stored["values"])
        surface = Surface(np.array(stored["anchor"]), stored["pivot"], list(map(tuple, stored["terms"])))
        return cls(stored["kind"], stored["values"], surface)


Layout = tuple[tuple[str, Surface | None], ...]
"""Each part's kind and surface. A search meets the same ones again and again, with another θ."""


@_recent
def assemble(dim: int, profile: str, layout: Layout) -> tuple[Kernel, list[Prior]]:
    """The kernel and each part's prior.

    ramp(x) · Z(scale or stretch(x), steps(x), kinks(x)) + additive(x) + layer(x) + bumps(x)
    """
    maps = [_map(dim, kind, surface) for kind, surface in layout if surface or kind in MAPS]
    terms = [_term(dim, profile, kind) for kind, _ in layout[len(maps) :]]
    ramped = layout[0][0] == "ramp"
    main: Kernel = Radial(PROFILES[profile], Stack(*maps[ramped:]) if len(maps) > 1 + ramped else maps[-1])
    if ramped:
        main = Modulated(maps[0], main)
    return Sum(main, *terms) if terms else main, [part.prior for part in maps] + [
        part.prior for part in terms
    ]


def parameter_count(dim: int, profile: str, part: Part) -> int:
    """Without assembling a kernel, as most starts on few runs are too large to be tried."""
    if part.surface:
        return SHAPE + len(part.surface.terms) + 1
    return len((_map(dim, part.kind, None) if part.kind in MAPS else _term(dim, profile, part.kind)).prior)


@_recent
def _map(dim: int, kind: str, surface: Surface | None) -> Map:
    return FRONTS[kind](surface) if surface else MAPS[kind](dim)


@_recent
def _term(dim: int, profile: str, kind: str) -> Kernel:
    if kind == "additive":
        return Additive(PROFILES[profile], dim)
    return Modulated(Level() if kind == "layer" else Spot(dim), Radial(PROFILES[profile], Scale(dim)))
