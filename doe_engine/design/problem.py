"""A campaign as the planner sees it: numbers in the unit cube, with no units and no store."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from doe_engine.design.memory import Memory
from doe_engine.gp.arrays import Array as Array
from doe_engine.gp.arrays import Indices as Indices
from doe_engine.gp.arrays import Mask as Mask
from doe_engine.plugin.formula import Function
from doe_engine.plugin.hooks import CriterionPlugin, FieldPlugin, SurrogatePlugin


class Domain(Protocol):
    """The points that may be run."""

    @property
    def dim(self) -> int:
        """Columns of the cube: none for a constant, one for each option of a choice, two for an angle."""

    @property
    def finite(self) -> Array | None:
        """Every allowed point, where they are a table of candidates or a small enough grid."""

    @property
    def varying(self) -> tuple[str, ...]:
        """The inputs that are not constant."""

    @property
    def flat(self) -> bool:
        """Whether equalities leave it, or a part of it, no volume in the cube."""

    def from_uniform(self, shares: Array) -> Array:
        """From a uniform number for each varying input to points that follow the inputs' distributions."""

    def from_normal(self, scores: Array) -> Array:
        """The same from standard normal numbers."""

    def to_normal(self, X: Array) -> Array:
        """Its inverse."""

    def sample(self, shares: Array, rng: np.random.Generator) -> Array:
        """Likewise, to allowed points that follow the domain's distribution under its constraints."""

    def unrun(self, runs: Array) -> Array:
        """For each allowed choice that none of these runs has, a point with it."""

    def gap(self, runs: Array, X: Array, weights: Array) -> tuple[float, str]:
        """The share of a weighted sample of the domain that these runs do not reach, and that in words."""

    def snap(self, X: Array) -> Array:
        """Move points of the cube to values that the inputs take, and onto the equalities."""

    def allows(self, X: Array) -> Mask:
        """Which of these snapped points meet the constraints."""


@dataclass(frozen=True, eq=False)
class Output:
    """A learnt output, or a formula of some."""

    name: str
    encode: Callable[[float], float]
    """From the user's units to the scale on which it is learnt."""
    shape: tuple[int, ...] = ()
    coordinates: tuple[Array | None, ...] = ()
    """Of each axis, or None for members that have no order."""
    model: FieldPlugin | None = None
    """Of a measured output with axes."""
    formula: Function | None = None
    parts: tuple[str, ...] = ()
    """The measured outputs that the formula takes."""


@dataclass(frozen=True)
class Goal:
    """A question that the runs are to answer. `plugin.terms` says what its terms are."""

    kind: str
    terms: Output
    served: tuple[str, ...]
    """The outputs and expressions in it, whose forecasts test the model."""
    objectives: int
    uses: tuple[tuple[str, ...], ...]
    """For each objective and margin, the measured outputs that it takes."""


@dataclass(frozen=True)
class Problem:
    """What stays the same from run to run. Source 0 is the target; the others go from dear to cheap."""

    domain: Domain
    outputs: tuple[Output, ...]
    """The measured ones: those of `History.Y`, then those of `History.fields`."""
    costs: Array
    """Shape (sources,)."""
    gives: Mask
    """Shape (sources, outputs): which outputs each source gives."""
    takes: Mask
    """Shape (sources, dim): the columns that each source depends on. Its runs agree in all the others."""
    surrogate: SurrogatePlugin
    criterion: CriterionPlugin
    seed: int
    budget: float
    """Infinite where there is no limit."""
    stop_error: float | None
    served: tuple[str, ...]
    """The outputs or expressions that the runs are chosen for."""
    formulas: tuple[str, ...]
    """The names of the declared ones."""
    express: Callable[[str], Output]
    """From one of those names, or from any expression, to a formula."""
    goal: Goal | None = None
    """None where the runs are to learn the served outputs everywhere."""

    def output(self, name: str) -> Output:
        return self._by_name.get(name) or self.express(name)

    def givers(self, output: Output) -> Mask:
        """The sources that give an output, or any part of a formula."""
        wanted = [each is output or each.name in output.parts for each in self.outputs]
        return np.asarray(self.gives[:, wanted].any(axis=1))

    @cached_property
    def _by_name(self) -> dict[str, Output]:
        return {output.name: output for output in self.outputs}


@dataclass(frozen=True)
class History:
    """Every run that is pending, done or failed, in the order of the ids."""

    ids: Indices
    X: Array
    """Shape (n, dim). Added runs may lie outside the cube."""
    sources: Indices
    Y: Array
    """Shape (n, outputs), as logarithms for a log-scale output. NaN where there is no result."""
    pending: Mask
    failed: Mask
    spent: float
    """The cost charged so far, with what pending runs hold and what excluded ones cost."""
    noise: Mapping[int, Array] = field(default_factory=dict)
    """By column of `Y` for which any run gave one, the variance (n,) of each run's own noise, or NaN."""
    gradients: Mapping[int, Array] = field(default_factory=dict)
    """By column of `Y` that has a gradient, its derivatives (n, dim) by the cube's columns, or NaN."""
    fields: Mapping[str, Array] = field(default_factory=dict)
    """By learnt output with axes, its flattened values (n, values) on the learnt scale, or NaN.

    They may lack the rows of the last runs, if those are pending.
    """
    since: Mapping[str, int] = field(default_factory=dict)
    """By output that was added later, the id of the first run that was asked for it."""


@dataclass(frozen=True)
class Proposal:
    """The runs to make next."""

    X: Array
    sources: Indices
    memory: Memory
    """To be stored with these runs, and given to the next call."""
    reason: str | None = None
    """Why there are fewer runs than were asked for."""
    waiting: bool = False
    """Whether the results of pending runs could lift that reason."""
