"""Guessing where a front lies. Its likelihood has many optima, so a fit needs good starts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from doe_engine.gp.arrays import Array
from doe_engine.gp.optimise import Derivatives, minimise
from doe_engine.gp.prior import Prior

_STEP = 1e-3
NEWTON_STEPS = 4
"""That bring a point onto a nearly flat surface."""
_PROBES = 128
_REACH = 4.0  # Of a front, in its widths.


def slopes(mean: Callable[[Array], Array], X: Array) -> Array:
    """The gradient of a fitted mean at X, by forward differences. Shape (m, d)."""
    count, dim = X.shape
    shifted = X[:, None, :] + _STEP * np.eye(dim + 1, dim, -1)
    values = mean(shifted.reshape(-1, dim)).reshape(count, dim + 1)
    return (values[:, 1:] - values[:, :1]) / _STEP


def unit_rise(level: Callable[[Array], Array], X: Array) -> Array:
    """The shortest move of each point that raises the level by one, to first order."""
    normal = slopes(level, X)
    rise: Array = normal / (np.square(normal).sum(axis=1, keepdims=True) + 1e-12)
    return rise


def moved_to(level: Callable[[Array], Array], X: Array, goals: Array | float) -> Array:
    """The nearest points with these levels."""
    rise = unit_rise(level, X)
    for _ in range(NEWTON_STEPS):
        X = np.clip(X + (goals - level(X))[:, None] * rise, -0.5, 1.5)
    return X


def logistic(signed: Array, weights: Array, spread: float) -> Array:
    """The coefficients w that minimise Σ weight log(1 + exp(−row · w)), under a normal prior of this spread.

    Each row of `signed` is a run's features times its side, ±1.
    """

    def objective(w: Array) -> tuple[float, Derivatives]:
        margins = signed @ w
        wrong = expit(-margins)
        return float(weights @ np.logaddexp(0, -margins)), lambda: (
            -(weights * wrong) @ signed,
            (signed.T * weights * wrong * (1 - wrong)) @ signed,
        )

    prior = Prior.of(0.0, spread, size=signed.shape[1])
    return minimise(objective, prior, prior.mean).theta


def plane_guesses(
    mean: Callable[[Array], Array],
    X: Array,
    y: Array,
    rng: np.random.Generator,
    known: Sequence[Callable[[Array], Array]] = (),
) -> list[tuple[Array, Array]]:
    """Planes as (anchor, unit normal), the likeliest first.

    The first is normal to the leading direction of the fitted gradients, through the steepest places. The
    others pass through one steep place each, along that direction or along the gradient there.

    `known` are the levels of fronts that were found before, in their widths. The slope across them is left
    out, or it would hide a smaller front.
    """
    # A front crosses the segments between runs whose results differ much for their distance.
    first, second = rng.integers(len(X), size=(2, 16 * _PROBES))
    distance = np.linalg.norm(X[first] - X[second], axis=1)
    steepest = np.argsort(-np.abs(y[first] - y[second]) / (distance + 1e-3))[: _PROBES // 2]
    middles = np.unique((X[first[steepest]] + X[second[steepest]]) / 2, axis=0)
    probes = np.concatenate([middles, rng.random((_PROBES // 2, X.shape[1]))])
    gradients = slopes(mean, probes)
    for level in known:
        normals = slopes(level, probes) * (np.abs(level(probes)) < _REACH)[:, None]
        gradients -= (
            normals * (np.vecdot(gradients, normals) / (np.vecdot(normals, normals) + 1e-12))[:, None]
        )
    steepness = np.linalg.norm(gradients, axis=1)
    if not steepness.max() > 0:
        return [(X.mean(axis=0), np.eye(X.shape[1])[0])]
    weights = (steepness / steepness.max()) ** 4
    directions = gradients / np.maximum(steepness, 1e-300)[:, None]
    leading = np.linalg.eigh((weights[:, None] * directions).T @ directions)[1][:, -1]
    guesses = [(weights @ probes / weights.sum(), leading)]
    for row in np.argsort(rng.exponential(size=len(probes)) / (np.sqrt(weights) + 1e-12))[:6]:
        guesses += [(probes[row], leading), (probes[row], directions[row] if steepness[row] else leading)]
    return guesses
