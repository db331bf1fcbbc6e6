"""Sobol indices of the surrogate, with intervals for what the runs leave open."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from doe_engine.analysis.study import Study, model_of
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.derived import BLOCK
from doe_engine.plugin.protocols import Array, Posterior
from doe_engine.spec.inputs import Choices
from doe_engine.spec.space import Space

LEVEL = 0.95
REPLICATES = 8
"""Independent scramblings of the Sobol sequence, whose scatter measures the error of integration."""
SAMPLES = 512
"""Base points of each scrambling."""
DRAWS = 100
ANCHORS = 256


class Index(NamedTuple):
    """A share of the output's variance, and its 95% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Sensitivity:
    """The indices of one output, by input. Print it for a table."""

    output: str
    first_order: dict[str, Index]
    """The share that an input explains alone."""
    total: dict[str, Index]
    """The share in which it has any part, alone or with other inputs."""

    @property
    def ranking(self) -> list[str]:
        """The inputs, from the largest total index to the smallest."""
        return sorted(self.total, key=lambda name: -self.total[name].estimate)

    def __str__(self) -> str:
        width = max(map(len, ["input", *self.total]))
        rows = [f"{name:{width}}  {self.first_order[name]}  {self.total[name]}" for name in self.ranking]
        return "\n".join([f"{'input':{width}}  {'first order':22}  total", *rows])


def sobol_indices(study: Study, output: str | None = None, *, seed: int = 0) -> Sensitivity:
    """How much of the target's variance each input causes.

    The inputs are independent and uniform on their own scales, so constraints and candidates play no part.
    A log-scale output is analysed as its logarithm.
    """
    model = model_of(study)
    space, rng = model.space, np.random.default_rng(seed)
    count = len(space.varying)
    with one_thread():
        anchors = spread_over(space, stats.qmc.Sobol(count, rng=rng).random(ANCHORS))
        surfaces = _surfaces(model.posterior(output), anchors, rng)
        replicates = [
            stats.sobol_indices(
                func=lambda shares: surfaces(spread_over(space, shares.T)),
                n=SAMPLES,
                dists=[stats.uniform()] * count,
                rng=rng,
            )
            for _ in range(REPLICATES)
        ]

    def by_input(indices: list[Array]) -> dict[str, Index]:
        table = np.reshape(indices, (REPLICATES, 1 + DRAWS, count))
        unexplained = model.error(output) ** 2
        return {name: _summarise(table[..., i], unexplained) for i, name in enumerate(space.varying)}

    return Sensitivity(
        model.output_name(output),
        by_input([result.first_order for result in replicates]),
        by_input([result.total_order for result in replicates]),
    )


def spread_over(space: Space, shares: Array) -> Array:
    """From one uniform number in [0, 1) for each varying input, (m, inputs), to points of the cube."""
    kinds = [space.inputs[name] for name in space.varying]
    columns = [
        kind.encode(np.floor(share * kind.width)) if isinstance(kind, Choices) else share[:, None]
        for kind, share in zip(kinds, shares.T, strict=True)
    ]
    return space.snap(np.hstack(columns))


def _surfaces(posterior: Posterior, anchors: Array, rng: np.random.Generator) -> Callable[[Array], Array]:
    """The mean and `DRAWS` plausible functions, as a map from points (m, d) to (1 + DRAWS, m).

    A joint draw at every point would be too large. Each function is drawn at the anchors Z, whose covariance
    is VΛV′, and carried elsewhere by conditioning: f(x) = m(x) + c(x, Z) V Λ^(−1/2) ξ.
    """
    anchored = posterior.at(anchors)
    values, vectors = np.linalg.eigh(anchored.covariance(anchored))
    # The most negative eigenvalue shows how large the rounding errors are.
    kept = values > max(1e-8 * values[-1], -10 * values[0], 0)
    weights = rng.standard_normal((DRAWS, kept.sum())) @ (vectors[:, kept] / np.sqrt(values[kept])).T

    def evaluate(X: Array) -> Array:
        table = np.zeros((1 + DRAWS, len(X)))
        for start in range(0, len(X), BLOCK):
            block, belief = table[:, start : start + BLOCK], posterior.at(X[start : start + BLOCK])
            block[1:] = weights @ anchored.covariance(belief)
            block += belief.mean
        return table

    return evaluate


def _summarise(indices: Array, unexplained: float) -> Index:
    """From (REPLICATES, 1 + DRAWS): the mean's index, and the draws' range plus the integration error."""
    estimate, *drawn = indices.mean(axis=0)
    tail = (1 - LEVEL) / 2
    margin = stats.t.isf(tail, REPLICATES - 1) * stats.sem(indices[:, 0])
    low, high = np.quantile(drawn, [tail, 1 - tail])
    low, high = min(low, estimate) - margin, max(high, estimate) + margin
    # The draws share the surrogate's idea of which inputs matter. What it misses may belong to any of them.
    shares = [estimate, low - low * unexplained, high + (1 - high) * unexplained]
    return Index(*np.clip(shares, 0, 1).tolist())
