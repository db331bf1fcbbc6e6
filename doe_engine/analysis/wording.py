"""Numbers and lists as answers give them in words."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from doe_engine.loop.model import Model

_FEWEST_DIGITS, _MOST_DIGITS = 2, 9


def shown(value: Any, digits: int = 6) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def with_interval(estimate: float, low: float, high: float) -> str:
    """With as many digits as tell the ends apart."""
    size, width = max(abs(low), abs(high)), high - low
    needed = 2 + math.log10(size / width) if 0 < width < math.inf else _MOST_DIGITS
    digits = int(min(max(needed, _FEWEST_DIGITS), _MOST_DIGITS))
    first, *ends = (f"{float(f'{value:.{digits}g}'):.{_MOST_DIGITS}g}" for value in (estimate, low, high))
    return f"{first} (95% interval {ends[0]} to {ends[1]})"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def unit_of(model: Model, name: str) -> str:
    """With the space before it, or else empty."""
    declared = model.settings.outputs.get(name) or model.space.inputs.get(name)
    return f" {declared.unit}" if declared and declared.unit else ""
