"""Kennedy and O'Hagan's co-kriging, and De Lozzo and Le Gratiet's averaged form of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from doe_engine.gp.profiles import ProfileName
from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior, Runs
from doe_engine.plugin.compose import Described
from doe_engine.plugin.derived import predict
from doe_engine.plugin.ensemble import Ensemble
from doe_plugins.surrogates.sources.models import MultiSource, SourceModel, informative, unaided
from doe_plugins.surrogates.sources.regression import Regression
from doe_plugins.surrogates.sources.report import describe


class Cokriging(MultiSource):
    """A chain from the cheapest source to the target, each a multiple of the last plus a discrepancy."""

    name: ClassVar[str] = "cokriging"
    contends: ClassVar[bool] = False  # `gated` holds its like.
    form: Literal["plain", "averaged", "refitted"] = "plain"
    """`averaged` is the mean of the models that each leave one target run out. `refitted` relearns each."""
    kernel: ProfileName = "gaussian"
    """The profile of the discrepancies."""

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        chain = [TARGET, *informative(data)]
        learnt: Parameters = {"chain": chain, "levels": {}, "folds": []}
        learnt["sources"] = self._learn_sources(data, chain[-1:], start, rng)
        for level in reversed(range(len(chain) - 1)):
            regression, count = self._regression(data, learnt, level), len(data[TARGET].y)
            learnt["levels"][str(level)] = regression.learn(rng)
            if level == 0 and self.form == "refitted" and count > 1:
                learnt["folds"] = [_without(regression, run).learn(rng) for run in range(count)]
        return learnt

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        if not parameters["levels"]:
            return unaided(self._alone(data, parameters), len(data))
        regression, whole, folds = (
            self._regression(data, parameters, 0),
            parameters["levels"]["0"],
            parameters["folds"],
        )
        posterior: Posterior
        posterior = transfer = regression.fit(whole, averaged=self.form == "averaged")
        if folds:  # Those of runs that came after the last learning share the whole model's parameters.
            learnt = (folds[run] if run < len(folds) else whole for run in range(len(data[TARGET].y)))
            posterior = _Folds(
                [_without(regression, run).fit(one) for run, one in enumerate(learnt)], data[TARGET]
            )

        def tell() -> Findings:
            ratio = whole["loadings"][0] * whole["unit"]
            summary = (
                f"Co-kriging ({self.form}) on {len(parameters['chain'])} levels. The target is {ratio:.3g} "
                "times the next source, plus a discrepancy."
            )
            alone = self._alone(data, parameters)
            return describe(summary, data, posterior, alone, transfer.signals, regression.models)

        return Described(posterior, tell)

    def _regression(self, data: Data, learnt: Parameters, level: int) -> Regression:
        """Of one level of the chain on the next."""
        upper, lower, *below = learnt["chain"][level:]
        if below:
            fit = partial(self._regression(data, learnt, level + 1).fit, learnt["levels"][str(level + 1)])
            model = SourceModel(data[lower], fit, tuple(below))
        else:
            model = self._sources(data, learnt)[lower]
        return Regression(data[upper], {lower: model}, (self.kernel,))


def _without(regression: Regression, run: int) -> Regression:
    """The folds' own disagreement stands for the draws'."""
    return replace(regression, runs=regression.runs.take(np.arange(len(regression.runs.y)) != run), draws=1)


class _Folds(Ensemble):
    """Member i has not seen run i."""

    def __init__(self, members: Sequence[Posterior], runs: Runs) -> None:
        super().__init__(members, np.full(len(members), 1 / len(members)))
        self._runs = runs

    def leave_one_out(self) -> tuple[Array, Array]:
        X, y = self._runs
        mean, variance = np.hstack([predict(fold, x[None]) for fold, x in zip(self.members, X, strict=True)])
        return y - mean, variance
