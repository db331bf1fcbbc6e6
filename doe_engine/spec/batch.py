"""Runs that were made elsewhere, as `Campaign.add` takes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from doe_engine.errors import DoeError, unknown
from doe_engine.spec.columns import Array, Indices, named_columns, numbers, ordered_columns
from doe_engine.spec.outputs import has_ended
from doe_engine.spec.settings import Settings


@dataclass(frozen=True)
class Batch:
    """m checked runs."""

    values: Array
    """Shape (m, inputs)."""
    results: Array
    """Shape (m, outputs), with NaN where one is missing."""
    sources: Indices
    """Positions in `Settings.source_names`."""
    reasons: list[str]


def read_batch(settings: Settings, X: Any, y: Any, source: Any, reasons: Sequence[str] | None) -> Batch:
    """Check what a user gave. In another campaign's table of runs, the `run_` columns are understood."""
    values, named = settings.space.values(X), named_columns(X, settings.space.names) or {}
    if y is None and not named:
        raise DoeError("There are no results. Give y, or give X named columns that include the outputs.")
    source = named.get("run_source", settings.target) if source is None else source
    texts = named.get("run_reason", [""] * len(values)) if reasons is None else reasons
    names = np.broadcast_to(source, len(values)) if np.ndim(source) == 0 else np.asarray(source, dtype=object)
    positions = {name: settings.source_index(name) for name in dict.fromkeys(names.tolist())}
    given = settings.gives(next(iter(positions))) if len(positions) == 1 else tuple(settings.outputs)
    results = _read_results(named if y is None else y, settings, given)
    sources = np.array([positions[name] for name in names.tolist()], dtype=np.int64)
    for name, part in (("y", results), ("source", sources), ("reasons", texts)):
        if len(part) != len(values):
            raise DoeError(f"X has {len(values)} rows and {name} has {len(part)}. Give one for each run.")
    ended = np.array(
        [has_ended(status) for status in named.get("run_status", ["done"] * len(values))], dtype=bool
    )
    kept = [text if isinstance(text, str) else "" for text in compress(texts, ended)]
    return Batch(values[ended], results[ended], sources[ended], kept)


def _read_results(table: Any, settings: Settings, given: Sequence[str]) -> Array:
    names = tuple(settings.outputs)
    columns = named_columns(table, names) or ordered_columns(table, names, given)
    strays = [name for name in columns if name not in names and name not in settings.space.names]
    # Other columns are welcome, unless one may be a misspelling of an output that is absent.
    if strays and not columns.keys() >= set(given):
        raise DoeError(unknown("output", strays[0], names) + " Give NaN for an output that is missing.")
    if not columns.keys() & set(names):
        raise DoeError(f"No column is named as an output. Give at least one of {', '.join(names)}.")
    gap = np.full(len(next(iter(columns.values()))), np.nan)
    return np.column_stack([numbers(name, columns.get(name, gap)) for name in names])
