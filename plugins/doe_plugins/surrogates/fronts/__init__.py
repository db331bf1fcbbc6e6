"""Our own single-source model: an ensemble of Gaussian processes whose structures are searched for."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from doe_engine.gp.arrays import Mask
from doe_engine.gp.posterior import MOST_EXACT
from doe_engine.plugin import TARGET, Data, Parameters, Posterior, Runs, SurrogatePlugin
from doe_engine.plugin.compose import Described
from doe_engine.plugin.derived import probes
from doe_engine.plugin.ensemble import Ensemble, expected_error, leading_shares, weigh
from doe_plugins.surrogates.fronts.member import posterior
from doe_plugins.surrogates.fronts.relocation import relocated
from doe_plugins.surrogates.fronts.schedule import POLISHED, searched
from doe_plugins.surrogates.fronts.structure import Structure
from doe_plugins.surrogates.screening import contradicted, limited, without

_RUNS_IN_ALL = 2400  # Over all members. With many runs, searches agree more and each costs more.
_QUIET = 0.1  # Of a squared error. Less noise changes a deviation by under 5%.
_RESTART_GROWTH = 1.25  # Of the runs, from one fresh start of the worst search to the next.


class Fronts(SurrogatePlugin):
    """Finds curved fronts, ridges, jumps, kinks, local bumps and the kind of noise, and assumes none."""

    name: ClassVar[str] = "fronts"
    searches: PositiveInt = 6
    """How many independent searches are averaged. Fewer are quicker, less accurate and less honest."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        wrong = contradicted(data[TARGET], rng)
        runs = without(data[TARGET], wrong)
        count, before = len(runs.y), start["runs"] if start else 0
        size = int(np.clip(_RUNS_IN_ALL // runs.observations.sum(), 1, self.searches))
        earlier = [relocated(structure, before) for structure in _structures(start, runs)][:size]
        restarted = start["restarted"] if start else count
        # A structure that is carried along chose the runs, and may be wrong where it never looked.
        if count >= _RESTART_GROWTH * restarted and size > 1:
            earlier, restarted = earlier[: size - 1], count
        starts = [*earlier, *[None] * (size - len(earlier))]
        found = [searched(runs, structure, before, rng) for structure in starts]
        errors = (
            _expected_errors(found, limited(runs.thinned(POLISHED, rng), POLISHED)) if size > 1 else [1.0]
        )
        ranking = np.argsort(errors, kind="stable")
        return {
            "runs": count,
            "restarted": restarted,
            "contradicted": wrong,
            "structures": [found[at].to_json() for at in ranking],
            "errors": [errors[at] for at in ranking],
        }

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        errors, wrong = np.array(parameters["errors"]), tuple(parameters["contradicted"])
        runs, errors = limited(without(data[TARGET], wrong), MOST_EXACT), errors[weigh(errors) > 0]
        structures = _structures(parameters, runs)[: len(errors)]
        members = [posterior(relocated(structure, parameters["runs"])) for structure in structures]
        if len(members) > 1 and len(runs.y) > parameters["runs"]:
            # A new run can ruin one member. Its residuals show that, and are half of its squared error.
            sound = ~_shared_outliers(structures, runs)
            squares = [np.mean(member.leave_one_out()[0][sound] ** 2) for member in members]
            errors = np.maximum(errors, np.sqrt(np.divide(squares, 2)))
        weights = weigh(errors)
        # One member's noise is another's fine detail, so only those without noise stand for each other.
        noise = np.array([member.at(probes(runs.X.shape[1])).noise.mean() for member in members])
        kept, quiet = weights > 0, noise < _QUIET * errors**2
        ensemble = Ensemble(
            list(compress(members, kept)), weights[kept], leading_shares(weights[kept], quiet[kept])
        )
        return Described(ensemble, lambda: replace(ensemble.findings(), contradicted=wrong))


def _structures(parameters: Parameters | None, runs: Runs) -> list[Structure]:
    """From the best to the worst."""
    return [Structure.from_json(stored, runs) for stored in parameters["structures"]] if parameters else []


def _shared_outliers(structures: list[Structure], runs: Runs) -> Mask:
    """A run that all take for an outlier would be each one's largest residual, and hide their differences."""
    return np.asarray(np.all([replace(structure, runs=runs).is_outlier for structure in structures], axis=0))


def _expected_errors(structures: list[Structure], runs: Runs) -> list[float]:
    shared = _shared_outliers(structures, runs)
    members = [posterior(replace(structure, runs=runs.take(~shared))) for structure in structures]
    return [expected_error(member, runs.X.shape[1]) for member in members]
