"""Points and runs from CSV files, as people and spreadsheets save them."""

from __future__ import annotations

import logging
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.spec.columns import CellError, Column
from doe_engine.spec.csv_arrays import read_entries, read_lists
from doe_engine.spec.csv_writer import unguard
from doe_engine.spec.inputs import options_of
from doe_engine.spec.sheet import Sheet, spelling
from doe_engine.spec.space import Space
from doe_engine.spec.trial import has_ended

if TYPE_CHECKING:
    from doe_engine.spec.settings import Settings

logger = logging.getLogger(__name__)

GAPS = frozenset({"", "na", "n/a", "#n/a", "#nv", "null", "none", "-", "–", "—"})
"""Ways to write that a value is missing, beside NaN."""
MARK_NAMES = {".": "point", ",": "comma"}
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ’\u00a0\u202f])\d{3}(\1\d{3})*(?=$|(?!\1)[.,]\d*$)")
"""The whole part of a number whose thousands are set apart."""

Options = Mapping[str, tuple[Any, ...] | None]
"""For each column of single values, the options that it may hold, or None for plain numbers."""


@dataclass(frozen=True)
class ImportedRuns:
    """For `campaign.add(columns, source=sources, reasons=reasons)`."""

    columns: dict[str, Any]
    sources: list[str]
    reasons: list[str]


def read_points(
    path: str | os.PathLike[str],
    space: Space,
    rename: Mapping[str, str] | None = None,
    decimal: str | None = None,
    outputs: Sequence[str] = (),
    taken: Column | None = None,
) -> dict[str, Column]:
    """Every input's column, with constants filled in, and those of the `outputs` that the file has.

    `rename` maps the file's names to the campaign's. `taken` says which inputs the points' source takes.
    """
    required = _required(space, taken)
    sheet = Sheet(
        path, required, [*(name for name in space.names if name not in required), *outputs], rename or {}
    )
    mark = _decimal_mark(sheet, _options(sheet, space, outputs), decimal)
    return _read_columns(sheet, space, outputs, mark, taken)


def read_table(
    path: str | os.PathLike[str], required: Sequence[str], optional: Sequence[str], options: Options
) -> dict[str, Column]:
    """Columns that belong to no run. They hold numbers, but for those that have `options`."""
    sheet = Sheet(path, required, optional, {})
    options = {name: options.get(name) for name in sheet.cells}
    return _converted(sheet, options, _decimal_mark(sheet, options, None))


def read_runs(
    path: str | os.PathLike[str],
    settings: Settings,
    source: str | None = None,
    source_column: str | None = None,
    rename: Mapping[str, str] | None = None,
    decimal: str | None = None,
) -> ImportedRuns:
    """The runs in a file. An export's columns for the source, the status and the reason are understood."""
    space = settings.space
    if source is not None and source_column is not None:
        raise DoeError("Name either the source or its column, not both.")
    renamed = {**(rename or {}), **({source_column: "run_source"} if source_column else {})}
    required = [
        name for name in _required(space, np.min(settings.taken, axis=0)) if space.inputs[name].was is None
    ]
    others = [name for name in space.names if name not in required]
    optional = [*others, *settings.result_names(), "run_source", "run_status", "run_reason"]
    sheet = Sheet(path, required, optional, renamed, settings.arrays)
    if not {*sheet.cells, *sheet.entries}.intersection(settings.measured):
        raise sheet.error(
            sheet.header_line, f"No column is named as an output: {', '.join(settings.measured)}."
        )
    _check_units(sheet, settings, renamed.values())
    statuses = {}
    if "run_status" in sheet.cells:
        sheet.keep([has_ended(status.strip()) for status in sheet.cells["run_status"]])
        statuses["run_status"] = np.array(
            [status.strip() for status in sheet.cells["run_status"]], dtype=object
        )
    mark = _decimal_mark(sheet, _options(sheet, space, settings.result_numbers), decimal)
    sources = _read_sources(sheet, settings, source)
    taken = settings.taken[list(map(cache(settings.source_index), sources))]
    columns: dict[str, Any] = _read_columns(sheet, space, settings.result_numbers, mark, taken) | statuses
    for read in (read_lists, read_entries):
        columns |= read(sheet, settings.arrays, partial(_number, mark))
    if absent := {name for each in set(sources) for name in settings.gives(each)} - columns.keys():
        logger.warning("%s has no column for %s, which is left missing.", path, ", ".join(sorted(absent)))
    gap = np.full(len(sheet.lines), np.nan)
    return ImportedRuns(
        dict.fromkeys(settings.measured, gap) | columns,
        sources,
        [unguard(reason.strip()) for reason in sheet.cells.get("run_reason", [""] * len(sheet.lines))],
    )


def _check_units(sheet: Sheet, settings: Settings, renamed: Collection[str]) -> None:
    for name in settings.measured:
        declared = settings.outputs[name].unit
        found = sheet.unit(name) if name in sheet.cells and name not in renamed else None
        if declared and found and declared.split() != found.split():
            raise sheet.error(
                sheet.header_line,
                f"This is in {found}, and the output in {declared}. Convert it, or if the two are the same, "
                f"rename the column to {name!r}.",
                name,
            )


def _required(space: Space, taken: Column | None) -> list[str]:
    """The inputs that every row has, and that are not constant."""
    always = [name for name in space.varying if name not in space.conditions]
    return [name for name in always if taken is None or taken[space.names.index(name)]]


def _read_sources(sheet: Sheet, settings: Settings, source: str | None) -> list[str]:
    if source is not None:
        return [settings.source_names[settings.source_index(source)]] * len(sheet.lines)
    if "run_source" in sheet.cells:

        def read_source(text: str) -> str:
            if (name := spelling(text, settings.sources)) is None:
                raise ValueError(unknown("source", text.strip(), settings.sources))
            return name

        return sheet.converted("run_source", cache(read_source))
    if column := sheet.column_naming(settings.sources.keys() - {settings.target}):
        raise sheet.error(
            sheet.header_line,
            f"The column {column!r} seems to name each run's source. Give it as the source column, "
            "or name the one source of all rows.",
        )
    return [settings.target] * len(sheet.lines)


def _options(sheet: Sheet, space: Space, outputs: Collection[str]) -> Options:
    options = {name: options_of(kind) for name, kind in space.inputs.items()} | dict.fromkeys(outputs)
    return {name: known for name, known in options.items() if name in sheet.cells}


def _converted(sheet: Sheet, options: Options, mark: str) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, known in options.items():
        if known:
            columns[name] = np.array(
                sheet.converted(name, cache(partial(_option, known, mark))), dtype=object
            )
        else:
            columns[name] = np.array(sheet.converted(name, partial(_number, mark)), dtype=np.float64)
    return columns


def _read_columns(
    sheet: Sheet, space: Space, outputs: Collection[str], mark: str, taken: Column | None
) -> dict[str, Column]:
    columns = _converted(sheet, _options(sheet, space, outputs), mark)
    try:
        inputs = space.columns(space.values(space.with_former(columns), taken))
        return inputs | {name: column for name, column in columns.items() if name not in inputs}
    except CellError as error:
        text = sheet.cells[error.column][error.row].strip()
        problem = f"Give {error.wanted}, not {repr(text[:80]) if text else 'an empty cell'}."
        raise sheet.error(sheet.lines[error.row], problem, error.column) from None


def _numeric_cells(sheet: Sheet, options: Options) -> Iterator[tuple[int, str | None, str]]:
    """The line, the column unless it is an array's entry, and the text."""
    numeric = [name for name, known in options.items() if not any(isinstance(o, str) for o in known or ())]
    for row, line in enumerate(sheet.lines):
        yield from ((line, name, sheet.cells[name][row].strip()) for name in numeric)
        yield from ((line, None, text.strip()) for rows in sheet.entries.values() for text in rows[row])


def _decimal_mark(sheet: Sheet, options: Options, decimal: str | None) -> str:
    """The mark of the first number that can be read in only one way."""
    if decimal is not None:
        if decimal not in MARK_NAMES:
            raise DoeError(f"The decimal mark is '.' or ',', not {decimal!r}.")
        return decimal
    doubt = None
    for line, name, text in _numeric_cells(sheet, options):
        readings = [mark for mark in MARK_NAMES if _parse(text, mark) is not None]
        if len(readings) == 1:
            return readings[0]
        # 1.234 is a plain decimal, except in the files of spreadsheets that write decimal commas.
        suspect = "," in text or ("." in text and sheet.delimiter == ";")
        if readings and suspect and not doubt:
            doubt = line, name, text
    if doubt:
        line, name, text = doubt
        raise sheet.error(
            line,
            f"{text!r} may have a decimal mark or a thousands mark. Say which is the decimal mark.",
            name,
        )
    return "."


def _parse(text: str, mark: str) -> float | None:
    """A number with this decimal mark, which may have grouped thousands or Fortran's exponent."""
    text = text.strip().replace("−", "-").lower().replace("d", "e")
    if (grouped := GROUPED.match(text)) and grouped[1] != mark:
        text = text.replace(grouped[1], "")
    if "_" in text or ("," if mark == "." else ".") in text:
        return None
    try:
        return float(text.replace(mark, "."))
    except ValueError:
        return None


def _number(mark: str, text: str) -> float:
    if (value := _parse(text, mark)) is not None:
        return value
    if (text := text.strip()).casefold() in GAPS:
        return math.nan
    raise ValueError(
        f"{text[:80]!r} is not a number with a decimal {MARK_NAMES[mark]}, as this file's numbers are. "
        "Write a plain number, or leave a missing output blank."
    )


def _option(options: tuple[Any, ...], mark: str, text: str) -> Any:
    """The option that a text spells, or else its number or the text itself, for the space to check."""
    spelt = {str(option): option for option in options}
    name = spelling(text, spelt)
    if name is not None:
        return spelt[name]
    number = _parse(text, mark)
    return text.strip() if number is None else number
