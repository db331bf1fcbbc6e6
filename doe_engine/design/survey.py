"""Integrating a posterior over the domain, also where its variance lies in a thin band."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.design.feasibility import Chance
from doe_engine.design.problem import Array, Domain, Mask
from doe_engine.design.sampling import draw
from doe_engine.gp.planes import NEWTON_STEPS, unit_rise
from doe_engine.plugin.derived import jumps, moments
from doe_engine.plugin.protocols import Field, Posterior

_POINTS = 1024  # They give the mean variance within a tenth, unless it lies in a band around a jump.
_POINTS_BESIDE_JUMPS = 8192  # Of these, only the few hundred near a jump are predicted at as well.
_BAND = 0.02  # Points this near to a jump are drawn towards it.
_POWER = 4  # With it, the nearest of a hundred such points comes within 10⁻⁹ of the jump.


@dataclass(frozen=True)
class Survey:
    """The target's posterior over a sample of the domain."""

    X: Array
    weights: Array
    """The share that each point stands for, of that part of the domain where the target gives results."""
    chance: Array
    """That it gives one."""
    mean: Array
    variance: Array
    noise: Array
    variation: float | None = None
    """Of a curve, whose `mean` is pooled: the variance over the domain of its entries' means, on average."""

    @property
    def mean_variance(self) -> float:
        return float(self.weights @ self.variance)

    @property
    def mean_noise(self) -> float:
        return float(self.weights @ self.noise)

    @cached_property
    def spread(self) -> float:
        """The noise-free output's standard deviation over the domain."""
        predicted = self.weights @ (self.mean - self.weights @ self.mean) ** 2
        variation = float(predicted) if self.variation is None else self.variation
        return float(np.sqrt(variation + self.mean_variance or self.mean_noise)) or 1.0


def survey(posterior: Posterior, domain: Domain, success: Chance, rng: np.random.Generator) -> Survey:
    surfaces = jumps(posterior) if domain.finite is None else ()
    sample = draw(domain, _POINTS_BESIDE_JUMPS if surfaces else _POINTS, rng)
    X, weights, near = gathered(sample, surfaces, domain)
    even = np.flatnonzero(~near)
    weights[even] = max(len(even) / _POINTS, 1)
    rows = np.append(np.flatnonzero(near), even[:_POINTS])
    X, weights, chance = X[rows], weights[rows], success(X[rows])
    table = np.array(moments(posterior, X))
    # A formula may have no value in part of the domain. If it has none at all, it is wholly unknown.
    if not (defined := np.isfinite(table[0])).any():
        table[:2], defined = [[0], [1]], ~defined
    X, weights, chance = X[defined], weights[defined], chance[defined]
    mean, variance, noise = table[:, defined]
    return Survey(X, weights * chance / (weights @ chance), chance, mean, variance, noise)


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
        for _ in range(NEWTON_STEPS):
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
