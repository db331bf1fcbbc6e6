"""Where each source is trusted, and what it contributed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from doe_engine.plugin import TARGET, Array, Findings, Front, Posterior
from doe_engine.plugin.calibration import probes
from doe_engine.plugin.derived import findings, moments
from doe_plugins.surrogates.sources.separate import Source

TOLERANCE = 0.3
"""A source is trusted by half where its error is this share of the variation that it explains."""


def shares(odds: Array, sources: Iterable[int], count: int) -> Array:
    """From these sources' squared signal-to-error ratios (m, k) to the trust (m, count) in every source."""
    trust = np.zeros((len(odds), count))
    trust[:, 0], trust[:, list(sources)] = 1, TOLERANCE**2 * odds
    return np.asarray(trust / trust.sum(axis=1, keepdims=True))


def describe(
    summary: str, posterior: Posterior, use: Callable[[Array], Array], sources: Mapping[int, Source], dim: int
) -> Findings:
    """`use` gives each source's share of the prediction. A source is trusted only where it has runs too.

    A source's contribution is its trust, averaged with the prediction's squared deviation as the weight.
    """

    def trust(X: Array) -> Array:
        trusted = use(X)
        for j in sources.keys() - {TARGET}:
            trusted[:, j] *= sources[j].covers(X)
        trusted[:, TARGET] = np.maximum(1 - trusted[:, 1:].sum(axis=1), 0)
        return trusted

    X = probes(dim, 1024)
    (mean, _, noise), trusted = moments(posterior, X), trust(X)
    contributions = np.average(trusted, axis=0, weights=np.square(mean - mean.mean()) + noise)
    ranked = {j: sources[j] for j in sorted(sources, key=lambda j: -contributions[j])}
    return Findings(summary, _shared_fronts(ranked, X, trusted), trust, tuple(contributions.tolist()))


def _shared_fronts(sources: Mapping[int, Source], X: Array, trusted: Array) -> tuple[Front, ...]:
    """The fronts of the sources' own models along which they are trusted, each only once.

    So the edge of the region where a source holds, which is a front of that source alone, is left out.
    """
    fronts, taken = [], np.zeros(len(X), dtype=bool)
    for j, source in sources.items():
        for front in findings(source.posterior).fronts:
            near = np.argsort(np.abs(front.level(X)))[: len(X) // 16]
            if trusted[near, j].mean() > 1 / 3 and taken[near].mean() < 1 / 4:
                fronts.append(front)
                taken[near] = True
    return tuple(fronts)
