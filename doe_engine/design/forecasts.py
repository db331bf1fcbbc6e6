"""Forecasts of runs that are still to be made, small enough to remember, and how far they miss.

A field of any size is folded into a few sums of neighbouring entries with random signs (a count sketch).
The squared miss of those sums estimates the field's without bias, also where it lies in a few entries.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from doe_engine.design.memory import Forecast, Miss
from doe_engine.design.problem import Array
from doe_engine.plugin.derived import moments
from doe_engine.plugin.quantity import Quantity

SUMS = 32
"""With so many, a squared miss is known within a quarter, which is less than it varies from run to run."""


def forecast(
    quantity: Quantity, runs: Sequence[int], X: Array, weights: Sequence[float | None]
) -> list[Forecast]:
    """Of the target's runs with these ids. One that is predicted to have no value gets none."""
    forecasts = []
    for run, x, weight, _, variance, noise in zip(
        runs, X, weights, *moments(quantity.posterior, X), strict=True
    ):
        (mean,), (variances,) = quantity.moments(x[None])
        sums, shares = _sketch(mean), _fold(variances) + np.finfo(float).tiny
        if len(known := np.flatnonzero(np.isfinite(sums + shares))):
            shares /= shares[known].sum()
            parts = [(at, sums[at], shares[at]) for at in known.tolist()]
            forecasts.append(
                Forecast(run=run, x=x.tolist(), sums=parts, variance=variance, noise=noise, weight=weight)
            )
    return forecasts


def missed(forecast: Forecast, result: Array) -> Miss | None:
    """By the mean square over the entries of `result`. The rest of a curve that ended early counts alike."""
    places, expected, shares = np.transpose(forecast.sums)
    misses = _sketch(result)[places.astype(np.int64)] - expected
    if not (known := np.isfinite(misses)).any():
        return None
    squared = np.square(misses[known]).sum() / max(shares[known].sum(), 1 / SUMS) / len(result)
    return Miss(squared=squared, variance=forecast.variance, noise=forecast.noise, weight=forecast.weight)


def _sketch(values: Array) -> Array:
    return _fold(values * np.random.default_rng(0).choice([-1, 1], len(values)))


def _fold(values: Array) -> Array:
    count = min(SUMS, len(values))
    return np.add.reduceat(values, np.arange(count) * len(values) // count)
