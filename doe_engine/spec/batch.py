"""Runs that were made elsewhere, as `Campaign.add` takes them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from doe_engine.errors import DoeError
from doe_engine.spec.columns import (
    Array,
    Column,
    Indices,
    columns_by_name,
    flattened,
    is_gap,
    ordered_columns,
)
from doe_engine.spec.outputs import derivative_name
from doe_engine.spec.results import Results, read_results, unexpected
from doe_engine.spec.settings import Settings
from doe_engine.spec.trial import has_ended

logger = logging.getLogger(__name__)

DESCRIPTIONS = ("run_source", "run_status", "run_reason")
"""The columns of another campaign's table of runs that are understood."""


@dataclass(frozen=True)
class Batch:
    """m checked runs."""

    values: Array
    """Shape (m, inputs)."""
    results: Results
    sources: Indices
    """Positions in `Settings.source_names`."""
    reasons: list[str]
    excluded: Column


def read_batch(settings: Settings, X: Any, y: Any, source: Any, reasons: Sequence[str] | None) -> Batch:
    """Check what a user gave. Rows whose `run_status` says that they were never made are left out."""
    space, named = settings.space, columns_by_name(X, settings.space.names) or {}
    if y is None and not named:
        raise DoeError("There are no results. Give y, or give X named columns that include the outputs.")
    named |= flattened(named, [*space.names, *DESCRIPTIONS, *settings.result_numbers])
    source = named.get("run_source", settings.target) if source is None else source
    names = np.asarray(source, dtype=object).reshape(-1).tolist()
    positions = {name: settings.source_index(name) for name in dict.fromkeys(names)}
    sources = np.array([positions[name] for name in names], dtype=np.int64)
    values = space.values(space.with_former(named) if named else X, settings.taken[sources])
    sources = sources.repeat(len(values)) if np.ndim(source) == 0 else sources
    texts = named.get("run_reason", [""] * len(values)) if reasons is None else reasons
    given = settings.gives(next(iter(positions))) if len(positions) == 1 else settings.measured
    columns = _result_columns(named if y is None else y, settings, given, len(values))
    for name, part in (("source", sources), ("reasons", texts)):
        if len(part) != len(values):
            raise DoeError(f"X has {len(values)} rows and {name} has {len(part)}. Give one for each run.")
    statuses = [str(status).casefold() for status in named.get("run_status", ["done"] * len(values))]
    ended = np.flatnonzero([has_ended(status) for status in statuses])
    if len(ended) < len(values):
        columns = {
            name: column[ended] if isinstance(column, np.ndarray) else [column[row] for row in ended]
            for name, column in columns.items()
        }
    return Batch(
        values[ended],
        read_results(settings, columns, len(ended)),
        sources[ended],
        [text if isinstance(text, str) else "" for text in np.array(list(texts), dtype=object)[ended]],
        np.array([statuses[row] == "excluded" for row in ended], dtype=bool),
    )


def _result_columns(table: Any, settings: Settings, given: Sequence[str], count: int) -> dict[str, Any]:
    """Each result's column, with an item for each of `count` runs."""
    names, expected = settings.measured, settings.result_names()
    columns = columns_by_name(table, names)
    if columns is None and not settings.arrays.keys() & set(given):
        layouts = (given,) if settings.arrays else (names, given)
        columns = ordered_columns(table, *layouts)
    elif columns is None and len(given) == 1:
        columns = {given[0]: table}
    elif columns is None:
        raise DoeError(f"Give the outputs {', '.join(given)} by name, as in a dict.")
    known = {*expected, *settings.space.names, *settings.formulas}
    for name in [name for name in columns if name not in known]:
        # Other columns are welcome, unless one may be a misspelling of an output that is absent.
        if not columns.keys() >= set(given) and not name.startswith("run_"):
            raise DoeError(unexpected(settings, name) + " Give NaN for an output that is missing.")
        if name.startswith(tuple(derivative_name(output, "") for output in names)):
            logger.warning("The column %r is left out. %s", name, unexpected(settings, name))
    if not columns.keys() & set(names):
        raise DoeError(f"No column is named as an output. Give at least one of {', '.join(names)}.")
    found: dict[str, Any] = flattened(columns, settings.result_numbers, count)
    for name in columns.keys() & set(expected) - found.keys():
        found[name] = _by_run(settings, name, columns[name], count)
    for name, column in found.items():
        if len(column) != count:
            part = name if name in settings.scope.axes else "y"
            raise DoeError(f"X has {count} rows and {part} has {len(column)}. Give one for each run.")
    return {name: found[name] for name in expected if name in found}


def _by_run(settings: Settings, name: str, column: Any, count: int) -> list[Any]:
    """An item for each run. One list of coordinates serves them all, and one run needs no outer list."""
    try:
        items = list(column)
    except TypeError:
        return [column] * count
    single = (item is None or np.isscalar(item) or getattr(item, "ndim", None) == 0 for item in items)
    plain = all(single) and not all(map(is_gap, items))
    if name in settings.scope.axes:
        return [column] * count if plain else items
    if len(items) != count and not (plain and count == 1):
        shape = np.shape(column) if plain or hasattr(column, "shape") else (len(items), "...")
        wanted = (count, *settings.outputs[name].shape)
        raise DoeError(f"The output {name!r} has shape {shape}, but {count} runs call for {wanted}.")
    return [column] if plain and count == 1 else items
