"""Choosing the points that a criterion integrates over, and that runs are sought among."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from doe_engine.design.problem import Array, Domain, Indices
from doe_engine.design.sampling import admit


def resampled(weights: Array, count: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Distinct rows, drawn systematically in proportion to the weights, and how often each was drawn."""
    edges = np.cumsum(weights)
    drawn = np.searchsorted(edges[:-1], edges[-1] * (np.arange(count) + rng.random()) / count, side="right")
    return np.unique(drawn, return_counts=True)


def runnable(domain: Domain, X: Array) -> Array:
    """The points that the domain admits, or where it is a list, the nearest on that."""
    return admit(domain, X) if domain.finite is None else domain.finite[KDTree(domain.finite).query(X)[1]]
