"""The rival accounts of how the cheap sources bear on the target.

alone    no cheap source helps
pool     one process over all runs, with a gate on each source's error
gates    the sources' own models, weighted as the pool's gates say
regimes  the sources' own models, with weights learnt from the target's runs
all      a sum of the sources' own models with constant weights
1, 2...  that source's own model with a constant weight
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from doe_engine.plugin import TARGET, Array, Belief, Data, Field, Parameters, Posterior
from doe_engine.plugin.derived import jumps
from doe_plugins.surrogates.gated.pool import Pool, Pooled
from doe_plugins.surrogates.gated.regimes import Regimes
from doe_plugins.surrogates.sources.link import Link, Weights
from doe_plugins.surrogates.sources.report import shares
from doe_plugins.surrogates.sources.separate import Source, Unrelated
from doe_plugins.surrogates.sources.transfer import Transfer

DESCRIPTIONS = {
    "alone": "the target's runs alone",
    "pool": "one response that all sources share, each where it holds",
    "gates": "the cheap sources' own models, each where it holds",
    "regimes": "the cheap sources' own models, each in its regime",
    "all": "a weighted sum of the cheap sources, corrected by the target's runs",
}
ONE_SOURCE = "one cheap source everywhere, corrected by the target's runs"


@dataclass(frozen=True)
class Account:
    posterior: Posterior
    trust: Callable[[Array], Array]
    jumps: Sequence[Field] = ()


def alone(data: Data, target: Source) -> Account:
    own = target.posterior
    return Account(Unrelated(own), lambda X: shares(np.empty((len(X), 0)), [], len(data)), jumps(own))


def pooled(data: Data, learnt: Parameters) -> tuple[Account, float]:
    """Also the pool's variance σ², which the gates are relative to."""
    posterior = Pooled(Pool.of(data, learnt), learnt)
    pool, variance = posterior.pool, posterior.kriging.variance

    def trust(X: Array) -> Array:
        doubts = np.transpose([posterior.at(X, j).variance for j in pool.sources[1:]])
        return shares(pool.odds(np.array(learnt["theta"]), variance, X, doubts), pool.sources[1:], len(data))

    return Account(Unrelated(posterior, posterior.open), trust), variance


def linked(data: Data, link: Link, learnt: Parameters) -> Account:
    transfer = Transfer(link, learnt)
    levels = [level for donor in link.donors.values() for level in jumps(donor.posterior)]
    return Account(transfer, lambda X: shares(transfer.odds(X), link.donors, len(data)), levels)


def links(data: Data, donors: Mapping[int, Source], learnt: Parameters) -> dict[str, Link]:
    """Each way to explain the target by the sources' own models. None is fitted until it is used."""
    runs = data[TARGET]
    found = {str(j): Link(runs, {j: donor}) for j, donor in donors.items()}
    if len(donors) > 1:
        found["all"] = Link(runs, donors, slack=len(donors))
        found["regimes"] = Link(runs, donors, Regimes(learnt["regimes"]))
    return found | {"gates": Link(runs, donors, _gates(data, learnt["pool"]))}


def _gates(data: Data, learnt: Parameters) -> Weights:
    pool, theta = Pool.of(data, learnt), np.array(learnt["theta"])

    def weights(X: Array, beliefs: Sequence[Belief]) -> tuple[Array, Array]:
        odds = pool.odds(theta, learnt["variance"], X, np.transpose([belief.variance for belief in beliefs]))
        return odds / (1 + odds.sum(axis=1, keepdims=True)), np.empty((len(X), 0))

    return weights
