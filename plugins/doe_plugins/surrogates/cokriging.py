"""Kennedy and O'Hagan's co-kriging, and De Lozzo and Le Gratiet's averaged form of it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from doe_engine.gp.posterior import MOST_EXACT
from doe_engine.gp.profiles import ProfileName
from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior, Runs
from doe_engine.plugin.compose import Described
from doe_engine.plugin.derived import predict
from doe_engine.plugin.ensemble import Ensemble as Blend
from doe_plugins.surrogates.sources.link import Link
from doe_plugins.surrogates.sources.report import describe, shares
from doe_plugins.surrogates.sources.separate import MultiSource, Source, informative
from doe_plugins.surrogates.sources.transfer import Transfer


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
        # A source with very many runs needs no help from a cheaper one.
        chain = chain[
            : 1 + next((at for at, j in enumerate(chain) if len(data[j].y) > MOST_EXACT), len(chain))
        ]
        learnt: Parameters = {"chain": chain, "links": {}, "folds": []}
        learnt["sources"] = self._learn_sources(data, chain[-1:], start, rng)
        for level in reversed(range(len(chain) - 1)):
            link, name = self._link(data, learnt, level), str(chain[level])
            learnt["links"][name] = whole = link.learn(start["links"].get(name) if start else None)
            if level == 0 and self.form == "refitted" and len(link.runs.y) > 1:
                learnt["folds"] = [_without(link, run).learn(whole) for run in range(len(link.runs.y))]
        return learnt

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        chain, dim = parameters["chain"], data[TARGET].X.shape[1]
        if len(chain) == 1:
            return self._sources(data, parameters["sources"])[TARGET].alone(len(data))
        link, learnt = self._link(data, parameters, 0), parameters["links"][str(TARGET)]
        transfer = Transfer(link, learnt, averaged=self.form == "averaged")
        posterior: Posterior = (
            _refitted(link, learnt, parameters["folds"]) if parameters["folds"] else transfer
        )

        def trust(X: Array) -> Array:
            return shares(transfer.odds(X), chain[1:2], len(data))

        def tell() -> Findings:
            summary = (
                f"Co-kriging ({self.form}) on {len(chain)} levels. The target is {learnt['ratios'][0]:.3g} "
                "times the next source, plus a discrepancy."
            )
            return describe(summary, posterior, trust, {chain[1]: link.donors[chain[1]]}, dim)

        return Described(posterior, tell)

    def _link(self, data: Data, learnt: Parameters, level: int) -> Link:
        """A level's link to the next. Each level numbers the sources from itself."""
        upper, lower = learnt["chain"][level : level + 2]
        if str(lower) in learnt["sources"]:
            donor = self._sources(data, learnt["sources"])[lower]
        else:
            below = self._link(data, learnt, level + 1)
            donor = Source(data[lower], partial(Transfer, below, learnt["links"][str(lower)]))
        return Link(data[upper], {lower - upper: donor}, slack=1.0, profile=self.kernel)


def _without(link: Link, run: int) -> Link:
    return replace(link, runs=Runs(*(np.delete(part, run, axis=0) for part in link.runs)))


def _refitted(link: Link, whole: Parameters, folds: list[Parameters]) -> _Folds:
    """The folds of runs that came after the last learning share the whole model's parameters."""
    count = len(link.runs.y)
    parts = [Transfer(_without(link, run), folds[run] if run < len(folds) else whole) for run in range(count)]
    return _Folds(parts, link.runs)


class _Folds(Blend):
    """Part i has not seen run i."""

    def __init__(self, members: list[Transfer], runs: Runs) -> None:
        super().__init__(members, np.full(len(members), 1 / len(members)))
        self.runs = runs

    def leave_one_out(self) -> tuple[Array, Array]:
        X, y = self.runs
        mean, variance = np.hstack([predict(part, x[None]) for part, x in zip(self.members, X, strict=True)])
        return y - mean, variance
