"""Writing tables as CSV that a spreadsheet opens safely and that is read back exactly."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np

# A spreadsheet that splits at semicolons or tabs also starts cells in the middle of a quoted text.
CELL_START = r"(^|[;\t\r\n])"
FORMULA = r"""(?=['" ]*[-=+@＝＋－＠])"""
UNGUARDED, GUARDED = re.compile(CELL_START + FORMULA), re.compile(f"{CELL_START}'{FORMULA}")


def write_csv(columns: Mapping[str, Any], stream: TextIO) -> None:
    """Write named columns. Numbers keep every digit, NaN is left blank, and no text can be a formula."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    cells = [map(_cell, np.asarray(column, dtype=object).tolist()) for column in columns.values()]
    writer.writerows(zip(*cells, strict=True))


def unguard(text: str) -> str:
    """Remove the apostrophes that keep a text from becoming a formula."""
    return GUARDED.sub(r"\1", text)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # The csv module quotes only the line end that it writes itself.
        return UNGUARDED.sub(r"\1'", value.replace("\r\n", "\n").replace("\r", "\n"))
    return None if isinstance(value, float) and math.isnan(value) else value
