"""Stationary correlations k as functions of the squared distance r².

They work in place, since these few passes over an n × n array are most of a fit's and a prediction's time.
"""

from __future__ import annotations

from typing import Literal, Protocol

import numpy as np

from doe_engine.gp.arrays import Array

ProfileName = Literal["matern32", "matern52", "gaussian"]

# Smaller correlations change nothing, and their products are subnormal numbers, which are very slow.
_LEAST_EXPONENT = -100.0


class Profile(Protocol):
    def value(self, r2: Array) -> Array:
        """k, written over r2, whose entries can be slightly negative from rounding."""

    def value_and_slope(self, r2: Array) -> tuple[Array, Array]:
        """k and G = −2 ∂k/∂r², which may be one array. May overwrite r2."""


def _exponent(r2: Array, factor: float) -> Array:
    """−√(factor r²), written over r2."""
    np.sqrt(r2.clip(0.0, _LEAST_EXPONENT**2 / factor, out=r2), out=r2)
    r2 *= -(factor**0.5)
    return r2


class Gaussian:
    """k = exp(−r²/2), and G = k."""

    def value(self, r2: Array) -> Array:
        r2 *= -0.5
        return np.exp(np.maximum(r2, _LEAST_EXPONENT, out=r2), out=r2)

    def value_and_slope(self, r2: Array) -> tuple[Array, Array]:
        k = self.value(r2)
        return k, k


class Matern32:
    """With t = −√3 r: k = (1 − t) exp t, and G = 3 exp t."""

    def value(self, r2: Array) -> Array:
        return self.value_and_slope(r2)[0]

    def value_and_slope(self, r2: Array) -> tuple[Array, Array]:
        t = _exponent(r2, 3)
        decay = np.exp(t)
        k = np.subtract(1, t, out=t)
        k *= decay
        decay *= 3
        return k, decay


class Matern52:
    """With t = −√5 r: k = (1 − t + t²/3) exp t, and G = 5/3 (1 − t) exp t."""

    def value(self, r2: Array) -> Array:
        t = _exponent(r2, 5)
        polynomial = t * (1 / 3)
        polynomial -= 1
        polynomial *= t
        polynomial += 1
        return np.multiply(np.exp(t, out=t), polynomial, out=t)

    def value_and_slope(self, r2: Array) -> tuple[Array, Array]:
        t = _exponent(r2, 5)
        slope = np.exp(t)
        k = t * slope
        slope -= k
        k *= t
        k *= 1 / 3
        k += slope
        slope *= 5 / 3
        return k, slope


PROFILES: dict[str, Profile] = {"matern32": Matern32(), "matern52": Matern52(), "gaussian": Gaussian()}
