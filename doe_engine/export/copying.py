"""A model's outputs as one graph. It needs only the model's predictions, so it serves every surrogate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from doe_engine.design.problem import History
from doe_engine.errors import DoeError
from doe_engine.export.compact import Effort
from doe_engine.export.imitation import Copy, Original
from doe_engine.export.inputs import TracedInputs
from doe_engine.export.tracing import Traced, traced
from doe_engine.gp.arrays import Array
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.derived import findings
from doe_engine.plugin.protocols import Front, Posterior
from doe_engine.plugin.quantity import Quantity
from doe_engine.spec.axes import shape_of
from doe_engine.spec.settings import Settings
from doe_engine.spec.space import Space

SPREAD_SHARE = 0.005
ERROR_SHARE = 0.2
"""A copy may differ by `SPREAD_SHARE` of the spread, or by this share of the model's own error.

Added in quadrature, a fifth raises the error by 2%.
"""
EFFORTS = (Effort(4096, 2, 12, 40, 500), Effort(8192, 3, 20, 80, 1000), Effort(16384, 4, 28, 120, 2500))
"""Each takes about five times as long as the one before."""
MOST_ENTRIES = 100_000
"""Of one output. The C file of a larger field would run to hundreds of megabytes."""


class Predictor(Protocol):
    """What is used of a `Model`."""

    settings: Settings
    history: History

    def quantity(self, output: str, /) -> Quantity: ...

    def posterior(self, output: str, /) -> Posterior: ...

    def error(self, output: str, /) -> float: ...


class Copier:
    """Copies each output when it is first asked for, on the scale on which it is learnt."""

    def __init__(self, model: Predictor, efforts: Sequence[Effort] = ()) -> None:
        self.model, self.settings, self._efforts = model, model.settings, efforts or EFFORTS
        space = model.settings.space
        # A copy is also used between the candidates, so it is fitted and checked there.
        self.space = Space(space.inputs, [constraint.text for constraint in space.constraints])
        self.inputs = TracedInputs(self.space)
        self._copies: dict[str, Copy] = {}

    def limit(self, name: str) -> float:
        """The most that a copy may differ by, over the spread."""
        return max(SPREAD_SHARE, ERROR_SHARE * self.model.error(name))

    def mean(self, name: str) -> Copy:
        if name not in self._copies:
            original = replace(self.original(name), guess=self._formula(name))
            with one_thread():
                self._copies[name] = original.copy(self.limit(name), self._efforts)
        return self._copies[name]

    def in_units(self, name: str) -> Traced:
        """The predicted mean, of shape (1, *axes)."""
        values: Any = self.mean(name).values
        return traced(self.settings.outputs[name].decode(values)).reshape(
            1, *shape_of(self.settings.axes(name))
        )

    def original(self, name: str) -> Original:
        """The model's own mean."""
        size = math.prod(shape_of(self.settings.axes(name)))
        if size > MOST_ENTRIES:
            raise DoeError(
                f"{name} has {size:,} values, and an export holds {MOST_ENTRIES:,} of each output."
            )
        quantity, history = self.model.quantity(name), self.model.history

        def predict(values: Array) -> Array:
            return quantity.moments(self.space.encode(values))[0]

        runs = history.X[np.isin(history.ids, quantity.ids)]
        return Original(predict, size, self.space, self.inputs, self._fronts(name), runs)

    def _fronts(self, name: str) -> list[Front]:
        parts = self.settings.formulas[name].outputs if name in self.settings.formulas else [name]
        return [front for part in parts for front in findings(self.model.posterior(part)).fronts]

    def _formula(self, name: str) -> Traced | None:
        """A formula of its parts' copies. The model's mean differs from it by what their uncertainty adds."""
        if (formula := self.settings.formulas.get(name)) is None:
            return None
        known = self.inputs.columns | {part: self.in_units(part) for part in formula.outputs}
        for step, expression in formula.steps.items():
            known[step] = expression.term(known).values
        values: Any = traced(known[name]).reshape(1, -1)
        return traced(np.log(values) if self.settings.outputs[name].scale == "log" else values)
