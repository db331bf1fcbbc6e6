"""Quantiles and probabilities from draws, of shape (draws, ...).

Sorted draws against their normal scores lie on a line if they are normal. That curve is interpolated, and
beyond the draws it goes on straight, so that a level of 10⁻⁶ gets an answer that 2,048 draws alone lack.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri

from doe_engine.gp.arrays import Array

PAIRS = 1024
"""Of balanced draws. The ends of a 95% interval are then off by about 0.05 standard deviations."""
_SCORES = np.linspace(-2.5, 2.5, 21)  # Further out, fewer than a dozen draws would place a knot.


def quantile(level: float, draws: Array) -> Array:
    knots, score = _knots(draws), ndtri(level)
    left = int(np.clip(np.searchsorted(_SCORES, score) - 1, 0, len(_SCORES) - 2))
    share = (score - _SCORES[left]) / (_SCORES[left + 1] - _SCORES[left])
    return np.asarray(knots[left] + share * (knots[left + 1] - knots[left]))


def normal_score(threshold: float, draws: Array) -> Array:
    """z such that a draw stays below the threshold with probability Φ(z)."""
    knots = _knots(draws)
    left = np.clip((knots < threshold).sum(axis=0, keepdims=True) - 1, 0, len(_SCORES) - 2)
    low, high = (np.take_along_axis(knots, at, axis=0)[0] for at in (left, left + 1))
    with np.errstate(over="ignore"):
        share = (threshold - low) / np.maximum(high - low, 1e-300)
    return np.asarray(_SCORES[left[0]] + share * (_SCORES[1] - _SCORES[0]))


def _knots(draws: Array) -> Array:
    """Quantiles of the draws that have a value. NaN sorts last, and is given where none has."""
    counts = np.maximum(np.isfinite(draws).sum(axis=0), 1)
    places = np.multiply.outer(ndtr(_SCORES), counts).astype(np.int64)
    return np.take_along_axis(np.sort(draws, axis=0), places, axis=0)
