"""De Lozzo and Le Gratiet's mixture of averaged co-krigings, for cheap sources that cannot be ranked."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.spatial import KDTree

from doe_engine.gp.arrays import Mask
from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior, Runs
from doe_engine.plugin.compose import Described
from doe_engine.plugin.derived import means, predict
from doe_engine.plugin.hooks import Choice
from doe_plugins.surrogates.mixture.partition import Partition, mean_edge
from doe_plugins.surrogates.mixture.posterior import Expert, Experts
from doe_plugins.surrogates.sources.models import MultiSource, SourceModel, informative, spread, unaided
from doe_plugins.surrogates.sources.regression import DRAWS, Regression, expected_ratio
from doe_plugins.surrogates.sources.report import describe

_SMALLEST_ZONE = 4  # ρ, β and a slope take three runs. With fewer than this, an expert learns from all.
_SOFTNESS = 0.2  # Of the boundary, over σ: enough to join the steps that a few dozen shifts leave.
_CLEAR_GAIN = 1.5  # In the size of a zone. The best of several offsets gains a run or two by chance.
_PROFILES = ("gaussian",)  # Of the discrepancies, which are smooth where a source is reliable.


class Mixture(MultiSource):
    """Gives each region to the cheap source whose co-kriging predicts the nearest target run best."""

    name: ClassVar[str] = "mixture"
    contends: ClassVar[bool] = False  # `gated` holds its like.
    alpha: float = Field(0.15, gt=0)
    """A source is reliable where it is within this share of the target's range."""
    blur: float = Field(0.25, ge=0)
    """The standard deviation of the boundary's shift, over the mean distance between neighbouring runs."""
    shifts: int = Field(48, ge=1, le=1000)
    """How many shifts of the boundary are averaged."""
    literal: bool = False
    """Follow the paper to the letter, with plain kriging of each source. It is less accurate."""

    @property
    def _default_model(self) -> Choice:
        return "stationary" if self.literal else super()._default_model

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        runs, cheap = data[TARGET], informative(data)
        wanted = cheap if cheap and (self.literal or len(runs.y) < _SMALLEST_ZONE) else [TARGET, *cheap]
        learnt: Parameters = {"sources": self._learn_sources(data, wanted, start, rng), "experts": {}}
        models, draws = self._sources(data, learnt), 1 if self.literal else DRAWS
        for j in cheap:
            zone = runs.take(self._zone(runs, models[j]))
            learnt["experts"][str(j)] = Regression(zone, {j: models[j]}, _PROFILES, draws=draws).learn(rng)
        return learnt | {"edge": mean_edge(runs.X) if cheap else 1.0}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        if not parameters["experts"]:
            return unaided(self._alone(data, parameters), len(data))
        (X, y), models = data[TARGET], self._sources(data, parameters)
        experts = [
            self._expert(data, j, model, parameters["experts"].get(str(j))) for j, model in models.items()
        ]
        if self.literal:
            errors = np.abs([y - means(expert.posterior, X) for expert in experts])
        else:  # An error counts with its variance and with the errors nearby, so that no cell is won by luck.
            errors = np.sqrt([expert.residuals**2 + expert.variances for expert in experts])
            near = KDTree(X).query(X, range(1, min(len(y), 2 * X.shape[1] + 1) + 1))[1]
            errors += errors[:, near].mean(axis=2)
        winners, labels = np.unique(np.argmin(errors, axis=0), return_inverse=True)
        edge, experts = parameters["edge"], [experts[at] for at in winners]
        sigma = self.blur * edge
        partition = Partition(X, labels, sigma, self.shifts, edge, 0 if self.literal else _SOFTNESS * sigma)
        posterior = Experts(experts, partition)

        def signals(U: Array) -> dict[int, Array]:
            chances = zip(experts, partition.memberships(U).mean(axis=2), strict=True)
            return {
                expert.source: chance * spread(y) for expert, chance in chances if expert.source != TARGET
            }

        def tell() -> Findings:
            used = sum(expert.source != TARGET for expert in experts)
            summary = (
                f"A mixture that draws on {used} of the {len(data) - 1} cheap sources. "
                "Each region goes to the expert that best predicts the nearest target run."
            )
            return describe(summary, data, posterior, self._alone(data, parameters), signals, models)

        return Described(posterior, tell)

    def _zone(self, runs: Runs, model: SourceModel) -> Mask:
        """The target's runs at which the source is reliable, as it is or else in the target's units."""
        seen, tolerance = model.mean(runs.X), self.alpha * np.ptp(runs.y)
        zone: Mask = np.abs(runs.y - seen) < tolerance
        if not self.literal:
            ratio = expected_ratio(runs, model)
            for gaps in (runs.y - ratio * seen, runs.y + ratio * seen):
                shifted = np.abs(gaps - np.median(gaps)) < tolerance
                zone = shifted if shifted.sum() > _CLEAR_GAIN * zone.sum() else zone
        return zone if zone.sum() >= _SMALLEST_ZONE else np.ones_like(zone)

    def _expert(self, data: Data, source: int, model: SourceModel, learnt: Parameters) -> Expert:
        """The paper's is conditioned on all the target's runs, and ours on its zone."""
        if source == TARGET:
            return Expert(TARGET, unaided(model.posterior, len(data)), *model.posterior.leave_one_out())
        runs = data[TARGET]
        zone = self._zone(runs, model) | self.literal
        transfer = Regression(runs.take(zone), {source: model}, _PROFILES).fit(learnt, averaged=True)
        mean, variances = predict(transfer, runs.X)
        residuals = runs.y - mean
        residuals[zone], variances[zone] = transfer.leave_one_out()
        return Expert(source, transfer, residuals, variances)
