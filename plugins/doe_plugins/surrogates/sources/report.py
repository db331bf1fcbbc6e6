"""What each cheap source saved, and where."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from doe_engine.plugin import TARGET, Array, Data, Findings, Front, Posterior
from doe_engine.plugin.derived import BLOCK, findings, predict, probes
from doe_plugins.surrogates.sources.models import SourceModel

Signals = Callable[[Array], Mapping[int, Array]]
"""From points (m, d) to, by cheap source, how much of the target's variation follows it there, (m,)."""
_NEAR = BLOCK // 16  # The probes that stand for a front: the nearest sixteenth of the cube.


def describe(
    summary: str,
    data: Data,
    posterior: Posterior,
    alone: Posterior,
    signals: Signals,
    models: Mapping[int, SourceModel],
) -> Findings:
    """A source's odds of trust are its squared signal over the squared error that is left, where it has runs.

    Its contribution is its mean trust, times the share of the target's squared error `alone` that was saved.
    """
    grid = probes(data[TARGET].X.shape[1], BLOCK)
    left, whole = (float(predict(model, grid)[1].mean()) for model in (posterior, alone))

    def trust_in_block(X: Array) -> Array:
        odds, covered = np.zeros((2, len(X), len(data)))
        for j, signal in signals(X).items():
            odds[:, j], covered[:, j] = signal**2 / left, models[j].covers(X)
        return _completed(covered * odds / (1 + odds.sum(axis=1, keepdims=True)))

    def trust(X: Array) -> Array:
        return np.concatenate([trust_in_block(X[at : at + BLOCK]) for at in range(0, len(X), BLOCK)])

    trusted = trust(grid)
    contributions = _completed(trusted.mean(axis=0) * max(1 - left / whole, 0))
    # The edge of the region where a source holds is a front of that source alone, and is left out.
    fronts: list[Front] = []
    taken = np.zeros(len(grid), dtype=bool)
    for j in sorted(models, key=lambda j: -contributions[j]):
        for front in findings(models[j].posterior).fronts:
            near = np.argsort(np.abs(front.level(grid)))[:_NEAR]
            if trusted[near].mean(axis=0).argmax() == j and taken[near].mean() < 1 / 2:
                fronts.append(front)
                taken[near] = True
    return Findings(summary, tuple(fronts), trust, tuple(contributions.tolist()))


def _completed(shares: Array) -> Array:
    """With what the cheap sources leave given to the target."""
    shares[..., TARGET] = np.maximum(1 - shares[..., 1:].sum(axis=-1), 0)
    return shares
