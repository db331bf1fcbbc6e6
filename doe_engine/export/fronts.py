"""A model's fronts as coordinates of the compact form, and points that crowd around them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from doe_engine.design.problem import Domain
from doe_engine.design.sampling import draw
from doe_engine.gp.arrays import Array, Indices
from doe_engine.plugin.protocols import Front

_MOST_DEGREE = 8
_MOST_TERMS = 300
_EXACT = 1e-9  # Of a level's spread. A polynomial that misses by less is the level itself.
_POOL = 16  # Even points for each that is kept. A band of a thousandth of the domain then gets some hundred.
_CROWDING = 1.5  # The density falls as this power of the level, so that a front gets points at every scale.


@dataclass(frozen=True)
class Level:
    """A polynomial of the cube's columns that is a front's level, or near it. The form makes up the rest."""

    factors: Indices
    """Shape (degree, terms): each term is a product of columns of (x − ½, 1)."""
    coefficients: Array
    jumps: bool = False

    def terms(self, X: Any) -> Any:
        z = np.hstack([X - 0.5, np.ones((len(X), 1))])
        return reduce(np.multiply, [z[:, columns] for columns in self.factors])

    def coordinates(self, X: Any) -> Any:
        """One that crosses the front, and one that magnifies its surroundings. A jump also has its side."""
        level = self.terms(X) @ self.coefficients[:, None]
        return np.hstack([np.tanh(level), np.arcsinh(level), *[level > 0] * self.jumps])


def polynomial(front: Front, dim: int, rng: np.random.Generator) -> Level:
    """Of the lowest degree that reproduces a level. Past `_MOST_TERMS`, it gains only pure powers."""
    X = rng.random((3 * _MOST_TERMS + dim * _MOST_DEGREE, dim))
    level, values = front.level, front.level(X)
    moving = [j for j in range(dim) if np.any(level(np.where(np.arange(dim) == j, 1 - X, X)) != values)]
    terms: list[tuple[int, ...]] = [()]
    for degree in range(1, _MOST_DEGREE + 1):
        few = comb(len(moving) + degree, degree) <= _MOST_TERMS
        terms += combinations_with_replacement(moving, degree) if few else [(j,) * degree for j in moving]
        factors = np.array([term + (dim,) * (degree - len(term)) for term in terms]).T
        design = Level(factors, np.empty(0)).terms(X)
        coefficients = np.linalg.lstsq(design, values)[0]
        if np.std(design @ coefficients - values) <= _EXACT * values.std():
            break
    kept = abs(coefficients) >= _EXACT * abs(coefficients).max()
    return Level(factors[:, kept], coefficients[kept], front.kind == "jump")


def crowded(
    domain: Domain, fronts: Sequence[Front], count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Points of the domain in random order, half of them near the fronts, and weights that undo that."""
    pool = draw(domain, count * (_POOL if fronts else 1), rng)
    nearness = [np.hypot(1, front.level(pool)) ** -_CROWDING for front in fronts]
    density = np.ones(len(pool)) + sum(near / near.mean() / len(fronts) for near in nearness)
    chances = np.minimum(count * density / density.sum(), 1)
    rows = rng.permutation(np.flatnonzero(rng.random(len(pool)) < chances))
    return pool[rows], 1 / chances[rows]
