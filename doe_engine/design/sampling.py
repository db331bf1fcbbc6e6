"""Drawing points that may be run, and spreading runs evenly among them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from doe_engine.design.problem import Array, Domain, Mask
from doe_engine.gp.places import locate

EVEN_SHARE = 0.3
"""Of importance draws, which bounds their weights where a model is wrongly sure."""
_ALL = slice(None)


@lru_cache(maxsize=8)
def _sobol(dim: int, power: int) -> Array:
    from scipy.stats import qmc  # It takes most of a second to import, and predicting does not need it.

    return np.asarray(qmc.Sobol(dim, rng=0).random_base2(power))


def admit(domain: Domain, X: Array) -> Array:
    """Snap points into the domain, and keep those that it allows."""
    snapped = domain.snap(np.clip(X, 0, 1))
    return snapped[domain.allows(snapped)]


def draw(domain: Domain, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` allowed points that follow the domain's distribution evenly; so do the first ones."""
    if domain.finite is not None:
        return domain.finite[rng.choice(len(domain.finite), min(count, len(domain.finite)), replace=False)]
    sequence = _sobol(len(domain.varying), (count - 1).bit_length())[:count]
    return domain.sample((sequence + rng.random(len(domain.varying))) % 1, rng)


def importance(mass: Array, variances: Sequence[Array]) -> Array:
    """Probabilities to draw points with: their `mass`, times each variance in turn but for an even share."""
    doubts = [doubt / doubt.sum() if (doubt := mass * variance).any() else mass for variance in variances]
    return np.asarray(EVEN_SHARE * mass + (1 - EVEN_SHARE) * np.mean(doubts, axis=0))


def unused(X: Array, used: Array, columns: Mask | slice = _ALL) -> Mask:
    """Which points differ from every used one, in these columns."""
    return locate(X[:, columns], used[:, columns]) < 0


def open_points(domain: Domain, used: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` allowed points that have not been run. Empty only if a finite domain is used up."""
    if domain.finite is None:
        X = draw(domain, count, rng)
        return X[unused(X, used)]
    left = np.flatnonzero(unused(domain.finite, used))
    return np.asarray(domain.finite[rng.choice(left, min(count, len(left)), replace=False)])


def fill(pool: Array, used: Array, count: int, chance: Array) -> list[int]:
    """Choose up to `count` rows of the pool, each where runs are scarcest (kernel herding).

    A point scores its mean likeness to the pool less its mean likeness to the runs. Unlike the largest
    distance, that does not drive runs to the boundary. `chance`, that a run succeeds, weights the pool.
    """
    reference = slice(256)
    wanted = _likeness(pool, pool[reference]) @ chance[reference] / chance[reference].sum()
    used = used[-2000:]
    crowding, runs = _likeness(pool, used).sum(axis=1), len(used)
    crowding[chance < chance.max() / 2] = np.inf
    chosen: list[int] = []
    while len(chosen) < count and np.isfinite(crowding).any():
        chosen.append(int(np.argmax(wanted - crowding / (runs + len(chosen) + 1))))
        crowding += _likeness(pool, pool[chosen[-1:]])[:, 0]
        crowding[chosen[-1]] = np.inf
    return chosen


def _likeness(A: Array, B: Array) -> Array:
    """A product of one-input exponentials, so that runs spread along each input as well as in the whole."""
    likeness: Array = np.exp(cdist(A, B, "cityblock") * (-2 / np.sqrt(A.shape[1])))
    return likeness
