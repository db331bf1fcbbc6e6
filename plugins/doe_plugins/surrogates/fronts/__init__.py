"""Our own single-source model: a Gaussian process whose structure is searched for."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

import numpy as np

from doe_engine.gp.posterior import condition
from doe_engine.gp.process import is_flat
from doe_engine.plugin import TARGET, Data, Findings, Parameters, Posterior, SurrogatePlugin
from doe_engine.plugin.calibration import Calibrated, blend_weights
from doe_engine.plugin.compose import Blend, Described
from doe_engine.plugin.derived import moments
from doe_plugins.surrogates.fronts.describe import describe
from doe_plugins.surrogates.fronts.jumps import jumps, with_jumps
from doe_plugins.surrogates.fronts.mending import mended
from doe_plugins.surrogates.fronts.schedule import best_structures
from doe_plugins.surrogates.fronts.structure import Structure
from doe_plugins.surrogates.fronts.wild import WithWild, wild_runs


class Fronts(SurrogatePlugin):
    """Finds curved fronts, ridges, jumps, kinks and local bumps, and assumes none."""

    name: ClassVar[str] = "fronts"

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        calm = ~wild_runs(*data[TARGET])
        X, y = (column[calm] for column in data[TARGET])
        earlier = [Structure.from_json(stored) for stored in start["structures"]] if start else []
        found = best_structures(X, y, earlier, start["runs"] if start else 0, rng)
        return {
            "runs": len(y),
            "structures": [candidate.structure.to_json() for candidate in found],
            "missed": [float(np.sqrt(np.mean(candidate.residuals**2))) for candidate in found],
            "risks": [candidate.risk for candidate in found],
            "understated": [candidate.understated for candidate in found],
        }

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        wild = wild_runs(*data[TARGET])
        X, y = (column[~wild] for column in data[TARGET])
        structures = [Structure.from_json(stored) for stored in parameters["structures"]]
        # With many runs, the structures agree more and each costs more.
        weights = blend_weights(np.array(parameters["risks"]), 3 if len(y) <= 300 else 1)
        weights = weights[weights > 0]
        structures[: len(weights)] = [mended(s, parameters["runs"], X, y) for s in structures[: len(weights)]]
        fits = [condition(s.process, s.theta, X, y) for s in structures[: len(weights)]]
        parts = [
            with_jumps(Calibrated(fit, X.shape[1], understated), structure, X)
            for fit, structure, understated in zip(fits, structures, parameters["understated"], strict=False)
        ]

        def findings() -> Findings:
            plain = min(range(len(structures)), key=lambda at: structures[at].penalty)
            told = describe(structures[0], X, lambda X: moments(fits[0], X)[0])
            aside = ""
            if plain and not is_flat(y):
                ours, theirs = (parameters["missed"][at] / y.std() for at in (0, plain))
                aside = f" Its leave-one-out error is {ours:.2g}, and a stationary one's {theirs:.2g}."
            if wild.any():
                aside += f" Wild results, each kept to its own surroundings: {wild.sum()}."
            return replace(told, summary=told.summary + aside)

        blend = Blend(parts, weights)
        levels = [part.level for part in jumps(structures[0], X)]
        return Described(WithWild(blend, *data[TARGET], wild) if wild.any() else blend, findings, levels)
