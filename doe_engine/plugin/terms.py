"""A goal's terms: the numbers that its answer is made from, as the entries of one quantity.

| goal | terms |
| --- | --- |
| optimum | Each objective, signed so that less is better, and then each condition's margin |
| probability | The event's margin |
| match | For each measured value, the prediction less that value, over its standard deviation |

A margin is at least zero where its condition holds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doe_engine.plugin.fields import FieldRuns, defined_mean
from doe_engine.plugin.protocols import Array, Context, Posterior
from doe_engine.plugin.quantity import Number, Quantity

_PAIRS = 32  # Of draws, which give a formula's deviations within about a tenth.
_LEAST = 1e-100  # Of a deviation. A term of the inputs alone has none, and scores must stay finite.


@dataclass(frozen=True)
class Terms:
    quantity: Quantity
    """Its `runs` are the target's that count, and for an optimum with noise, as the model judges them."""
    objectives: int = 0
    """How many of the entries are objectives."""
    snap: Callable[[Array], Array] = np.asarray
    """Moves points of the cube to whole integers and single choices."""
    ends: Array | None = None
    """Of a trade-off, the predicted terms (objectives, terms) where each objective by itself is least."""

    @classmethod
    def of(cls, posterior: Posterior, context: Context) -> Terms:
        """Those of the campaign's goal, or else the one output, judged by the model."""
        if context.terms:
            return context.terms
        X = context.runs.X
        runs = FieldRuns(X, posterior.at(X).mean[:, None])
        return cls(Quantity(Number(posterior), [posterior], runs, np.arange(len(X)), 1), 1)


class SplitNormal(NamedTuple):
    """A median with a deviation for each side, which is exact for a normal term and follows a skewed one.

    Each has shape (m, terms), and the median is NaN where a term has no value.
    """

    median: Array
    below: Array
    above: Array

    @classmethod
    def of(cls, quantity: Quantity, X: Array) -> SplitNormal:
        """Of the noise-free response."""
        table = np.empty((3, len(X), quantity.size))
        for rows, draws in quantity.marginal_draws(X, _PAIRS, noise=False):
            ordered, count = np.sort(draws, axis=0), np.isfinite(draws).sum(axis=0, keepdims=True)
            middle = np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2]), axis=0)
            table[0, rows] = median = middle.mean(axis=0)
            for side, kept in ((1, np.minimum), (2, np.maximum)):
                table[side, rows] = np.sqrt(2 * defined_mean(np.square(kept(draws - median, 0))))
        return cls(table[0], *np.fmax(table[1:], _LEAST))

    @property
    def deviation(self) -> Array:
        """That on the side where zero lies."""
        return np.where(self.median > 0, self.below, self.above)

    @property
    def score(self) -> Array:
        """z such that a term is at least zero with probability Φ(z). It is −∞ where there is no value."""
        sure = np.where(self.median >= 0, 1, np.minimum(self.median, -(_LEAST**0.5))) / _LEAST
        score = np.where(self.deviation > _LEAST, self.median / self.deviation, sure)
        return np.where(np.isnan(self.median), -np.inf, score)


def linearised(quantity: Quantity, X: Array) -> Iterator[tuple[slice, Array, Array]]:
    """For some rows of X at a time, its values (rows, size) where the latents have their means.

    With them come the changes (rows, latents, size) that one deviation of each latent makes.
    """
    count = len(quantity.latents)
    for rows, values in quantity.deviated(X, np.eye(count + 1, count, -1), noise=False):
        yield rows, values[0], (values[1:] - values[0]).swapaxes(0, 1)


def nearness(gap: Array, variance: Array) -> Array:
    """The density at zero of a normal variable with this mean and variance."""
    return np.asarray(np.exp(-0.5 * gap**2 / variance) / np.sqrt(2 * np.pi * variance))
