"""Learning the pooled process, whose likelihood has many optima."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from doe_engine.gp.optimise import Optimum
from doe_engine.gp.process import NOISE_START
from doe_engine.plugin import TARGET, Array, Data, Parameters
from doe_plugins.surrogates.gated.pool import Pool
from doe_plugins.surrogates.sources.link import expected_ratio, usual
from doe_plugins.surrogates.sources.separate import Source, spread

_MOST_LEARNT = 600
"""Cheap runs that θ is learnt from."""
_FEW = 300  # Runs in all. Up to here a search is quick, and its outcome still changes as runs come.


def candidates(data: Data, donors: Mapping[int, Source], start: Parameters | None) -> list[Parameters]:
    """The earlier fit brought up to date, a fresh one if some source's runs have grown enough, or both."""
    sources = [TARGET, *donors]
    counts = [len(data[j].y) for j in sources]
    if not start or start["sources"] != sources:
        return [_search(data, donors) | {"searched": counts}]
    growth, steps = (1.2, 10) if sum(counts) <= _FEW else (1.6, 4)
    theta = _refine(Pool.of(data, start), start["profile"], np.array(start["theta"]), steps=steps).theta
    resumed = start | {"theta": theta.tolist()}
    if all(now < growth * then for now, then in zip(counts, start["searched"], strict=True)):
        return [resumed]
    return [found | {"searched": counts} for found in (resumed, _search(data, donors))]


def _search(data: Data, donors: Mapping[int, Source]) -> Parameters:
    """Fit more and more of the runs. The Matérn profile comes first, as it forgives a misplaced gate."""
    X, y = data[TARGET]
    expected = [1.0, *(expected_ratio(data[TARGET], donor) for donor in donors.values())]
    pool = Pool(data, [TARGET, *donors], expected)
    kernel, few = pool.kernel("matern52"), 40 + 15 * pool.dim
    gates = [
        kernel.gate.through(X, _wrongness((y - ratio * donor.posterior.at(X).mean) / spread(y)))
        for ratio, donor in zip(expected[1:], donors.values(), strict=True)
    ]
    first = _refine(pool, "matern52", np.append(kernel.start(gates), NOISE_START), steps=25, most=few).theta
    optima = {
        "matern52": _refine(pool, "matern52", first, steps=6, most=few * 3 // 2),
        "gaussian": _refine(pool, "gaussian", first, steps=15, most=few * 3 // 2),
    }
    profile = min(optima, key=lambda name: optima[name].cost)
    theta = _refine(pool, profile, optima[profile].theta, steps=15).theta
    return {"sources": pool.sources, "expected": expected, "profile": profile, "theta": theta.tolist()}


def _wrongness(differences: Array) -> Array:
    """Levels for a gate: positive where a source's difference from the target is unusual."""
    size = np.log(np.abs(differences - usual(differences)) + 0.03)
    return np.asarray(1.5 * (size - (size.max() + size.mean()) / 2))


def _refine(pool: Pool, profile: str, theta: Array, *, steps: int, most: int = _MOST_LEARNT) -> Optimum:
    X, y = pool.stacked(min(most, _MOST_LEARNT // 3), min(most, pool.quota(_MOST_LEARNT)))
    return pool.process(profile).learn(X, y, theta, steps=steps, tolerance=0.2)
