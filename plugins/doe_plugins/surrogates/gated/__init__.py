"""Our own multi-source model: rival accounts of the sources, weighted by their errors."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from doe_engine.gp.posterior import MOST_EXACT
from doe_engine.plugin import TARGET, Array, Data, Findings, Parameters, Posterior
from doe_engine.plugin.calibration import Calibrated
from doe_engine.plugin.compose import Described
from doe_engine.plugin.ensemble import Ensemble as Blend
from doe_plugins.surrogates.gated import accounts, search
from doe_plugins.surrogates.gated.accounts import DESCRIPTIONS, ONE_SOURCE, Account
from doe_plugins.surrogates.gated.regimes import learn_regimes
from doe_plugins.surrogates.gated.weighing import score, weigh
from doe_plugins.surrogates.sources.report import describe
from doe_plugins.surrogates.sources.separate import GROWTH, MultiSource, Source, informative

_MOST_GROWTH = 5.0


class Gated(MultiSource):
    """Learns where each cheap source holds, and uses it there."""

    name: ClassVar[str] = "gated"

    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters:
        # The sources' own models are dear, so the further they lag behind, the less often they are learnt.
        growth = min(max(start["lag"], GROWTH), _MOST_GROWTH) if start else GROWTH
        cheap = informative(data) if len(data[TARGET].y) <= MOST_EXACT else []
        models = self._learn_sources(data, [TARGET, *cheap], start, rng, growth)
        learnt: Parameters = {"sources": models, "links": {}}
        donors = self._sources(data, learnt["sources"])
        target = donors.pop(TARGET)
        if not donors:
            return learnt | {"lag": 1.0}
        before = start or learnt
        scores = {"alone": score(target.posterior, data)}
        for pool in search.candidates(data, donors, before.get("pool")):
            account, variance = accounts.pooled(data, pool)
            scored = score(account.posterior, data)
            if "pool" not in scores or scored < scores["pool"]:
                scores["pool"], learnt["pool"] = scored, pool | {"variance": variance}
        if len(donors) > 1:
            learnt["regimes"] = learn_regimes(data[TARGET], donors)
        for name, link in accounts.links(data, donors, learnt).items():
            learnt["links"][name] = link.learn(before["links"].get(name))
            scores[name] = score(accounts.linked(data, link, learnt["links"][name]).posterior, data)
        lag = min(scores[name].risk for name in learnt["links"]) / min(scores.values()).risk
        return learnt | {"accounts": weigh(scores), "lag": lag}

    def fit(self, data: Data, parameters: Parameters) -> Posterior:
        sources = self._sources(data, parameters["sources"])
        if not parameters["links"]:
            return sources[TARGET].alone(len(data))
        chosen = {name: _account(name, data, sources, parameters) for name in parameters["accounts"]}
        weights, understated = np.transpose(list(parameters["accounts"].values()))
        dim = data[TARGET].X.shape[1]
        # The target's own model answers for its own intervals.
        parts = [
            account.posterior if name == "alone" else Calibrated(account.posterior, dim, factor)
            for (name, account), factor in zip(chosen.items(), understated, strict=True)
        ]
        blend = Blend(parts, weights)

        def trust(X: Array) -> Array:
            return np.asarray(np.average([account.trust(X) for account in chosen.values()], 0, weights))

        def tell() -> Findings:
            return describe(_summary(parameters), blend, trust, sources, dim)

        return Described(blend, tell, next(iter(chosen.values())).jumps)


def _account(name: str, data: Data, sources: dict[int, Source], parameters: Parameters) -> Account:
    if name == "alone":
        return accounts.alone(data, sources[TARGET])
    if name == "pool":
        return accounts.pooled(data, parameters["pool"])[0]
    donors = {j: source for j, source in sources.items() if j != TARGET}
    link = accounts.links(data, donors, parameters)[name]
    return accounts.linked(data, link, parameters["links"][name])


def _summary(parameters: Parameters) -> str:
    shares: dict[str, float] = {}
    for name, (weight, _) in parameters["accounts"].items():
        text = DESCRIPTIONS.get(name, ONE_SOURCE)
        shares[text] = shares.get(text, 0) + weight
    listed = "; ".join(f"{text} ({share:.0%})" for text, share in shares.items())
    return f"The target's runs, each left out in turn, are best predicted by {listed}."
