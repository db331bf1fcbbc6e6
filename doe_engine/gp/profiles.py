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
        """k. May overwrite r2, whose entries can be slightly negative from rounding."""

    def value_and_slope(self, r2: Array) -> tuple[Array, Array]:
        """k and G = −2 ∂k/∂r², which may be one array. May overwrite r2."""


def _decay(exponent: Array) -> Array:
    np.maximum(exponent, _LEAST_EXPONENT, out=exponent)
    return np.exp(exponent, out=exponent)


def _distance(r2: Array, factor: float) -> Array:
    r2 *= factor
    return np.sqrt(np.abs(r2, out=r2), out=r2)


class Gaussian:
    """k = exp(−r²/2), and G = k."""

    def value(self, r2: Array) -> Array:
        r2 *= -0.5
        return _decay(r2)

    def value_and_slope(self, r2: Array) -> tuple[Array, Array]:
        k = self.value(r2)
        return k, k


class Matern32:
    """With s = √3 r: k = (1 + s) exp(−s), and G = 3 exp(−s)."""

    def value(self, r2: Array) -> Array:
        return self.value_and_slope(r2)[0]

    def value_and_slope(self, r2: Array) -> tuple[Array, Array]:
        s = _distance(r2, 3)
        decay = _decay(-s)
        s += 1
        s *= decay
        decay *= 3
        return s, decay


class Matern52:
    """With s = √5 r: k = (1 + s + s²/3) exp(−s), and G = 5/3 (1 + s) exp(−s)."""

    def value(self, r2: Array) -> Array:
        s = _distance(r2, 5)
        k = s * (1 / 3)
        k += 1
        k *= s
        k += 1
        k *= _decay(np.negative(s, out=s))
        return k

    def value_and_slope(self, r2: Array) -> tuple[Array, Array]:
        s = _distance(r2, 5)
        slope = _decay(-s)
        k = s * s
        k *= slope
        k *= 1 / 3
        s += 1
        slope *= s
        k += slope
        slope *= 5 / 3
        return k, slope


PROFILES: dict[str, Profile] = {"matern32": Matern32(), "matern52": Matern52(), "gaussian": Gaussian()}
