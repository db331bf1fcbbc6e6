"""Small maps for fronts, bumps and other departures from stationarity, which compose freely."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from doe_engine.gp.arrays import Array, Indices
from doe_engine.gp.maps import AMPLITUDE, rate_prior
from doe_engine.gp.prior import Prior

Term = tuple[int, ...]
"""A monomial, as the inputs that it multiplies."""

_FARTHEST = 3.0  # Added runs may lie far outside the cube, where an exponential would overflow.
_STRAIGHT = 1e-30  # A curvature that changes no digit, and can be divided by.
_STRAY = 0.3  # How far one term of its polynomial is expected to move a surface, over the cube's edge.
_FACTOR = 1.5  # The prior deviation of a log factor that may well be 5 and will seldom be 100.


class Stretch:
    """Uⱼ = (exp(cⱼzⱼ) − 1)/(cⱼℓⱼ) with z = x − ½: an input matters more at one end. θ = (log(1/ℓ), c)."""

    def __init__(self, dim: int) -> None:
        self.prior = Prior.join([rate_prior(dim), Prior.of(0.0, _FACTOR, size=dim, name="curvature")])
        self.width = dim
        self.moved, self.movers = np.tile(np.arange(dim), 2), np.arange(2 * dim)

    def __call__(self, theta: Array, X: Array) -> Array:
        z, c = (X - 0.5).clip(-_FARTHEST, _FARTHEST), theta[self.width :]
        c = np.where(np.abs(c) < _STRAIGHT, _STRAIGHT, c)
        U: Array = np.expm1(c * z) * (np.exp(theta[: self.width]) / c)
        return U

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        z = np.clip(X - 0.5, -_FARTHEST, _FARTHEST)
        t = theta[self.width :] * z
        small = np.abs(t) < 1e-4
        slope = np.where(small, 0.5 + t / 3, (t * np.exp(t) - np.expm1(t)) / np.where(small, 1, t * t))
        U = self(theta, X)
        return U, np.concatenate([U, z * z * slope * np.exp(theta[: self.width])], axis=1)


class _OneColumn(ABC):
    """A map of width one, which each of its parameters moves."""

    width = 1

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self.moved, self.movers = np.zeros(len(prior), dtype=np.int64), np.arange(len(prior))

    def __call__(self, theta: Array, X: Array) -> Array:
        return self.derivatives(theta, X)[0]

    @abstractmethod
    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]: ...


class Level(_OneColumn):
    """A constant: as a log envelope, the size of one term of a sum."""

    def __init__(self, prior: Prior = AMPLITUDE) -> None:
        super().__init__(prior)

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        return np.full((len(X), 1), theta[0]), np.ones((len(X), 1))


class Ramp(_OneColumn):
    """θ · (x − ½): as a log envelope, a response that grows by factors along the inputs."""

    def __init__(self, dim: int) -> None:
        super().__init__(Prior.of(0.0, _FACTOR, size=dim, name="slope"))

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        z = np.clip(X - 0.5, -_FARTHEST, _FARTHEST)
        return z @ theta[:, None], z


class Bowl(_OneColumn):
    """θ · (z, 2z² − ⅙) with z = x − ½: as the log of a noise variance, one that rises or peaks."""

    def __init__(self, dim: int) -> None:
        super().__init__(Prior.of(0.0, 2 * _FACTOR, size=2 * dim, name="noise_shape"))

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        z = np.clip(X, 0, 1) - 0.5
        basis = np.concatenate([z, 2 * z * z - 1 / 6], axis=1)
        return basis @ theta[:, None], basis


class Spot(_OneColumn):
    """a − ν log(1 + ‖(x − c)/r‖²/(2ν)): as a log envelope, a local feature. θ = (a, log ν, c, log(1/r)).

    A small ν gives it heavy tails, and a large one a Gaussian's.
    """

    _SHAPE = Prior.of(0.0, 2 * _FACTOR, name="log_amplitude"), Prior.of(1.5, _FACTOR, name="log_tail")
    _CENTRE = Prior.of(0.5, 0.4, name="centre")  # In the cube or near it.
    _TIGHTNESS = Prior.of(1.5, _FACTOR, name="log_tightness")  # A radius of about a fifth of the cube.

    def __init__(self, dim: int) -> None:
        super().__init__(Prior.join([*self._SHAPE, *[self._CENTRE] * dim, *[self._TIGHTNESS] * dim]))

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
        self.degree = max(map(len, terms), default=1)

    @cached_property
    def prior(self) -> Prior:
        # Within half the cube's edge of the anchor, a term of any degree moves the surface about as far.
        spreads = [_STRAY * 2.0 ** len(term) for term in ((), *self.terms)]
        return Prior.of(0.0, spreads, -np.inf, np.inf, len(spreads), name="surface")

    @cached_property
    def _factors(self) -> Indices:
        """Each monomial is a product of equally many columns of (z, 1)."""
        ones = (len(self.anchor),) * self.degree
        return np.array([(term + ones)[: self.degree] for term in ((), *self.terms)]).T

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


def _shape(log_sharpness: float, tail_spread: float) -> Prior:
    """A is a rate, as it scales a latent coordinate. A front's width is known only within a factor of 50."""
    rate, tail = Prior.of(0.0, _FACTOR, name="log_rate"), Prior.of(0.0, tail_spread, name="log_tail")
    return Prior.join([rate, Prior.of(log_sharpness, 2.0, name="log_sharpness"), tail])


class Step(_OneColumn):
    """A tanh(γ asinh(t/γ)), with t = level/width: a coordinate that crosses the front and is flat beyond.

    γ sets the tails: logarithmic when small, as the arctangent's at ½, as the tanh's when large. Any response
    that is smooth in this coordinate is then easy, so it serves steps, ridges and jumps alike.
    """

    _SHAPE = _shape(3.0, 1.2)  # A twentieth of the cube wide, with any kind of tail.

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

    _SHAPE = _shape(4.5, 0.2)  # Rounded over a hundredth of the cube, and nearly straight beyond.

    def __init__(self, surface: Surface) -> None:
        super().__init__(Prior.join([self._SHAPE, surface.prior]))
        self.surface = surface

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
