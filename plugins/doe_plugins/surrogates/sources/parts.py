"""Kernels for what a source gets wrong."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from doe_engine.gp.kernels import Gram, Kernel, Modulated, Radial
from doe_engine.gp.maps import Scale
from doe_engine.gp.prior import Prior
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.warps import Level
from doe_engine.plugin import Array


class Slope:
    """(x − ½)·(x′ − ½): a linear function with unknown coefficients. It has no parameter."""

    prior = Prior.of(0.0, 1.0, 0.0, 0.0, 0)

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        U = self.embed(theta, X)
        return Gram(
            U @ (U if other is None else self.embed(theta, other)).T,
            lambda W: np.empty(0),
            lambda alpha: np.empty((len(X), 0)),
        )

    def embed(self, theta: Array, X: Array) -> Array:
        return X - 0.5

    def cross(self, a: Array, b: Array, /) -> Array:
        return a @ b.T

    def diagonal(self, a: Array, /) -> Array:
        return np.asarray(np.vecdot(a, a))


def size_prior(runs: float = np.inf) -> Prior:
    """On a term's log size, where the output's spread is one.

    A term that only these runs can show is held above exp(−runs/2), since few could hide it by chance.
    """
    return Prior.of(-2.0, 2.5, max(-runs / 2, -17.0), 5.0)


def bias(dim: int, profile: str, rate: float, doubt: float, runs: float = np.inf) -> Kernel:
    """A stationary term. θ is its log size, then log(1/ℓ) for each input, which is about `rate` ± `doubt`."""
    scale = Scale(dim)
    scale.prior = replace(scale.prior, mean=np.full(dim, rate), spread=np.full(dim, doubt))
    return Modulated(Level(size_prior(runs)), Radial(PROFILES[profile], scale))
