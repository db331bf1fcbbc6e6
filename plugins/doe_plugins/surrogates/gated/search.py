"""Learning the joint process, whose likelihood has many optima."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from doe_engine.gp.optimise import Optimum
from doe_engine.plugin import TARGET, Array, Data, Parameters
from doe_plugins.surrogates.gated.joint import Joint
from doe_plugins.surrogates.sources.models import SourceModel, spread

_SEARCHED = 70  # Runs of each source: enough to place a gate, and few enough for searches to differ.
_REFINED = 600  # Runs in all. More would hardly move θ, at a cost that grows as their cube.
_STEPS, _TOLERANCE = 20, 0.3  # Of a descent. With dozens of parameters, the last gains change no prediction.


def searched(data: Data, models: Mapping[int, SourceModel], rng: np.random.Generator) -> Parameters:
    """Fit a few of the runs with the Matérn profile, which forgives a misplaced gate, and then more."""
    (X, y), sources = data[TARGET], [TARGET, *models]
    opposed = [False, *(np.dot(y - y.mean(), model.mean(X)) < 0 for model in models.values())]
    scales: Parameters = {
        "sources": sources,
        "centres": [float(data[j].y.mean()) for j in sources],
        "units": [(-1 if down else 1) * spread(data[j].y) for down, j in zip(opposed, sources, strict=True)],
    }
    few = Joint(data, **scales).thinned(_SEARCHED, rng)
    process = few.process("matern52")
    first = _descend(few, "matern52", process.start).theta
    optima = {profile: _descend(few, profile, first) for profile in ("matern52", "gaussian")}
    profile = min(optima, key=lambda name: optima[name].cost)
    theta = process.prior.named(optima[profile].theta)
    return refined(data, {"scales": scales, "profile": profile, "theta": theta}, rng)


def refined(data: Data, learnt: Parameters, rng: np.random.Generator) -> Parameters:
    """An earlier fit, brought up to date."""
    joint = Joint(data, **learnt["scales"])
    joint = joint.thinned(_REFINED // len(joint.sources), rng)
    prior = joint.process(learnt["profile"]).prior
    optimum = _descend(joint, learnt["profile"], prior.theta(**prior.known(learnt["theta"])))
    return learnt | {"theta": prior.named(optimum.theta)}


def _descend(joint: Joint, profile: str, start: Array) -> Optimum:
    return joint.process(profile).learn(*joint.runs, start, steps=_STEPS, tolerance=_TOLERANCE)
