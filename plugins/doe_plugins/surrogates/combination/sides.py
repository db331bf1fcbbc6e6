"""Two independent processes, one on each side of a plane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from doe_engine.gp.arrays import Array, Indices, Mask
from doe_engine.gp.kernels import Modulated, Radial, Sum
from doe_engine.gp.maps import Scale
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import Process, constant
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.warps import Level

_AMPLITUDE = Prior.of(0.0, 2.0, name="log_amplitude")
"""Of a side. One may be flat where the other is wild."""


class Plane(NamedTuple):
    """The points where n·(x − ½) = c."""

    normal: Array
    offset: float

    def height(self, X: Array) -> Array:
        heights: Array = (X - 0.5) @ self.normal - self.offset
        return heights

    def above(self, X: Array) -> Mask:
        return self.height(X) > 0

    def divides(self, X: Array) -> bool:
        return 0 < int(self.above(X).sum()) < len(X)

    def nearest(self, X: Array, count: int) -> Indices:
        return np.argsort(np.abs(self.height(X)))[:count]

    @classmethod
    def beyond(cls, dim: int, *, above: bool = False) -> Plane:
        """A plane so far away that every point is below it, or above."""
        return cls(np.eye(dim)[0], -1e9 if above else 1e9)


class _Side(Level):
    """The log of an envelope that is exp(θ) on one side of a plane, and zero on the other."""

    def __init__(self, plane: Plane, above: bool) -> None:
        super().__init__(_AMPLITUDE)
        self._plane, self._above = plane, above

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        return np.where(self._plane.above(X) == self._above, theta, -np.inf)[:, None], np.ones((len(X), 1))


def two_sided(profile: str, plane: Plane, separate_means: bool) -> Process:
    """μ + pZ₁ + (1 − p)Z₂, with p the indicator of the upper side, and another multiple of p if asked for.

    θ = (log deviation, log(1/ℓ)) for the lower side, then for the upper, then the log noise variance.
    """
    radial = Radial(PROFILES[profile], Scale(len(plane.normal)))
    kernel = Sum(*(Modulated(_Side(plane, above), radial) for above in (False, True)))
    if separate_means:
        return Process(kernel, lambda X: np.column_stack([constant(X), plane.above(X)]))
    return Process(kernel)
