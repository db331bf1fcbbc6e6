"""Integrating a posterior over the domain, also where its variance lies in a thin band."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from doe_engine.design.feasibility import Chance
from doe_engine.design.problem import Array, Domain, Mask
from doe_engine.design.sampling import draw
from doe_engine.gp.planes import unit_rise
from doe_engine.plugin.derived import moments
from doe_engine.plugin.protocols import Field, Posterior

_SIZES = (1024, 2048, 4096, 8192)
_EFFECTIVE_POINTS = 40
_BAND = 0.02  # Points this near to a jump are drawn towards it.
_POWER = 4


@dataclass(frozen=True)
class Survey:
    """The target's posterior over a sample of the domain."""

    X: Array
    weights: Array
    """In proportion to the volume that each point stands for."""
    variance: Array
    chance: Array
    """That the target gives a result."""
    spread: float
    """The output's standard deviation over the domain."""
    error: float
    """The expected root mean squared error over `spread`."""


def survey(
    posterior: Posterior,
    jumps: Sequence[Field],
    domain: Domain,
    success: Chance,
    rng: np.random.Generator,
    *,
    thorough: bool,
) -> Survey:
    """If `thorough`, the sample grows for as long as a few of its points hold most of the variance."""
    X, weights, near = gathered(draw(domain, _SIZES[-1], rng), jumps if domain.finite is None else (), domain)
    banded, even = np.flatnonzero(near), np.flatnonzero(~near)
    X, weights = (column[np.append(banded, even)] for column in (X, weights))
    table = np.empty((3, 0))
    for size in _SIZES if thorough else _SIZES[:1]:
        table = np.column_stack([table, moments(posterior, X[table.shape[1] : len(banded) + size])])
        weights[len(banded) :] = max(len(even) / size, 1)
        share = weights[: table.shape[1]] * table[1] / (table[1].max() or 1)
        if share.sum() ** 2 >= _EFFECTIVE_POINTS * (share @ share):
            break
    (mean, variance, noise), X, weights = table, X[: table.shape[1]], weights[: table.shape[1]]
    chance = success(X)
    mass = weights * chance / (weights @ chance)
    missed = float(mass @ (variance + noise))
    spread = float(np.sqrt(mass @ (mean - mass @ mean) ** 2 + missed)) or 1.0
    return Survey(X, weights, variance, chance, spread, float(np.sqrt(missed) / spread))


def gathered(X: Array, jumps: Sequence[Field], domain: Domain) -> tuple[Array, Array, Mask]:
    """An even sample with its points near each jump drawn towards it, their weights, and which they are.

    A misplaced millionth of the domain is an error of a thousandth, which no even sample would see. So a
    level b t, with |t| < 1, becomes b t |t|³, and the weight is that map's derivative.
    """
    X, weights, near = X.copy(), np.ones(len(X)), np.zeros(len(X), dtype=bool)
    for level in jumps:
        rows = np.flatnonzero(np.abs(t := level(X) / _BAND) < 1)
        if not len(rows):
            continue
        t, moved = _evened(t[rows]), X[rows]
        shrink = np.abs(t) ** (_POWER - 1)
        goals = _BAND * t * shrink
        rise = _continuous_rise(level, domain, moved)
        for _ in range(4):
            moved = moved + (goals - level(moved))[:, None] * rise
        arrived = np.abs(level(moved) - goals) < 1e-6
        allowed = np.all((moved >= 0) & (moved <= 1), axis=1) & domain.allows(np.clip(moved, 0, 1))
        X[rows[arrived & allowed]] = moved[arrived & allowed]
        weights[rows[arrived]] *= (_POWER * shrink * allowed)[arrived]
        near[rows[arrived]] = True
    return X, weights, near


def _evened(t: Array) -> Array:
    """Values in (−1, 1), in the same order but equally spaced on each side of zero."""
    below, above = np.sum(t < 0), np.sum(t >= 0)
    spaced = np.append((np.arange(below) + 0.5) / below - 1, (np.arange(above) + 0.5) / above)
    return spaced[np.argsort(np.argsort(t))]


def _continuous_rise(level: Field, domain: Domain, X: Array) -> Array:
    """Through `snap` a level is flat along integers and choices, so only the other inputs move."""
    return unit_rise(lambda points: level(domain.snap(points)), X)
