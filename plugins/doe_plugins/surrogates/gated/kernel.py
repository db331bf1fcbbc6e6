"""The covariance of every source's runs together.

Source s gives ρₛ Z(x) + βₛ + bₛ(x) + gₛ(x) Eₛ(x) + noise. Z is the response that all share, bₛ a smooth
bias, and Eₛ an error that the gate gₛ lets through where the source does not hold. The target has ρ = 1 and
no gate.

Points carry their source in a last column, and are sorted by it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement
from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from doe_engine.gp.kernels import Gram, Kernel, Modulated, Radial, Sum
from doe_engine.gp.maps import Scale
from doe_engine.gp.noise import NOISE_START, NUGGET
from doe_engine.gp.prior import Prior, spans
from doe_engine.gp.profiles import PROFILES
from doe_engine.plugin import Array
from doe_plugins.surrogates.sources.parts import bias

_MOST_TERMS = 30
_TERM_SPREADS = (8.0, 8.0, 6.0, 3.0, 2.0)  # The coefficients' prior deviations, by degree.


class Gate:
    """log g = a + log sigmoid(p(x)), with p a polynomial: so a source may hold in a curved or broken region.

    The degree is as high as a few dozen terms allow. θ = (a, the coefficients).
    """

    width = 1

    def __init__(self, dim: int) -> None:
        degree = max(k for k in range(1, len(_TERM_SPREADS)) if k == 1 or comb(dim + k, k) <= _MOST_TERMS)
        terms = [term for k in range(degree + 1) for term in combinations_with_replacement(range(dim), k)]
        self._powers = np.array([np.bincount(term, minlength=dim) for term in terms], dtype=np.int64)
        spreads = [_TERM_SPREADS[len(term)] for term in terms]
        self.prior = Prior.join(
            [Prior.of(0.0, 2.0, -12.0, 5.0), Prior.of(0.0, spreads, -200, 200, len(terms))]
        )
        self.moved, self.movers = np.zeros(len(self.prior), dtype=np.int64), np.arange(len(self.prior))

    def _basis(self, X: Array) -> Array:
        """Products of Legendre polynomials, which have mean zero over the cube."""
        by_input = np.polynomial.legendre.legvander(np.clip(2 * X.T - 1, -1.5, 1.5), self._powers.max())
        basis = np.ones((len(X), len(self._powers)))
        for values, powers in zip(by_input, self._powers.T, strict=True):
            basis *= values[:, powers]
        return basis

    def through(self, X: Array, levels: Array) -> Array:
        """A θ whose polynomial roughly takes these levels."""
        spreads = self.prior.spread[1:]
        basis = self._basis(X) * spreads
        return np.append(
            0, spreads * np.linalg.solve(basis.T @ basis + 16 * np.eye(len(spreads)), levels @ basis)
        )

    def __call__(self, theta: Array, X: Array) -> Array:
        return self.derivatives(theta, X)[0]

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        basis = self._basis(X)
        level = basis @ theta[1:, None]
        # The floor keeps products of gates from being subnormal.
        log_gate = theta[0] + np.maximum(log_expit(level), -40)
        return log_gate, np.column_stack([np.ones(len(X)), basis * expit(-level)])


class Embedded(NamedTuple):
    ratios: Array
    shared: Any
    rows: list[slice]
    own: list[Any]


class PooledKernel:
    """θ = (Z's, each cheap source's ρ, each cheap source's log noise variance, each source's own).

    The process's own noise is the target's, and a floor under the others'.
    """

    def __init__(self, dim: int, sources: int, profile: str, target_runs: int) -> None:
        self.sources, self.gate, cheap = sources, Gate(dim), sources - 1
        self.shared = Radial(PROFILES[profile], Scale(dim))
        error = Modulated(self.gate, Radial(PROFILES[profile], Scale(dim)))
        self.own: list[Kernel] = [bias(dim, "gaussian", 0.0, 1.2, target_runs)]
        self.own += [Sum(error, bias(dim, "gaussian", -0.5, 1.0))] * cheap
        self._bias_size = len(self.own[0].prior)
        noises = Prior.join([NUGGET] * cheap)
        priors = [
            self.shared.prior,
            Prior.of(1.0, 0.5, -5.0, 5.0, cheap),
            noises,
            *(k.prior for k in self.own),
        ]
        self.prior = Prior.join(priors)
        self.shared_at, self.ratios_at, self.noises_at, *self.own_at = spans(map(len, priors))

    def start(self, gates: Sequence[Array]) -> Array:
        """A θ to begin from, with these gates. The biases are small, or they would take the gates' place."""
        theta = self.prior.mean.copy()
        theta[self.shared_at] += 0.5
        theta[self.noises_at] = NOISE_START
        for at in self.own_at:
            theta[at][-self._bias_size] = -4
        for at, gate in zip(self.own_at[1:], gates, strict=True):
            theta[at][: len(gate)] = gate
        return theta

    def _split(self, theta: Array, X: Array) -> tuple[Array, Array, list[slice]]:
        """The points, their ρ, and each source's rows."""
        source = X[:, -1].astype(np.int64)
        rows = spans(np.bincount(source, minlength=self.sources).tolist())
        return X[:, :-1], np.append(1.0, theta[self.ratios_at])[source], rows

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        cheap = (X[:, -1:] == np.arange(1, self.sources)).astype(float)
        X, ratios, rows = self._split(theta, X)
        shared, outer = self.shared.gram(theta[self.shared_at], X), np.outer(ratios, ratios)
        owns = [
            (kernel.gram(theta[at], X[block]), block, at)
            for kernel, at, block in zip(self.own, self.own_at, rows, strict=True)
        ]
        noises = cheap * np.exp(theta[self.noises_at])
        K = shared.K * outer
        K.flat[:: len(K) + 1] += noises.sum(axis=1)
        for own, block, _ in owns:
            K[block, block] += own.K

        def vjp(W: Array) -> Array:
            by_ratio = 2 * ((W * shared.K) @ ratios) @ cheap
            by_own = [own.vjp(W[block, block]) for own, block, _ in owns]
            return np.concatenate([shared.vjp(W * outer), by_ratio, W.diagonal() @ noises, *by_own])

        def jvp(alpha: Array) -> Array:
            columns, column = np.zeros((len(X), len(theta))), ratios[:, None]
            columns[:, self.shared_at] = column * shared.jvp(ratios * alpha)
            products = shared.K @ (np.column_stack([ratios, cheap]) * alpha[:, None])
            columns[:, self.ratios_at] = cheap * products[:, :1] + column * products[:, 1:]
            columns[:, self.noises_at] = noises * alpha[:, None]
            for own, block, at in owns:
                columns[block, at] = own.jvp(alpha[block])
            return columns

        return Gram(K, vjp, jvp)

    def embed(self, theta: Array, X: Array) -> Embedded:
        X, ratios, rows = self._split(theta, X)
        own = [
            kernel.embed(theta[at], X[block]) if block.stop > block.start else None
            for kernel, at, block in zip(self.own, self.own_at, rows, strict=True)
        ]
        return Embedded(ratios, self.shared.embed(theta[self.shared_at], X), rows, own)

    def cross(self, a: Embedded, b: Embedded, /) -> Array:
        K = self.shared.cross(a.shared, b.shared)
        K *= a.ratios[:, None]
        K *= b.ratios
        for s, kernel in enumerate(self.own):
            if a.own[s] is not None and b.own[s] is not None:
                K[a.rows[s], b.rows[s]] += kernel.cross(a.own[s], b.own[s])
        return K

    def diagonal(self, a: Embedded, /) -> Array:
        variance = a.ratios**2
        for kernel, block, own in zip(self.own, a.rows, a.own, strict=True):
            if own is not None:
                variance[block] += kernel.diagonal(own)
        return variance

    def errors(self, theta: Array, X: Array) -> Array:
        """For plain points, each cheap source's squared error (m, cheap), over Z's variance.

        A bias counts by its change over a quarter of the cube, since the target's runs mend the rest.
        """

        def roughness(at: slice) -> float:
            size, *rates = np.exp(theta[at][-self._bias_size :])
            return float(size**2 * -np.expm1(-np.square(rates).mean() / 16))

        target, *cheap = self.own_at
        gates = np.hstack([self.gate(theta[at][: len(self.gate.prior)], X) for at in cheap])
        return np.asarray(np.exp(2 * gates) + [roughness(at) + roughness(target) for at in cheap])
