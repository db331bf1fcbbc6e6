"""Small maps for fronts, bumps and other departures from stationarity, which compose freely."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import exprel

from doe_engine.gp.arrays import Array
from doe_engine.gp.maps import rate_prior
from doe_engine.gp.prior import Prior

Term = tuple[int, ...]
"""A monomial, as the inputs that it multiplies."""

_FARTHEST = 3.0  # Added runs may lie far outside the cube, where an exponential would overflow.
_SMALLER = Prior.of(-2.0, 3.0, -16.0, 10.0)


class Stretch:
    """Uⱼ = (exp(cⱼzⱼ) − 1)/(cⱼℓⱼ) with z = x − ½: an input matters more at one end. θ = (log(1/ℓ), c)."""

    def __init__(self, dim: int) -> None:
        self.prior = Prior.join([rate_prior(dim), Prior.of(0.0, 1.5, -12.0, 12.0, dim)])
        self.width = dim
        self.moved, self.movers = np.tile(np.arange(dim), 2), np.arange(2 * dim)

    def __call__(self, theta: Array, X: Array) -> Array:
        z = np.clip(X - 0.5, -_FARTHEST, _FARTHEST)
        U: Array = z * exprel(theta[self.width :] * z) * np.exp(theta[: self.width])
        return U

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        z = np.clip(X - 0.5, -_FARTHEST, _FARTHEST)
        t = theta[self.width :] * z
        small = np.abs(t) < 1e-4
        slope = np.where(small, 0.5 + t / 3, (np.exp(t) - exprel(t)) / np.where(small, 1, t))
        U = self(theta, X)
        return U, np.concatenate([U, z * z * slope * np.exp(theta[: self.width])], axis=1)


class _OneColumn:
    """A map of width one, which each of its parameters moves."""

    width = 1

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self.moved, self.movers = np.zeros(len(prior), dtype=np.int64), np.arange(len(prior))


class Level(_OneColumn):
    """A constant: as a log envelope, the size of one term of a sum."""

    def __init__(self, prior: Prior = _SMALLER) -> None:
        super().__init__(prior)

    def __call__(self, theta: Array, X: Array) -> Array:
        return np.full((len(X), 1), theta[0])

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        return self(theta, X), np.ones((len(X), 1))


class Ramp(_OneColumn):
    """θ · (x − ½): as a log envelope, a response that grows by factors along the inputs."""

    def __init__(self, dim: int) -> None:
        super().__init__(Prior.of(0.0, 1.5, -10.0, 10.0, dim))

    def __call__(self, theta: Array, X: Array) -> Array:
        return self.derivatives(theta, X)[0]

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        z = np.clip(X - 0.5, -_FARTHEST, _FARTHEST)
        return z @ theta[:, None], z


class Spot(_OneColumn):
    """a − ν log(1 + ‖(x − c)/r‖²/(2ν)): as a log envelope, a local feature. θ = (a, log ν, c, log(1/r)).

    A small ν gives it heavy tails, and a large one a Gaussian's.
    """

    def __init__(self, dim: int) -> None:
        shape = Prior.of([0.0, 1.5], [3.0, 1.5], [-14.0, -1.0], [20.0, 6.0], 2)
        centre, rates = Prior.of(0.5, 0.4, -0.3, 1.3, dim), Prior.of(1.5, 1.5, -3.0, 7.0, dim)
        super().__init__(Prior.join([shape, centre, rates]))

    def __call__(self, theta: Array, X: Array) -> Array:
        return self.derivatives(theta, X)[0]

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        tail, centre, rates = np.exp(theta[1]), theta[2 : 2 + X.shape[1]], np.exp(theta[2 + X.shape[1] :])
        z = (X - centre) * rates
        ratio = np.einsum("nd,nd->n", z, z)[:, None] / (2 * tail)
        fall, slope = tail * np.log1p(ratio), z / (1 + ratio)
        D = np.concatenate(
            [np.ones_like(fall), tail * ratio / (1 + ratio) - fall, slope * rates, -slope * z], axis=1
        )
        # The floor keeps products of envelopes from being subnormal.
        return np.maximum(theta[0] - fall, -60), D


class Surface:
    """The zeros of level(x) = zₚ + b + Σ wₜ term(z), with z = x − anchor.

    The coefficient of the pivot input p is held at one, so the others (b, w) are identifiable and linear.
    """

    def __init__(self, anchor: Array, pivot: int, terms: Sequence[Term]) -> None:
        self.anchor, self.pivot, self.terms = anchor, pivot, tuple(terms)
        spreads = [0.3, *(0.6 * 1.9 ** (len(term) - 1) for term in terms)]
        self.prior = Prior.of(0.0, spreads, -99.0, 99.0, len(spreads))
        # Each monomial is a product of equally many columns of (z, 1).
        self.degree = max(map(len, terms), default=1)
        ones = (len(anchor),) * self.degree
        self._factors = np.array([(term + ones)[: self.degree] for term in ((), *terms)]).T

    def features(self, X: Array) -> tuple[Array, Array]:
        """zₚ, and the columns that (b, w) multiply."""
        z = np.empty((X.shape[1] + 1, len(X)))
        z[:-1], z[-1] = (X - self.anchor).T, 1
        columns = z.take(self._factors[0], axis=0)
        for factor in self._factors[1:]:
            columns *= z.take(factor, axis=0)
        return z[self.pivot], columns.T

    def level(self, coefficients: Array, X: Array) -> Array:
        """Shape (m,), or (m, k) for k columns of coefficients."""
        along, columns = self.features(X)
        level: Array = (along + (columns @ coefficients).T).T
        return level


SHAPE = 3
"""A front's θ is (log A, log(1/width), log γ), then its surface's coefficients."""


class Step(_OneColumn):
    """A tanh(γ asinh(t/γ)), with t = level/width: a coordinate that crosses the front and is flat beyond.

    γ sets the tails: logarithmic when small, as the arctangent's at ½, as the tanh's when large. Any response
    that is smooth in this coordinate is then easy, so it serves steps, ridges and jumps alike.
    """

    _SHAPE = Prior.of([-0.3, 3.0, 0.0], [1.5, 2.0, 1.2], [-9.0, 0.5, -3.0], [4.0, 16.0, 3.0], SHAPE)

    def __init__(self, surface: Surface) -> None:
        super().__init__(Prior.join([self._SHAPE, surface.prior]))
        self.surface = surface

    def __call__(self, theta: Array, X: Array) -> Array:
        size, sharpness, tail = np.exp(theta[:SHAPE]).tolist()
        t = sharpness * self.surface.level(theta[SHAPE:], X)
        U: Array = size * np.tanh(tail * np.arcsinh(t / tail))[:, None]
        return U

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        size, sharpness, tail = np.exp(theta[:SHAPE]).tolist()
        along, columns = self.surface.features(X)
        t = sharpness * (along + columns @ theta[SHAPE:])
        inner = tail * np.arcsinh(t / tail)
        z = np.tanh(inner)
        outer_slope = size * (1 - z * z)
        slope = outer_slope / np.hypot(1, t / tail)
        D = np.empty((len(X), len(theta)))
        D[:, 0], D[:, 1], D[:, 2] = size * z, slope * t, outer_slope * inner - slope * t
        D[:, SHAPE:] = (sharpness * slope)[:, None] * columns
        return D[:, :1], D


class Kink(_OneColumn):
    """A (level² + width²)^(γ/2): a coordinate that folds at the front, where the response's slope breaks."""

    _SHAPE = Prior.of([0.0, 4.5, 0.0], [1.5, 2.0, 0.2], [-9.0, 1.5, -1.0], [4.0, 12.0, 0.5], SHAPE)

    def __init__(self, surface: Surface) -> None:
        super().__init__(Prior.join([self._SHAPE, surface.prior]))
        self.surface = surface

    def __call__(self, theta: Array, X: Array) -> Array:
        return self.derivatives(theta, X)[0]

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        size, sharpness, power = np.exp(theta[:SHAPE]).tolist()
        along, columns = self.surface.features(X)
        level = along + columns @ theta[SHAPE:]
        square = level * level + sharpness**-2
        z = size * square ** (power / 2)
        slope = power * z / square
        D = np.empty((len(X), len(theta)))
        D[:, 0], D[:, 1], D[:, 2] = z, -slope / sharpness**2, z * power * np.log(square) / 2
        D[:, SHAPE:] = (slope * level)[:, None] * columns
        return D[:, :1], D
