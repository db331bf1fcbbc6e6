"""Tables as users pass them in Python: arrays, dicts, data frames and lists of records."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doe_engine.errors import DoeError

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Column = NDArray[Any]

SPREADSHEET_ROUNDING = 1e-12
"""The share by which a number may change in a spreadsheet, which keeps 15 digits."""


class CellError(DoeError):
    """A bad value in a table. A file's reader turns `row` into a line number."""

    def __init__(self, column: str, row: int, value: object, wanted: str) -> None:
        super().__init__(column, row, value, wanted)
        self.column = column
        self.row = row
        self.value = value
        self.wanted = wanted

    def __str__(self) -> str:
        place = f"Column {self.column!r}, row {self.row} (counted from 0)"
        return f"{place}: Give {self.wanted}, not {self.value!r:.80}."


def require(good: NDArray[np.bool_], name: str, cells: Column, wanted: str) -> None:
    """Raise a `CellError` for the first cell that is not good."""
    if not good.all():
        row = int(np.argmin(good))
        raise CellError(name, row, cells.item(row), wanted)


def numbers(name: str, cells: Column) -> Array:
    """The cells as floats, with NaN for None."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    values = [as_number(cell) for cell in cells.tolist()]
    require(np.array([value is not None for value in values], dtype=bool), name, cells, "a number")
    return np.array(values, dtype=np.float64)


def as_number(value: Any) -> float | None:
    """The value as a float, NaN if it marks a gap, and None if it is no real number."""
    if value is None or type(value).__name__ == "NAType":
        return np.nan
    try:
        if np.iscomplexobj(value):
            return None
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError, OverflowError):
        return None


def is_gap(value: Any) -> bool:
    """Whether it is one value that marks what is missing."""
    number = as_number(value)
    return number is not None and bool(np.isnan(number))


def as_numbers(values: Any) -> Array | None:
    """An array of any shape as floats, with NaN for gaps. None if it is ragged or holds other things."""
    try:
        array = _array(values)
        return numbers("", array.reshape(-1)).reshape(array.shape)
    except DoeError:
        return None


def columns_by_name(table: Any, expected: Sequence[str]) -> dict[str, Any] | None:
    """The table's columns as they were given, or None if they have no names."""
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        table = {name: [row.get(name) for row in table] for name in names}
    elif isinstance(table, np.ndarray | np.void) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    elif hasattr(table, "columns"):
        table = {name: table[name] for name in table.columns}
    elif hasattr(table, "variables"):
        table = table.variables
    elif hasattr(table, "keys") and hasattr(table, "ndim") and not any(name in table for name in expected):
        return None  # A pandas series that is a frame's column, not its row.
    keys = [key for key in table.keys() if isinstance(key, str)] if hasattr(table, "keys") else []  # noqa: SIM118
    return {key: table[key] for key in keys} or None


def flattened(columns: Mapping[str, Any], names: Sequence[str], length: int = 1) -> dict[str, Column]:
    """Those of the named columns that are there, all of one length. A single value stands for a column."""
    arrays = {name: _array(columns[name]) for name in names if name in columns}
    lengths = {name: len(column) for name, column in arrays.items() if column.ndim}
    if len(set(lengths.values())) > 1:
        raise DoeError(f"The columns differ in length: {lengths}. Give one value for each row in each.")
    length = next(iter(lengths.values()), length)
    return {name: _flat(name, column, length) for name, column in arrays.items()}


def ordered_columns(table: Any, *layouts: Sequence[str]) -> dict[str, Column]:
    """Name the columns of an array by the first layout that has its width."""
    array = _array(table)
    widths = [len(names) for names in layouts]
    if array.ndim < 2:
        array = (
            array.reshape(-1, 1)
            if 1 in widths
            else array.reshape(min(1, array.size), array.size or widths[0])
        )
    if array.ndim > 2 or array.shape[1] not in widths:
        raise DoeError(
            f"Give an array of shape (m, {widths[0]}) with the columns {', '.join(layouts[0])}, "
            f"or named columns. This one has shape {_array(table).shape}."
        )
    return dict(zip(layouts[widths.index(array.shape[1])], array.T, strict=True))


def _array(values: Any) -> Column:
    try:
        array = (
            np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
        )
    except ValueError:
        raise DoeError("The rows differ in length. Give one value for each column in each.") from None
    # numpy would turn the numbers of a mixed list into text.
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" else array


def _flat(name: str, column: Column, length: int) -> Column:
    if column.ndim and column.size != length:
        raise DoeError(f"The column {name!r} has shape {column.shape}. Give one value for each row.")
    return np.broadcast_to(column.reshape(-1), length)
