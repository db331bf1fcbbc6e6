"""Where each source is trusted, and what it contributed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from doe_engine.plugin import Array, Findings, Posterior
from doe_engine.plugin.derived import findings, moments
from doe_plugins.surrogates.sources.separate import Source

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
    sources: Mapping[int, Source],
    dim: int,
) -> Findings:
    """A source's contribution is its trust, averaged with the prediction's squared deviation as the weight.

    A front in a source's own model is the target's if that source is trusted along it. So the edge of the
    region where a source holds, which is a front of that source alone, is not reported.
    """
    X = probes(dim, 1024)
    (mean, _, noise), trusted = moments(posterior, X), trust(X)
    contributions = np.average(trusted, axis=0, weights=np.square(mean - mean.mean()) + noise)
    fronts, taken = [], np.zeros(len(X), dtype=bool)
    for j in sorted(sources, key=lambda j: -contributions[j]):
        earlier = taken.copy()
        for front in findings(sources[j].posterior).fronts:
            near = np.argsort(np.abs(front.level(X)))[: len(X) // 16]
            if trusted[near, j].mean() > 1 / 3 and earlier[near].mean() < 1 / 2:
                fronts.append(front)
                taken[near] = True
    return Findings(summary, tuple(fronts), trust, tuple(contributions.tolist()))
