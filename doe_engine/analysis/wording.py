"""Numbers and lists as answers give them in words."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from doe_engine.loop.model import Model

_FEWEST_DIGITS, _MOST_DIGITS = 2, 6


def shown(value: Any, digits: int = _MOST_DIGITS) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def with_interval(estimate: float, low: float, high: float) -> str:
    """An interval that is narrower than the last digit is left out."""
    middle, first, last = apart(estimate, low, high)
    return middle if first == last else f"{middle} (95% interval {first} to {last})"


def apart(*values: float) -> list[str]:
    """With as many digits as tell them apart."""
    size, width = max(map(abs, values)), max(values) - min(values)
    needed = _FEWEST_DIGITS + math.log10(size / width) if 0 < width < math.inf else _MOST_DIGITS
    digits = int(min(max(needed, _FEWEST_DIGITS), _MOST_DIGITS))
    return [shown(float(shown(value, digits))) for value in values]


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def unit_of(model: Model, name: str) -> str:
    """With the space before it, or else empty."""
    declared = model.settings.outputs.get(name) or model.space.inputs.get(name)
    return f" {declared.unit}" if declared and declared.unit else ""
