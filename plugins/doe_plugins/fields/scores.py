"""Kriging of many scores with a few shared kernels.

All scores together give far more evidence about a kernel than one does, enough for a rich one: stretched
inputs, oblique coordinates and a varying amplitude. Each search for it leaves out a fold of the runs, so
that every run is predicted once by a kernel that never saw it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from doe_engine.gp.arrays import Indices, Mask
from doe_engine.gp.kernels import Kernel, Modulated, Radial
from doe_engine.gp.maps import Scale, Stack
from doe_engine.gp.optimise import minimise
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.shared import SharedKriging, shared_objective
from doe_engine.gp.stationary import FEW
from doe_engine.gp.warps import Ramp, Stretch
from doe_engine.plugin import TARGET, Array, Belief
from doe_engine.plugin.ensemble import weigh

FOLDS = ("matern52", "gaussian", "matern32", "matern52")
"""The profile of each search."""
BANDS = (0, 2, 6)
"""Smaller components are rougher, so beside one kernel for all, the range from each of these has its own."""
_OBLIQUE = 2  # Coordinates. A third gained nothing on average.
_RUNS_IN_ALL = 1200  # Over a band's searches. With many runs, they agree more and each costs more.
_RUNS_PER_INPUT = 3  # With fewer, the rich kernel's seven parameters for each input would only fit chance.
_LEAST_RUNS = 4  # Fewer say nothing of a kernel.
_STEPS = 25

Learnt = list[list[dict[str, Any]]]
"""For all scores and then for each band, every search's kernel."""


class Sites(NamedTuple):
    """Where all sources ran. The target's runs come first."""

    X: Array
    sources: Indices
    source_count: int

    def located(self, X: Array, sources: Indices | int) -> Array:
        """With a further input for each cheap source, which is 1 for its runs."""
        return np.hstack([X, np.eye(self.source_count)[np.broadcast_to(sources, len(X)), 1:]])


class _Oblique:
    """Coordinates that are each a weighted sum of z and 2z² − ⅙ over the inputs, with z = x − ½."""

    def __init__(self, dim: int) -> None:
        one = Prior.join(
            [Prior.of(0.0, 1.5, size=dim, name="tilt"), Prior.of(0.0, 0.7, size=dim, name="bow")]
        )
        self.prior, self.width = Prior.join([one] * _OBLIQUE), _OBLIQUE
        self.moved, self.movers = np.repeat(np.arange(_OBLIQUE), 2 * dim), np.arange(len(self.prior))

    def __call__(self, theta: Array, X: Array) -> Array:
        return self.derivatives(theta, X)[0]

    def derivatives(self, theta: Array, X: Array) -> tuple[Array, Array]:
        terms = np.hstack([X - 0.5, 2 * (X - 0.5) ** 2 - 1 / 6])
        return terms @ theta.reshape(_OBLIQUE, -1).T, np.tile(terms, _OBLIQUE)


def _process(sites: Sites, sources: Indices, profile: str, rich: bool) -> Process:
    """Each of these sources has a mean of its own."""
    inputs = sites.X.shape[1]
    dim, marks = inputs + sites.source_count - 1, inputs - 1 + np.unique(sources)[1:]
    kernel: Kernel = Radial(PROFILES[profile], Stack(Stretch(dim), _Oblique(dim)) if rich else Scale(dim))
    return Process(
        Modulated(Ramp(dim), kernel) if rich else kernel,
        lambda X: np.column_stack([np.ones(len(X)), X[:, marks]]),
    )


def _bands(count: int) -> list[slice]:
    bands = [slice(*ends) for ends in pairwise([*BANDS, count]) if ends[0] < count]
    return [slice(None), *bands] if len(bands) > 1 else [slice(None)]


def learn_scores(sites: Sites, scores: Array, rng: np.random.Generator) -> Learnt:
    """The searches start afresh each time, at random, so that they disagree where the runs leave doubt."""
    located, folds = sites.located(sites.X, sites.sources), np.arange(len(scores)) % len(FOLDS)
    profiles = FOLDS[: max(1, _RUNS_IN_ALL // len(scores))]

    def search(columns: Array, fold: int) -> dict[str, Any]:
        rows = rng.permutation(np.flatnonzero(folds != fold))
        # The sources take turns, since cheap runs may be many and must not crowd out the target's.
        turns = np.cumsum(sites.sources[rows, None] == np.arange(sites.source_count), axis=0)
        rows = rows[np.argsort(turns[np.arange(len(rows)), sites.sources[rows]])[:FEW]]
        rich = len(rows) >= _RUNS_PER_INPUT * located.shape[1]
        process = _process(sites, sites.sources[rows], profiles[fold], rich)
        theta, prior = process.start, process.prior
        if len(rows) >= _LEAST_RUNS + sites.source_count and np.ptp(columns[rows], axis=0).any():
            # An oblique coordinate of zero is a stationary point, which a descent would never leave.
            theta = theta + np.equal(prior.names, "tilt") * prior.spread / 3 * rng.standard_normal(len(theta))
            objective = shared_objective(process, located[rows], columns[rows])
            theta = minimise(objective, prior, theta, steps=_STEPS, tolerance=len(rows) / 200).theta
        return {"profile": profiles[fold], "rich": rich, "theta": theta.tolist()}

    return [
        [search(scores[:, band], fold) for fold in range(len(profiles))] for band in _bands(scores.shape[1])
    ]


class _Expert(NamedTuple):
    kriging: SharedKriging
    columns: Indices
    weights: Array
    """In the mean of each of its columns."""


class Scores:
    """The searches' predictions, each weighted by its inverse squared error."""

    def __init__(self, sites: Sites, scores: Array, learnt: Learnt) -> None:
        self.sites, self.size, self.experts = sites, scores.shape[1], list[_Expert]()
        self.target = np.flatnonzero(sites.sources == TARGET)
        located, every = sites.located(sites.X, sites.sources), np.arange(self.size)
        # New runs bring new components, which join the last band that there was.
        learnt = learnt[: len(_bands(self.size))]
        bands = [every, *np.split(every, BANDS[1 : len(learnt) - 1])][: len(learnt)]
        held_out, found = np.zeros((2, len(self.target), self.size)), []
        for place, (columns, searches) in enumerate(zip(bands, learnt, strict=True)):
            fits = [
                SharedKriging(
                    _process(sites, sites.sources, each["profile"], each["rich"]),
                    np.array(each["theta"]),
                    located,
                    scores[:, columns],
                )
                for each in searches
            ]
            residuals = np.array([fit.residuals[self.target] for fit in fits])
            held_out[min(place, 1)][:, columns] = residuals[self.target % len(FOLDS) % len(fits), self.target]
            found.append((fits, columns, weigh(np.linalg.norm(residuals.reshape(len(fits), -1), axis=1))))
        shares = np.array([np.ones(self.size), np.zeros(self.size)])
        for columns in bands[1:]:
            shares[:, columns] = weigh([np.linalg.norm(each[:, columns]) for each in held_out])[:, None]
        for place, (fits, columns, weights) in enumerate(found):
            experts = (
                _Expert(fit, columns, w * shares[min(place, 1), columns])
                for fit, w in zip(fits, weights, strict=True)
            )
            self.experts += [expert for expert in experts if expert.weights.any()]
        self.residuals: Array = np.einsum("knr,kr->nr", held_out, shares)
        """Of the target's runs, each predicted without itself by kernels that were learnt without it."""

    def means(self, X: Array) -> Array:
        """The target's scores, (m, r)."""
        located, means = self.sites.located(X, TARGET), np.zeros((len(X), self.size))
        for kriging, columns, weights in self.experts:
            means[:, columns] += weights * kriging.means(kriging.at(located))
        return means


class Doubt:
    """The posterior of one score, or for several that of their joint error, with a mean of zero.

    Its covariance is summed over those scores: each kernel's, scaled to the residuals (n, r) of held-out
    runs, and the kernels' disagreement.
    """

    def __init__(self, scores: Scores, chosen: Mask, residuals: Array, *, centred: bool) -> None:
        self._sites, self._chosen, self._centred = scores.sites, chosen, centred
        self._residual = np.zeros(len(scores.target)) if centred else residuals[:, chosen].sum(axis=1)
        self._experts = [each for each in scores.experts if each.weights @ chosen[each.columns]]
        squares = np.square(residuals).mean(axis=0) * chosen
        # An exact prediction still has its rounding, and a posterior's noise must be positive.
        squares += np.finfo(float).eps * (squares.max() or np.finfo(float).eps ** 2)
        variances = np.array([each.kriging.leave_one_out()[1][scores.target] for each in self._experts])
        self._scales = [each.weights @ squares[each.columns] for each in self._experts] / variances.mean(
            axis=1
        )
        self._left_out: Array = self._scales @ variances

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        located, mean = self._sites.located(X, source), np.zeros((len(X), len(self._chosen)))
        beliefs = [each.kriging.at(located) for each in self._experts]
        means = [each.kriging.means(belief) for each, belief in zip(self._experts, beliefs, strict=True)]
        for each, own in zip(self._experts, means, strict=True):
            mean[:, each.columns] += each.weights * own
        deviations = [
            (np.sqrt(each.weights) * (own - mean[:, each.columns]))[:, self._chosen[each.columns]]
            for each, own in zip(self._experts, means, strict=True)
        ]
        # Only the target's runs tell which kernel is right, so cheap ones get no credit for it.
        apart = np.hstack(deviations) * (source == TARGET)
        return _DoubtBelief(mean @ self._chosen * (not self._centred), beliefs, self._scales, apart)

    def leave_one_out(self) -> tuple[Array, Array]:
        return self._residual, self._left_out


@dataclass(frozen=True)
class _DoubtBelief:
    mean: Array
    beliefs: Sequence[Belief]
    scales: Array
    apart: Array

    @cached_property
    def variance(self) -> Array:
        return np.asarray(
            self.scales @ [each.variance for each in self.beliefs] + np.vecdot(self.apart, self.apart)
        )

    @cached_property
    def noise(self) -> Array:
        return np.asarray(self.scales @ [each.noise for each in self.beliefs])

    def covariance(self, other: _DoubtBelief, /) -> Array:
        total = self.apart @ other.apart.T
        for scale, mine, theirs in zip(self.scales, self.beliefs, other.beliefs, strict=True):
            total += scale * mine.covariance(theirs)
        return total
