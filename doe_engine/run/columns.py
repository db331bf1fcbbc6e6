"""An output from the columns of a solver's table: one number, a curve, a field, or named members."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from doe_engine.run.numerals import entry
from doe_engine.run.reports import Unreadable
from doe_engine.run.tables import Table
from doe_engine.spec import limits
from doe_engine.spec.axes import Axes
from doe_engine.spec.columns import Array
from doe_engine.spec.sheet import spelling

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def last_with(tables: list[Table], column: str | int | None) -> Table:
    """The last table that has a column, if any under this very spelling. With None, the last."""
    found = [table for table in tables if column is None or table.positions(column)]
    if found:
        return ([table for table in found if column in table.titles] or found)[-1]
    if not tables:
        raise Unreadable("there is no table of numbers")
    titles = ", ".join(dict.fromkeys(title for table in reversed(tables) for title in table.titles))
    known = f"the titles are {titles:.200}" if titles else "there are no titles"
    if untitled := [table for table in tables if not table.titles]:
        known += (
            f". No header fits the {len(untitled[-1].layout.numeric)} cells of line {untitled[-1].lines[0]}, "
            "so give such a column's number"
        )
    if isinstance(column, int):
        known = f"the widest has {max(len(table.layout.numeric) for table in tables)}"
    raise Unreadable(f"no table has the column {column!r} ({known})")


def column_of(table: Table, column: str | int) -> Array:
    """The numbers under a title, or in a position from 1."""
    first, *others = (_numbers(table, position) for position in table.positions(column))
    if not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise Unreadable(
            f"{1 + len(others)} columns that differ are called {column!r}, as the parts of a complex number "
            "may be. Give the column's number"
        )
    return first


def matrix_of(table: Table, axes: Axes) -> Array:
    """All of a table, with a row for each entry of the first axis. A curve may be one row or one column."""
    width = len(table.layout.numeric) - (not any(table.cells(-1)))
    matrix = np.column_stack([_numbers(table, position) for position in range(width)])
    return matrix.ravel() if len(axes) < 2 and 1 in matrix.shape else matrix


def arranged(
    table: Table, values: Array, axes: Axes, given: dict[str, Array]
) -> tuple[Any, dict[str, Array]]:
    """A column on its axes, and its coordinates: those that are `given`, or else under the axes' names."""
    steps = {
        name: given[name] if name in given else column_of(table, name)
        for name, axis in axes.items()
        if axis.ordered and (name in given or table.positions(name))
    }
    (name, axis), *others = axes.items()
    if not others and axis.labels.dtype == object:
        return _by_member(table, values, name, list(axis.labels)), {}
    if len(steps) < len(axes) or any(step.shape != values.shape for step in steps.values()):
        return values, steps
    if others:
        return _on_grid(values, steps)
    order = _order(steps[name])
    return values[order], {name: steps[name][order]}


def _by_member(table: Table, values: Array, axis: str, members: list[str]) -> Any:
    """By the names in the axis's column, or in any other that names members. With none, in order."""
    texts = [position for position, numeric in enumerate(table.layout.numeric) if not numeric]
    known = set(members)
    for position in table.positions(axis) or texts:
        cells = table.cells(position)
        if not table.positions(axis) and cells[0] not in known and not spelling(cells[0], known):
            continue
        names = [cell if cell in known else spelling(cell, known) for cell in cells]
        if None in names or len(set(names)) < len(names):
            row = next(row for row, name in enumerate(names) if name is None or name in names[:row])
            raise Unreadable(f"line {table.lines[row]}: {cells[row]!r} is no {axis}, or is there twice")
        return dict(zip(names, values.tolist(), strict=True))
    return values


def _order(steps: Array) -> Any:
    """Rows in order, where a sweep went from one place first up and then down, as for an aerofoil's polar.

    Sweeps that overlap, as those of a hysteresis do, stay as they are and are refused.
    """
    rises = np.diff(steps)
    if not ((rises > 0).any() and (rises < 0).any()):
        return slice(None)
    _, order = np.unique(steps, return_index=True)
    in_two = len(steps) - len(order) <= 1 and np.count_nonzero(abs(np.diff(order)) != 1) <= 1
    return order if in_two else slice(None)


def _on_grid(values: Array, steps: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """A field from one row for each node of a grid, in any order."""
    found = {name: np.unique(column, return_inverse=True) for name, column in steps.items()}
    shape = tuple(len(coordinates) for coordinates, _ in found.values())
    if math.prod(shape) == len(values) <= limits.ORIGINAL_VALUES:
        nodes = np.ravel_multi_index([places for _, places in found.values()], shape)
        if len(np.unique(nodes)) == len(nodes):
            return values[np.argsort(nodes)].reshape(shape), {name: pair[0] for name, pair in found.items()}
    raise Unreadable(
        f"its rows have shape {values.shape}, but the columns {' and '.join(steps)} call for one row for "
        f"each node of a grid of shape {shape}"
    )


def _numbers(table: Table, position: int) -> Array:
    cells = table.cells(position)
    with suppress(ValueError):
        return np.array(cells, dtype=np.float64)
    if table.layout.delimiter != "," and (commas := [cell for cell in cells if "," in cell.rstrip(",")]):
        if any("." in cell for cell in cells) or all(map(_THOUSANDS.fullmatch, commas)):
            line = table.lines[cells.index(commas[0])]
            raise Unreadable(f"line {line}: {commas[0]!r} may have a decimal mark or a thousands mark")
        cells = [cell.replace(",", ".") for cell in cells]
    values = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            values[row] = entry(cell)
        except ValueError:
            raise Unreadable(f"line {table.lines[row]}: {cell!r:.80} is not a number") from None
    return values
