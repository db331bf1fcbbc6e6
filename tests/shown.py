"""Comparing what a program printed with what the manual shows, in a way that holds on any processor."""

import re
from decimal import Decimal

DECIMAL = r"-?\d+(?:\.\d*(?:e[-+]?\d+)?|e[-+]?\d+)"
RELATIVE = 0.01
"""Processors round differently, which sends a search along another path."""


def is_shown_by(printed, shown):
    """Words and whole numbers must be the same, spaces do not count, and `...` stands for anything.

    A decimal may be off by one in the last digit that is shown, or by `RELATIVE`. numpy's 1. is 1.0.
    """
    tokens = re.findall(rf"\.\.\.|{DECIMAL}|\S", shown)
    numbers = [Decimal(re.sub(r"\.$", ".0", token)) for token in tokens if re.fullmatch(DECIMAL, token)]
    found = re.fullmatch(r"\s*".join(map(_pattern, tokens)), printed.strip(), re.DOTALL)
    return bool(found) and all(map(_is_near, map(Decimal, found.groups()), numbers))


def _pattern(token):
    if token == "...":
        return ".*?"
    return rf"((?>{DECIMAL}|-?\d+))" if re.fullmatch(DECIMAL, token) else re.escape(token)


def _is_near(value, shown):
    return abs(value - shown) <= max(Decimal(10) ** shown.as_tuple().exponent, abs(shown) * Decimal(RELATIVE))
