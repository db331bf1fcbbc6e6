"""Maps from the cube to latent coordinates. A new warp is a new map, and touches no likelihood."""

from __future__ import annotations

from functools import cache
from typing import Protocol

import numpy as np

from doe_engine.gp.arrays import Array, Indices
from doe_engine.gp.prior import Prior, spans


class Map(Protocol):
    """U = T(X; θ), with a sparse Jacobian: column e of `derivatives` is ∂U[:, moved[e]]/∂θ[movers[e]]."""

    prior: Prior
    width: int
    """Columns of U."""
    moved: Indices
    movers: Indices

    def __call__(self, theta: Array, X: Array) -> Array:
        """U, of shape (n, width)."""

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        """U, and the Jacobian's entries, of shape (n, len(moved))."""


AMPLITUDE = Prior.of(-2.0, 3.0, name="log_amplitude")
"""Of a further term of a sum, beside a first one of amplitude one."""


@cache
def rate_prior(dim: int) -> Prior:
    """On log(1/ℓ) for each input. Lengths grow as √d, which keeps two random points correlated."""
    return Prior.of(np.log(3 / np.sqrt(dim)), 2.0, -9.0, 6.0, dim, name="log_rate")


class Scale:
    """U = (X − ½)/ℓ, with θ = log(1/ℓ) for each input."""

    def __init__(self, dim: int) -> None:
        self.prior = rate_prior(dim)
        self.width = dim
        self.moved = self.movers = np.arange(dim)

    def __call__(self, theta: Array, X: Array) -> Array:
        U: Array = (X - 0.5) * np.exp(theta)
        return U

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        U = self(theta, X)
        return U, U


class Stack:
    """Several maps' coordinates side by side."""

    def __init__(self, *maps: Map) -> None:
        self.prior = Prior.join(part.prior for part in maps)
        self._parts = list(zip(maps, spans(len(part.prior) for part in maps), strict=True))
        columns = spans(part.width for part in maps)
        self.width: int = columns[-1].stop
        self.moved = np.concatenate([part.moved + at.start for part, at in zip(maps, columns, strict=True)])
        self.movers = np.concatenate([part.movers + at.start for part, at in self._parts])

    def __call__(self, theta: Array, X: Array) -> Array:
        return np.concatenate([part(theta[at], X) for part, at in self._parts], axis=1)

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        U, entries = zip(*(part.derivatives(theta[at], X) for part, at in self._parts), strict=True)
        return np.concatenate(U, axis=1), np.concatenate(entries, axis=1)
