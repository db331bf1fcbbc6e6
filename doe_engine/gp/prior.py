"""Weak priors on hyperparameters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike

from doe_engine.gp.arrays import Array


@dataclass(frozen=True)
class Prior:
    """Independent normal laws, cut to a box. Every field has shape (p,)."""

    mean: Array
    spread: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, mean: ArrayLike, spread: ArrayLike, low: ArrayLike, high: ArrayLike, size: int = 1) -> Prior:
        """Broadcast the fields to `size` parameters."""
        return cls(*(np.full(size, field, dtype=float) for field in (mean, spread, low, high)))

    @classmethod
    def join(cls, priors: Iterable[Prior]) -> Prior:
        """The prior of several parameter vectors, one after the other."""
        fields = zip(*((p.mean, p.spread, p.low, p.high) for p in priors), strict=True)
        return cls(*map(np.concatenate, fields))

    def __len__(self) -> int:
        return len(self.mean)

    def penalty(self, theta: Array) -> float:
        """The negative log density, up to a constant."""
        z = (theta - self.mean) / self.spread
        return float(z @ z) / 2

    def clip(self, theta: Array) -> Array:
        return np.minimum(np.maximum(theta, self.low), self.high)


def spans(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Where each of several vectors lies in their concatenation."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]
