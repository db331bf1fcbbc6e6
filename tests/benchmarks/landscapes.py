"""The responses that are timed. They need only numpy, as each worker slot imports its simulator."""

import numpy as np


def terrain(X):
    """A smooth response in any number of inputs, each of which matters less than the one before."""
    weights = 0.8 ** np.arange(X.shape[1])
    hills = (weights / (1 + 10 * (X - 0.4) ** 2)).sum(axis=1)
    return (
        hills + 0.6 * np.cos(4 * X @ weights / np.linalg.norm(weights)) + 0.5 * np.sin(6 * X[:, 0] * X[:, 1])
    )


def cliff(X):
    return terrain(X) + 1 + np.tanh(15 * (0.6 * X[:, 0] + 0.4 * X[:, -1] - 0.45))


def cheap_terrain(X, source):
    """Source 1 drifts off where the first input is high, and source 2 where the second is."""
    return 0.9 * terrain(X) + X[:, source - 1] ** 3
