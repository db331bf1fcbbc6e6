"""An estimated error in words, as the report and `doe status` both give it."""

from __future__ import annotations

import math

GRADES = {0.01: "very accurate", 0.05: "accurate", 0.2: "rough", math.inf: "not reliable yet"}
"""By the highest error, relative to the output's spread."""
RELIABLE = 0.05


def grade(high: float) -> str:
    """From the upper end of the error's interval."""
    return next(word for limit, word in GRADES.items() if not high > limit)


def basis(forecasts: int, checks: int) -> str:
    """What an estimate rests on."""
    if not forecasts:
        return "the model alone, which no later run has tested yet"
    runs = "1 run that was" if forecasts == 1 else f"{forecasts} runs that were"
    return f"{runs} predicted beforehand" + f", {checks} of them drawn at random as checks" * bool(checks)


def percent(share: float) -> str:
    return f"{rounded(100 * share)}%"


def rounded(value: float) -> str:
    """To two digits, with no exponent where a plain number is as short."""
    return f"{float(f'{value:.2g}'):g}"
