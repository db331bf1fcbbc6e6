"""Telling the rows that a campaign already has from true repeats of a run."""

from __future__ import annotations

import numpy as np

from doe_engine.spec.columns import Array, Column, Indices
from doe_engine.spec.labelled import canonical

NEW = -1


def pair(stored: Array, rows: Array) -> Indices:
    """For each row, the position of an equal stored one, or `NEW`. No stored row is paired twice."""
    kinds = _kinds(stored, rows)
    old, new = kinds[: len(stored)], kinds[len(stored) :]
    order, turns = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    earlier_copies = np.empty(len(new), dtype=np.int64)
    earlier_copies[turns] = np.arange(len(new)) - np.searchsorted(new[turns], new[turns])
    place = np.searchsorted(old[order], new) + earlier_copies
    found = place < np.searchsorted(old[order], new, side="right")
    partners = np.full(len(new), NEW)
    partners[found] = order[place[found]]
    return partners


def among(rows: Array, listed: Array) -> Column:
    """Which rows are equal to a listed one."""
    kinds = _kinds(rows, listed)
    return np.isin(kinds[: len(rows)], kinds[len(rows) :])


def pair_runs(stored: Array, rows: Array, point: list[int], results: list[int]) -> Indices:
    """Like `pair`, where two rows at one point are also one run if each only lacks what the other has.

    A file of runs is then still known after an output was added to it, or to the campaign.
    """
    partners = pair(stored[:, point + results], rows[:, point + results])
    left, free = np.flatnonzero(partners == NEW), np.setdiff1d(np.arange(len(stored)), partners)
    places = _kinds(stored[free][:, point], rows[left][:, point])
    order = np.argsort(places[: len(free)], kind="stable")
    free, old, new = free[order], places[order], places[len(free) :]
    known, taken = stored[free][:, results], np.zeros(len(free), dtype=bool)
    starts, stops = np.searchsorted(old, new), np.searchsorted(old, new, side="right")
    for index in np.flatnonzero(stops > starts):
        here, given = slice(starts[index], stops[index]), rows[left[index], results]
        same = known[here] == given
        fits = same.any(axis=1) & (same | np.isnan(known[here] - given)).all(axis=1) & ~taken[here]
        if fits.any():
            position = here.start + fits.argmax()
            partners[left[index]], taken[position] = free[position], True
    return partners


def _kinds(*tables: Array) -> Indices:
    """A number for each row of the tables, which equal rows share."""
    rows = canonical(np.concatenate(tables))
    kinds: Indices = np.unique(rows.view(f"V{rows.shape[1] * rows.itemsize}"), return_inverse=True)[1]
    return kinds.reshape(-1)
