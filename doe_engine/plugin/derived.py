"""What follows from the posterior protocol alone, and so works for every surrogate."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from doe_engine.plugin.protocols import TARGET, Array, Discontinuous, Explained, Field, Findings, Posterior

BLOCK = 1024
"""Points predicted at a time, which keeps the work arrays in the processor's cache."""
STEP = 1e-3
"""Of central differences. Second differences of a covariance lose too many digits with a smaller one."""


@cache
def probes(dim: int, count: int = 128) -> Array:
    """The same points of the cube each time, so that models are compared on equal terms."""
    X = np.random.default_rng(0).random((count, dim))
    X.flags.writeable = False
    return X


def moments(posterior: Posterior, X: Array, source: int = TARGET) -> tuple[Array, Array, Array]:
    """The mean, variance and noise at any number of points, in bounded memory."""
    table = np.empty((3, len(X)))
    for start in range(0, len(X), BLOCK):
        belief = posterior.at(X[start : start + BLOCK], source)
        table[:, start : start + BLOCK] = belief.mean, belief.variance, belief.noise
    return table[0], table[1], table[2]


def means(posterior: Posterior, X: Array) -> Array:
    """The target's mean alone, which is several times quicker."""
    return np.concatenate([posterior.at(X[start : start + BLOCK]).mean for start in range(0, len(X), BLOCK)])


def predict(posterior: Posterior, X: Array) -> tuple[Array, Array]:
    """The mean and variance of what a run of the target would give, its noise included."""
    mean, variance, noise = moments(posterior, X)
    return mean, variance + noise


def stencil(X: Array, step: float = STEP) -> Array:
    """Each point moved up and down each axis: (m, d) to (m · 2 · d, d), to be reshaped as (m, 2, d)."""
    dim = X.shape[1]
    return (X[:, None, :] + step * np.concatenate([np.eye(dim), -np.eye(dim)])).reshape(-1, dim)


def gradient(posterior: Posterior, X: Array) -> tuple[Array, Array]:
    """The mean (m, d) and covariance (m, d, d) of the target's gradient, by central differences."""
    count, dim = X.shape
    mean, covariance = np.empty((count, dim)), np.empty((count, dim, dim))
    # Only the blocks on the diagonal are wanted, so few points go at a time.
    block, signs = max(1, 64 // dim), np.array([1, -1]) / (2 * STEP)
    for start in range(0, count, block):
        rows = slice(start, start + block)
        belief = posterior.at(stencil(X[rows]))
        shape = (len(X[rows]), 2, dim)
        mean[rows] = signs @ belief.mean.reshape(shape)
        joint = belief.covariance(belief).reshape(shape + shape)
        covariance[rows] = np.einsum("msimtj,s,t->mij", joint, signs, signs)
    root = _root(covariance)
    return mean, root @ root.mT


def sample(posterior: Posterior, X: Array, count: int, rng: np.random.Generator) -> Array:
    """Joint draws of the target at X, of shape (count, m)."""
    belief = posterior.at(X)
    return belief.mean + rng.standard_normal((count, len(X))) @ _root(belief.covariance(belief)).T


def findings(posterior: object) -> Findings:
    """What the posterior tells of itself, if anything."""
    if isinstance(posterior, Explained):
        return posterior.findings()
    return Findings("The surrogate does not describe what it learnt.")


def jumps(posterior: Posterior) -> Sequence[Field]:
    """The surfaces that the posterior says its mean jumps across, if any."""
    return posterior.jumps if isinstance(posterior, Discontinuous) else ()


def _root(covariance: Array) -> Array:
    """R with RR′ = covariance. A negative eigenvalue shows the size of the rounding, and counts as that."""
    values, vectors = np.linalg.eigh(covariance)
    root: Array = vectors * np.sqrt(np.abs(values))[..., None, :]
    return root
