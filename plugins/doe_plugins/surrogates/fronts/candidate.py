"""A structure fitted to its runs: how probable it is, and what the moves need to know of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.gp.arrays import Indices
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.optimise import Optimum
from doe_engine.gp.planes import slopes
from doe_engine.gp.warps import Term
from doe_engine.plugin import Array
from doe_plugins.surrogates.fronts.parts import Part
from doe_plugins.surrogates.fronts.sides import monomials
from doe_plugins.surrogates.fronts.structure import Structure

_IDLE = 0.04  # An input with less than this share of the main one's influence gets no term in a surface.
HIGHEST_DEGREE = 5
"""Of a surface. It bends along one input at this degree, and along one more at each lower one."""


@dataclass(frozen=True, eq=False)
class Candidate:
    structure: Structure
    optimum: Optimum
    rng: np.random.Generator

    @cached_property
    def cost(self) -> float:
        """The negative log of evidence times prior probability. It guides the search."""
        return self.optimum.cost + self.structure.penalty

    @property
    def X(self) -> Array:
        return self.structure.latent.X

    @property
    def y(self) -> Array:
        return self.structure.latent.y

    @cached_property
    def kriging(self) -> Kriging:
        return Kriging(self.structure.process, self.structure.theta, self.X, self.y)

    def mean(self, X: Array) -> Array:
        return self.kriging.at(X).mean

    @cached_property
    def left_out(self) -> tuple[Array, Array]:
        return self.kriging.left_out()

    @cached_property
    def surprises(self) -> Array:
        """Each run's squared leave-one-out residual, over its variance."""
        residuals, variances = self.left_out
        return residuals**2 / variances

    @cached_property
    def suspects(self) -> Indices:
        """Rows of the runs, from the worst explained to the best."""
        return np.argsort(-self.surprises)

    @cached_property
    def gradients(self) -> Array:
        """Of the fitted mean, at the runs."""
        return slopes(self.mean, self.X)

    @cached_property
    def ranked_inputs(self) -> list[int]:
        """Those that matter, from the most to the least."""
        influence = np.abs(self.gradients).sum(axis=0)
        order = np.argsort(-influence)
        ranked: list[int] = order[: max(2, np.sum(influence > _IDLE * influence.max()))].tolist()
        return ranked

    def pick(self, *kinds: str) -> list[Part]:
        """One of the parts of these kinds at random, or none."""
        parts = self.structure.of(*kinds)
        return [parts[self.rng.integers(len(parts))]] if parts else []

    def terms(self, degree: int, straight: int | None = None) -> list[Term]:
        """A polynomial that is linear in the inputs that matter, and of this degree in the main ones.

        It does not bend along the input `straight`.
        """
        inputs = [axis for axis in self.ranked_inputs if axis != straight][: HIGHEST_DEGREE + 1 - degree]
        curved = [term for term in monomials(sorted(inputs), degree) if len(term) > 1]
        return monomials(sorted(self.ranked_inputs), 1) + curved
