"""A target, and cheap sources that hold in parts of the square."""

import numpy as np
from scipy.special import expit
from scipy.stats import qmc

POINTS = qmc.Halton(2, rng=99).random(400)


def target(X):
    u, v = X.T
    return np.exp(u) * np.sin(8 * v - 3 * u * u) + np.cos(9 * u)


def lower(X):
    """Holds below v = 0.6."""
    return target(X) + 3 * expit(30 * (X[:, 1] - 0.7)) * (1.5 + np.sin(6 * X[:, 0]))


def upper(X):
    """Holds above v = 0.4."""
    return 0.9 * target(X) - 3 * expit(30 * (0.3 - X[:, 1])) * (1.5 + np.cos(5 * X[:, 0]))


def unrelated(X):
    return np.sin(10 * X[:, 0] + 4 * X[:, 1]) - X[:, 1]


def runs(function, count, seed, dim=2):
    """Runs with the same seed are nested, and others are not."""
    X = qmc.Halton(dim, rng=seed).random(count)
    return X, function(X)


def error(mean, truth):
    return np.sqrt(np.mean((mean - truth) ** 2)) / truth.std()


def miss(posterior, function=target):
    return error(posterior.at(POINTS).mean, function(POINTS))
