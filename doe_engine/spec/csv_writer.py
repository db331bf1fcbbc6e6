"""Writing tables as CSV that a spreadsheet opens safely and that is read back exactly."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np

from doe_engine.spec.axes import Axes, entry_titles

# A spreadsheet that splits at semicolons or tabs also starts cells in the middle of a quoted text.
CELL_START = r"(^|[;\t\r\n])"
FORMULA = r"""(?=['" ]*[-=+@＝＋－＠])"""
UNGUARDED, GUARDED = re.compile(CELL_START + FORMULA), re.compile(f"{CELL_START}'{FORMULA}")


def write_csv(columns: Mapping[str, Any], stream: TextIO, axes: Mapping[str, Axes] | None = None) -> None:
    """Write named columns. Numbers keep every digit, NaN is left blank, and no text can be a formula.

    Those that have `axes` come last, with a column for each entry.
    """
    axes = axes or {}
    plain = {
        name: np.asarray(cells, dtype=object).tolist() for name, cells in columns.items() if name not in axes
    }
    writer = csv.writer(stream, lineterminator="\n")
    # Only quotes keep the space at the start of a text.
    quoting = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        map(_cell, [*plain, *(title for name in axes for title in entry_titles(name, axes[name]))])
    )
    for row, cells in enumerate(zip(*plain.values(), strict=True)):
        spaced = any(isinstance(cell, str) and cell.startswith(" ") for cell in cells)
        entries = (entry for name in axes for entry in columns[name][row].reshape(-1).tolist())
        (quoting if spaced else writer).writerow(map(_cell, [*cells, *entries]))


def unguard(text: str) -> str:
    """Remove the apostrophes that keep a text from becoming a formula."""
    return GUARDED.sub(r"\1", text)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # The csv module quotes only the line end that it writes itself.
        return UNGUARDED.sub(r"\1'", value.replace("\r\n", "\n").replace("\r", "\n"))
    return None if isinstance(value, float) and math.isnan(value) else value
