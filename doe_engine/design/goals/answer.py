"""What the answers to all goals have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from doe_engine.design.fitting import FittedOutput
from doe_engine.design.learning import Fits
from doe_engine.design.problem import Array, Goal
from doe_engine.plugin.quantity import Quantity
from doe_engine.plugin.terms import Terms

TAIL = 0.025
"""The probability beyond each end of an answer's interval."""
DRAWS = 400
"""Joint draws of the model. Ten of them then lie in each tail."""
JOINT = 384
"""The points at which they are made, which takes some tens of milliseconds for each latent."""

Widening = Callable[[FittedOutput], float]
"""The factor on an output's uncalibrated deviations."""


def likely(fitted: FittedOutput) -> float:
    """For choosing runs."""
    return fitted.scale.estimate


class Answer(ABC):
    """To one goal at one moment. Every part is computed when first needed."""

    def __init__(self, goal: Goal, fits: Fits, widening: Widening) -> None:
        self.goal, self.fitted = goal, fits.of(goal.terms)
        self.served = [fits[name] for name in goal.served]
        self._widening, self._domain, self._rng = widening, self.fitted.problem.domain, self.fitted.rng

    @cached_property
    def quantity(self) -> Quantity:
        """The goal's terms, drawn jointly through the outputs that they share."""
        return self.fitted.formula(
            [part.uncalibrated.widened(self._factor(part)) for part in self.fitted.parts]
        )

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.quantity, self.goal.objectives, self._domain.snap)

    @property
    def noisy(self) -> bool:
        """Whether a repeated run would teach something."""
        return all(fitted.is_noisy for fitted in self.served)

    @property
    def blind(self) -> bool:
        """Whether the results show no slope, which leaves a model sure of itself for no reason."""
        results = [part.results.target.Y for part in self.fitted.parts]
        flat = all(np.array_equal(Y, np.broadcast_to(Y[0], Y.shape), equal_nan=True) for Y in results)
        return flat or min(map(len, results)) <= len(self._domain.varying) + 1

    @property
    def gap(self) -> str:
        """In words, why the runs cannot bear the answer out yet, if that is so."""
        if self.blind:
            return "The results are too few, or all equal, so the model cannot tell what lies between them."
        return next(filter(None, (fitted.error.gap for fitted in self.served)), "")

    @property
    @abstractmethod
    def nodes(self) -> tuple[Array, Array]:
        """Points (q, d) where the answer rests on the model, and their weights (q,)."""

    @property
    def doubtful(self) -> Array:
        """Points from which check runs are drawn evenly."""
        return self.nodes[0]

    @property
    @abstractmethod
    def error(self) -> float:
        """The upper end of what `stop` bounds."""

    def _factor(self, part: FittedOutput) -> float:
        """The largest that the forecasts of any of the goal's expressions of it call for."""
        name = part.results.output.name
        users = [each for each in self.served if name in each.results.output.parts and each.state.misses]
        named = any(each is part for each in self.served)
        return max(map(self._widening, users + [part] * (named or not users)))
