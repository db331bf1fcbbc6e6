"""How a campaign's settings map to the fields of its table."""

from __future__ import annotations

from typing import Any

import numpy as np

from doe_engine.spec.columns import Array, Indices
from doe_engine.spec.inputs import options_of
from doe_engine.spec.settings import Settings
from doe_engine.store.records import SOURCE, Header


class Layout:
    """The table keeps its first order of fields and codes, whatever order later settings use."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.settings = Settings.parse(header.settings)
        self.field = {name: position for position, name in enumerate(header.fields)}
        self.inputs = [self.field[name] for name in self.settings.space.names]
        self.outputs = [self.field[name] for name in self.settings.measured]
        self.results = [self.field[name] for name in self.settings.result_fields]
        self.exclusion = self.field[header.exclusion]
        self._source_codes = self._codes("run_source", self.settings.source_names)
        self._option_codes = {
            position: self._codes(name, options)
            for position, (name, kind) in enumerate(self.settings.space.inputs.items())
            if (options := options_of(kind))
        }

    def rows(self, values: Array, sources: Indices) -> Array:
        """New rows for these inputs and positions in `source_names`. Every other field is NaN."""
        rows = np.full((len(values), len(self.header.fields)), np.nan)
        rows[:, self.inputs] = values = np.where(self.settings.taken[sources], values, np.nan)
        for position, codes in self._option_codes.items():
            given = ~np.isnan(values[:, position])
            rows[given, self.inputs[position]] = codes[values[given, position].astype(np.int64)]
        rows[:, SOURCE] = self._source_codes[sources]
        return rows

    def values(self, rows: Array) -> Array:
        """The inputs of rows, as the space knows them. A row keeps any that later settings made absent."""
        values = np.where(self.settings.taken[self.sources(rows)], rows[:, self.inputs], np.nan)
        for position, codes in self._option_codes.items():
            given = ~np.isnan(values[:, position])
            values[given, position] = _positions(codes, values[given, position])
        return self.settings.space.masked(values)

    def current(self, rows: Array) -> Array:
        """A copy of rows without the inputs that later settings made absent, to compare with new ones."""
        rows = rows.copy()
        rows[:, self.inputs] = np.where(np.isnan(self.values(rows)), np.nan, rows[:, self.inputs])
        return rows

    def sources(self, rows: Array) -> Indices:
        """The position of each row's source in `source_names`."""
        return _positions(self._source_codes, rows[:, SOURCE])

    def costs(self, rows: Array) -> Array:
        """What each row's source charges."""
        settings = self.settings
        return np.array([settings.sources[name].cost for name in settings.source_names])[self.sources(rows)]

    def _codes(self, field: str, options: tuple[Any, ...]) -> Indices:
        return np.array([self.header.labels[field].index(option) for option in options])


def _positions(codes: Indices, stored: Array) -> Indices:
    order = np.argsort(codes)
    return order[np.searchsorted(codes, stored, sorter=order)]
