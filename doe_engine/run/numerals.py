"""Numbers as solvers print them."""

from __future__ import annotations

import re

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[+-]\d{3}$))")
"""Fortran prints 1.0D+03, and drops the letter from a three-digit exponent: 1.0-100."""


def number(value: object) -> float:
    """A number, its text, or a list of just that. Anything else raises TypeError or ValueError."""
    match value:
        case [only]:
            return number(only)
        case str():
            return float(_FORTRAN_EXPONENT.sub("e", value.strip().rstrip(",;")))
        case int() | float():
            return float(value)
    raise TypeError(value)
