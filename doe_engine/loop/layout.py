"""How a campaign's settings map to the fields of its table, and which changes a resume may make."""

from __future__ import annotations

import uuid
from typing import Any

import numpy as np

from doe_engine.errors import SpecError
from doe_engine.spec.columns import Array, CellError, Indices, require
from doe_engine.spec.inputs import options_of
from doe_engine.spec.settings import DEFAULT_SOURCE, Settings
from doe_engine.store.records import ORIGINS, RUN_FIELDS, SOURCE, STATUSES, Header

START_AGAIN = "Put it back, or start a new store and import this one's export."


class Layout:
    """The table keeps its first order of fields and codes, whatever order later settings use."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.settings = Settings.parse(header.settings)
        self.inputs = [header.fields.index(name) for name in self.settings.space.names]
        self.outputs = [header.fields.index(name) for name in self.settings.outputs]
        self._source_codes = self._codes("run_source", self.settings.source_names)
        self._option_codes = {
            position: self._codes(name, options)
            for position, (name, kind) in enumerate(self.settings.space.inputs.items())
            if (options := options_of(kind))
        }

    def rows(self, values: Array, sources: Indices) -> Array:
        """New rows for these inputs and positions in `source_names`. Every other field is NaN."""
        rows = np.full((len(values), len(self.header.fields)), np.nan)
        rows[:, self.inputs] = values
        for position, codes in self._option_codes.items():
            rows[:, self.inputs[position]] = codes[values[:, position].astype(np.int64)]
        rows[:, SOURCE] = self._source_codes[sources]
        return rows

    def values(self, rows: Array) -> Array:
        """The inputs of rows, as the space knows them."""
        values = rows[:, self.inputs]
        for position, codes in self._option_codes.items():
            values[:, position] = _positions(codes, values[:, position])
        return values

    def sources(self, rows: Array) -> Indices:
        """The position of each row's source in `source_names`."""
        return _positions(self._source_codes, rows[:, SOURCE])

    def _codes(self, field: str, options: tuple[Any, ...]) -> Indices:
        return np.array([self.header.labels[field].index(option) for option in options])


def first_header(settings: Settings) -> Header:
    """The header of a new campaign."""
    fields = [*RUN_FIELDS, *settings.space.names, *settings.outputs]
    labels = _labels({"run_status": list(STATUSES), "run_origin": list(ORIGINS)}, settings)
    return Header(uuid.uuid4().hex, settings.dump(), fields, labels)


def resumed_header(old: Header, rows: Array, settings: Settings, *, target_named: bool) -> Header:
    """The header under new settings. They are refused unless every stored run keeps its meaning."""
    _check_names("inputs", old, settings.space.names)
    _check_names("outputs", old, tuple(settings.outputs))
    labels = dict(old.labels)
    if (
        list(old.settings["sources"]) == [DEFAULT_SOURCE]
        and not settings.sources.keys() & labels["run_source"]
    ):
        # A campaign that names its sources for the first time has been running its target.
        labels["run_source"] = [settings.target if s == DEFAULT_SOURCE else s for s in labels["run_source"]]
    elif not target_named and old.settings["target"] in settings.sources.keys() - {settings.target}:
        raise SpecError(
            ("sources",),
            f"The store's target is {old.settings['target']!r}, but {settings.target!r} is now listed first. "
            "Say with `target` which one is meant.",
        )
    for code in np.unique(rows[:, SOURCE]).tolist():
        if (source := labels["run_source"][int(code)]) not in settings.sources:
            raise SpecError(("sources",), f"The store has runs of the source {source!r}. {START_AGAIN}")
    _check_inputs(old, rows, settings)
    return Header(old.id, settings.dump(), old.fields, _labels(labels, settings))


def _check_names(key: str, old: Header, names: tuple[str, ...]) -> None:
    dropped = [repr(name) for name in old.settings[key] if name not in names]
    added = [repr(name) for name in names if name not in old.settings[key]]
    changes = [f"{word} {', '.join(some)}" for word, some in (("lacks", dropped), ("adds", added)) if some]
    if changes:
        raise SpecError((key,), f"Compared with the store, this {' and '.join(changes)}. {START_AGAIN}")


def _check_inputs(old: Header, rows: Array, settings: Settings) -> None:
    for name, kind in settings.space.inputs.items():
        cells, options = rows[:, old.fields.index(name)], options_of(kind)
        if (name in old.labels) != bool(options):
            stored = "choices" if name in old.labels else "a number"
            raise SpecError(("inputs", name), f"The store holds this input as {stored}. {START_AGAIN}")
        try:
            if options:
                labels, codes = old.labels[name], cells.astype(np.int64)
                kept = np.array([label in options for label in labels])
                require(kept[codes], name, np.array(labels, dtype=object)[codes], "one of the choices")
            else:
                kind.values(name, cells)
        except CellError as error:
            problem = f"The stored run {error.row} has {error.value!r}, which no longer fits."
            raise SpecError(("inputs", name), f"{problem} {START_AGAIN}") from None


def _labels(known: dict[str, list[Any]], settings: Settings) -> dict[str, list[Any]]:
    options = {name: options_of(kind) for name, kind in settings.space.inputs.items()}
    options["run_source"] = tuple(settings.sources)
    grown = {name: list(dict.fromkeys([*known.get(name, ()), *new])) for name, new in options.items() if new}
    return known | grown


def _positions(codes: Indices, stored: Array) -> Indices:
    order = np.argsort(codes)
    return order[np.searchsorted(codes, stored, sorter=order)]
