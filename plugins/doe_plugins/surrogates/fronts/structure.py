"""A candidate model: a base process and the parts that were added to it, with their hyperparameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from doe_engine.gp.kernels import Additive, Kernel, Modulated, Radial, Sum
from doe_engine.gp.maps import Map, Scale, Stack
from doe_engine.gp.prior import spans
from doe_engine.gp.process import NOISE_START, Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.warps import SHAPE, Kink, Level, Ramp, Spot, Step, Stretch, Surface, Term
from doe_engine.plugin import Array, Parameters

FRONTS: dict[str, Callable[[Surface], Map]] = {"step": Step, "kink": Kink}

KINDS = {
    "ramp": 1.5,
    "scale": 0.0,
    "stretch": 1.0,
    "step": 3.0,
    "kink": 4.0,
    "additive": 1.0,
    "layer": 1.5,
    "bump": 3.0,
}
"""The kinds of part, in their order within θ, each with its negative log prior probability."""


@dataclass(frozen=True, eq=False)
class Part:
    kind: str
    theta: Array
    surface: Surface | None = None
    """Where a front lies."""

    def level(self, X: Array) -> Array:
        """Zero on a front, and roughly the signed distance from it."""
        assert self.surface
        return self.surface.level(self.theta[SHAPE:], X)

    def with_terms(self, terms: list[Term]) -> Part:
        """The same front, less the terms that are not listed and with the new ones at zero."""
        old = self.surface
        assert old
        terms = [term for term in terms if term != (old.pivot,)]
        known = dict(zip(old.terms, self.theta[SHAPE + 1 :], strict=True))
        theta = np.concatenate([self.theta[: SHAPE + 1], [known.get(term, 0.0) for term in terms]])
        return Part(self.kind, theta, Surface(old.anchor, old.pivot, terms))


@dataclass(frozen=True, eq=False)
class Structure:
    """ramp(x) · Z(scale or stretch(x), steps(x), kinks(x)) + additive(x) + layer(x) + bumps(x) + noise."""

    dim: int
    profile: str
    parts: tuple[Part, ...]
    noise: float = NOISE_START

    @classmethod
    def plain(cls, dim: int, profile: str) -> Structure:
        return cls(dim, profile, (Part("scale", Scale(dim).prior.mean),))

    @cached_property
    def theta(self) -> Array:
        return np.concatenate([*(part.theta for part in self.parts), [self.noise]])

    @property
    def spans(self) -> list[slice]:
        return spans(len(part.theta) for part in self.parts)

    @property
    def penalty(self) -> float:
        return sum(KINDS[part.kind] for part in self.parts)

    @property
    def signature(self) -> tuple[Any, ...]:
        """Equal for two structures that differ only in θ."""
        return self.profile, *((part.kind, len(part.theta)) for part in self.parts)

    def of(self, *kinds: str) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]

    @property
    def base(self) -> Part:
        return self.of("scale", "stretch")[0]

    def at(self, theta: Array) -> Structure:
        parts = (Part(p.kind, theta[at], p.surface) for p, at in zip(self.parts, self.spans, strict=True))
        return Structure(self.dim, self.profile, tuple(parts), float(theta[-1]))

    def zoomed(self, by: float) -> Structure:
        """With every latent distance multiplied by exp(by)."""
        theta, dim = self.theta.copy(), self.dim
        rates = {"scale": slice(dim), "stretch": slice(dim), "additive": slice(dim), "ramp": slice(0)}
        rates |= {"step": slice(1), "kink": slice(1), "layer": slice(-dim, None), "bump": slice(-dim, None)}
        for part, at in zip(self.parts, self.spans, strict=True):
            theta[at][rates[part.kind]] += by
        return self.at(theta)

    def with_noise(self, least: float) -> Structure:
        """The likelihood is flat in a very small noise, so a fit that may need more must start with more."""
        return replace(self, noise=max(self.noise, least))

    def edited(self, without: Iterable[Part] = (), *added: Part) -> Structure:
        kept = [part for part in self.parts if part not in without]
        return replace(self, parts=tuple(sorted([*kept, *added], key=lambda p: list(KINDS).index(p.kind))))

    @cached_property
    def process(self) -> Process:
        return _process(self.dim, self.profile, tuple((part.kind, part.surface) for part in self.parts))

    def to_json(self) -> Parameters:
        parts = []
        for part in self.parts:
            surface = part.surface
            place = surface and [surface.anchor.tolist(), surface.pivot, surface.terms]
            parts.append({"kind": part.kind, "theta": part.theta.tolist(), "surface": place})
        return {"dim": self.dim, "profile": self.profile, "parts": parts, "noise": self.noise}

    @classmethod
    def from_json(cls, stored: Parameters) -> Structure:
        parts = []
        for part in stored["parts"]:
            place = part["surface"]
            surface = place and Surface(np.array(place[0]), place[1], [tuple(term) for term in place[2]])
            parts.append(Part(part["kind"], np.array(part["theta"]), surface))
        return cls(stored["dim"], stored["profile"], tuple(parts), stored["noise"])


@lru_cache(maxsize=64)
def _process(dim: int, name: str, layout: tuple[tuple[str, Surface | None], ...]) -> Process:
    """From each part's kind and surface. A search meets the same ones again and again, with another θ."""
    kinds, profile = [kind for kind, _ in layout], PROFILES[name]
    maps: list[Map] = [Stretch(dim) if "stretch" in kinds else Scale(dim)]
    maps += [FRONTS[kind](surface) for kind, surface in layout if surface]
    main: Kernel = Radial(profile, Stack(*maps) if len(maps) > 1 else maps[0])
    terms: list[Kernel] = [Modulated(Ramp(dim), main) if "ramp" in kinds else main]
    terms += [_term(dim, name, kind) for kind in kinds if kind in ("additive", "layer", "bump")]
    return Process(Sum(*terms) if len(terms) > 1 else terms[0])


@lru_cache(maxsize=64)
def _term(dim: int, name: str, kind: str) -> Kernel:
    if kind == "additive":
        return Additive(PROFILES[name], dim)
    return Modulated(Level() if kind == "layer" else Spot(dim), Radial(PROFILES[name], Scale(dim)))
