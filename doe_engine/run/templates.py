"""Inputs written into templates and commands, with every digit or in a format."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, SpecError, unknown
from doe_engine.spec import limits
from doe_engine.spec.columns import Array
from doe_engine.spec.inputs import Input, Integer
from doe_engine.spec.simulator import PLACEHOLDER
from doe_engine.spec.trial import Trial

_WIDTH = re.compile(r"(?:.?[<>=^])?[-+ ]?z?#?(\d*)")
"""The start of one of Python's formats, up to its width."""
MAX_FORMAT_DIGITS = 3
"""Of a width or a precision. No deck has a column of a thousand characters."""


def fill(text: str, inputs: Mapping[str, object]) -> str:
    """Replace each `{{ name }}`. Python prints a float with as many digits as it takes to read it back.

    An absent input, which is None, leaves its place blank.
    """

    def written(found: re.Match[str]) -> str:
        name, form = _split(found[1], inputs)
        if name not in inputs:
            return found[0]
        return " " * _width(form) if inputs[name] is None else format(inputs[name], form)

    return PLACEHOLDER.sub(written, text)


def placeholders(text: str, inputs: Collection[str]) -> Iterator[tuple[str, str]]:
    """The input and the format of each placeholder."""
    for content in PLACEHOLDER.findall(text):
        name, form = _split(content, inputs)
        if name in inputs:
            yield name, form
        # Nested braces around numbers, as in {{1, 2}}, belong to the simulator's own language.
        elif name[:1].isidentifier():
            raise DoeError(unknown("input", name, inputs))


def _width(form: str) -> int:
    found = _WIDTH.match(form)
    return int(found[1] or 0) if found else 0


def _split(content: str, inputs: Collection[str]) -> tuple[str, str]:
    name, colon, form = content.rpartition(":")
    return (name.rstrip(), form) if colon and content not in inputs else (content, "")


@dataclass(frozen=True)
class Template:
    """The content of a file, which travels with each run. Bytes that are not UTF-8 pass unchanged."""

    text: str
    mode: int

    @classmethod
    def read(cls, path: Path) -> Template:
        return cls(path.read_bytes().decode(errors="surrogateescape"), path.stat().st_mode | 0o200)

    def write(self, path: Path, inputs: Mapping[str, object]) -> None:
        path.write_bytes(fill(self.text, inputs).encode(errors="surrogateescape"))
        path.chmod(self.mode)


@dataclass(frozen=True)
class Rounding:
    """Moves a trial to the nearest point that its formats write exactly, so that the store has what ran."""

    formats: dict[str, list[str]] = field(default_factory=dict)
    """By input."""
    kinds: dict[str, Input] = field(default_factory=dict)

    @classmethod
    def of(cls, used: Iterable[tuple[str, str]]) -> Rounding:
        formats: dict[str, list[str]] = {}
        for name, form in sorted(set(used)):
            if form:
                formats.setdefault(name, []).append(form)
        return cls(formats)

    def within(self, kinds: Mapping[str, Input], summed: Collection[str] = ()) -> Rounding:
        """For these inputs. A format must be able to write any listed value, and either end of a range."""
        for name in self.formats:
            kind = kinds[name]
            if name in summed and kind.count == math.inf:
                raise SpecError(
                    (),
                    f"{self._shown(name)} would round an input of an equality, which then breaks. "
                    "Give its inputs a `step` that the format can write, or leave the format out.",
                )
            values = kind.cells(_samples(kind)).tolist()
            try:
                if len({self._rounded(name, kind, value) for value in values}) < len(values):
                    raise DoeError(f"{self._shown(name)} writes every value alike. Give more digits.")
            except DoeError as error:
                raise SpecError((), str(error)) from None
        return Rounding(self.formats, {name: kinds[name] for name in self.formats})

    def inputs(self, trial: Trial) -> dict[str, Any]:
        """The trial's inputs, as they will be written."""
        return trial.inputs | {
            name: self._rounded(name, self.kinds[name], value)
            for name, value in trial.inputs.items()
            if name in self.kinds
        }

    def _rounded(self, name: str, kind: Input, value: Any) -> Any:
        rounded = self._nearest_within(name, kind, value) if _is_range(kind) else value
        for form in self.formats[name]:
            text = self._text(name, form, rounded)
            if text != rounded.strip() if isinstance(rounded, str) else float(text) != rounded:
                raise DoeError(f"{self._shown(name, form)} cannot write {value!r}. Give more digits.")
        return rounded

    def _nearest_within(self, name: str, kind: Input, value: float) -> float:
        """The coarsest format decides. Where it rounds past a bound, the value moves in until it does not."""
        moved, step, (low, high) = value, 0.0, kind.bounds
        while low <= moved <= high or not step:
            rounded = moved
            for form in self.formats[name]:
                rounded = float(self._text(name, form, type(value)(rounded)))
            if low <= rounded <= high or not low <= value <= high:
                return type(value)(rounded)
            step = 2 * step or value - rounded
            moved = value + step
        raise DoeError(f"{self._shown(name)} writes no value within the bounds. Give more digits.")

    def _text(self, name: str, form: str, value: Any) -> str:
        try:
            if re.search(rf"\d{{{MAX_FORMAT_DIGITS + 1}}}", form):
                raise ValueError("it is too wide")
            text = format(value, form)
            if not isinstance(value, str) and not math.isfinite(float(text)):
                raise ValueError("it rounds to infinity")
        except ValueError as error:
            raise DoeError(
                f"{self._shown(name, form)} cannot write {value!r}: {error}. "
                "Give a format such as 8.4f, 12.5e, 5d or <8."
            ) from None
        if 0 < _width(form) < len(text):
            raise DoeError(
                f"{self._shown(name, form)} writes {text}, which would shift the columns after it. "
                "Give it more room or fewer digits."
            )
        return text.strip()

    def _shown(self, name: str, form: str | None = None) -> str:
        return f"{{{{ {name}:{form or self.formats[name][0]} }}}}"


def _is_range(kind: Input) -> bool:
    """Whether a rounded value is as good as the one that was asked for."""
    return kind.count == math.inf or isinstance(kind, Integer)


def _samples(kind: Input) -> Array:
    if _is_range(kind):
        return np.array(kind.bounds, dtype=float)
    # Evenly spaced shares meet every listed value; the lowest two steps show all the digits of any other.
    return np.unique(kind.quantile(np.append(np.linspace(0, 1, 2 * limits.LISTED), 1.5 / kind.count)))
