"""Our own single-source model: a Gaussian process whose structure is searched for."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from doe_engine.gp.posterior import condition
from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior, SurrogatePlugin
from doe_engine.plugin.compose import Blend, Described
from doe_engine.plugin.derived import moments
from doe_plugins.surrogates.fronts.describe import describe
from doe_plugins.surrogates.fronts.jumps import with_jumps
from doe_plugins.surrogates.fronts.schedule import best_structures
from doe_plugins.surrogates.fronts.structure import Structure

TEMPERATURE = 2.0
"""Divides the log evidence. No structure is the true one, so the evidence overstates their differences."""
_LEAST_WEIGHT = 0.08


class Fronts(SurrogatePlugin):
    """Finds curved fronts, ridges, jumps, kinks and local bumps, and assumes none."""

    name: ClassVar[str] = "fronts"

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        X, y = data[TARGET]
        earlier = [Structure.from_json(stored) for stored in start["structures"]] if start else []
        found = best_structures(X, y, earlier, start["runs"] if start else 0, rng)
        return {
            "runs": len(y),
            "structures": [fitted.structure.to_json() for fitted in found],
            "costs": [fitted.cost for fitted in found],
        }

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        X, y = data[TARGET]
        structures = [Structure.from_json(stored) for stored in parameters["structures"]]
        costs = np.array(parameters["costs"])
        weights = np.exp((costs[0] - costs) / TEMPERATURE)
        # With many runs, the structures agree more and each costs more.
        weights = weights[weights > _LEAST_WEIGHT][: 3 if len(y) <= 300 else 1]
        parts = [with_jumps(condition(s.process, s.theta, X, y), s, X) for s in structures[: len(weights)]]
        posterior = Blend(parts, weights / weights.sum())

        def findings() -> Findings:
            plain = min(range(len(costs)), key=lambda at: structures[at].penalty)
            return describe(structures[0], lambda X: moments(parts[0], X)[0], costs[plain] - costs[0])

        return Described(posterior, findings)
