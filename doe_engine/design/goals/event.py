"""The probability of an event, by importance sampling on the model, with the doubt of both."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from doe_engine.design.goals.answer import DRAWS, JOINT, TAIL, Answer
from doe_engine.design.goals.mixture import Mixture, sobol
from doe_engine.design.goals.tempering import Particles, Prior
from doe_engine.design.nodes import resampled
from doe_engine.design.problem import Array
from doe_engine.design.sampling import draw
from doe_engine.plugin.fields import defined_mean
from doe_engine.plugin.terms import SplitNormal, nearness

RAREST = 1e-9
"""Distributions are cut where so little lies beyond, so a smaller probability is as good as none."""
_PARTICLES = 256
_BATCH = 2048  # Points of one independently shifted sample.
_FEWEST_BATCHES, _MOST_BATCHES = 6, 48  # Their scatter gives the sampling error.
_SAMPLING_SHARE = 0.1  # Of the model's deviation. Once the sampling's is less, more points change nothing.
_BAND = 0.1  # The share of a batch, nearest to the event's boundary, that stands for it among the nodes.


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Sample(NamedTuple):
    """Points whose weights sum to about one, and the belief about the margin at each."""

    X: Array
    weights: Array
    median: Array
    deviation: Array
    score: Array

    @property
    def probability(self) -> float:
        """By the model's median."""
        return float(self.weights @ (self.score >= 0))

    @property
    def doubt(self) -> Array:
        """Each point's weight, times the standard deviation of whether the event happens there."""
        return np.asarray(self.weights * np.sqrt(ndtr(self.score) * ndtr(-self.score)))


class Event(Answer):
    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """Their weights are the probability that is gained where the margin rises by one.

        Once the model is sure, no point lies within a deviation of the boundary, so a band stands for it.
        """
        X, weights, median, deviation, _ = next(self._batches())
        band = np.quantile(np.nan_to_num(abs(median), nan=np.finfo(float).max), _BAND, method="lower")
        density = np.nan_to_num(weights * nearness(median, deviation**2 + band**2))
        if not density.any():
            return X[:JOINT], weights[:JOINT]
        rows, repeats = resampled(density, JOINT, self._rng("nodes"))
        return X[rows], repeats * density.sum() / JOINT

    @property
    def interval(self) -> Interval:
        estimate, low, high = self._found[0]
        if self.blind:  # All that is known is that n runs agreed (Clopper and Pearson's bound).
            agreeing = TAIL ** (1 / min(len(part.results.target.Y) for part in self.fitted.parts))
            low, high = min(low, agreeing), max(high, 1 - agreeing)
        return Interval(estimate, low, high)

    @property
    def sample(self) -> Sample:
        return self._found[1]

    @property
    def error(self) -> float:
        """The further end of the interval from the estimate, relative to that."""
        estimate, low, high = self.interval
        return max(high - estimate, estimate - low) / max(estimate, RAREST)

    @cached_property
    def _found(self) -> tuple[Interval, Sample]:
        stream, rng = self._batches(), self._rng("draws")
        if self._domain.finite is not None:
            sample = next(stream)
            return _interval(sample.probability + self._shifts(sample)), sample
        batches = [next(stream) for _ in range(_FEWEST_BATCHES)]
        shifts = self._shifts(_pooled(batches))
        model_variance = np.square(np.ptp(np.quantile(shifts, ndtr([-1, 1]))) / 2)
        while len(batches) < _MOST_BATCHES and _variance(batches) > _SAMPLING_SHARE**2 * model_variance:
            batches.append(next(stream))
        sample = _pooled(batches)
        variance = _variance(batches) + (self._prior.variance * sample.probability**2 if self._prior else 0)
        errors = np.sqrt(variance) * rng.standard_t(len(batches) - 1, DRAWS // 2)
        estimate, low, high = _interval(sample.probability + shifts + np.append(errors, -errors))
        # Plain sampling that never meets the event shows no scatter. A Poisson count of none bounds it.
        unseen = 0.0 if self._prior else -np.log(TAIL) / len(sample.X)
        return Interval(estimate, low, max(high, float(unseen))), sample

    def _shifts(self, sample: Sample) -> Array:
        """For each joint draw of the model, its probability less that by the median."""
        doubt, rng = sample.doubt, self._rng("shifts")
        if not doubt.any():
            return np.zeros(DRAWS)
        rows, repeats = resampled(doubt, JOINT, rng)
        happens = self.quantity.sample(sample.X[rows], DRAWS, rng)[..., 0] >= 0
        weights = sample.weights[rows] * repeats * doubt.sum() / (JOINT * doubt[rows])
        return np.asarray((happens * 1.0 - (sample.score[rows] >= 0)) @ weights)

    def _batches(self) -> Iterator[Sample]:
        domain, rng = self._domain, self._rng("batches")
        while True:
            if self._prior:
                Z = self._proposal.draw(sobol(1 + len(domain.varying), _BATCH, rng))
                allowed = domain.allows(X := domain.from_normal(Z))
                X, weights = (
                    X[allowed],
                    np.exp(self._proposal.log_ratio(Z[allowed])) / _BATCH / self._prior.share,
                )
            else:
                X = draw(domain, _BATCH, rng) if domain.finite is None else domain.finite
                weights = np.full(len(X), 1 / len(X))
            belief = SplitNormal.of(self.quantity, X)
            yield Sample(X, weights, belief.median[:, 0], belief.deviation[:, 0], belief.score[:, 0])

    @cached_property
    def _prior(self) -> Prior | None:
        return Prior.of(self._domain, self._rng("prior"))

    @cached_property
    def _proposal(self) -> Mixture:
        """Like the inputs' distribution times the model's probability of the event."""

        def describe(X: Array) -> Array:
            belief = SplitNormal.of(self.quantity, X)
            return np.hstack([belief.median, belief.deviation])

        def log_weight(features: Array, temperature: float) -> Array:
            median, deviation = features.T
            return np.asarray(log_ndtr(median / np.sqrt(deviation**2 + temperature * unit)))

        assert self._prior
        rng = self._rng("particles")
        particles = Particles(self._prior.Z[:_PARTICLES], self._domain, describe, log_weight, rng)
        unit = defined_mean(np.square(particles.features).ravel())
        particles.cool()
        return Mixture.fit(particles.Z, rng).defended()


def _pooled(batches: list[Sample]) -> Sample:
    sample = Sample(*map(np.concatenate, zip(*batches, strict=True)))
    return sample._replace(weights=sample.weights / len(batches))


def _variance(batches: list[Sample]) -> float:
    """Of the mean of their probabilities."""
    return float(np.var([batch.probability for batch in batches], ddof=1) / len(batches))


def _interval(draws: Array) -> Interval:
    return Interval(*np.quantile(draws, [1 / 2, TAIL, 1 - TAIL]).clip(0, 1).tolist())
