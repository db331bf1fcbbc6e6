"""The posterior of the inputs given measurements, with the model's own uncertainty in the likelihood."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from doe_engine.design.goals.answer import DRAWS, JOINT, TAIL, Answer
from doe_engine.design.goals.tempering import Particles, Prior
from doe_engine.design.nodes import resampled
from doe_engine.design.problem import Array
from doe_engine.design.sampling import draw
from doe_engine.errors import DoeError
from doe_engine.plugin.terms import linearised

SAMPLES = 2048
"""Of the posterior. The ends of a 95% interval are then off by about a tenth of a standard deviation."""
_SCOUTS, _PARTICLES = 128, 512  # For choosing runs, and for the answer.
_LISTED = 2**14  # The points that are weighed where none can walk.
_MOST_VALUES = 2**23  # Of joint draws at a time.


class Match(Answer):
    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        X, repeats = np.unique(self._drawn(_SCOUTS, 1)[0], axis=0, return_counts=True)
        return X, repeats / _SCOUTS

    @cached_property
    def posterior(self) -> tuple[Array, Array]:
        """Equally weighted draws in the cube, in no order, and the `losses` at each."""
        X, features = self._drawn(_PARTICLES, SAMPLES // _PARTICLES)
        if np.isnan(features[:, 0]).all():
            raise DoeError(
                "No input gives every value that was measured. Leave out those that no run reaches."
            )
        order = self._rng("order").permutation(len(X))
        return X[order], losses(features[order])

    @property
    def doubtful(self) -> Array:
        return self.posterior[0][:JOINT]

    @cached_property
    def error(self) -> float:
        """By how many of its standard deviations an input's posterior mean may move once the model is exact.

        Each joint draw of the model stands for the simulator in turn, and reweights the posterior's draws.
        """
        X, expected = (each[:JOINT] for each in self.posterior)
        Z, rng = self._domain.to_normal(X), self._rng("draws")
        Z = (Z - Z.mean(axis=0)) / (Z.std(axis=0) + np.sqrt(np.finfo(float).eps))
        step, shifts = max(1, _MOST_VALUES // (len(X) * self.quantity.size)), []
        for start in range(0, DRAWS, step):
            residuals = self.quantity.sample(X, min(step, DRAWS - start), rng)
            logs = np.nan_to_num((expected.sum(axis=1) - np.vecdot(residuals, residuals)) / 2, nan=-np.inf)
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
            shifts.append(abs(weights @ Z).max(axis=1) / weights.sum(axis=1))
        return float(np.quantile(np.concatenate(shifts), 1 - TAIL))

    def describe(self, X: Array) -> Array:
        """What `losses` takes: r′r, and the eigenvalues λ of EE′ with the squares of Er along their vectors.

        r (N,) holds the residuals, and E (latents, N) how the model's doubt moves them. So the model's errors
        along a curve count as correlated.
        """
        features = np.empty((len(X), 1 + 2 * min(len(self.quantity.latents), self.quantity.size)))
        for rows, residuals, effects in linearised(self.quantity, X):
            defined = np.isfinite(effects.sum(axis=(1, 2)) + residuals.sum(axis=1))[:, None]
            r, E = np.where(defined, residuals, 0), np.where(defined[..., None], effects, 0)
            few = E.shape[1] < E.shape[2]  # EE′ and E′E share their eigenvalues, so the smaller will do.
            values, vectors = np.linalg.eigh(E @ E.mT if few else E.mT @ E)
            along = np.square(vectors.mT @ (E @ r[..., None] if few else r[..., None]))[..., 0]
            found = [np.vecdot(r, r), abs(values), along if few else along * abs(values)]
            features[rows] = np.where(defined, np.column_stack(found), np.nan)
        return features

    def _drawn(self, count: int, sweeps: int) -> tuple[Array, Array]:
        domain, rng = self._domain, self._rng("particles")
        if not (prior := Prior.of(domain, rng)):
            features = self.describe(X := draw(domain, _LISTED, rng))
            logs = np.nan_to_num(_log_likelihood(features, 0), nan=-np.finfo(float).max)
            rows = np.repeat(*resampled(np.exp(logs - logs.max()), count * sweeps, rng))
            return X[rows], features[rows]
        particles, found = Particles(prior.Z[:count], domain, self.describe, _log_likelihood, rng), []
        particles.cool()
        for _ in range(sweeps):
            if sweeps > 1:
                particles.move()
            found.append((domain.from_normal(particles.Z), particles.features.copy()))
        X, features = map(np.concatenate, zip(*found, strict=True))
        return X, features


def losses(features: Array, temperature: float = 0.0) -> Array:
    """r′C⁻¹r and log det C, shape (m, 2), for C = I + E′E, by Woodbury's identity.

    A temperature t multiplies the measurements' variance by 1 + t. To widen the model's as well would herd
    the particles to where it is unsure.
    """
    noise, (values, along) = 1 + temperature, np.split(features[:, 1:], 2, axis=1)
    misfit = np.maximum(features[:, 0] - np.sum(along / (noise + values), axis=1), 0) / noise
    return np.column_stack([misfit, np.log1p(values / noise).sum(axis=1)])


def _log_likelihood(features: Array, temperature: float) -> Array:
    return np.asarray(-losses(features, temperature).sum(axis=1) / 2)
