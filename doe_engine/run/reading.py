"""Outputs, from what a simulator printed, wrote or returned."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from doe_engine.run.numerals import number
from doe_engine.run.outcome import Reading
from doe_engine.run.reports import Unreadable, last_match, last_object

MAX_TEXT_BYTES = 64 * 2**20
"""Only the end of a longer file is searched for outputs."""
MAX_QUOTED = 300


def tail(path: Path, size: int = MAX_TEXT_BYTES) -> str:
    """The end of a text file."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read()


def last_words(log: Path) -> str:
    """The last few lines of a log, where a dying program says what was wrong."""
    text = tail(log, 4096) if log.exists() else ""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    kept = 1 if "Traceback (most recent call last)" in text else 3
    return " | ".join(lines[-kept:])[-MAX_QUOTED:]


def from_patterns(text: str, patterns: Mapping[str, str]) -> Reading:
    """Take the first group of each last match, since a solver that iterates prints its answer last."""
    values: dict[str, object] = {}
    unmatched = {}
    for name, pattern in patterns.items():
        try:
            values[name] = last_match(text, pattern)
        except Unreadable as error:
            unmatched[name] = str(error)
    return _reading(values, list(patterns), unmatched)


def from_json(text: str, names: Sequence[str]) -> Reading:
    """Read the last JSON object that starts a line, or else a last line that is a number or a list."""
    try:
        if report := last_object(text, names):
            return from_value(report, names)
    except Unreadable as error:
        return Reading({}, str(error))
    last_line = text.strip().rpartition("\n")[2]
    for candidate in (text, last_line):
        with suppress(ValueError, RecursionError):
            return from_value(json.loads(candidate), names)
    with suppress(ValueError):
        return from_value(number(last_line), names)
    shown = f"it ends with {last_line[-80:]!r}" if last_line else "it is empty"
    return Reading({}, f"the output is not JSON, and the simulator has no read patterns ({shown})")


def from_value(value: object, names: Sequence[str]) -> Reading:
    """Read a mapping by output, a list in the order of the outputs, or the one output's number."""
    if isinstance(value, dict):
        absent = f"not among the results ({', '.join(value)[:MAX_QUOTED] or 'none'})"
        return _reading(value, names, {name: absent for name in names if name not in value})
    values = value if isinstance(value, list) else [value]
    if len(values) != len(names):
        return Reading({}, f"the simulator gave {repr(value)[:80]}, but the outputs are {', '.join(names)}")
    return _reading(dict(zip(names, values, strict=True)), names, {})


def _reading(values: Mapping[str, object], names: Sequence[str], absent: Mapping[str, str]) -> Reading:
    outputs, problems = {}, []
    for name in names:
        try:
            value = number(values[name])
        except KeyError:
            problems.append(f"{name} is missing: {absent[name]}")
        except (TypeError, ValueError, OverflowError):
            problems.append(f"{name} is not a number: {repr(values[name])[:80]}")
        else:
            if math.isfinite(value):
                outputs[name] = value
            else:
                problems.append(f"{name} is {'NaN' if math.isnan(value) else 'infinite'}")
    return Reading(outputs, "; ".join(problems) or None)
