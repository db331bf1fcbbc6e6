"""Exact, independent draws of uniform inputs under one linear constraint, as in a mixture.

With shares u in [0, 1] and weights w > 0, the constraint is w·u + r = T, where the remainder r ≥ 0 is the
slack of an inequality or one input of an equality. The shares are drawn with density ∝ exp(−λ w·u), which on
the constraint is ∝ exp(λ r), and so are kept with probability exp(−λ r). Any λ is exact. That at which the
sum's mean is T keeps about 1 / √(2πn) of the draws, however small the region.
"""

from __future__ import annotations

import math

import numpy as np

from doe_engine.spec.clauses import Comparison
from doe_engine.spec.columns import Array
from doe_engine.spec.coordinates import Coordinates
from doe_engine.spec.inputs import Continuous

_RATES = np.geomspace(1e-4, 1, 100)  # Tried for λ, as shares of n / T, which it is where no bound is felt.


class Tilted:
    def __init__(self, coordinates: Coordinates, comparison: Comparison) -> None:
        form, self._equal = comparison.equality or comparison.ceiling, comparison.equality is not None
        assert form
        self.columns = [coordinates.names.index(name) for name in form.weights]
        bounds: Array = np.array([coordinates.inputs[name].bounds for name in form.weights])
        low, high = bounds[:, 0], bounds[:, 1]
        weights, total = np.array(list(form.weights.values())), form.total
        if self._equal and weights @ (low + high) / 2 < total:
            weights, total = -weights, -total
        self._start: Array = np.where(weights > 0, low, high)
        self._end: Array = np.where(weights > 0, high, low)
        self._weights, self.total = abs(weights) * (high - low), total - weights @ self._start

    @classmethod
    def fitting(cls, coordinates: Coordinates, comparison: Comparison) -> Tilted | None:
        """None unless the comparison is linear in several uniform inputs, and leaves them some room."""
        form = comparison.equality or comparison.ceiling
        kinds = [coordinates.inputs[name] for name in form.weights] if form else []
        even = [
            isinstance(kind, Continuous) and kind.count == math.inf and not kind.is_uneven for kind in kinds
        ]
        tilted = cls(coordinates, comparison) if len(even) > 1 and all(even) else None
        return tilted if tilted and tilted.total > 0 else None

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Values (count, columns) that meet the constraint."""
        weights, rates = self._weights, _RATES * len(self._weights) / self.total
        means = (1 / rates[:, None] + weights * (1 + 1 / np.expm1(-rates[:, None] * weights))).sum(axis=1)
        rate, last, found = rates[abs(means - self.total).argmin()], weights.argmax(), list[Array]()
        while sum(map(len, found)) < count:
            shares = -np.log1p(rng.random((count, len(weights))) * np.expm1(-rate * weights)) / (
                rate * weights
            )
            if self._equal:
                shares[:, last] = 0
            remainder = self.total - shares @ weights
            if self._equal:
                shares[:, last] = remainder / weights[last]
            kept = (
                (remainder >= 0) & (shares[:, last] <= 1) & (rng.exponential(size=count) > rate * remainder)
            )
            found.append(shares[kept])
        values = self._start + np.concatenate(found)[:count] * (self._end - self._start)
        return np.asarray(values.clip(np.minimum(self._start, self._end), np.maximum(self._start, self._end)))
