"""What becomes of a campaign's records under new settings, and which changes are refused."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from doe_engine.errors import SpecError
from doe_engine.loop.layout import Layout
from doe_engine.loop.matching import among
from doe_engine.spec.columns import Array, CellError, require
from doe_engine.spec.inputs import former_value, options_of
from doe_engine.spec.settings import DEFAULT_SOURCE, Settings
from doe_engine.store.records import (
    COST,
    ORIGINS,
    PENDING,
    QUEUED,
    RUN_FIELDS,
    SOURCE,
    STATUS,
    STATUSES,
    Coordinates,
    Header,
    exclusion_field,
)
from doe_engine.store.status import affordable

START_AGAIN = "Put it back, or start a new store and import this one's export."
OUTSIDE = "The new settings do not allow its point."
UNPAID = "The new budget does not pay for it."


@dataclass(frozen=True)
class Resumption:
    """The records under new settings."""

    header: Header
    rows: Array
    coordinates: Coordinates
    """Of the outputs that need a new folder."""
    withdrawn: dict[int, str]
    """The runs that are no longer to be made, and why."""
    changes: list[str]
    """In plain sentences."""


def start(settings: Settings) -> Resumption:
    """The records of a new campaign."""
    fields = [*RUN_FIELDS, *settings.space.names, *settings.result_fields]
    fields.append(exclusion := exclusion_field(fields))
    labels = _labels({"run_status": list(STATUSES), "run_origin": list(ORIGINS)}, settings)
    folders, coordinates = _folders({}, (), settings)
    header = Header(uuid.uuid4().hex, settings.dump(), fields, labels, folders, exclusion=exclusion)
    return Resumption(header, np.empty((0, len(fields))), coordinates, {}, [])


def resume(before: Layout, rows: Array, settings: Settings, *, target_named: bool) -> Resumption:
    """New settings are refused unless every stored run keeps its meaning."""
    old, earlier = before.header, before.settings
    held = {name for name, column in zip(old.fields, rows.T, strict=True) if not np.isnan(column).all()}
    held.add(old.exclusion)
    _check_outputs(earlier, settings, held)
    _check_inputs(old, earlier, rows, settings, held)
    old = _with_sources(old, rows, settings, target_named=target_named)
    inputs = [name for name in settings.space.names if name not in earlier.space.names]
    outputs = [name for name in settings.measured if name not in earlier.measured]
    alike = {
        name: old.folders[name] for name, axes in earlier.arrays.items() if settings.arrays.get(name) == axes
    }
    folders, coordinates = _folders(alike, old.folders.values(), settings)
    header = replace(
        old,
        settings=settings.dump(),
        fields=list(dict.fromkeys([*old.fields, *inputs, *settings.result_fields])),
        labels=_labels(
            {name: known for name, known in old.labels.items() if name in (*held, *RUN_FIELDS)}, settings
        ),
        folders=folders,
        since={name: count for name, count in old.since.items() if name in settings.measured}
        | dict.fromkeys(outputs, len(rows)),
    )
    rows = np.pad(rows, ((0, 0), (0, len(header.fields) - len(old.fields))), constant_values=np.nan)
    layout = Layout(header)
    _fill_lacking(earlier, layout, rows)
    withdrawn = _withdrawn(earlier, layout, rows)
    return Resumption(header, rows, coordinates, withdrawn, _changes(earlier, settings, rows, withdrawn))


def _with_sources(old: Header, rows: Array, settings: Settings, *, target_named: bool) -> Header:
    sources = old.labels["run_source"]
    if list(old.settings["sources"]) == [DEFAULT_SOURCE] and not settings.sources.keys() & sources:
        # A campaign that names its sources for the first time has been running its target.
        renamed = {name: settings.target if name == DEFAULT_SOURCE else name for name in sources}
        sources = list(renamed.values())
        fingerprints = {renamed[name]: data for name, data in old.fingerprints.items()}
        old = replace(old, labels=old.labels | {"run_source": sources}, fingerprints=fingerprints)
    elif not target_named and old.settings["target"] in settings.sources.keys() - {settings.target}:
        raise SpecError(
            ("sources",),
            f"The store's target is {old.settings['target']!r}, but {settings.target!r} is now listed first. "
            "Say with `target` which one is meant.",
        )
    for code in np.unique(rows[:, SOURCE]).tolist():
        if (source := sources[int(code)]) not in settings.sources:
            raise SpecError(("sources",), f"The store has runs of the source {source!r}. {START_AGAIN}")
    return old


def _check_names(key: str, earlier: Iterable[str], names: Iterable[str], held: set[str]) -> None:
    """Only a name that no run has a value for may go."""
    earlier, names = list(earlier), list(names)
    added = [name for name in names if name not in earlier]
    if dropped := [name for name in earlier if name in held and name not in names]:
        adds = f" and adds {', '.join(map(repr, added))}" if added else ""
        raise SpecError(
            (key,),
            f"Compared with the store, this lacks {', '.join(map(repr, dropped))}{adds}. {START_AGAIN}",
        )
    for name in held.intersection(added):
        raise SpecError((key, name), "The store holds other values under this name. Choose another.")


def _check_outputs(earlier: Settings, settings: Settings, held: set[str]) -> None:
    _check_names("outputs", earlier.measured, settings.measured, held)
    for name in held.intersection(earlier.measured):
        if earlier.axes(name) != settings.axes(name):
            raise SpecError(
                ("outputs", name, "axes"),
                "The stored runs lie on other axes. Put them back, or add these runs to a new store.",
            )


def _check_inputs(old: Header, earlier: Settings, rows: Array, settings: Settings, held: set[str]) -> None:
    _check_names("inputs", earlier.space.names, settings.space.names, held)
    for name, kind in settings.space.inputs.items() if len(rows) else ():
        if name not in earlier.space.names or name not in held:
            continue
        if (was := earlier.space.inputs[name].was) is not None and kind.was not in (None, was):
            raise SpecError(
                ("inputs", name, "was"), f"The earlier runs are stored with {was!r}. {START_AGAIN}"
            )
        cells, options = rows[:, old.fields.index(name)], options_of(kind)
        if bool(options_of(earlier.space.inputs[name])) != bool(options):
            stored = "a number" if options else "choices"
            raise SpecError(("inputs", name), f"The store holds this input as {stored}. {START_AGAIN}")
        given = np.flatnonzero(~np.isnan(cells))
        try:
            if options:
                labels, codes = old.labels[name], cells[given].astype(np.int64)
                kept = np.array([label in options for label in labels])
                require(kept[codes], name, np.array(labels, dtype=object)[codes], "one of the choices")
            else:
                kind.values(name, cells[given])
        except CellError as error:
            problem = f"The stored run {given[error.row]} has {error.value!r}, which no longer fits."
            raise SpecError(("inputs", name), f"{problem} {START_AGAIN}") from None


def _fill_lacking(earlier: Settings, layout: Layout, rows: Array) -> None:
    """Where a stored run now has an input that it lacked, give it the value that the input `was`."""
    space, taken = layout.settings.space, layout.settings.taken[layout.sources(rows)]
    for name in space.in_order:
        position, kind = space.names.index(name), space.inputs[name]
        lacking = taken[:, position] & np.isnan(rows[:, layout.field[name]])
        if lacking.any():
            lacking &= space.existing(layout.values(rows))[:, position]
        if not lacking.any():
            continue
        if kind.was is None:
            problem = (
                f"The stored run {lacking.argmax()} lacks this input"
                if name in earlier.space.names
                else "This input is new"
            )
            raise SpecError(("inputs", name), f"{problem}. Give its value in the stored runs with `was`.")
        value, options = former_value(kind), options_of(kind)
        rows[lacking, layout.field[name]] = (
            layout.header.labels[name].index(options[int(value)]) if options else value
        )


def _labels(known: dict[str, list[Any]], settings: Settings) -> dict[str, list[Any]]:
    options = {name: options_of(kind) for name, kind in settings.space.inputs.items()}
    options["run_source"] = tuple(settings.sources)
    grown = {name: list(dict.fromkeys([*known.get(name, ()), *new])) for name, new in options.items() if new}
    return known | grown


def _folders(
    kept: dict[str, str], taken: Iterable[str], settings: Settings
) -> tuple[dict[str, str], Coordinates]:
    """A folder for each output with axes, as like its name as any disk allows, and the new ones' axes."""
    folders, coordinates = dict(kept), {}
    used = {name.casefold() for name in ("run", *taken, *settings.scope.axes)}
    for output, axes in settings.arrays.items():
        if output not in folders:
            folder = re.sub(r"\W", "_", output, flags=re.ASCII).strip("_") or "output"
            while folder.casefold() in used:
                folder += "_"
            used.add(folder.casefold())
            folders[output], coordinates[output] = folder, {name: axis.labels for name, axis in axes.items()}
    return folders, coordinates


def _withdrawn(earlier: Settings, layout: Layout, rows: Array) -> dict[int, str]:
    """The waiting runs that the new domain leaves out, and the latest pending ones beyond a lower budget."""
    settings, space = layout.settings, layout.settings.space
    changed = _changed_keys(earlier, settings)
    waiting, withdrawn = np.flatnonzero(np.isin(rows[:, STATUS], (PENDING, QUEUED))), {}
    if changed & {"inputs", "constraints", "candidates"}:
        values = layout.values(rows[waiting])
        allowed = space.contains(values)
        if "candidates" in changed and space.candidates is not None:
            for source, taken in enumerate(settings.taken):
                own = layout.sources(rows[waiting]) == source
                allowed[own] &= among(values[own][:, taken], space.candidates[:, taken])
        withdrawn = dict.fromkeys(waiting[~allowed].tolist(), OUTSIDE)
    spent = rows[:, COST].sum() - rows[list(withdrawn), COST].sum()
    for run in waiting[::-1].tolist() if "budget" in changed else ():
        if rows[run, STATUS] == PENDING and run not in withdrawn and not affordable(spent, settings.budget):
            withdrawn[run], spent = UNPAID, spent - rows[run, COST]
    return withdrawn


def _changed_keys(earlier: Settings, settings: Settings) -> set[str]:
    before = earlier.dump()
    return {key for key, value in settings.dump().items() if value != before[key]}


def _changes(earlier: Settings, settings: Settings, rows: Array, withdrawn: dict[int, str]) -> list[str]:
    before, after, sentences = earlier.dump(), settings.dump(), []
    for key in sorted(_changed_keys(earlier, settings), key=list(after).index):
        if key not in ("inputs", "outputs", "sources"):
            shown = ["none" if each[key] in (None, []) else f"{each[key]!r:.60}" for each in (before, after)]
            sentences.append(f"The setting `{key}` changes from {shown[0]} to {shown[1]}.")
            continue
        for name in before[key] | after[key]:
            if name not in before[key]:
                sentences.append(
                    f"The {key[:-1]} {name!r} is added{_in_stored_runs(settings, key, name, len(rows))}."
                )
            elif before[key][name] != after[key].get(name):
                sentences.append(
                    f"The {key[:-1]} {name!r} {'changes' if name in after[key] else 'is dropped'}."
                )
    for reason, words in ((OUTSIDE, "outside the new domain"), (UNPAID, "beyond the new budget")):
        if runs := [run for run, why in withdrawn.items() if why == reason]:
            sentences.append(
                f"Runs that wait {words} are withdrawn: {len(runs)}, "
                f"with a refund of {rows[runs, COST].sum():g}."
            )
    return sentences


def _in_stored_runs(settings: Settings, key: str, name: str, runs: int) -> str:
    if not runs or key == "sources":
        return ""
    if key == "inputs":
        was = settings.space.inputs[name].was
        return ", and no stored run has it" if was is None else f", and was {was!r} in the stored runs"
    return (
        ", and is computed for the stored runs"
        if name in settings.formulas
        else ", and the stored runs lack it"
    )
