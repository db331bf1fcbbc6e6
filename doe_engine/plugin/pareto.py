"""The geometry of several objectives, of which less is better. Y has shape (n, objectives)."""

from __future__ import annotations

import numpy as np

from doe_engine.gp.arrays import Array, Indices


def undominated(Y: Array) -> Indices:
    """The rows that no other beats on every objective, in the order of the first. Twins count once."""
    left, kept = np.lexsort(Y.T[::-1]), []
    while len(left):
        kept.append(left[0])
        left = left[(Y[left] < Y[left[0]]).any(axis=1)]
    return np.array(kept, dtype=np.int64)


def open_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """The lower and upper corners of disjoint boxes, which fill what no point dominates below `reference`."""
    lower, upper = np.full((1, len(reference)), -np.inf), reference[None]
    for point in front:
        hit = (upper > point).all(axis=1)
        pieces, low, high = [(lower[~hit], upper[~hit])], lower[hit], upper[hit]
        for objective, value in enumerate(point):
            below = low[:, objective] < value
            pieces.append((low[below], high[below]))
            pieces[-1][1][:, objective] = value
            low[:, objective] = np.maximum(low[:, objective], value)
        lower, upper = map(np.concatenate, zip(*pieces, strict=True))
    return lower, upper


def lead(Y: Array, front: Array) -> Array:
    """By how much each row beats a front: what would have to come off every objective of its nearest point.

    This is the additive ε-indicator. Leading dimensions broadcast: (..., m, k) and (..., n, k) give (..., m).
    """
    return np.asarray((front[..., None, :, :] - Y[..., :, None, :]).max(axis=-1).min(axis=-1))
