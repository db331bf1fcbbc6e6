"""Curves and fields in a CSV file: a column for each entry, or a JSON list in one cell."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.spec import limits
from doe_engine.spec.axes import Axes, Axis
from doe_engine.spec.columns import Array, Indices, as_number
from doe_engine.spec.curves import read_curve
from doe_engine.spec.sheet import Sheet, spelling

SAME_COORDINATE = 1e-9
"""Of an axis's step. A title that was typed as 0.3 means the coordinate 0.30000000000000004."""


def read_entries(sheet: Sheet, arrays: Mapping[str, Axes], number: Callable[[str], float]) -> dict[str, Any]:
    """Each output (rows, *axes) with titles like `voltage[time=0.5]`, and any coordinates of its own."""
    columns: dict[str, Any] = {}
    used: dict[str, Array | None] = {}
    for name, titles in sheet.entry_titles.items():
        try:
            places, coordinates, shape = _places(name, arrays[name], titles)
            if name in sheet.cells or sheet.cells.keys() & coordinates:
                raise ValueError(f"{name!r} has a column for each entry, so it takes no list in a cell.")
            for axis, steps in coordinates.items():
                if not np.array_equal(used.setdefault(axis, steps), steps):  # type: ignore[arg-type]
                    raise ValueError(f"Give every output at the same {axis}. That of {name!r} differs.")
        except ValueError as error:
            raise sheet.error(sheet.header_line, str(error)) from None
        values = np.full((len(sheet.lines), np.prod(shape)), np.nan)
        for row, (line, cells) in enumerate(zip(sheet.lines, sheet.entries[name], strict=True)):
            found: list[float] = []
            try:
                found.extend(map(number, cells))
            except ValueError as error:
                raise sheet.error(line, f"In the column {titles[len(found)]!r}, {error}") from None
            values[row, places] = found
        columns[name] = values.reshape(-1, *shape)
    return columns | {axis: steps for axis, steps in used.items() if steps is not None}


def read_lists(sheet: Sheet, arrays: Mapping[str, Axes], number: Callable[[str], float]) -> dict[str, Any]:
    """Each output, and each axis's own coordinates, that has a list in a cell of each row."""
    axes = {axis for own in arrays.values() for axis in own}
    read = partial(_read_list, number)
    columns = {name: sheet.converted(name, read) for name in sheet.cells if name in arrays or name in axes}
    for name in filter(arrays.__contains__, columns):
        for row, line in enumerate(sheet.lines):
            own = {axis: columns[axis][row] for axis in arrays[name] if axis in columns}
            try:
                read_curve(name, arrays[name], columns[name][row], own)
            except DoeError as error:
                raise sheet.error(line, str(error), name) from None
    return columns


def _read_list(number: Callable[[str], float], text: str) -> Any:
    """A cell such as `[1.5, 2, null]`, or None for a gap."""
    try:
        if text.lstrip().startswith("["):
            return json.loads(re.sub(r"(?i)\b(nan|none)\b", "null", text))
        if np.isnan(number(text)):
            return None
    except (ValueError, RecursionError):
        pass
    raise ValueError(f"Give a list such as [1.5, 2, 2.5], not {text[:80]!r}, or a column for each entry.")


def _places(name: str, axes: Axes, titles: list[str]) -> tuple[Indices, dict[str, Array | None], list[int]]:
    """Each title's place in the flattened array, the axes' coordinates if its own, and the shape."""
    form = re.compile(".*?" + "".join(rf"\s*\[\s*{axis}\s*=\s*(.*?)\s*\]" for axis in axes), re.IGNORECASE)
    labels = []
    for title in titles:
        if not (match := form.fullmatch(title)):
            example = name + "".join(f"[{key}={axis.labels[0]}]" for key, axis in axes.items())
            raise ValueError(f"Write the title {title[:80]!r} like {example!r}.")
        labels.append(match.groups())
    positions, coordinates, shape = [], dict[str, Array | None](), []
    for (key, axis), texts in zip(axes.items(), zip(*labels, strict=True), strict=True):
        if axis.ordered:
            along, coordinates[key] = _along(key, axis, texts)
        else:
            members = {str(label): position for position, label in enumerate(axis.labels.tolist())}
            along = np.array(list(map(cache(partial(_member, key, members)), texts)))
        positions.append(along)
        shape.append(len(axis if (own := coordinates.get(key)) is None else own))
    if np.prod(shape, dtype=float) > max(len(titles), limits.VALUES):
        raise ValueError(f"The titles of {name!r} make no grid. Give a column for each point of one.")
    places = np.ravel_multi_index(positions, shape)
    _, first = np.unique(places, return_index=True)
    if len(first) < len(places):
        raise ValueError(
            f"The column {titles[np.setdiff1d(np.arange(len(places)), first)[0]]!r} is there twice."
        )
    return places, coordinates, shape


def _along(name: str, axis: Axis, texts: tuple[str, ...]) -> tuple[Indices, Array | None]:
    numbers = np.array([as_number(text.replace(",", ".")) for text in texts], dtype=np.float64)
    if not (finite := np.isfinite(numbers)).all():
        raise ValueError(f"Give {name} as finite numbers in the titles, not {texts[finite.argmin()]!r:.80}.")
    steps, positions = np.unique(numbers, return_inverse=True)
    order, slack = np.argsort(axis.labels), SAME_COORDINATE * abs(np.diff(axis.labels)).min()
    if len(steps) == len(axis) and np.allclose(steps, axis.labels[order], rtol=0, atol=slack):
        return order[positions], None
    return positions, steps


def _member(axis: str, members: dict[str, int], text: str) -> int:
    if (name := text if text in members else spelling(text, members)) is None:
        raise ValueError(f"{unknown(f'member of {axis}', text, members):.400}")
    return members[name]
