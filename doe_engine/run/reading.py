"""A run's result, from what a simulator printed or returned."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from doe_engine.run.numerals import entries, number
from doe_engine.run.outcome import Reading
from doe_engine.run.reports import QUOTED_CHARACTERS, Unreadable, last_object
from doe_engine.spec.axes import Axes
from doe_engine.spec.settings import Settings

MAX_TEXT_BYTES = 64 * 2**20
"""Only the end of a longer file is searched for numbers."""
MAX_QUOTED = 300


@dataclass(frozen=True)
class Extras:
    """What a result may hold beyond one number for each output."""

    beside: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By output: the names of its noise and its derivatives, or of its own coordinates."""
    axes: dict[str, Axes] = field(default_factory=dict)
    """Of the outputs that have some."""

    @classmethod
    def of(cls, settings: Settings, source: str) -> Extras:
        axes = {name: settings.arrays[name] for name in settings.gives(source) if name in settings.arrays}
        beside = {
            name: tuple(axis for axis in axes[name] if axes[name][axis].ordered)
            if name in axes
            else (settings.noises[name], *settings.derivatives.get(name, {}).values())
            for name in settings.gives(source)
        }
        return cls(beside, axes)

    def optional(self, outputs: Sequence[str]) -> list[str]:
        """The names that may stand beside these outputs."""
        return list(dict.fromkeys(name for output in outputs for name in self.beside.get(output, ())))

    def is_array(self, name: str) -> bool:
        return name in self.axes or any(name in axes for axes in self.axes.values())


PLAIN = Extras()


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


def from_json(text: str, names: Sequence[str], extras: Extras = PLAIN) -> Reading | None:
    """Read the last JSON object that names an output, or else a last line that is a number or a list."""
    try:
        if report := last_object(text, names):
            return from_value(report, names, extras)
    except Unreadable as error:
        return Reading({}, str(error))
    last_line = text.strip().rpartition("\n")[2]
    for candidate in (text, last_line):
        with suppress(ValueError, RecursionError):
            value = json.loads(candidate)
            if isinstance(value, list | dict) or not extras.axes:
                return from_value(value, names, extras)
    with suppress(ValueError):
        if not extras.axes:  # A curve's last line may well be one number.
            return from_value(number(last_line), names, extras)
    return None


def from_value(value: object, names: Sequence[str], extras: Extras = PLAIN) -> Reading:
    """Read a mapping by name, a list in the order of the outputs, or the one output's value."""
    only = extras.axes.get(names[0]) if len(names) == 1 else None
    if isinstance(value, dict) and not (only and _names_members(value, names[0], only)):
        absent = f"not among the results ({', '.join(value)[:MAX_QUOTED] or 'none'})"
        return gathered(value, names, {name: absent for name in names if name not in value}, extras)
    values = value if isinstance(value, list) and not only else [value]
    if len(values) != len(names):
        return Reading({}, f"the simulator gave {_shown(value)}, but the outputs are {', '.join(names)}")
    return gathered(dict(zip(names, values, strict=True)), names, {}, extras)


def gathered(
    values: Mapping[str, object], names: Sequence[str], absent: Mapping[str, str], extras: Extras
) -> Reading:
    """The usable outputs, each with what stands beside it. `absent` says why a name has no value."""
    result: dict[str, Any] = {}
    problems = []

    def take(name: str) -> bool:
        try:
            if name not in values:
                raise Unreadable(f"missing: {absent[name]}")
            result[name] = _array(values[name]) if extras.is_array(name) else _finite(values[name])
        except Unreadable as error:
            problems.append(f"{name} is {error}")
        return name in result

    for name in names:
        beside = [
            other for other in extras.beside.get(name, ()) if other in absent or values.get(other) is not None
        ]
        # Without the coordinates that were meant to be read, a curve would be put in the wrong places.
        if take(name) and not all(list(map(take, beside))) and name in extras.axes:
            del result[name]
    kept = {*names, *extras.optional([name for name in names if name in result])}
    return Reading(
        {name: result[name] for name in result if name in kept}, "; ".join(dict.fromkeys(problems)) or None
    )


def _finite(value: object) -> float:
    try:
        found = number(value)
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, list | np.ndarray):
            raise Unreadable(f"{_shown(value)}, but is declared as one number, of shape ()") from None
        raise Unreadable(f"not a number: {_shown(value)}") from None
    if not math.isfinite(found):
        raise Unreadable("NaN" if math.isnan(found) else "infinite")
    return found


def _array(value: object) -> Any:
    try:
        if isinstance(value, dict):
            return dict(zip(value, entries(list(value.values())).tolist(), strict=True))
        array = entries(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        raise Unreadable(f"not real numbers in rows of one length: {value!r:.{QUOTED_CHARACTERS}}") from None
    if not np.isfinite(array).any():
        raise Unreadable("without a finite value")
    return array


def _names_members(value: dict[str, Any], output: str, axes: Axes) -> bool:
    return output not in value and any(not value.keys().isdisjoint(axis.labels) for axis in axes.values())


def _shown(value: object) -> str:
    with suppress(ValueError):
        if isinstance(value, list | np.ndarray) and np.size(value) != 1:
            return f"an array of shape {np.shape(value)}"
    return repr(value)[:QUOTED_CHARACTERS]
