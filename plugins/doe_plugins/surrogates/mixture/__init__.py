"""De Lozzo and Le Gratiet's mixture of averaged co-krigings, for cheap sources that cannot be ranked."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.spatial import KDTree

from doe_engine.gp.arrays import Mask
from doe_engine.gp.posterior import MOST_EXACT
from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior, Runs
from doe_engine.plugin.compose import Described
from doe_engine.plugin.derived import predict
from doe_plugins.surrogates.mixture.partition import Partition, mean_edge
from doe_plugins.surrogates.mixture.posterior import Expert, Experts
from doe_plugins.surrogates.sources.link import Link, expected_ratio
from doe_plugins.surrogates.sources.report import describe
from doe_plugins.surrogates.sources.separate import MultiSource, Source, informative
from doe_plugins.surrogates.sources.transfer import Transfer

_SMALLEST_ZONE = 4  # With fewer reliable runs, an expert learns from all.
_SOFTNESS = 0.2  # Of the boundary, over σ.
_ADMISSION = 0.4
"""The most that an expert may typically miss by, over its zone's tolerance. Chance gives a half."""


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
    """Follow the paper to the letter, which is less accurate."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        runs = data[TARGET]
        cheap = informative(data) if len(runs.y) <= MOST_EXACT else []
        models = self._learn_sources(data, cheap if self.literal and cheap else [TARGET, *cheap], start, rng)
        sources, links = self._sources(data, models), {}
        for j in cheap:
            zone = self._zone(runs, sources[j])
            link = Link(Runs(runs.X[zone], runs.y[zone]), {j: sources[j]})
            links[str(j)] = link.learn(start["links"].get(str(j)) if start else None)
        return {"sources": models, "links": links, "edge": mean_edge(runs.X) if cheap else 1.0}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        runs, sources = data[TARGET], self._sources(data, parameters["sources"])
        if not parameters["links"]:
            return sources[TARGET].alone(len(data))
        experts, errors = (self._literal if self.literal else self._guarded)(
            runs, sources, parameters["links"]
        )
        winners, labels = np.unique(np.argmin(errors, axis=0), return_inverse=True)
        edge, experts = parameters["edge"], [experts[at] for at in winners]
        sigma = self.blur * edge
        partition = Partition(
            runs.X, labels, sigma, self.shifts, edge, 0 if self.literal else _SOFTNESS * sigma
        )
        posterior = Experts(experts, partition)

        def trust(X: Array) -> Array:
            owners = np.eye(len(data))[[expert.source for expert in experts]]
            return np.asarray(partition.memberships(X).mean(axis=2).T @ owners)

        def tell() -> Findings:
            used = sum(expert.source != TARGET for expert in experts)
            summary = (
                f"A mixture that draws on {used} of the {len(data) - 1} cheap sources. "
                "Each region goes to the expert that best predicts the nearest target run."
            )
            return describe(summary, posterior, trust, sources, runs.X.shape[1])

        return Described(posterior, tell)

    def _zone(self, runs: Runs, source: Source) -> Mask:
        """The target's runs at which the source is reliable, as it is or else in the target's units."""
        seen = source.posterior.at(runs.X).mean
        zone: Mask = np.abs(runs.y - seen) < self.alpha * np.ptp(runs.y)
        if not self.literal:
            gaps = runs.y - expected_ratio(runs, source) * seen
            shifted = np.abs(gaps - np.median(gaps)) < self.alpha * np.ptp(runs.y)
            # The best of several offsets gains a run or two by chance.
            zone = shifted if shifted.sum() > 1.5 * zone.sum() else zone
        return zone if zone.sum() >= _SMALLEST_ZONE else np.ones_like(zone)

    def _literal(
        self, runs: Runs, sources: dict[int, Source], links: Parameters
    ) -> tuple[list[Expert], Array]:
        """Each expert is conditioned on all the target's runs, and judged by its averaged form's errors."""
        transfers = {
            j: Transfer(Link(runs, {j: s}), links[str(j)], averaged=True) for j, s in sources.items()
        }
        experts = [Expert(j, transfer, *transfer.leave_one_out()) for j, transfer in transfers.items()]
        return experts, np.abs([runs.y - predict(expert.posterior, runs.X)[0] for expert in experts])

    def _guarded(
        self, runs: Runs, sources: dict[int, Source], links: Parameters
    ) -> tuple[list[Expert], Array]:
        """Each expert is conditioned on its zone, and the target alone is an expert too.

        An error counts with its variance and with the errors nearby, so that no expert wins a cell by luck.
        """
        (X, y), alone = runs, sources[TARGET].posterior
        experts = [Expert(TARGET, alone, *alone.leave_one_out())]
        for j, learnt in ((int(name), learnt) for name, learnt in links.items()):
            zone = self._zone(runs, sources[j])
            transfer = Transfer(Link(Runs(X[zone], y[zone]), {j: sources[j]}), learnt, averaged=True)
            mean, variances = predict(transfer, X)
            residuals = y - mean
            residuals[zone], variances[zone] = transfer.leave_one_out()
            if zone.all() or np.median(np.abs(residuals[zone])) < _ADMISSION * self.alpha * np.ptp(y):
                experts.append(Expert(j, transfer, residuals, variances))
        errors = np.sqrt([expert.residuals**2 + expert.variances for expert in experts])
        near = KDTree(X).query(X, range(1, min(len(y), 2 * X.shape[1] + 1) + 1))[1]
        return experts, errors + errors[:, near].mean(axis=2)
