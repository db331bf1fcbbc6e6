"""A structure fitted to the runs: how good it is, and what the moves need to know of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from doe_engine.gp.arrays import Indices
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.optimise import Optimum
from doe_engine.gp.planes import slopes
from doe_engine.gp.process import is_flat
from doe_engine.gp.warps import Term
from doe_engine.plugin import Array
from doe_engine.plugin.calibration import probes, risk, understatement
from doe_engine.plugin.derived import predict
from doe_plugins.surrogates.fronts.jumps import jumps, variances_with_jumps
from doe_plugins.surrogates.fronts.sides import monomials
from doe_plugins.surrogates.fronts.structure import Part, Structure

_FEW_RUNS = 8
_IDLE = 0.04  # An input with less than this share of the main one's influence gets no term in a surface.
_CURVED_INPUTS = {1: 0, 2: 5, 3: 3, 4: 2, 5: 1}  # The most inputs that a surface of each degree bends along.


@dataclass(frozen=True, eq=False)
class Candidate:
    structure: Structure
    optimum: Optimum
    X: Array
    y: Array
    rng: np.random.Generator

    @cached_property
    def cost(self) -> float:
        """The negative log of evidence times prior probability. It guides the search."""
        return self.optimum.cost + self.structure.penalty

    @cached_property
    def risk(self) -> float:
        """The error to expect, up to a factor that all structures share. It picks those that predict.

        The evidence alone would not do: it gains as much from a tenth of the error where the response is
        flat and the error nil, as where the error is large.
        """
        kriging, dim = self.kriging, self.structure.dim
        if parts := jumps(self.structure, self.X):
            # θ's uncertainty is then far from linear.
            variances = variances_with_jumps(kriging, parts, self.X, probes(dim))
        else:
            variances = predict(kriging, probes(dim))[1] + kriging.variance_from_theta(probes(dim))
        # Few runs make both tests noisy, and then the evidence is the better judge.
        surprise = self.cost - (len(self.y) - 1) * np.log(self.y.std()) if not is_flat(self.y) else 0.0
        return risk(self.residuals, variances) * float(
            np.exp(surprise * (_FEW_RUNS / (len(self.y) + _FEW_RUNS)) ** 2)
        )

    @property
    def understated(self) -> float:
        """Residuals that allow for θ having been fitted, over the deviations that do not."""
        if is_flat(self.y):
            return 1.0
        plain = self.kriging.variance / self.kriging.likelihood.precision_diagonal()
        # The runs that bisect a jump lie in tight clusters, and predict each other whatever the model.
        lone = plain >= (np.median(plain) if jumps(self.structure, self.X) else 0)
        return understatement(self.residuals[lone], plain[lone])

    @cached_property
    def kriging(self) -> Kriging:
        return Kriging(self.structure.process, self.structure.theta, self.X, self.y)

    @cached_property
    def residuals(self) -> Array:
        return self.kriging.leave_one_out()[0]

    def mean(self, X: Array) -> Array:
        return self.kriging.at(X).mean

    @cached_property
    def suspects(self) -> Indices:
        """Rows of the runs, from the worst explained to the best."""
        likelihood = self.kriging.likelihood
        return np.argsort(-(likelihood.alpha**2) / likelihood.precision_diagonal())

    @cached_property
    def ranked_inputs(self) -> list[int]:
        """Those that matter, from the most to the least."""
        influence = np.abs(slopes(self.mean, self.X[-48:])).sum(axis=0)
        order = np.argsort(-influence)
        ranked: list[int] = order[: max(3, np.sum(influence > _IDLE * influence.max()))].tolist()
        return ranked

    def pick(self, *kinds: str) -> list[Part]:
        """One of the parts of these kinds at random, or none."""
        parts = self.structure.of(*kinds)
        return [parts[self.rng.integers(len(parts))]] if parts else []

    def loosened(self, by: float = 0.0, noise: float = -12.0) -> Structure:
        """With longer length scales and some noise: room for a new part that is not yet in its place."""
        structure, base = self.structure, self.structure.base
        theta = base.theta - by * (np.arange(len(base.theta)) < structure.dim)
        return structure.edited([base], replace(base, theta=theta)).with_noise(noise)

    def terms(self, degree: int, straight: int | None = None) -> list[Term]:
        """A polynomial that is linear in the inputs that matter, and of this degree in the main ones.

        It does not bend along the input `straight`.
        """
        inputs = [axis for axis in self.ranked_inputs if axis != straight][: _CURVED_INPUTS[degree]]
        curved = [term for term in monomials(sorted(inputs), degree) if len(term) > 1]
        return monomials(sorted(self.ranked_inputs), 1) + curved
