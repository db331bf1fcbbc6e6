"""Where each source is trusted, and what it contributed."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from doe_engine.plugin import Array, Findings, Front, Posterior

TOLERANCE = 0.3
"""A source is trusted by half where its error is this share of the variation that it explains."""


def probes(dim: int, count: int = 256) -> Array:
    """The same points of the cube each time, with one in each slice of every input."""
    rng = np.random.default_rng(0)
    return (rng.permuted(np.tile(np.arange(count), (dim, 1)), axis=1).T + 0.5) / count


def shares(odds: Array, sources: Iterable[int], count: int) -> Array:
    """From these sources' squared signal-to-error ratios (m, k) to the trust (m, count) in every source."""
    trust = np.zeros((len(odds), count))
    trust[:, 0], trust[:, list(sources)] = 1, TOLERANCE**2 * odds
    return np.asarray(trust / trust.sum(axis=1, keepdims=True))


def describe(
    summary: str,
    posterior: Posterior,
    trust: Callable[[Array], Array],
    dim: int,
    fronts: Iterable[Front] = (),
) -> Findings:
    """A source's contribution is its trust, averaged with the prediction's squared deviation as the weight."""
    X = probes(dim, 512)
    belief = posterior.at(X)
    variation = np.square(belief.mean - belief.mean.mean()) + belief.noise
    contributions = np.average(trust(X), axis=0, weights=variation)
    return Findings(summary, tuple(fronts), trust, tuple(contributions.tolist()))
