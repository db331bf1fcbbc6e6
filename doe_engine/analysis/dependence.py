"""Sobol indices where constraints or candidates tie the inputs together, so that they are not independent.

The first-order index is still Var E[y | x] / Var y, and the total one E Var[y | the others] / Var y, but
over the allowed region (Kucherenko, Tarantola and Annoni, 2012).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from doe_engine.design.sampling import draw
from doe_engine.plugin.protocols import Array
from doe_engine.spec.space import Space

_BINS = 32  # Of equal counts. They hold 99.9% of the variance of a linear effect.
_EVEN_TRIES, _TRIES = 16, 32  # After the first ones, a redrawn value is sought ever nearer to the old one.


def allowed_indices(
    functions: Callable[[Array], Array], space: Space, count: int, rng: np.random.Generator
) -> Array:
    """Of k functions, given as a map from points (m, d) to (k, m). Shape (k, 2 orders, inputs)."""
    X = draw(space, count, rng)
    X = np.resize(X, (count, space.dim))[rng.permutation(count)] if len(X) < count else X
    values, y = space.decode(X), functions(X)
    y = y - y.mean(axis=1, keepdims=True)
    filled = _filled(space, values, rng)
    first = [_explained(y, filled[:, space.names.index(name)]) for name in space.varying]
    moved = [functions(redrawn(space, values, name, rng)) for name in space.varying]
    total = [np.var(after - y, axis=1) / 2 for after in moved]
    variance = y.var(axis=1)
    return np.asarray(
        np.moveaxis(np.array([first, total]), -1, 0) / np.where(variance > 0, variance, 1)[:, None, None]
    )


def redrawn(space: Space, values: Array, name: str, rng: np.random.Generator) -> Array:
    """These allowed points in the cube, with one input drawn afresh among the values that the others allow.

    They allow none to an input of an equality. That takes its value in another point, as one of candidates
    does, and the equality's other inputs make up the difference.
    """
    j, kind, count = space.names.index(name), space.inputs[name], len(values)
    start = _filled(space, values, rng)
    X, rows, here = space.encode(values), np.arange(count), kind.share(start[:, j])
    borrowed = name in space.summed or space.candidates is not None
    for attempt in range(_TRIES):
        shares = kind.share(rng.choice(start[:, j], len(rows))) if borrowed else rng.random(len(rows))
        trial = start[rows]
        trial[:, j] = kind.quantile(here[rows] + (shares - here[rows]) / 2 ** max(attempt - _EVEN_TRIES, 0))
        found = space.encode(space.masked(space.settled(trial, [name])))
        allowed = space.allows(found)
        X[rows[allowed]], rows = found[allowed], rows[~allowed]
        if not len(rows):
            break
    return X


def _filled(space: Space, values: Array, rng: np.random.Generator) -> Array:
    """With a random value for each absent input, whose absence is the effect of another."""
    return np.where(np.isnan(values), space.quantiles(rng.random((len(values), len(space.varying)))), values)


def _explained(y: Array, x: Array) -> Array:
    """Var E[y | x] of centred functions (k, m): their variance less that within bins of x."""
    levels, bins = np.unique(x, return_inverse=True)
    if len(levels) > len(x) / 8:
        edges = np.quantile(x, np.arange(1, _BINS) / _BINS, method="lower")
        # A value that many points share, as a zero, gets a bin of its own.
        shared = np.bincount(bins)[bins] >= len(x) / _BINS
        bins = np.unique(np.where(shared, _BINS + bins, np.searchsorted(edges, x)), return_inverse=True)[1]
    members = np.eye(bins.max() + 1)[bins]
    within = np.sum(y**2, axis=1) - np.sum((y @ members) ** 2 / members.sum(axis=0), axis=1)
    return np.asarray(y.var(axis=1, ddof=1) - within / (len(x) - members.shape[1]))
