"""Numbers as solvers print them."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from doe_engine.spec.columns import Array
from doe_engine.spec.csv_reader import GAPS

NUMERAL = re.compile(
    r"[-+−]?(?:(?:\d++(?:[.,]\d*+)?|[.,]\d++)(?:[ed][-+]?\d++|[-+]\d{3})?,?|nan(?:\(\w*\))?|inf(?:inity)?)|\*{3,}",
    re.IGNORECASE,
)
"""What stands in a number's place in a table. Fortran fills a column that is too narrow with stars."""
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[+-]\d{3}$))")
"""Fortran prints 1.0D+03, and drops the letter from a three-digit exponent: 1.0-100."""


def number(value: object) -> float:
    """A number, its text, or a list of just that. Anything else raises TypeError or ValueError."""
    match value:
        case [only]:
            return number(only)
        case np.ndarray() if value.size == 1:
            return number(value.item())
        case str():
            return float(_FORTRAN_EXPONENT.sub("e", value.strip().rstrip(",;").replace("−", "-")))
        case int() | float():
            return float(value)
    raise TypeError(value)


def entry(value: object) -> float:
    """Like `number`, for an entry of a curve or a field, which may be a gap."""
    if value is None or (isinstance(value, str) and _is_gap(value.lower())):
        return math.nan
    return number(value)


def entries(values: Any) -> Array:
    """An array, from an array, from nested lists, or from numbers that commas or spaces set apart."""
    if isinstance(values, str):
        values = re.split(r"\s*[,;]\s*|\s+", values.strip("[]() \t\n,;"))
    if isinstance(values, np.ndarray) and values.dtype.kind not in "fiub":
        raise TypeError(values.dtype)
    with suppress(TypeError, ValueError):
        return np.asarray(values, dtype=np.float64)
    return np.asarray(np.frompyfunc(entry, 1, 1)(np.array(values, dtype=object)), dtype=np.float64)


def _is_gap(text: str) -> bool:
    return text in GAPS or set(text) == {"*"} or text.lstrip("-+").startswith("nan(")
