"""The posterior of a regression: the target and the cheap sources that it draws on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from doe_engine.gp.kernels import Kernel, Sum
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.noise import Noise
from doe_engine.gp.posterior import condition
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import Process
from doe_engine.plugin import TARGET, Array, Belief, Field, Parameters, Runs
from doe_engine.plugin.compose import AmendedBelief, ScaledBelief
from doe_engine.plugin.derived import jumps, probes
from doe_engine.plugin.ensemble import Ensemble
from doe_plugins.surrogates.sources.inherited import Inherited
from doe_plugins.surrogates.sources.kernels import tagged
from doe_plugins.surrogates.sources.models import NEGLIGIBLE, SourceModel

_STEP = 0.01  # Of a difference along μ or r, over the source's range. Far under any length scale.


@dataclass(frozen=True, eq=False)
class _AbsoluteNoise(Noise):
    """With σ² = 1, since the cheap models' covariance has a size of its own."""

    unseen: Array | float = 0.0
    """A further variance of each run."""

    @cached_property
    def prior(self) -> Prior:
        return self.nugget

    def process_variance(self, theta: Array) -> float:
        return 1.0

    def of_runs(self, theta: Array) -> Array | float:
        return super().of_runs(theta) + self.unseen


def _on_target(points: Array) -> Array:
    return np.asarray(points[:, -1:] == TARGET, dtype=float)


class Features:
    """A regression's process, which sees points (x, μ, r, source) and results in the target's spreads."""

    def __init__(
        self, runs: Runs, models: Mapping[int, SourceModel], kernels: Mapping[str, Kernel], learnt: Parameters
    ) -> None:
        self.runs, self.models, self.unit, self._learnt = runs, models, float(learnt["unit"]), learnt
        self.dim = runs.X.shape[1]
        self.ranges = np.sqrt(12) * np.array(learnt["spreads"])
        """Over these, μ varies as much as an input does."""
        self.inherited = Inherited(models, dict(zip(models, learnt["loadings"], strict=True)), self.dim)
        self.points, unseen = self.at(runs.X)
        reported = None if runs.noise is None else np.nan_to_num(runs.noise) / self.unit**2
        noise = _AbsoluteNoise(reported=reported, unseen=unseen)
        self.processes = {
            name: Process(Sum(own, self.inherited), _on_target, noise) for name, own in kernels.items()
        }
        """By δ's profile. They have the same parameters."""
        self.prior = next(iter(self.processes.values())).prior

    def at(self, X: Array) -> tuple[Array, Array]:
        """The target's points, and the variance of Σ κⱼ rⱼ over the sources that have no run there."""
        beliefs = self.inherited.at(X, TARGET).beliefs
        mean, noise = np.transpose([(belief.mean, belief.noise) for belief in beliefs.values()], (1, 2, 0))
        residuals = np.transpose([self.models[j].residuals(X, beliefs[j].mean) for j in beliefs])
        columns = np.hstack([mean - self._learnt["centres"], np.nan_to_num(residuals)])
        unseen = np.isnan(residuals) * noise @ np.square(self._learnt["details"])
        return tagged(np.hstack([X, 0.5 + columns / np.tile(self.ranges, 2)]), TARGET), unseen

    def expected(self, draw: int, points: Array) -> Array:
        """The prior mean. Each draw expects the target to follow another source, as the units suggest."""
        j = draw % len(self.models)
        return np.asarray((points[:, self.dim + j] - 0.5) * self.ranges[j] * self._learnt["ratios"][j])

    def results(self, draw: int) -> Array:
        return self.runs.y / self.unit - self.expected(draw, self.points)


class _Draw:
    """The posterior at one θ."""

    def __init__(self, features: Features, number: int, learnt: Parameters, averaged: bool) -> None:
        self._features, self._number, process = features, number, features.processes[learnt["profile"]]
        theta = features.prior.theta(**learnt["theta"])
        self.kriging = kriging = condition(process, theta, features.points, features.results(number))
        self._discrepancy = None
        if averaged and isinstance(kriging, Kriging):  # Among more runs than that takes, one hardly matters.
            fixed = process.prior.set(theta, log_ratio=-np.inf)
            self._discrepancy = Kriging(process, fixed, kriging.X, kriging.y)

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        features = self._features
        if source == TARGET:
            points, unseen = features.at(X)
            belief, unit = self._belief(points), features.unit
            mean, noise = (
                unit * (belief.mean + features.expected(self._number, points)),
                belief.noise + unseen,
            )
            return ScaledBelief(belief, mean, unit, unit * np.sqrt(noise / belief.noise))
        belief = self._belief(tagged(np.hstack([X, np.zeros((len(X), 2 * len(features.models)))]), source))
        own = features.inherited.at(X, source).beliefs.values()
        mean = belief.mean - self.kriging.centre + sum(one.mean for one in own)
        return ScaledBelief(
            belief, mean, 1.0, NEGLIGIBLE + np.sqrt(sum(one.noise for one in own) / belief.noise)
        )

    def _belief(self, points: Array) -> Belief:
        """With K the runs' covariance at known ρ and Q = K⁻¹, leaving run i out lowers the mean by λᵢαᵢ/Qᵢᵢ.

        Here λ = Qk. Their average a′α is independent of kriging's error, and adds a′Pa to its variance.
        """
        belief = self.kriging.at(points)
        if not (self._discrepancy and isinstance(self.kriging, Kriging)):
            return belief
        whitener, likelihood = self._discrepancy.likelihood.whitener, self.kriging.likelihood
        weights = whitener.T @ self._discrepancy.at(points).factors[0]
        weights /= len(whitener) * np.square(whitener).sum(axis=0)[:, None]
        return AmendedBelief(belief, belief.mean - likelihood.alpha @ weights, likelihood.whiten(weights))

    def leave_one_out(self) -> tuple[Array, Array]:
        """At fixed θ: one run can set a term's size, and no first-order allowance for that is bounded."""
        kriging = self.kriging
        residuals, variances = kriging.left_out() if isinstance(kriging, Kriging) else kriging.leave_one_out()
        return residuals * self._features.unit, variances * self._features.unit**2

    def slopes(self, points: Array) -> tuple[Array, Array]:
        """The mean and variance (m, 2 · sources) of the target's slope along each μ, and then each r."""
        features, count = self._features, 2 * len(self._features.models)
        here: Belief = self.kriging.at(points)
        moments = []
        for step in _STEP * np.eye(count, points.shape[1], features.dim):
            there = self.kriging.at(points + step)
            rise = features.expected(self._number, points + step) - features.expected(self._number, points)
            variance = here.variance + there.variance - 2 * here.covariance(there).diagonal()
            moments.append((rise + there.mean - here.mean, np.maximum(variance, 0)))
        mean, variance = np.transpose(moments, (1, 2, 0))
        steps = _STEP * np.tile(features.ranges, 2)
        return mean / steps, variance / steps**2


class Transfer(Ensemble):
    """The mixture of the draws. If `averaged`, each is the mean of the n models that leave one run out."""

    def __init__(self, features: Features, draws: Sequence[Parameters], averaged: bool) -> None:
        self.features, self._draws = features, [_Draw(features, *draw, averaged) for draw in enumerate(draws)]
        super().__init__(self._draws, np.full(len(draws), 1 / len(draws)))

    @property
    def jumps(self) -> Sequence[Field]:
        return [level for model in self.features.models.values() for level in jumps(model.posterior)]

    def _slopes(self, X: Array) -> Array:
        points = self.features.at(X)[0]
        return np.stack([draw.slopes(points) for draw in self._draws], axis=1)

    def loadings(self) -> Parameters:
        """Each g, as the root mean square slope over the cube and the posterior, and each κ."""
        (mean, variance), cheap = self._slopes(probes(self.features.dim)), len(self.features.models)
        usual = mean.mean(axis=(0, 1))
        loadings = np.copysign(np.sqrt(np.mean(mean**2 + variance, axis=(0, 1))), usual)
        return {"loadings": loadings[:cheap].tolist(), "details": usual[cheap:].tolist()}

    def signals(self, X: Array) -> dict[int, Array]:
        """By source, the variation of the target that follows it near each point, in the target's units."""
        features = self.features
        slopes = self._slopes(X)[0].mean(axis=0).T[: len(features.models)]
        sizes = np.abs(slopes) * features.unit * features.ranges[:, None] / np.sqrt(12)
        return dict(zip(features.models, sizes, strict=True))
