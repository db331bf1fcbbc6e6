"""The cheap models' own uncertainty, as a term of the target's covariance."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from doe_engine.gp.kernels import Gram
from doe_engine.gp.prior import Prior
from doe_engine.plugin import TARGET, Array, Belief
from doe_plugins.surrogates.sources.models import NEGLIGIBLE, SourceModel


class CheapBelief:
    """The cheap models' beliefs about one source at some points, each with its loading."""

    def __init__(self, count: int, beliefs: Mapping[int, Belief], loadings: Mapping[int, float]) -> None:
        self.count, self.beliefs, self.loadings = count, beliefs, loadings
        self._covariances: WeakKeyDictionary[CheapBelief, Array] = WeakKeyDictionary()

    @cached_property
    def variance(self) -> Array:
        terms = (self.loadings[j] ** 2 * belief.variance for j, belief in self.beliefs.items())
        return sum(terms, np.full(self.count, NEGLIGIBLE**2))

    def covariance(self, other: CheapBelief) -> Array:
        if other not in self._covariances:
            total = np.zeros((self.count, other.count))
            for j in sorted(self.beliefs.keys() & other.beliefs.keys()):
                total += self.loadings[j] * other.loadings[j] * self.beliefs[j].covariance(other.beliefs[j])
            self._covariances[other] = total
        return self._covariances[other].copy()


class Inherited:
    """Σⱼ gⱼ² cⱼ(x, x′), with a loading gⱼ for the target and of one for source j itself. No parameter.

    All the draws of a regression share it and ask about the same points in turn, so it keeps its last answer.
    """

    prior = Prior.of(0.0, 1.0, size=0)

    def __init__(self, models: Mapping[int, SourceModel], loadings: Mapping[int, float], dim: int) -> None:
        self._models, self._loadings, self._dim = models, loadings, dim
        self._latest: tuple[object, CheapBelief] | None = None

    def at(self, X: Array, source: int) -> CheapBelief:
        key, latest = (source, X.tobytes()), self._latest
        if not latest or latest[0] != key:
            beliefs = {
                j: model.posterior.at(model.seen(X), source if source in model.below else TARGET)
                for j, model in self._models.items()
                if source in (TARGET, j, *model.below)
            }
            loadings = self._loadings if source == TARGET else dict.fromkeys(beliefs, 1.0)
            latest = self._latest = key, CheapBelief(len(X), beliefs, loadings)
        return latest[1]

    def gram(self, theta: Array, X: Array, other: Array | None = None, /) -> Gram:
        belief = self.embed(theta, X)
        K = belief.covariance(belief if other is None else self.embed(theta, other))
        return Gram(K, lambda W: np.empty(0), lambda alpha: np.empty((len(X), 0)))

    def embed(self, theta: Array, X: Array) -> CheapBelief:
        return self.at(X[:, : self._dim], int(X[0, -1]))

    def cross(self, a: CheapBelief, b: CheapBelief, /) -> Array:
        return a.covariance(b)

    def diagonal(self, a: CheapBelief, /) -> Array:
        return a.variance
