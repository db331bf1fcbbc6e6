"""The cells of a CSV file under the names that a campaign expects.

Nothing is sniffed: the delimiter and the header row are the ones that yield those names.
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice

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


class Sheet:
    """`cells` holds the text of each column that was found, and `lines` the line of each row."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        required: Sequence[str],
        optional: Sequence[str],
        rename: Mapping[str, str],
    ) -> None:
        self.path = path
        # A stray byte in a title or a remark does no harm. In a name or a number, it fails to match.
        self._text = read_text(path, limits.CSV_BYTES, errors="replace")
        self._names = [*required, *optional]
        self._rename = rename
        for name in rename.values():
            if name not in self._names:
                raise DoeError(unknown("column to rename to", name, self._names))
        self.delimiter, self.header_line, self.header = self._find_header(required)
        self._positions = self._match(self.header)
        self.lines: list[int] = []
        self.cells = self._read_body()

    def error(self, line: int, problem: str, column: str | None = None) -> DoeError:
        """An error that names the place, and the column as the file spells it."""
        title = "" if column is None else f", column {self.header[self._positions[column][0]].strip()!r}"
        return DoeError(f"{self.path}, line {line}{title}: {problem}")

    def column_naming(self, names: Collection[str]) -> str | None:
        """The title of a column that was not expected, and in which a cell is one of these names."""
        folded = set(map(fold, names))
        others = set(range(len(self.header))) - {position for (position,) in self._positions.values()}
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
        found = self._match(header)
        for name in [*required, *self._rename.values()]:
            if name not in found:
                wanted = next((old for old, new in self._rename.items() if new == name), name)
                titles = ", ".join(repr(title.strip()) for title in header)
                fix = (
                    "Save the file as UTF-8 CSV" if "\ufffd" in self._text else "Name one so in a header row"
                )
                raise self.error(line, f"There is no column {wanted!r} among {titles:.300}. {fix}.")
        for name, positions in found.items():
            if len(positions) > 1:
                raise self.error(line, f"{len(positions)} columns could be {name!r}. Keep one of them.")
        return delimiter, line, header

    def _match(self, row: list[str]) -> dict[str, list[int]]:
        """The positions of the expected names. An exact spelling wins, so `T` and `t` can both be names."""
        targets = {name: name for name in self._names if name not in self._rename.values()} | {**self._rename}
        titles = dict(enumerate(unguard(title.strip()) for title in row))
        found: dict[str, list[int]] = {}
        for spell, read in ((str, str), (fold, fold), (fold, _without_unit)):
            spelt: dict[str, list[str]] = {}
            for title, name in targets.items():
                if name not in found:
                    spelt.setdefault(spell(title), []).append(name)
            for position, title in list(titles.items()):
                if len(names := spelt.get(read(title), [])) == 1:
                    found.setdefault(names[0], []).append(position)
                    del titles[position]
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
                column.append(row[position].strip())
        return cells


def fold(text: str) -> str:
    """A spelling that ignores letter case, and the difference between spaces, hyphens and underscores."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", text.strip().casefold())


def _without_unit(title: str) -> str:
    return fold(re.sub(r"[(\[][^()\[\]]*[)\]]$", "", title))


def spelling(text: str, names: Collection[str]) -> str | None:
    """The one name that a cell's text means."""
    text = unguard(text)
    alike = [text] if text in names else [name for name in names if fold(name) == fold(text)]
    return alike[0] if len(alike) == 1 else None
