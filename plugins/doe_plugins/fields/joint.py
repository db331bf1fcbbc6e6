"""One process over the inputs and the axis together, in which the inputs slide the curve along its axis.

The kernel is k(x, x′) k(φ, φ′), with φ = h(t) + s(x). The scale h bends between t and its logarithm, so a
shift in it is anything from a delay to a stretch. Features may leave the axis, which no alignment allows.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from scipy.special import exprel

from doe_engine.gp.arrays import Indices
from doe_engine.gp.kernels import Product, Radial
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.maps import Scale
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.stationary import NOISY
from doe_engine.plugin import (
    TARGET,
    Array,
    FieldData,
    FieldPlugin,
    FieldPosterior,
    FieldRuns,
    Findings,
    Parameters,
)
from doe_engine.plugin.ensemble import weigh
from doe_engine.plugin.fields import ALL, Entries
from doe_plugins.fields.components import Table, constant
from doe_plugins.fields.linear import Linear, patterns
from doe_plugins.fields.misfit import with_misfit
from doe_plugins.fields.registered import MOST_TRIED, interpolated, unit_axis
from doe_plugins.fields.scores import Doubt, Scores, learn_scores

SEARCHES = ("gaussian", "matern52")
"""The profile over the inputs of each of those that are averaged."""
_ALONG = "matern52"
LEARNT_VALUES, FITTED_VALUES = 600, 1200
"""Of all runs together. The cost grows with their cube."""
_LEAST_PER_RUN = 6  # Fewer values do not show a curve's shape.
_TABLE = 1024  # Values of φ at which each run's part of the prediction is kept.
_STEP = 1e-6  # Of central differences.


class _Inputs(Scale):
    """Of points whose last column is the axis."""

    def __call__(self, theta: Array, X: Array) -> Array:
        return super().__call__(theta, X[:, :-1])


class _Slide:
    """U = (exp(cφ) − 1)/(cℓ), with φ = h(t) − ½ + s(x) and a cubic in each input for s."""

    width = 1

    def __init__(self, dim: int) -> None:
        shape = [Prior.of(1.5, 2.0, name="log_rate"), Prior.of(0.0, 1.5, -6, 6, 2, name="curvature")]
        shifts = [Prior.of(0.0, 0.5, size=dim, name="shift"), Prior.of(0.0, 0.3, size=2 * dim, name="bow")]
        self.prior = Prior.join(shape + shifts)
        self.moved, self.movers = np.zeros(len(self.prior), dtype=np.int64), np.arange(len(self.prior))

    def __call__(self, theta: Array, X: Array) -> Array:
        return self.latent(theta, self.along(theta, X[:, -1]) + self.shift(theta, X[:, :-1]))[:, None]

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        steps = _STEP * np.eye(len(theta))
        return self(theta, X), np.hstack([self(theta + e, X) - self(theta - e, X) for e in steps]) / (
            2 * _STEP
        )

    @staticmethod
    def along(theta: Array, t: Array) -> Array:
        bend = theta[1] or _STEP**2
        return np.asarray(np.log1p(np.expm1(bend) * t) / bend - 0.5)

    @staticmethod
    def shift(theta: Array, X: Array) -> Array:
        z = X.clip(-0.5, 1.5) - 0.5
        return np.asarray(np.hstack([z, z * z - 1 / 12, z * z * z]) @ theta[3:])

    @staticmethod
    def latent(theta: Array, phi: Array) -> Array:
        return np.asarray(np.exp(theta[0]) * phi * exprel(theta[2] * phi))


def _process(profile: str, dim: int) -> Process:
    return Process(Product(Radial(PROFILES[profile], _Inputs(dim)), Radial(PROFILES[_ALONG], _Slide(dim))))


def _thinned(runs: FieldRuns, t: Array, count: int, rng: np.random.Generator) -> tuple[Indices, Array, Array]:
    """Some values of each curve, half where it is steep: their runs, points (k, d + 1) and results."""
    each, chosen = max(count // len(runs.X), 1), []
    for y in runs.Y:
        known = np.flatnonzero(np.isfinite(y))
        rises = np.abs(np.diff(y[known], prepend=y[known[0]]))
        mass = np.cumsum(rises + (rises.mean() or 1))
        places = np.searchsorted(mass, (np.arange(each) + rng.random()) / each * mass[-1])
        chosen.append(known if len(known) <= each else known[np.unique(places)])
    rows, columns = np.repeat(np.arange(len(chosen)), list(map(len, chosen))), np.concatenate(chosen)
    return rows, np.column_stack([runs.X[rows], t[columns]]), runs.Y[rows, columns]


class Joint(FieldPlugin):
    """Takes the axis as one more input, along which the others slide the curve. It suits moving peaks."""

    name: ClassVar[str] = "joint"
    curves_only: ClassVar[bool] = True
    multi_source: ClassVar[bool] = False

    def suits(self, data: FieldData) -> bool:
        return data.shape[0] <= MOST_TRIED and len(data.runs[TARGET].X) * _LEAST_PER_RUN <= FITTED_VALUES

    def learn(self, data: FieldData, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        thetas, table = {}, Table(data.runs)
        for profile in SEARCHES:
            _, points, y = _thinned(data.runs[TARGET], unit_axis(data), LEARNT_VALUES, rng)
            process = _process(profile, points.shape[1] - 1)
            first = process.prior.theta(log_nugget=NOISY)
            thetas[profile] = process.learn(points, y, first, tolerance=len(y) / 2000).theta.tolist()
        return {"thetas": thetas, "kernels": learn_scores(table.sites, table.scores, rng)[:1]}

    def fit(self, data: FieldData, parameters: Parameters) -> FieldPosterior:
        runs, table, t = data.runs[TARGET], Table(data.runs), unit_axis(data)
        scores = Scores(table.sites, table.scores, parameters["kernels"])
        if table.flat:
            return constant(table, scores)
        fits = [
            _Sliding(runs, t, profile, np.array(theta), np.random.default_rng(seed))
            for seed, (profile, theta) in enumerate(parameters["thetas"].items())
        ]
        missed = [table.Y - fit.left_out() for fit in fits]
        weights, unseen = weigh([np.linalg.norm(each) for each in missed]), 0 * table.centre
        residuals = np.tensordot(weights, missed, 1)

        def offset(X: Array, entries: Entries) -> Array:
            return np.asarray(
                np.tensordot(weights, [fit.mean(X, entries) for fit in fits], 1) + unseen[entries]
            )

        # The process's own variance costs too much. That of the shared kernels says where runs are scarce.
        loadings = patterns(residuals)
        even = np.full((1, scores.size), np.linalg.norm(residuals) / np.sqrt(len(residuals) * scores.size))
        doubt = Doubt(scores, np.ones(scores.size, dtype=bool), even, centred=True)
        misfit = np.square(table.Y - offset(runs.X, ALL)).mean(axis=0)
        told = Findings("One process over the inputs and the axis, along which the inputs slide the curve.")
        field = Linear(offset, [doubt] * len(loadings), loadings, table.Y, lambda: residuals, told)
        return with_misfit(field, misfit)


class _Sliding:
    """The mean Σᵢ k(x, xᵢ) gᵢ(φ), where gᵢ sums over the values of run i and is kept as a table."""

    def __init__(
        self, runs: FieldRuns, t: Array, profile: str, theta: Array, rng: np.random.Generator
    ) -> None:
        self._rows, points, y = _thinned(runs, t, FITTED_VALUES, rng)
        self._X, (count, dim) = runs.X, runs.X.shape
        kriging = Kriging(_process(profile, dim), theta, points, y)
        self._likelihood = likelihood = kriging.likelihood
        self._level = kriging.centre + likelihood.trend_weights[0] / likelihood.trend_factor[0, 0]
        self._of_inputs, self._of_slide = theta[:dim], theta[dim:-1]
        self._inputs = Radial(PROFILES[profile], Scale(dim))
        self._along, shifts = _Slide.along(self._of_slide, t), _Slide.shift(self._of_slide, runs.X)
        # It reaches half the axis beyond any run's. Further out, the runs say nothing new.
        self._phi = np.linspace(shifts.min() - 1, shifts.max() + 1, _TABLE)
        gaps = _Slide.latent(self._of_slide, self._phi) - _Slide(dim)(self._of_slide, points)
        self._bumps = PROFILES[_ALONG].value(gaps**2)
        firsts = np.searchsorted(self._rows, np.arange(count))
        self._tables = np.add.reduceat(likelihood.alpha[:, None] * self._bumps, firsts)

    def mean(self, X: Array, entries: Entries) -> Array:
        return self._read(X, self._likeness(X) @ self._tables, entries)

    def left_out(self) -> Array:
        """Each whole curve from the others. Without the values g, α becomes α − P·g P_gg⁻¹ α_g."""
        likelihood, likeness = self._likelihood, self._likeness(self._X)[:, self._rows]
        P = 2 * likelihood.sensitivity() + np.outer(likelihood.alpha, likelihood.alpha) / likelihood.variance
        for run, weights in enumerate(likeness):
            own = self._rows == run
            weights *= (
                likelihood.alpha - P[:, own] @ np.linalg.lstsq(P[own][:, own], likelihood.alpha[own])[0]
            )
        return self._read(self._X, likeness @ self._bumps, ALL)

    def _likeness(self, X: Array) -> Array:
        return self._inputs.cross(*(self._inputs.embed(self._of_inputs, each) for each in (X, self._X)))

    def _read(self, X: Array, tables: Array, entries: Entries) -> Array:
        phi = self._along[entries] + _Slide.shift(self._of_slide, X)[:, None]
        wanted = ((phi - self._phi[0]) / np.ptp(self._phi)).clip(0, 1)
        knots = np.broadcast_to(np.linspace(0, 1, _TABLE), tables.shape)
        return np.asarray(self._level + interpolated(wanted, knots, tables))
