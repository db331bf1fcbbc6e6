"""Surfaces that put runs on given sides."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy.special import ndtr, ndtri

from doe_engine.gp.planes import logistic
from doe_engine.gp.warps import Surface, Term
from doe_engine.plugin import Array

_STEEPNESS = 100.0  # The prior deviation of a boundary's log odds across the cube, which allows a thin front.
_BURN_IN = 10  # Steps of a chain for each coefficient, and for each of a few more.
_FARTHEST = 10.0  # Prior deviations that one step may cover.


def monomials(axes: Sequence[int], degree: int) -> list[Term]:
    """Every term of these inputs from the first degree to `degree`."""
    return [term for order in range(1, degree + 1) for term in combinations_with_replacement(axes, order)]


def with_divisors(surface: Surface) -> list[Term]:
    """A surface's terms, its pivot and all that divide them: the same polynomials about any anchor."""
    terms = [*surface.terms, (surface.pivot,)]
    return sorted({part for term in terms for k in range(len(term)) for part in combinations(term, k + 1)})


def plane(anchor: Array, normal: Array, most: int | None = None) -> tuple[Surface, Array]:
    """The surface and coefficients of a plane, in the `most` inputs along which it is steepest."""
    pivot, *others = np.argsort(-np.abs(normal))[:most].tolist()
    others.sort()
    return Surface(anchor, pivot, [(axis,) for axis in others]), np.append(0, normal[others] / normal[pivot])


def separate(X: Array, sides: Array, terms: Sequence[Term]) -> tuple[Surface, Array] | None:
    """The polynomial surface that best parts the runs with `sides` ±1, by logistic regression.

    The terms must hold each one's divisors.
    """
    design = _design(X, sides, terms)
    return _through(X, sides * (design @ logistic(design, np.ones(len(X)), _STEEPNESS)), terms)


def separate_all(X: Array, sides: Array, terms: Sequence[Term]) -> tuple[Surface, Array] | None:
    """The surface that parts every run with the widest margin, or None if these terms cannot.

    Its coefficients are the point of the signed rows' convex hull that is nearest to zero.
    """
    from scipy.optimize import nnls  # It is slow to import, and most predictions do not need it.

    design = _design(X, sides, terms)
    system = np.vstack([design.T, np.ones(len(X))])
    try:
        margins = design @ (nnls(system, np.eye(len(system))[-1], maxiter=30 * len(X))[0] @ design)
    except RuntimeError:  # Rounding makes it cycle where the margin is about nil.
        return None
    return _through(X, sides * margins / margins.max(), terms) if margins.min() > 0 else None


def _design(X: Array, sides: Array, terms: Sequence[Term]) -> Array:
    """Each run's monomials, times its side and their coefficients' prior deviations."""
    centred = Surface(np.full(X.shape[1], 0.5), 0, terms)
    design: Array = sides[:, None] * centred.features(X)[1] * centred.prior.spread
    return design


def _through(X: Array, values: Array, terms: Sequence[Term]) -> tuple[Surface, Array] | None:
    """The polynomial of these values, about the run nearest to its zeros. The steepest input is the pivot."""
    anchor = X[np.abs(values).argmin()]
    coefficients = np.linalg.lstsq(Surface(anchor, 0, terms).features(X)[1], values)[0]
    slopes = {term: coefficients[1 + at] for at, term in enumerate(terms) if len(term) == 1}
    pivot = max(slopes, key=lambda term: abs(slopes[term]))
    if not abs(slopes[pivot]) > 1e-9:
        return None
    surface = Surface(anchor, pivot[0], [term for term in terms if term != pivot])
    return surface, np.delete(coefficients, 1 + list(terms).index(pivot)) / slopes[pivot]


def consistent_draws(surface: Surface, coefficients: Array, X: Array, count: int) -> Array:
    """Coefficients (count, p) from the prior, given that every run keeps its side.

    Hit-and-run chains move along the differences between other chains, so a thin region is no harder than a
    round one. The seed is fixed: the same runs give the same draws.
    """
    rng, spread = np.random.default_rng(0), surface.prior.spread
    along, columns = surface.features(X)
    sides = np.sign(along + columns @ coefficients)
    offsets, normals = sides * along, sides[:, None] * columns * spread
    chains = np.tile(coefficients / spread, (count, 1))
    for step in range(_BURN_IN * (len(spread) + 4)):
        if step < _BURN_IN:
            directions = rng.standard_normal(chains.shape)
        else:
            directions = chains[rng.permutation(count)] - chains[rng.permutation(count)]
            directions += 1e-12 * rng.standard_normal(chains.shape)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        # The inverse of the step at which each run changes side.
        closing = -(directions @ normals.T) / np.maximum(offsets + chains @ normals.T, 1e-300)
        low, high = (
            1 / closing.min(axis=1, initial=-1 / _FARTHEST),
            1 / closing.max(axis=1, initial=1 / _FARTHEST),
        )
        here = np.einsum("cp,cp->c", chains, directions)
        first, last = ndtr(here + low), ndtr(here + high)
        move = ndtri(np.clip(first + (last - first) * rng.random(count), 1e-300, 1 - 1e-16)) - here
        chains += np.clip(move, 0.999 * low, 0.999 * high)[:, None] * directions
    draws: Array = chains * spread
    return draws
