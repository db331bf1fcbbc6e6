"""What a surrogate and a criterion must offer.

Plugins see the unit cube: X has shape (m, d). A surrogate models one output at a time. Source 0 is the
target, and the others follow from the dearest to the cheapest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from doe_engine.gp.arrays import Array as Array
from doe_engine.gp.arrays import Indices, Mask

if TYPE_CHECKING:
    from doe_engine.plugin.quantity import Quantity
    from doe_engine.plugin.terms import Terms

Parameters = dict[str, Any]
"""What a surrogate has learnt, as plain JSON data. The engine stores it."""

Field = Callable[[Array], Array]
"""From points (m, d) to a value at each, (m,)."""

TARGET = 0


class _Pair(NamedTuple):
    X: Array
    y: Array


class Runs(_Pair):
    """The finite results of one source, as the pair X (n, d) and y (n,).

    Rows may repeat or lie outside the cube.
    """

    noise: Array | None = None
    """The noise variance that each run reported, (n,), and NaN where it did not. None if none did."""

    gradients: Array | None = None
    """The derivatives by the cube's columns that each run reported, (n, d), likewise."""

    def __new__(cls, X: Array, y: Array, noise: Array | None = None, gradients: Array | None = None) -> Runs:
        runs = super().__new__(cls, X, y)
        runs.noise, runs.gradients = (
            None if a is None or np.isnan(a).all() else a for a in (noise, gradients)
        )
        return runs

    def take(self, rows: Indices | Mask) -> Runs:
        """Some of the runs, with all that they reported."""
        reported = (None if column is None else column[rows] for column in (self.noise, self.gradients))
        return Runs(self.X[rows], self.y[rows], *reported)

    def with_gradients(self, gradients: Array | None) -> Runs:
        return Runs(self.X, self.y, self.noise, gradients)

    @property
    def observations(self) -> Indices:
        """How many numbers each run gave: its result and its derivatives. Shape (n,)."""
        counts = 0 if self.gradients is None else np.isfinite(self.gradients).sum(axis=1)
        return np.ones(len(self.y), dtype=np.int64) + counts

    def thinned(self, count: int, rng: np.random.Generator) -> Runs:
        """At most `count` of the runs, at random."""
        return self if len(self.y) <= count else self.take(rng.choice(len(self.y), count, replace=False))


Data = Sequence[Runs]
"""Runs by source. The target has at least one run; a cheap source may have none."""


class Belief(Protocol):
    """The posterior of one source's noise-free output at m points."""

    @property
    def mean(self) -> Array:
        """Shape (m,)."""

    @property
    def variance(self) -> Array:
        """Shape (m,), never negative."""

    @property
    def noise(self) -> Array:
        """The variance that a run adds to `variance`. Shape (m,), positive."""

    def covariance(self, other: Any, /) -> Array:
        """With another belief of the same posterior, about any source. Shape (m, m of other)."""


class Posterior(Protocol):
    """An immutable joint distribution of every source's output."""

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        """The belief about a source at X. Callers pass a few thousand points at most."""

    def leave_one_out(self) -> tuple[Array, Array]:
        """For each target run, y minus its prediction from the other runs, and that residual's variance."""


@dataclass(frozen=True)
class Front:
    """A surface across which the output changes quickly."""

    kind: str
    level: Field
    """Points (m, d) to (m,): zero on the front, and -1 and 1 at its two edges."""


@dataclass(frozen=True)
class Findings:
    """What a posterior can tell its user."""

    summary: str
    """The model and the reason for it, in a sentence or two that name no input and no unit."""
    fronts: tuple[Front, ...] = ()
    trust: Callable[[Array], Array] | None = None
    """Points (m, d) to (m, sources) shares that sum to one. Column 0 is what no cheap source explains."""
    contributions: tuple[float, ...] = ()
    """For each source, the share of the predicted target's variation that comes from it."""
    contradicted: tuple[int, ...] = ()
    """The cube's columns whose reported derivatives contradict the results, and were left out."""


@runtime_checkable
class Explained(Protocol):
    """A posterior that can tell what it has learnt."""

    def findings(self) -> Findings: ...


@runtime_checkable
class Discontinuous(Protocol):
    """A posterior whose mean may jump. The engine looks closely there for variance."""

    @property
    def jumps(self) -> Sequence[Field]:
        """The signed distance, roughly, to each surface that it jumps across."""


class Surrogate(Protocol):
    """A model in two steps, so that most new runs need only the quick one."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        """Estimate parameters. `start` is what it returned for fewer runs, and must be left unchanged."""

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        """Condition on data, which may hold more runs than `parameters` were learnt from. Not random."""


def _no_quantity(name: str) -> Quantity:
    raise KeyError(f"This context was made without `quantity`, so it has no model of {name!r}.")


@dataclass(frozen=True)
class Context:
    """What a criterion knows of one output, which is shifted and scaled to a spread of about one."""

    output: str
    encode: Callable[[float], float]
    """From a value in the user's units to the scale of the posterior."""
    runs: Runs
    """The target's results."""
    nodes: Array
    """Points (q, d) to integrate over, denser where the posterior is uncertain."""
    weights: Array
    """Shape (q,): weights @ f(nodes) estimates the mean of f over the domain."""
    pending: Array
    """Points (k, d) where the target is to run."""
    outputs: Sequence[str] = ()
    """The names of all that the campaign predicts, curves and formulas included."""
    quantity: Callable[[str], Quantity] = _no_quantity
    """From such a name, or from any expression, to its model, which knows of the pending runs.

    It is in the user's units, but for a log-scale output's own name, which gives its logarithm.
    """
    terms: Terms | None = None
    """For a criterion that has a `goal`, the numbers that its answer is made from. They know of pending runs.

    The posterior is then theirs, in their own units, and the nodes lie where the answer rests on the model.
    """


Scorer = Callable[[Array, int], Array]
"""From points (m, d) and a source to the gain of a run at each, (m,) and never negative."""


class Criterion(Protocol):
    """The worth of a run. The engine adds the gains over outputs and divides by the source's cost."""

    def scorer(self, posterior: Posterior, context: Context) -> Scorer:
        """Prepare to score runs. The posterior is already conditioned on the pending ones."""
