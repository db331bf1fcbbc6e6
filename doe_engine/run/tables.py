"""The tables in a text that a solver wrote, among its titles, comments, rules and warnings.

A file that a person saved has one header near its top, and `spec.sheet` reads it. A solver's log may hold
many tables, anywhere, with no header or with one on every page. So here the rows are found first, by their
numbers, and a header is the line of as many words above them.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from doe_engine.run.numerals import NUMERAL
from doe_engine.run.reports import QUOTED_CHARACTERS, Unreadable
from doe_engine.spec.csv_reader import GAPS
from doe_engine.spec.sheet import positions_of

DELIMITERS = ";|\t, "
"""The comma is late, since between the others it is a decimal mark."""
HEADER_LINES = 8
"""How far above its first row a header is sought, past units, rules and comments."""
_COMMENT = re.compile(r"(?:[#%!]|//|\*(?!\*\*))+\s*")
_TECPLOT = re.compile(r"variables\s*=\s*", re.IGNORECASE)
_RULE = re.compile(r"[-=_+|:*,;\s]*")
_SENTENCE = re.compile(r":(?:\s|$)|=(?![^\[(]*[\])])|[a-z]{4}[.!]$")
"""What a remark has and a header lacks: a colon, a setting, or a full stop."""
_UNIT = re.compile(r"[(\[][^()\[\]]*[)\]]")
_TOUCHING = re.compile(r"(?<=\d)(?=-\d*\.\d)")
"""In fixed columns, a minus sign may take the place of the space before a number."""


class Layout(NamedTuple):
    """What the rows of a table share."""

    delimiter: str
    numeric: tuple[bool, ...]
    """For each cell, whether it is a number or a gap."""


@dataclass
class Table:
    """Rows are kept as text, and split when a column is wanted."""

    layout: Layout
    titles: list[str]
    header: str | None
    rows: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    flaw: str | None = None
    """Why it cannot be trusted to be whole."""

    def positions(self, column: str | int) -> list[int]:
        """Of a column with this title, or with this number from 1."""
        if isinstance(column, int):
            return [column - 1] if column <= len(self.layout.numeric) else []
        return positions_of({column: column}, dict(enumerate(self.titles))).get(column, [])

    def cells(self, position: int) -> list[str]:
        if self.flaw:
            raise Unreadable(self.flaw)
        return [split(row, self.layout.delimiter)[position] for row in self.rows]


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line."""
    if '"' in line:
        text = " ".join(line.split()) if delimiter == " " else line
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
    return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]


def tables(text: str) -> list[Table]:
    """Every table, in the order of their last rows. One that is printed again counts only then."""
    finder = _Finder()
    try:
        for number, line in enumerate(text.split("\n"), start=1):
            finder.take(number, line)
    except csv.Error as error:
        raise Unreadable(f"line {number} is not valid CSV ({error})") from None
    return finder.finish()


class _Finder:
    def __init__(self) -> None:
        self._tables: list[Table] = []
        self._latest: dict[Layout, Table] = {}
        self._current: Table | None = None
        self._above: list[str] = []
        """The lines since the last row."""
        self._headers: dict[str, Table] = {}
        self._emptied: dict[str, int] = {}
        """Headers that came again with no row yet, and their lines."""

    def take(self, number: int, line: str) -> None:
        row = line.partition(" #")[0]
        words = row.strip()
        # Stars are a rule, except in a single column, where they are a number that did not fit.
        lone = self._current is not None and len(self._current.layout.numeric) == 1 and not self._above
        if (_COMMENT.match(words) or _RULE.fullmatch(words)) and not (lone and NUMERAL.fullmatch(words)):
            self._pass(number, line)
            return
        if "-" in row and _TOUCHING.search(row):
            row = _TOUCHING.sub(" ", row)
        current = None if self._above else self._current
        table = current if current and _layout(row, current.layout.delimiter) == current.layout else None
        if table := table or self._table_for(number, row, current):
            table.rows.append(row)
            table.lines.append(number)
            self._current, self._above = table, []
            self._emptied.pop(table.header or "", None)
        else:
            self._pass(number, line)

    def finish(self) -> list[Table]:
        for header, number in self._emptied.items():
            self._headers[header].flaw = f"the table on line {number} has no rows"
        return sorted(self._tables, key=lambda table: table.lines[-1])

    def _pass(self, number: int, line: str) -> None:
        if line.strip() in self._headers and not any("\f" in earlier for earlier in self._above[-1:]):
            self._emptied[line.strip()] = number
        self._above.append(line)

    def _table_for(self, number: int, row: str, adjoining: Table | None) -> Table | None:
        """The table that a line starts or goes on with, if it is a row."""
        layouts = [_layout(row, mark) for mark in DELIMITERS if mark in row.strip()] or [_layout(row, " ")]
        # A lone row with no header gives sizes, as before a matrix.
        if adjoining and (adjoining.header or len(adjoining.rows) > 1):
            cells = _layout(row, adjoining.layout.delimiter).numeric
            first = adjoining.layout.numeric.index(True)
            if any(cells[first : first + 1]) or any(layout.numeric[0] for layout in layouts):
                if len(cells) == len(adjoining.layout.numeric):
                    return adjoining
                adjoining.flaw = f"line {number} does not fit the rows above it: {row[:QUOTED_CHARACTERS]!r}"
                return None
        layouts = [
            layout for layout in layouts if any(layout.numeric) and re.search(r"(?i)\d|nan|inf|\*", row)
        ]
        layouts.sort(key=lambda layout: not all(layout.numeric))
        for layout in layouts:
            if found := next(self._header(layout, row), None):
                return self._headed(layout, row, *found)
        for layout in layouts:
            earlier = self._latest.get(layout)
            if earlier and (all(layout.numeric) or layout.numeric[0]) and not self._restarts(earlier, row):
                return earlier
            if all(layout.numeric):
                return self._start(Table(layout, [], None) if not earlier else _again(earlier))
        return None

    def _headed(self, layout: Layout, row: str, header: str, titles: list[str]) -> Table:
        earlier = self._headers.get(header)
        if earlier and earlier.layout == layout and not self._restarts(earlier, row):
            return earlier
        return self._start(Table(layout, titles, header))

    def _restarts(self, table: Table, row: str) -> bool:
        """Whether a row after some text begins the table anew, as at a solver's next iteration."""
        texts = [line.strip() for line in self._above]
        said = any(text and (text == table.header or not _COMMENT.match(text)) for text in texts)
        first, delimiter = table.rows[0], table.layout.delimiter
        paged = any("\f" in line for line in self._above)
        return said and not paged and split(row, delimiter)[0] == split(first, delimiter)[0]

    def _start(self, table: Table) -> Table:
        self._tables.append(table)
        self._latest[table.layout] = table
        if table.header:
            self._headers[table.header] = table
        return table

    def _header(self, layout: Layout, row: str) -> Iterator[tuple[str, list[str]]]:
        """The line above that titles these cells, and its titles."""
        cells = split(row, layout.delimiter)
        widths = (len(cells), len(cells) - (not cells[-1]))  # A row may end with its delimiter.
        lines = [line.strip() for line in self._above[-HEADER_LINES:] if not _RULE.fullmatch(line)]
        for line in reversed(lines):
            mark = _COMMENT.match(line) or _TECPLOT.match(line)
            words = line[mark.end() :] if mark else line
            for titles in _titles(words, layout.delimiter):
                if (
                    len(titles) in widths
                    and not any(map(NUMERAL.fullmatch, titles))
                    and not _are_units(titles)
                ):
                    yield line, titles
            if not (mark or _are_units(split(words, layout.delimiter)) or words.upper().startswith("ZONE")):
                return


def _again(table: Table) -> Table:
    return Table(table.layout, table.titles, table.header)


def _layout(row: str, delimiter: str) -> Layout:
    cells = split(row, delimiter)
    return Layout(delimiter, tuple(bool(NUMERAL.fullmatch(cell)) or cell.lower() in GAPS for cell in cells))


def _titles(words: str, delimiter: str) -> Iterator[list[str]]:
    """The ways to split a header, which need not be that of its rows."""
    if _SENTENCE.search(words):
        return
    for mark in DELIMITERS.strip(" "):
        if mark in words:
            yield split(words, mark)
    if delimiter in " \t":
        yield re.split(r"\s{2,}", words)
        yield split(re.sub(r"(?<=\S) (?=[(\[])", "", words) if not _are_units(words.split()) else words, " ")


def _are_units(cells: list[str]) -> bool:
    return all(_UNIT.fullmatch(cell) or cell in GAPS for cell in cells)
