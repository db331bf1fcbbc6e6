"""Curves that are followed along their own length, so that a front falls at the same place in all of them.

A curve y(t) becomes the pair t(u), y(u), where u goes from 0 to 1 with the distance travelled. A front that
moves along t then stays at one u, and its position is a smooth number like any other.
"""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

import numpy as np

from doe_engine.plugin import (
    TARGET,
    Array,
    FieldBelief,
    FieldData,
    FieldPlugin,
    FieldPosterior,
    FieldRuns,
    Findings,
    Parameters,
)
from doe_engine.plugin.fields import ALL, DrawnBelief, Entries
from doe_plugins.fields.components import Components, Table
from doe_plugins.fields.gaps import filled
from doe_plugins.fields.linear import Linear, LinearBelief
from doe_plugins.fields.misfit import with_misfit

RISE_SHARE = 0.8
"""Of u, which follows a curve's rises and falls. The rest follows the axis, and keeps flat stretches."""
MOST_TRIED = 10_000
"""Values of a curve. With more, drawing every held-out run would take longer than the fit."""
_KNOTS = 161  # They crowd where a curve changes, so a smooth one is kept within a few parts in 10⁴.


def unit_axis(data: FieldData) -> Array:
    """The coordinates of a curve, from 0 to 1."""
    (t,) = data.coordinates
    assert t is not None
    return np.asarray((t - t[0]) / (t[-1] - t[0]))


class Registered(FieldPlugin):
    """Aligns curves by their arc length before it takes components. It suits a front that moves."""

    name: ClassVar[str] = "registered"
    curves_only: ClassVar[bool] = True

    def suits(self, data: FieldData) -> bool:
        return data.shape[0] <= MOST_TRIED

    def learn(self, data: FieldData, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        return {
            key: self._components.learn(aligned, start[key] if start else None, rng)
            for key, aligned in _aligned(data).items()
        }

    def fit(self, data: FieldData, parameters: Parameters) -> FieldPosterior:
        places, heights = (
            self._components.linear(each, Table(each.runs), parameters[key])
            for key, each in _aligned(data).items()
        )
        given = np.concatenate([runs.Y for runs in data.runs])
        whole, gap_error = filled(given)
        # The knots cut corners, so even a run's own curve does not come back exactly.
        lost = interpolated(unit_axis(data), places.Y, heights.Y) - whole[: len(places.Y)]
        misfit = np.where(np.isnan(given).all(axis=0), np.nan, gap_error + np.square(lost).mean(axis=0))
        return with_misfit(_Registered(places, heights, data), misfit)

    @property
    def _components(self) -> Components:
        components = Components()
        components.attach(self._catalogue)
        return components


def _aligned(data: FieldData) -> dict[str, FieldData]:
    """t(u) and y(u), as two outputs."""
    t, u = unit_axis(data), np.linspace(0, 1, _KNOTS)
    Y = filled(np.concatenate([runs.Y for runs in data.runs]))[0]
    climbed = np.abs(np.diff(Y, prepend=Y[:, :1])).cumsum(axis=1)
    travelled = (
        RISE_SHARE * climbed / np.maximum(climbed[:, -1:], np.finfo(float).tiny) + (1 - RISE_SHARE) * t
    )
    travelled /= travelled[:, -1:]
    ends, found = np.cumsum([len(runs.X) for runs in data.runs])[:-1], {}
    for key, values in {"places": np.broadcast_to(t, Y.shape), "heights": Y}.items():
        by_source = np.split(interpolated(u, travelled, values), ends)
        runs = [FieldRuns(each.X, rows) for each, rows in zip(data.runs, by_source, strict=True)]
        found[key] = replace(data, runs=runs, shape=(_KNOTS,), coordinates=(u,), focus=())
    return found


def interpolated(wanted: Array, knots: Array, values: Array) -> Array:
    """As `np.interp` for each row of knots (..., q). They rise from 0 to 1, and `wanted` lies between."""
    apart = 2.0 * np.arange(knots.size // knots.shape[-1]).reshape(*knots.shape[:-1], 1)
    return np.asarray(np.interp(wanted + apart, (knots + apart).ravel(), values.ravel()))


class _Registered:
    def __init__(self, places: Linear, heights: Linear, data: FieldData) -> None:
        self._places, self._heights, self._Y = places, heights, data.runs[TARGET].Y
        self.latents, self._split = [*places.latents, *heights.latents], len(places.latents)
        self._t = unit_axis(data)

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> FieldBelief:
        first, second = slice(self._split), slice(self._split, None)
        places = self._places.given(X, mean[:, first], variance[:, first])
        heights = self._heights.given(X, mean[:, second], variance[:, second])
        return _Belief(places, heights, self._t[entries])

    def leave_one_out(self) -> tuple[Array, Array]:
        places, heights = self._places.left_out(), self._heights.left_out()
        mean, variance = np.empty((2, *self._Y.shape))
        for row in range(len(mean)):  # One at a time, since a curve may be long.
            belief = _Belief(places.row(row), heights.row(row), self._t)
            mean[row], variance[row] = belief.mean[0], belief.variance[0]
        return self._Y - mean, variance

    def findings(self) -> Findings:
        return Findings(
            f"The curves are aligned by their arc length. Its course: {self._places.told.summary}"
        )


class _Belief(DrawnBelief):
    def __init__(self, places: LinearBelief, heights: LinearBelief, t: Array) -> None:
        super().__init__(
            np.hstack([places.means, heights.means]), np.hstack([places.variances, heights.variances])
        )
        self._places, self._heights, self._t = places, heights, t

    def values(self, latents: Array, /) -> Array:
        split = len(self._places.loadings)
        knots = self._places.values(latents[..., :split]).clip(0, 1)
        # A drawn course may run backwards. Sorting gives the nearest one that does not.
        knots.sort()
        knots[..., 0], knots[..., -1] = 0, 1
        return interpolated(self._t, knots, self._heights.values(latents[..., split:]))
