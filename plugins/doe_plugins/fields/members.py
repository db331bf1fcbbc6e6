"""The few entries that a formula hinges on, modelled apart from the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from doe_engine.gp.arrays import Indices
from doe_engine.gp.prior import spans
from doe_engine.plugin import (
    Array,
    FieldBelief,
    FieldData,
    FieldPlugin,
    FieldPosterior,
    FieldRuns,
    Findings,
    Parameters,
)
from doe_engine.plugin.fields import ALL, Entries
from doe_plugins.fields.gaps import filled


class Members(FieldPlugin):
    """Gives the entries that formulas hinge on, as those near a maximum, components of their own."""

    name: ClassVar[str] = "members"

    def suits(self, data: FieldData) -> bool:
        return len(data.focus) > 0

    def learn(self, data: FieldData, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        components, focus = self._catalogue.field("components"), list(data.focus)
        groups = _groups(data, focus)
        earlier = start["groups"] if start and len(start["groups"]) == len(groups) else [None] * len(groups)
        pairs = zip(groups, earlier, strict=True)
        return {
            "focus": focus,
            "groups": [components.learn(_of(data, at), before, rng) for at, before in pairs],
        }

    def fit(self, data: FieldData, parameters: Parameters) -> FieldPosterior:
        components, groups = self._catalogue.field("components"), _groups(data, parameters["focus"])
        pairs = zip(groups, parameters["groups"], strict=True)
        return _Joined([components.fit(_of(data, at), learnt) for at, learnt in pairs], groups)


def _groups(data: FieldData, focus: list[int]) -> list[Indices]:
    inside = np.isin(np.arange(np.prod(data.shape)), focus)
    return [np.flatnonzero(side) for side in (inside, ~inside) if side.any()]


def _of(data: FieldData, entries: Indices) -> FieldData:
    runs = []
    for X, Y in data.runs:
        own = Y[:, entries]
        # A curve that ends before these entries tells of them only through its others.
        if (empty := np.isnan(own).all(axis=1)).any():
            own[empty] = np.where(np.isnan(own).all(axis=0), np.nan, filled(Y)[0][empty][:, entries])
        runs.append(FieldRuns(X, own))
    return replace(data, runs=runs, shape=(len(entries),), coordinates=(None,), focus=())


class _Joined:
    def __init__(self, parts: Sequence[FieldPosterior], groups: Sequence[Indices]) -> None:
        self._parts, self._groups = parts, groups
        self.latents = [latent for part in parts for latent in part.latents]
        self._spans = spans(len(part.latents) for part in parts)
        self._places = np.argsort(np.concatenate(groups))

    def given(self, X: Array, mean: Array, variance: Array, entries: Entries = ALL, /) -> FieldBelief:
        places, beliefs = self._places[entries], []
        for part, at, own in zip(self._parts, self._spans, spans(map(len, self._groups)), strict=True):
            if (wanted := (own.start <= places) & (places < own.stop)).any():
                beliefs.append(
                    (part.given(X, mean[:, at], variance[:, at], np.sort(places[wanted]) - own.start), at)
                )
        return _JoinedBelief(beliefs, np.argsort(np.argsort(places)))

    def leave_one_out(self) -> tuple[Array, Array]:
        residuals, variances = np.concatenate([part.leave_one_out() for part in self._parts], axis=2)
        return residuals[:, self._places], variances[:, self._places]

    def findings(self) -> Findings:
        return Findings(
            f"The {len(self._groups[0])} entries that formulas hinge on have components of their own."
        )


@dataclass(frozen=True)
class _JoinedBelief:
    parts: Sequence[tuple[FieldBelief, slice]]
    order: Indices

    @cached_property
    def mean(self) -> Array:
        return self._joined([belief.mean for belief, _ in self.parts])

    @cached_property
    def variance(self) -> Array:
        return self._joined([belief.variance for belief, _ in self.parts])

    def values(self, latents: Array, /) -> Array:
        return self._joined([belief.values(latents[..., at]) for belief, at in self.parts])

    def _joined(self, arrays: list[Array]) -> Array:
        return np.concatenate(arrays, axis=-1).take(self.order, axis=-1)
