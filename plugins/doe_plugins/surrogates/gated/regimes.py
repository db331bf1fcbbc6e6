"""Weights that are learnt from the target's runs: w = softmax of a level for each source.

    levelⱼ(x) = aⱼ + bⱼ·x + γ tⱼ(x) − log(1 + vⱼ(x)/v₀)

tⱼ and vⱼ are source j's mean and variance in the target's spreads. Through γ the weights see how the sources
disagree: formulas for the two limits of a process often hand over where they cross.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from doe_engine.gp.likelihood import Likelihood
from doe_engine.gp.optimise import Derivatives, minimise
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import constant
from doe_engine.plugin import Array, Belief, Parameters, Runs
from doe_plugins.surrogates.sources.link import expected_ratio, usual
from doe_plugins.surrogates.sources.separate import Source, spread

_UNKNOWN = 0.01  # v₀: a source that is less certain than this loses weight.
_PLANE, _CROSSING = 4.0, 10.0  # The prior deviations of a and b, and of γ.


class Regimes:
    """Its `phi` is (aⱼ, bⱼ) for each source and then γ, each in units of its prior deviation."""

    def __init__(self, learnt: Parameters) -> None:
        self._unit, self._phi = float(learnt["unit"]), np.array(learnt["phi"])
        self._slopes, self._offsets = np.array(learnt["slopes"]), np.array(learnt["offsets"])

    def __call__(self, X: Array, beliefs: Sequence[Belief]) -> tuple[Array, Array]:
        weights, _, jacobian = self.blend(self._phi, X, beliefs)
        return weights, self._unit * jacobian

    def blend(self, phi: Array, X: Array, beliefs: Sequence[Belief]) -> tuple[Array, Array, Array]:
        """w (m, sources), Σ wⱼtⱼ (m,), and that sum's derivatives (m, p)."""
        values = np.transpose([belief.mean for belief in beliefs]) * self._slopes + self._offsets
        doubts = np.transpose([belief.variance for belief in beliefs]) * self._slopes**2
        basis = _PLANE * np.column_stack([np.ones(len(X)), (2 * X - 1) / X.shape[1] ** 0.25])
        levels = basis @ phi[:-1].reshape(len(beliefs), -1).T + _CROSSING * phi[-1] * values
        weights = softmax(levels - np.log1p(doubts / _UNKNOWN), axis=1)
        total = np.vecdot(weights, values)
        pulls = weights * (values - total[:, None])
        by_plane = (pulls[:, :, None] * basis[:, None, :]).reshape(len(X), -1)
        return weights, total, np.column_stack([by_plane, _CROSSING * np.vecdot(pulls, values)])


def learn_regimes(runs: Runs, donors: Mapping[int, Source]) -> Parameters:
    """Least squares from equal weights, from the lowest source and from the highest."""
    X, unit = runs.X, spread(runs.y)
    y, beliefs = (runs.y - runs.y.mean()) / unit, [donor.posterior.at(X) for donor in donors.values()]
    slopes = [expected_ratio(runs, donor) / unit for donor in donors.values()]
    offsets = [usual(y - slope * belief.mean) for slope, belief in zip(slopes, beliefs, strict=True)]
    size = len(donors) * (X.shape[1] + 1) + 1
    learnt = {"unit": unit, "slopes": slopes, "offsets": offsets, "phi": [0.0] * size}
    regimes = Regimes(learnt)
    # What the weights leave will go to a discrepancy, so a smooth misfit counts less than a rough one.
    K = np.exp(-4 * cdist(X, X, "sqeuclidean") / X.shape[1]) + 0.1 * np.eye(len(X))

    def objective(phi: Array) -> tuple[float, Derivatives]:
        _, total, jacobian = regimes.blend(phi, X, beliefs)
        likelihood = Likelihood(K.copy(), y - total, constant(X))

        def derivatives() -> tuple[Array, Array]:
            white = likelihood.whiten(jacobian)
            return -likelihood.alpha @ jacobian / likelihood.variance, white.T @ white / likelihood.variance

        return likelihood.value, derivatives

    prior = Prior.of(0.0, 1.0, -6.0, 6.0, size)
    optima = [minimise(objective, prior, crossing * np.eye(size)[-1], steps=20) for crossing in (0, -1, 1)]
    return learnt | {"phi": min(optima, key=lambda optimum: optimum.cost).theta.tolist()}
