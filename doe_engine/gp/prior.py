"""Named hyperparameters and their weak priors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.typing import ArrayLike

from doe_engine.gp.arrays import Array, Indices

_REACH = 7.0  # Standard deviations from a prior's mean to its default bounds, which only prevent overflow.


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normal laws, cut to a box. Every field has one entry for each of the p entries of θ.

    Entries that share a name, such as the log inverse length scales of the inputs, are read and set together.
    """

    mean: Array
    spread: Array
    low: Array
    high: Array
    names: tuple[str, ...]

    @classmethod
    def of(
        cls,
        mean: ArrayLike,
        spread: ArrayLike,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        size: int = 1,
        *,
        name: str = "",
    ) -> Prior:
        """Broadcast the fields to `size` parameters of one name."""
        centre, width = np.full(size, mean, dtype=float), np.full(size, spread, dtype=float)
        lowest = np.full(size, centre - _REACH * width if low is None else low, dtype=float)
        highest = np.full(size, centre + _REACH * width if high is None else high, dtype=float)
        return cls(centre, width, lowest, highest, (name,) * size)

    @classmethod
    def join(cls, priors: Iterable[Prior]) -> Prior:
        """The prior of several parameter vectors, one after the other."""
        *fields, names = zip(*((p.mean, p.spread, p.low, p.high, p.names) for p in priors), strict=True)
        mean, spread, low, high = map(np.concatenate, fields)
        return cls(mean, spread, low, high, tuple(chain(*names)))

    def __len__(self) -> int:
        return len(self.mean)

    @cached_property
    def where(self) -> dict[str, Indices]:
        """The positions in θ of each name."""
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name, []).append(position)
        return {name: np.array(found) for name, found in positions.items()}

    def get(self, theta: Array, name: str) -> Array:
        return theta[self.where[name]]

    def set(self, theta: Array, **values: ArrayLike) -> Array:
        """A copy of θ with these values."""
        theta = theta.copy()
        for name, value in values.items():
            theta[self.where[name]] = value
        return theta

    def named(self, theta: Array) -> dict[str, list[float]]:
        """θ as JSON data, from which `theta` makes it again."""
        return {name: theta[at].tolist() for name, at in self.where.items()}

    def known(self, values: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
        """Those of the values that it has a name for, since what the runs report decides some names."""
        return {name: value for name, value in values.items() if name in self.where}

    def theta(self, **values: ArrayLike) -> Array:
        """θ with these values, and the prior's mean for the rest."""
        return self.set(self.mean, **values)

    def penalty(self, theta: Array) -> float:
        """The negative log density, up to a constant."""
        z = (theta - self.mean) / self.spread
        return float(z @ z) / 2

    def clip(self, theta: Array) -> Array:
        return np.minimum(np.maximum(theta, self.low), self.high)


def spans(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Where each of several vectors lies in their concatenation."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]
