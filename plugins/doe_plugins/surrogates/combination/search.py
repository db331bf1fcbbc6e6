"""Moving the plane at fixed length scales. The likelihood is a step function of it, and has no gradient."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from doe_engine.gp.arrays import Array, Indices
from doe_engine.gp.likelihood import Likelihood, cholesky, solve_lower
from doe_engine.gp.planes import logistic
from doe_engine.gp.process import Process
from doe_plugins.surrogates.combination.sides import Plane, two_sided

LEAST_ON_A_SIDE = 3
"""Fewer runs leave a side's variance unknown."""
_TILTS = np.geomspace(0.3, 0.02, 12)  # The angles of the random tilts tried in turn, in radians.
_LEAST_NOISE = 1e-10  # Keeps the matrices positive definite whichever runs a side takes.
_LEAST_MISFIT = 1e-3  # Keeps a few runs that happen to agree from outweighing all the others.
_SURE = 5.0  # The most log odds that one run's side counts for.
_STEEPNESS = 300.0  # The prior deviation of the log odds' slope.
_TIE = 1e-9  # Runs closer than this along the normal stay on one side.


class Split(NamedTuple):
    cost: float
    """The negative log restricted likelihood; infinite if no plane along the normal divides the runs."""
    plane: Plane


class PlaneSearch:
    """Scores planes for results of unit spread, at the lengths and noise in a θ of `two_sided`.

    Each side takes its most likely variance.
    """

    def __init__(self, stationary: Process, theta: Array, X: Array, y: Array, separate_means: bool) -> None:
        self._X, self._y, self._separate = X, y, separate_means
        both = two_sided("gaussian", Plane.beyond(X.shape[1]), separate_means).prior
        nuggets = np.minimum(both.get(theta, "log_nugget") - 2 * both.get(theta, "log_amplitude"), 0)
        self._correlations = [
            stationary.gram(stationary.prior.theta(log_rate=rates, log_nugget=nugget), X, _LEAST_NOISE).K
            for rates, nugget in zip(np.split(both.get(theta, "log_rate"), 2), nuggets, strict=True)
        ]

    def along(self, normal: Array) -> Split:
        """The best of all the planes with this normal, midway between the two runs that it parts.

        With the runs sorted along the normal, the leading blocks of one Cholesky factor serve every lower
        side, and those of the reversed order every upper side.
        """
        normal = normal / np.linalg.norm(normal)
        heights = (self._X - 0.5) @ normal
        order = np.argsort(heights)
        lower = self._prefixes(self._correlations[0], order)
        upper = self._prefixes(self._correlations[1], order[::-1])[:, ::-1]
        costs, _, mean_variance = lower + upper
        if not self._separate:
            # Tying the means multiplies the likelihood by the density of their difference at zero.
            costs += (np.log(mean_variance) + (lower[1] - upper[1]) ** 2 / mean_variance) / 2
        sorted_heights = heights[order][LEAST_ON_A_SIDE - 1 : 1 - LEAST_ON_A_SIDE]
        costs[np.diff(sorted_heights) < _TIE] = np.inf
        best = int(costs.argmin())
        return Split(float(costs[best]), Plane(normal, float(sorted_heights[best : best + 2].mean())))

    def improve(self, plane: Plane, rng: np.random.Generator) -> Plane:
        """Turn the plane to give each run to the side that predicts it better, then try random tilts."""
        best, dim = self.along(plane.normal), len(plane.normal)
        if dim > 1 and np.isfinite(best.cost):
            best = self._better(best, _separator(self._X, self._preferences(best.plane), best.plane))
            for angle in _TILTS:
                best = self._better(
                    best, best.plane.normal + angle * rng.standard_normal(dim) / np.sqrt(dim - 1)
                )
        return best.plane if np.isfinite(best.cost) else plane

    def _better(self, split: Split, normal: Array) -> Split:
        return min(split, self.along(normal), key=lambda split: split.cost)

    def _prefixes(self, K: Array, order: Indices) -> Array:
        """Rows of the cost, the mean and its variance, for each number of first runs that a side may take."""
        L = cholesky(K[order][:, order])
        one, y = solve_lower(L, np.column_stack([np.ones(len(order)), self._y[order]])).T
        sums = np.cumsum([one * one, one * y, y * y, np.log(L.diagonal()), np.ones(len(y))], axis=1)
        precision, pull, square, volume, count = sums[:, LEAST_ON_A_SIDE - 1 : -LEAST_ON_A_SIDE]
        mean = pull / precision
        variance = (np.maximum(square - mean * pull, 0) + _LEAST_MISFIT) / (count - 1)
        cost = volume + (np.log(precision) + (count - 1) * np.log(variance)) / 2
        return np.array([cost, mean, variance / precision])

    def _preferences(self, plane: Plane) -> Array:
        """For each run, the log odds that the upper side gave its result, judged by the other runs."""
        above, densities = plane.above(self._X), []
        for K, own in zip(self._correlations, (~above, above), strict=True):
            fit = Likelihood(K[own][:, own], self._y[own], np.ones((own.sum(), 1)))
            v = solve_lower(fit.L, K[own])
            h = 1 / fit.trend_factor[0] - fit.trend_basis[:, 0] @ v
            miss = self._y - fit.trend_weights / fit.trend_factor[0] - fit.residual @ v
            share = np.maximum(K.diagonal() - np.square(v).sum(axis=0) + h * h, _LEAST_NOISE)
            share[own] = 1 / fit.precision_diagonal()
            miss[own] = fit.alpha * share[own]
            variance = (fit.variance + _LEAST_MISFIT**2) * share
            densities.append(-(np.log(variance) + miss**2 / variance) / 2)
        odds: Array = densities[1] - densities[0]
        return odds


def centred(plane: Plane, X: Array) -> Plane:
    """A plane far from the runs, among those that divide them alike and so are equally likely."""
    if not plane.divides(X):
        return plane
    above = plane.above(X)
    normal = _separator(X, np.where(above, np.inf, -np.inf), plane)
    heights = Plane(normal, 0.0).height(X)
    low, high = heights[~above].max(), heights[above].min()
    return Plane(normal, float(low + high) / 2) if low < high else plane


def _separator(X: Array, odds: Array, start: Plane) -> Array:
    """The normal of a logistic regression on which side each run prefers, weighted by how strongly.

    Its prior is so wide that it parts separable runs with nearly the widest margin.
    """
    signed = np.sign(odds)[:, None] * np.column_stack([X - 0.5, -np.ones(len(X))])
    normal = logistic(signed, np.minimum(np.abs(odds), _SURE), _STEEPNESS)[:-1]
    return normal / np.linalg.norm(normal) if normal.any() else start.normal
