"""Kernels for points that carry more than the inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from doe_engine.gp.arrays import Indices
from doe_engine.gp.kernels import Gram, Kernel, Radial
from doe_engine.gp.maps import Scale
from doe_engine.gp.prior import Prior
from doe_engine.gp.profiles import PROFILES
from doe_engine.plugin import Array


def tagged(X: Array, source: int) -> Array:
    return np.column_stack([X, np.full(len(X), source)])


def smooth(profile: str, dim: int) -> Kernel:
    """A stationary term whose length scales are about the cube's size, since few runs can show no shorter."""
    scale = Scale(dim)
    scale.prior = Prior.of(np.log(1.5 / np.sqrt(dim)), 1.0, size=dim, name="log_rate")
    return Radial(PROFILES[profile], scale)


class Linear:
    """Σᵢ exp(2θᵢ) (xᵢ − ½)(x′ᵢ − ½): a linear function with normal coefficients. θ may be one for all."""

    def __init__(self, dim: int, prior: Prior) -> None:
        self.prior, self._groups = prior, np.eye(dim) if len(prior) == dim else np.ones((dim, 1))

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        U = self.embed(theta, X)
        V = U if other is None else self.embed(theta, other)
        return Gram(
            U @ V.T,
            lambda W: 2 * np.sum(U * (W @ U), axis=0) @ self._groups,
            lambda alpha: 2 * U * (alpha @ V) @ self._groups,
        )

    def embed(self, theta: Array, X: Array) -> Array:
        return np.asarray((X - 0.5) * np.exp(theta))

    def cross(self, a: Array, b: Array, /) -> Array:
        return a @ b.T

    def diagonal(self, a: Array, /) -> Array:
        return np.asarray(np.vecdot(a, a))


class Restricted:
    """A kernel on some columns or another view of the points. Given a source, it is zero for all others."""

    def __init__(
        self, kernel: Kernel, view: slice | Callable[[Array], Array], source: int | None = None
    ) -> None:
        self.prior, self._kernel, self._view, self._source = kernel.prior, kernel, view, source

    def _select(self, X: Array) -> tuple[Indices, Array]:
        rows = np.arange(len(X)) if self._source is None else np.flatnonzero(X[:, -1] == self._source)
        return rows, self._view(X[rows]) if callable(self._view) else X[rows, self._view]

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        others = X if other is None else other
        (rows, A), (columns, B) = self._select(X), self._select(others)
        inner = self._kernel.gram(theta, A, None if other is None else B)
        return Gram(
            _padded(inner.K, (len(X), len(others)), rows, columns),
            lambda W: inner.vjp(W if len(rows) == len(W) else W[np.ix_(rows, rows)]),
            lambda alpha: _padded(inner.jvp(alpha[columns]), (len(X), len(theta)), rows),
        )

    def embed(self, theta: Array, X: Array) -> tuple[int, Indices, Any]:
        rows, A = self._select(X)
        return len(X), rows, self._kernel.embed(theta, A)

    def cross(self, a: tuple[int, Indices, Any], b: tuple[int, Indices, Any], /) -> Array:
        return _padded(self._kernel.cross(a[2], b[2]), (a[0], b[0]), a[1], b[1])

    def diagonal(self, a: tuple[int, Indices, Any], /) -> Array:
        return _padded(self._kernel.diagonal(a[2]), (a[0],), a[1])


def _padded(block: Array, shape: tuple[int, ...], *place: Indices) -> Array:
    if block.shape == shape:
        return block
    whole = np.zeros(shape)
    whole[np.ix_(*place)] = block
    return whole
