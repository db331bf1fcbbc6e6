"""A product of one-input Matérn kernels."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from doe_engine.gp.arrays import Array, set_diagonal
from doe_engine.gp.kernels import CACHED, Gram
from doe_engine.gp.maps import rate_prior
from doe_engine.gp.prior import spans

_FORMS = {"matern32": (np.sqrt(3), 0.0), "matern52": (np.sqrt(5), 1 / 3)}
_FARTHEST = 200.0  # Beyond this sum of scaled gaps the correlation is nil, and would be a slow subnormal.


class Separable:
    """Πⱼ (1 + sⱼ + c sⱼ²) exp(−sⱼ), with sⱼ the scaled gap in input j, and θ = log(1/ℓ).

    It learns effects of single inputs from fewer runs than a radial kernel, and costs a pass for each input.
    """

    def __init__(self, profile: str, dim: int) -> None:
        self._root, self._c = _FORMS[profile]
        self.prior = rate_prior(dim)

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        U = self.embed(theta, X)
        V = None if other is None else self.embed(theta, other)

        def gaps(columns: slice) -> Array:
            # Among the runs, each pair stands once, which halves the work.
            if V is None:
                return np.asarray(pdist(U[:, columns], "cityblock"))
            return np.asarray(cdist(U[:, columns], V[:, columns], "cityblock"))

        def matrix(pairs: Array) -> Array:
            return np.asarray(squareform(pairs)) if V is None else pairs

        inputs, k = spans([1] * X.shape[1]), self._decay(gaps(slice(None)))
        for column in inputs:
            k *= self._factor(gaps(column))
        K = matrix(k)
        if V is None:
            set_diagonal(K, 1)

        @cache
        def slopes() -> list[Array]:
            """∂k/∂θⱼ = k s² (2c − 1 − cs)/(1 + s + cs²)."""
            return [(2 * self._c - 1 - self._c * s) * s * s * k / self._factor(s) for s in map(gaps, inputs)]

        def vjp(W: Array) -> Array:
            pairs = squareform(W, checks=False)
            return np.array([2 * slope @ pairs for slope in slopes()])

        return Gram(K, vjp, lambda alpha: np.column_stack([matrix(slope) @ alpha for slope in slopes()]))

    def embed(self, theta: Array, X: Array) -> Array:
        U: Array = X * (self._root * np.exp(theta))
        return U

    def cross(self, a: Array, b: Array, /) -> Array:
        K, rows = cdist(a, b, "cityblock"), 1 + CACHED // max(len(b), 1)
        for start in range(0, len(a), rows):
            block = self._decay(K[start : start + rows])
            for u, v in zip(a[start : start + rows].T, b.T.copy(), strict=True):
                gaps = u[:, None] - v
                block *= self._factor(np.abs(gaps, out=gaps))
            K[start : start + rows] = block
        return np.asarray(K)

    def diagonal(self, a: Array, /) -> Array:
        return np.ones(len(a))

    def _decay(self, total: Array) -> Array:
        decay: Array = np.exp(-np.minimum(total, _FARTHEST)) * (total < _FARTHEST)
        return decay

    def _factor(self, s: Array) -> Array:
        factor = s * self._c
        factor += 1
        factor *= s
        factor += 1
        return factor
