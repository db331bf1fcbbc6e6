"""The cells of a CSV file under the names that a campaign expects.

Nothing is sniffed: the delimiter and the header row are the ones that yield those names.
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import compress, islice
from typing import Any

from doe_engine.errors import DoeError, unknown
from doe_engine.spec import limits
from doe_engine.spec.csv_writer import unguard
from doe_engine.spec.text import read_text

Row = tuple[int, list[str]]
"""A row's first line, and its cells."""

DELIMITERS = "\t,;| "
"""The tab is first, so that a file of one column may have decimal commas."""
OPENING = 130_000
"""Characters in which the header is sought, which is under the csv module's limit for one cell."""
UNIT = re.compile(r"[(\[]([^()\[\]]*)[)\]]$")
ENTRY = re.compile(r"\[\s*\w+\s*=")
"""Ends the output's name in a title such as `voltage[time=0.5]`."""


class Sheet:
    """`cells` holds the text of each column that was found, and `lines` the line of each row.

    Any of `arrays` may have a column for each entry: then `entry_titles` has their titles, and `entries` the
    texts of each row.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        required: Sequence[str],
        optional: Sequence[str],
        rename: Mapping[str, str],
        arrays: Collection[str] = (),
    ) -> None:
        self.path = path
        # A stray byte in a title or a remark does no harm. In a name or a number, it fails to match.
        self._text = read_text(path, limits.CSV_BYTES, errors="replace")
        self._names = [*required, *optional]
        self._rename = rename
        self._arrays = arrays
        for name in rename.values():
            if name not in self._names:
                raise DoeError(unknown("column to rename to", name, self._names))
        self.delimiter, self.header_line, self.header = self._find_header(required)
        self._positions = self._match(self.header)
        self._entry_positions = self._match_entries(self.header)
        self.entry_titles = {
            name: [unguard(self.header[position].strip()) for position in positions]
            for name, positions in self._entry_positions.items()
        }
        self.lines: list[int] = []
        self.entries: dict[str, list[list[str]]] = {name: [] for name in self._entry_positions}
        self.cells = self._read_body()

    def converted(self, name: str, read: Callable[[str], Any]) -> list[Any]:
        """A column's cells, read by a function that raises `ValueError` for a bad one."""
        values: list[Any] = []
        for line, text in zip(self.lines, self.cells[name], strict=True):
            try:
                values.append(read(text))
            except ValueError as error:
                raise self.error(line, str(error), name) from None
        return values

    def unit(self, name: str) -> str | None:
        """What a column's title has in brackets after the name."""
        title = self.header[self._positions[name][0]].strip()
        found = None if fold(unguard(title)) == fold(name) else UNIT.search(title)
        return found[1] if found else None

    def keep(self, rows: Sequence[bool]) -> None:
        """Forget the other rows."""
        self.lines = list(compress(self.lines, rows))
        self.cells = {name: list(compress(cells, rows)) for name, cells in self.cells.items()}
        self.entries = {name: list(compress(cells, rows)) for name, cells in self.entries.items()}

    def error(self, line: int, problem: str, column: str | None = None) -> DoeError:
        """An error that names the place, and the column as the file spells it."""
        title = "" if column is None else f", column {self.header[self._positions[column][0]].strip()!r}"
        return DoeError(f"{self.path}, line {line}{title}: {problem}")

    def column_naming(self, names: Collection[str]) -> str | None:
        """The title of a column that was not expected, and in which a cell is one of these names."""
        folded = set(map(fold, names))
        others = set(range(len(self.header))) - {position for (position,) in self._positions.values()}
        others = others.difference(*self._entry_positions.values())
        for _, row in self._body() if folded and others else ():
            for position in others:
                if position < len(row) and fold(row[position]) in folded:
                    return self.header[position].strip()
        return None

    def _rows(self, lines: Iterable[str], delimiter: str, start: int, *, strict: bool) -> Iterator[Row]:
        """The rows that are not blank, of lines that are numbered from `start`."""
        lines = map(str.strip, lines) if delimiter == " " else lines
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = start
        try:
            for row in reader:
                if "".join(row).strip():
                    yield line, row
                line = start + reader.line_num
        except csv.Error as error:
            raise self.error(line, f"This is not valid CSV ({error}). Check its quotes.") from None

    def _body(self) -> Iterator[Row]:
        lines = islice(io.StringIO(self._text, newline=None), self.header_line - 1, None)
        rows = self._rows(lines, self.delimiter, self.header_line, strict=True)
        _, header = next(rows)
        # Files that were joined repeat their header.
        return ((line, row) for line, row in rows if row != header)

    def _find_header(self, required: Sequence[str]) -> tuple[str, int, list[str]]:
        opening = list(islice(io.StringIO(self._text[:OPENING], newline=None), limits.CSV_TITLE_LINES))
        # numpy and many solvers write the header as a comment.
        opening = [line.removeprefix("# ") for line in opening]
        rows = [(mark, *row) for mark in DELIMITERS for row in self._rows(opening, mark, 1, strict=False)]
        if not rows:
            raise DoeError(f"{self.path} is empty. Give it a header row with {', '.join(required)}.")

        def merit(candidate: tuple[str, int, list[str]]) -> tuple[int, bool, int, bool]:
            delimiter, _, row = candidate
            found = self._match(row).keys()
            # A title can hold the names as words, but seldom holds nothing else.
            return (
                len(found & set(required)),
                delimiter != " " or len(found) == len(row),
                len(found),
                len(row) > 1,
            )

        delimiter, line, header = max(rows, key=merit)
        if self._arrays:  # With a column for each entry, the header may go on past the opening.
            whole = next(islice(io.StringIO(self._text, newline=None), line - 1, None)).removeprefix("# ")
            _, header = next(self._rows([whole], delimiter, line, strict=False))
        found = self._match(header)
        for name in [*required, *self._rename.values()]:
            if name not in found and name not in self._match_entries(header):
                wanted = next((old for old, new in self._rename.items() if new == name), name)
                titles = ", ".join(repr(title.strip()) for title in header)
                fix = (
                    "Save the file as UTF-8 CSV" if "\ufffd" in self._text else "Name one so in a header row"
                )
                raise self.error(line, f"There is no column {wanted!r} among {titles:.300}. {fix}.")
        for name, positions in found.items():
            if len(positions) > 1:
                fix = f"Title each like '{name}[axis=0]'" if name in self._arrays else "Keep one of them"
                raise self.error(line, f"{len(positions)} columns could be {name!r}. {fix}.")
        return delimiter, line, header

    def _match(self, row: list[str]) -> dict[str, list[int]]:
        """The positions of the expected names."""
        targets = {name: name for name in self._names if name not in self._rename.values()} | {**self._rename}
        titles = dict(enumerate(unguard(title.strip()) for title in row))
        for positions in self._match_entries(row).values():
            for position in positions:
                del titles[position]
        return positions_of(targets, titles)

    def _match_entries(self, row: list[str]) -> dict[str, list[int]]:
        targets = {name: name for name in self._arrays} | {
            title: name for title, name in self._rename.items() if name in self._arrays
        }
        spelt = cache(lambda start: spelling(start.strip(), targets))
        found: dict[str, list[int]] = {}
        for position, title in enumerate(row if targets else ()):
            if (entry := ENTRY.search(title)) and (name := spelt(title[: entry.start()])):
                found.setdefault(targets[name], []).append(position)
        return found

    def _read_body(self) -> dict[str, list[str]]:
        cells: dict[str, list[str]] = {name: [] for name in self._positions}
        wanted = [(cells[name], position) for name, (position,) in self._positions.items()]
        width = max(position for position, title in enumerate(self.header) if title.strip()) + 1
        for line, row in self._body():
            if len(row) < width or "".join(row[len(self.header) :]).strip():
                raise self.error(
                    line,
                    f"This row has {len(row)} cells, and the header on line {self.header_line} has {width}. "
                    "Give each column one cell, and put quotes around a cell that holds the separator.",
                )
            if len(self.lines) == limits.RUNS:
                raise self.error(line, f"A table may have up to {limits.RUNS:,} rows. Split the file.")
            self.lines.append(line)
            for column, position in wanted:
                column.append(row[position])
            for name, positions in self._entry_positions.items():
                self.entries[name].append([row[position] for position in positions])
        return cells


def positions_of(targets: Mapping[str, str], titles: Mapping[int, str]) -> dict[str, list[int]]:
    """Where each name stands among titles. `targets` gives the name for each title that is expected.

    An exact spelling wins, so `T` and `t` can both be names.
    """
    found: dict[str, list[int]] = {}
    left = dict(titles)
    for spell, read in ((str, str), (fold, fold), (fold, _without_unit)):
        spelt: dict[str, list[str]] = {}
        for title, name in targets.items():
            if name not in found:
                spelt.setdefault(spell(title), []).append(name)
        for position, title in list(left.items()):
            if len(names := spelt.get(read(title), [])) == 1:
                found.setdefault(names[0], []).append(position)
                del left[position]
    return found


def fold(text: str) -> str:
    """A spelling that ignores letter case, and the difference between spaces, hyphens and underscores."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", text.strip().casefold())


def _without_unit(title: str) -> str:
    return fold(UNIT.sub("", title))


def spelling(text: str, names: Collection[str]) -> str | None:
    """The one name that a cell's text means."""
    # Spaces at the ends count only where they tell two names apart.
    text = unguard(text) if unguard(text) in names else unguard(text.strip())
    alike = [text] if text in names else [name for name in names if fold(name) == fold(text)]
    return alike[0] if len(alike) == 1 else None
