"""The target as a process on the inputs and on the cheap sources' predictions:

    Z(x) = β + b′x + Σ ρⱼ μⱼ(x) + Σ κⱼ rⱼ(x) + δ(x, μ(x)) + Σ gⱼ (Zⱼ(x) − μⱼ(x))

The last term is the cheap models' own error, to first order: the loading gⱼ is Z's slope along μⱼ. So no
design need be nested, and a cheap run has a covariance with the target. κⱼ is about ρⱼ where what source j's
model takes for noise is detail that the target shares, and zero where it is noise.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, ndtri

from doe_engine.gp.kernels import Modulated, Sum
from doe_engine.gp.optimise import Optimum, descend, race
from doe_engine.gp.posterior import RUNS_PER_PARAMETER
from doe_engine.gp.prior import Prior
from doe_engine.gp.process import NOISE_START
from doe_engine.gp.stationary import ZOOM
from doe_engine.gp.warps import Level
from doe_engine.plugin import TARGET, Array, Parameters, Runs
from doe_plugins.surrogates.sources.kernels import Linear, Restricted, smooth
from doe_plugins.surrogates.sources.models import SourceModel, spread
from doe_plugins.surrogates.sources.transfer import Features, Transfer

DRAWS = 4
"""Of the hyperparameters. Sixteen predict no better."""
_MOST_LEARNT = 200  # Of the target's runs. More would hardly move so few hyperparameters.
_TOLERANCE = 0.1  # In log probability. The draws differ by far more.
# δ may be as large as the output's spread or a thousandth of it. It may dwarf the slope b, or b it.
_SIZE, _SLOPE = Prior.of(-1.5, 2.5, name="log_size"), Prior.of(0.0, 2.0, name="log_slope")
_RATIO = Prior.of(1.0, 1.0, name="log_ratio")  # Over a source's range, a ρ or κ is in doubt by about itself.
_OTHER_UNITS = 20  # Three runs of a source in the target's units seldom vary so much more or less than it.


def expected_ratio(runs: Runs, model: SourceModel) -> float:
    """The size that ρ is likely to have: one, unless the source is plainly in other units."""
    ratio = spread(runs.y) / spread(model.runs.y)
    return ratio if len(runs.y) > 2 and not 1 / _OTHER_UNITS < ratio < _OTHER_UNITS else 1.0


@dataclass(frozen=True)
class Regression:
    """The target's runs, and the cheap sources' models that are to explain them."""

    runs: Runs
    models: Mapping[int, SourceModel]
    profiles: tuple[str, ...]
    """Of δ. Each draw takes the one that has the most evidence."""
    nonlinear: bool = False
    """Whether δ depends on μ. If not, this is co-kriging."""
    draws: int = DRAWS

    def _features(self, learnt: Parameters) -> Features:
        """With the kernel of all but the inherited term, on points (x, μ, r, source)."""
        dim, cheap = self.runs.X.shape[1], len(self.models)
        sizes = np.multiply(learnt["ratios"], learnt["spreads"])

        def arguments(points: Array) -> Array:
            """Of δ: x, μ and differences of μ, since formulas for two limits hand over where they cross."""
            gaps = np.diff((points[:, dim : dim + cheap] - 0.5) * sizes) / np.hypot(sizes[1:], sizes[:-1])
            return np.hstack([points[:, : dim + cheap], gaps]) if self.nonlinear else points[:, :dim]

        slopes, width = Restricted(Linear(dim, _SLOPE), slice(dim)), dim + (2 * cheap - 1) * self.nonlinear
        ratios = Restricted(Linear(2 * cheap, Prior.join([_RATIO] * (2 * cheap))), slice(dim, None))
        kernels = {}
        for profile in self.profiles:
            discrepancy = Modulated(Level(_SIZE), Sum(Restricted(smooth(profile, width), arguments), slopes))
            kernels[profile] = Restricted(Sum(discrepancy, ratios), slice(-1), TARGET)
        return Features(self.runs, self.models, kernels, learnt)

    def fit(self, learnt: Parameters, *, averaged: bool = False) -> Transfer:
        return Transfer(self._features(learnt), learnt["draws"], averaged)

    def learn(self, rng: np.random.Generator) -> Parameters:
        """The loadings g and κ are part of the covariance, so they and θ are estimated in turn."""
        if len(self.runs.y) > _MOST_LEARNT:
            return replace(self, runs=self.runs.thinned(_MOST_LEARNT, rng)).learn(rng)
        ratios = np.array([expected_ratio(self.runs, model) for model in self.models.values()])
        spreads = np.array([spread(model.runs.y) for model in self.models.values()])
        # A few runs may by chance vary far less than the target does.
        unit = max(self.runs.y.std(), (ratios * spreads).min())
        learnt: Parameters = {
            "unit": float(unit),
            "ratios": (ratios / unit).tolist(),
            "centres": [float(model.runs.y.mean()) for model in self.models.values()],
            "spreads": spreads.tolist(),
            "loadings": (ratios / unit / len(ratios)).tolist(),
            "details": [0.0] * len(ratios),
        }
        for draws in (1, self.draws):
            learnt |= {"draws": _drawn(self._features(learnt), draws)}
            learnt |= self.fit(learnt).loadings()
        return learnt


def _drawn(features: Features, draws: int) -> list[Parameters]:
    """Each draw is the most probable θ under a prior whose mean was itself drawn from the prior.

    That samples the posterior where the likelihood is flat. Where it is not, δ's variance is still known
    only up to a χ² variable. The draws are stratified, as they are so few.
    """
    prior, freedom = features.prior, max(len(features.runs.y) - 1, 1)
    # With the fewest runs the posterior has the longest tails, and with many it is as good as a point.
    count = max(draws, draws**2 // freedom) if freedom < RUNS_PER_PARAMETER * len(prior) else 1
    levels = (np.arange(count) + 0.5) / count
    shuffled = np.random.default_rng(0).permuted([levels] * len(prior), axis=1)
    shifts = ndtri(prior.set(shuffled, log_size=levels, log_nugget=0.5)).T * prior.spread

    def best(draw: int, profile: str, prior: Prior, *starts: Array) -> Optimum:
        objective = features.processes[profile].objective(features.points, features.results(draw))
        return race([descend(objective, prior, start, _TOLERANCE) for start in starts])

    usual = prior.theta(log_nugget=NOISE_START)
    rough = prior.set(usual, log_size=0, log_rate=prior.get(usual, "log_rate") + ZOOM)
    linear = prior.theta(log_size=_SIZE.mean - 2 * _SIZE.spread, log_slope=2 * _SLOPE.spread)
    modes = {profile: best(0, profile, prior, usual, rough, linear).theta for profile in features.processes}
    found = []
    for draw, (shift, level) in enumerate(zip(shifts, levels, strict=True)):
        moved = replace(prior, mean=prior.mean + shift)
        optima = {name: best(draw, name, moved, mode, usual + shift) for name, mode in modes.items()}
        profile = min(optima, key=lambda name: optima[name].cost)
        theta = optima[profile].theta
        size = prior.get(theta, "log_size") + np.log(freedom / chdtri(freedom, level)) / 2
        found.append({"profile": profile, "theta": prior.named(prior.set(theta, log_size=size))})
    return found
