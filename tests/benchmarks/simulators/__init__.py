"""Simulators that others wrote, seen from the unit cube. Each imports its package when it is first run.

The ranges are those of ordinary use, and were fixed before any surrogate was tried.
"""

from functools import wraps
from typing import NamedTuple

import numpy as np


class Log(NamedTuple):
    """A range that is spread evenly in its logarithm."""

    low: float
    high: float


def over(**ranges):
    """Make a function of named quantities one of points (n, d) of the unit cube, with a result for each."""

    def quantity(share, span):
        low, high = span
        return low * (high / low) ** share if isinstance(span, Log) else low + share * (high - low)

    def decorate(simulate):
        @wraps(simulate)
        def run(X, **options):
            rows = (zip(ranges.items(), map(float, point), strict=True) for point in X)
            named = ({name: quantity(share, span) for (name, span), share in row} for row in rows)
            return np.array([simulate(**quantities, **options) for quantities in named], dtype=float)

        return run

    return decorate
