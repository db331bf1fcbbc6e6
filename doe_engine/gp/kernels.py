"""Covariance functions, with the two products of their derivatives that a fit needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.spatial.distance import cdist

from doe_engine.gp.arrays import Array, set_diagonal
from doe_engine.gp.maps import AMPLITUDE, Map, rate_prior
from doe_engine.gp.prior import Prior, spans
from doe_engine.gp.profiles import Profile

CACHED = 16_000  # Entries that a profile works on at a time, so that its passes stay in the cache.


class Gram(NamedTuple):
    """A kernel's matrix on the runs. With Kⱼ = ∂K/∂θⱼ, no n × n × p array is ever formed."""

    K: Array
    vjp: Callable[[Array], Array]
    """The vector-Jacobian product: from a symmetric W to Σ W ∘ Kⱼ, of shape (p,)."""
    jvp: Callable[[Array], Array]
    """The Jacobian-vector product: from a vector α to the columns Kⱼ α, of shape (n, p)."""


class Kernel(Protocol):
    prior: Prior

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        """Among the points X, or from them to others. The VJP is only for the first."""

    def embed(self, theta: Array, X: Array) -> Any:
        """All that `cross` and `diagonal` need to know of θ and these points."""

    def cross(self, a: Any, b: Any, /) -> Array:
        """A new matrix of covariances between two embedded sets."""

    def diagonal(self, a: Any, /) -> Array: ...


class Radial:
    """k(‖T(x) − T(x′)‖²): a stationary profile on a map's latent coordinates."""

    def __init__(self, profile: Profile, warp: Map) -> None:
        self.profile, self.warp, self.prior = profile, warp, warp.prior
        self._by_parameter = np.eye(len(warp.prior))[warp.movers]

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        finish, K, G = self.terms(theta, X, other)
        return finish(K, G)

    def terms(
        self, theta: Array, X: Array, other: Array | None
    ) -> tuple[Callable[[Array, Array], Gram], Array, Array]:
        """A function from K and G to the `Gram`, and those two. A product scales them by its other factor."""
        U, D = self.warp.derivatives(theta, X)
        V, E = (U, D) if other is None else self.warp.derivatives(theta, other)
        # Differences, unlike their expansion, keep close points' matrix positive definite.
        r2 = cdist(U, V, "sqeuclidean") if other is None else _squared_distances(_expanded(U), _expanded(V))
        K, G = self.profile.value_and_slope(r2)
        return partial(self._gram, U, D, V, E), K, G

    def _gram(self, U: Array, D: Array, V: Array, E: Array, K: Array, G: Array) -> Gram:
        moved = self.warp.moved

        def vjp(W: Array) -> Array:
            M = W * G
            # With minus the rows' sums on its diagonal, MU holds the weighted differences Σₗ Mᵢₗ (uₗ − uᵢ).
            set_diagonal(M, 0)
            set_diagonal(M, -np.add.reduce(M))
            gradient: Array = 2 * np.vecdot((M @ U).take(moved, 1).T, D.T) @ self._by_parameter
            return gradient

        def jvp(alpha: Array) -> Array:
            # (Kⱼα)ᵢ = −Σₗ Gᵢₗ αₗ (uᵢ − vₗ)(Dᵢ − Eₗ), with the product of differences expanded.
            count, u = len(moved), U.take(moved, 1)
            sums = G @ (
                np.concatenate([E, V.take(moved, 1) * E, V, np.ones((len(V), 1))], 1) * alpha[:, None]
            )
            towards = (sums[:, 2 * count : -1] - sums[:, -1:] * U).take(moved, 1)
            entries = D * towards + u * sums[:, :count] - sums[:, count : 2 * count]
            columns: Array = entries @ self._by_parameter
            return columns

        return Gram(K, vjp, jvp)

    def embed(self, theta: Array, X: Array) -> Array:
        return _expanded(self.warp(theta, X))

    def cross(self, a: Array, b: Array, /) -> Array:
        K = _squared_distances(a, b)
        rows = 1 + CACHED // max(len(b), 1)
        for start in range(0, len(a), rows):
            self.profile.value(K[start : start + rows])
        return K

    def diagonal(self, a: Array, /) -> Array:
        return np.ones(len(a))


def _expanded(U: Array) -> Array:
    """Rows (u, ‖u‖², 1), from which one matrix product gives every squared distance."""
    rows = np.ones((len(U), U.shape[1] + 2), order="F")
    rows[:, :-2] = U
    rows[:, -2] = np.einsum("nq,nq->n", U, U)
    return rows


def _squared_distances(a: Array, b: Array) -> Array:
    partner = -2 * b
    partner[:, -2], partner[:, -1] = 1, b[:, -2]
    return a @ partner.T


class Additive:
    """Σⱼ exp(2aⱼ) k((xⱼ − x′ⱼ)²/ℓⱼ²): an effect of each input alone. θ = (log(1/ℓ), a)."""

    def __init__(self, profile: Profile, dim: int) -> None:
        self.profile, self._dim = profile, dim
        self.prior = Prior.join([*[rate_prior(1)] * dim, *[AMPLITUDE] * dim])

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        U, variances = self.embed(theta, X)
        r2 = np.square(U[:, :, None] - (U if other is None else self.embed(theta, other)[0])[:, None, :])
        k, G = self.profile.value_and_slope(r2.copy())
        r2 *= G
        factors = np.concatenate([-variances, 2 * variances])
        flat = (self._dim, -1)
        return Gram(
            (variances @ k.reshape(flat)).reshape(k.shape[1:]),
            lambda W: factors * np.concatenate([r2.reshape(flat) @ W.ravel(), k.reshape(flat) @ W.ravel()]),
            lambda alpha: factors * np.concatenate([r2 @ alpha, k @ alpha]).T,
        )

    def embed(self, theta: Array, X: Array) -> tuple[Array, Array]:
        return np.ascontiguousarray((X * np.exp(theta[: self._dim])).T), np.exp(2 * theta[self._dim :])

    def cross(self, a: tuple[Array, Array], b: tuple[Array, Array], /) -> Array:
        K = np.zeros((a[0].shape[1], b[0].shape[1]))
        for u, v, variance in zip(a[0], b[0], a[1], strict=True):
            gaps = np.subtract.outer(u, v)
            k = self.profile.value(np.square(gaps, out=gaps))
            k *= variance
            K += k
        return K

    def diagonal(self, a: tuple[Array, Array], /) -> Array:
        return np.full(a[0].shape[1], a[1].sum())


class Modulated:
    """e(x) k(x, x′) e(x′), where log e is a map of width one whose entries are its parameters in order."""

    def __init__(self, log_envelope: Map, kernel: Kernel) -> None:
        self.log_envelope, self.kernel = log_envelope, kernel
        self.prior = Prior.join([log_envelope.prior, kernel.prior])
        self._split = len(log_envelope.prior)

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        of_envelope, of_kernel = theta[: self._split], theta[self._split :]
        level, D = self.log_envelope.derivatives(of_envelope, X)
        other_level, E = (level, D) if other is None else self.log_envelope.derivatives(of_envelope, other)
        e, f = np.exp(level), np.exp(other_level)
        inner, outer = self.kernel.gram(of_kernel, X, other), e * f.T
        K = inner.K * outer

        def vjp(W: Array) -> Array:
            return np.concatenate([2 * np.einsum("il,il->i", W, K) @ D, inner.vjp(W * outer)])

        def jvp(alpha: Array) -> Array:
            own = D * (K @ alpha)[:, None] + K @ (E * alpha[:, None])
            return np.concatenate([own, e * inner.jvp(f[:, 0] * alpha)], axis=1)

        return Gram(K, vjp, jvp)

    def embed(self, theta: Array, X: Array) -> tuple[Array, Any]:
        return np.exp(self.log_envelope(theta[: self._split], X)), self.kernel.embed(theta[self._split :], X)

    def cross(self, a: tuple[Array, Any], b: tuple[Array, Any], /) -> Array:
        K = self.kernel.cross(a[1], b[1])
        K *= a[0]
        K *= b[0].T
        return K

    def diagonal(self, a: tuple[Array, Any], /) -> Array:
        return a[0][:, 0] ** 2 * self.kernel.diagonal(a[1])


class Product:
    """The product of two radial kernels, such as one of the inputs and one of a curve's axis."""

    def __init__(self, first: Radial, second: Radial) -> None:
        self.prior = Prior.join([first.prior, second.prior])
        self._parts = list(zip((first, second), spans([len(first.prior), len(second.prior)]), strict=True))

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        (first, A, G), (second, B, H) = (kernel.terms(theta[at], X, other) for kernel, at in self._parts)
        K = A * B
        grams = first(K, G * B), second(K, H * A)
        return Gram(
            K,
            lambda W: np.concatenate([gram.vjp(W) for gram in grams]),
            lambda alpha: np.concatenate([gram.jvp(alpha) for gram in grams], axis=1),
        )

    def embed(self, theta: Array, X: Array) -> list[Array]:
        return [kernel.embed(theta[at], X) for kernel, at in self._parts]

    def cross(self, a: list[Array], b: list[Array], /) -> Array:
        (first, _), (second, _) = self._parts
        return first.cross(a[0], b[0]) * second.cross(a[1], b[1])

    def diagonal(self, a: list[Array], /) -> Array:
        return np.ones(len(a[0]))


class Sum:
    """The covariance of a sum of independent processes."""

    def __init__(self, *kernels: Kernel) -> None:
        self.kernels = kernels
        self.prior = Prior.join(kernel.prior for kernel in kernels)
        self._parts = list(zip(kernels, spans(len(kernel.prior) for kernel in kernels), strict=True))

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        grams = [kernel.gram(theta[at], X, other) for kernel, at in self._parts]
        return Gram(
            sum((gram.K for gram in grams[1:]), grams[0].K),
            lambda W: np.concatenate([gram.vjp(W) for gram in grams]),
            lambda alpha: np.concatenate([gram.jvp(alpha) for gram in grams], axis=1),
        )

    def embed(self, theta: Array, X: Array) -> list[Any]:
        return [kernel.embed(theta[at], X) for kernel, at in self._parts]

    def cross(self, a: list[Any], b: list[Any], /) -> Array:
        first, *others = map(lambda kernel, u, v: kernel.cross(u, v), self.kernels, a, b)
        for K in others:
            first += K
        return np.asarray(first)

    def diagonal(self, a: list[Any], /) -> Array:
        return np.asarray(sum(kernel.diagonal(u) for kernel, u in zip(self.kernels, a, strict=True)))
