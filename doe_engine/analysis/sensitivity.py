"""Sobol indices of the surrogate, with intervals for what the runs leave open."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from doe_engine.analysis.dependence import allowed_indices
from doe_engine.analysis.study import Study, model_of
from doe_engine.design.sampling import draw
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.derived import BLOCK
from doe_engine.plugin.protocols import Array, Posterior
from doe_engine.spec.space import Space

LEVEL = 0.95
REPLICATES = 8
"""Independent scramblings of the Sobol sequence, whose scatter measures the error of integration."""
SAMPLES = 1024
"""Base points of each scrambling."""
_WIDE = 64  # Values behind each point. A formula of more takes a quarter of the points, as each is slow.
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

    The inputs follow their distributions, within what the constraints and the candidates allow.
    A log-scale output is analysed as its logarithm.
    """
    model = model_of(study)
    space, posterior, rng = (
        model.space,
        model.posterior(model.number_name(output)),
        np.random.default_rng(seed),
    )
    if len(space.varying) == 1:
        whole = dict.fromkeys(space.varying, Index(1.0, 1.0, 1.0))
        return Sensitivity(model.output_name(output), whole, whole)

    samples = SAMPLES // 4 if model.quantity(output).width > _WIDE else SAMPLES

    def mean(X: Array) -> Array:
        return posterior.at(X).mean[None]

    with one_thread():
        replicates = np.concatenate([_indices(mean, space, samples, rng) for _ in range(REPLICATES)])
        central, *drawn = _indices(_surfaces(posterior, space, rng), space, samples, rng)
    estimate, tail = replicates.mean(axis=0), (1 - LEVEL) / 2
    margin = stats.t.isf(tail, REPLICATES - 1) * stats.sem(replicates)
    below, above = np.quantile(drawn - central, [tail, 1 - tail], axis=0)
    low, high = estimate + below.clip(max=0) - margin, estimate + above.clip(min=0) + margin
    # The draws share the surrogate's idea of which inputs matter. What it misses may belong to any of them,
    # and may be twice as much as is estimated.
    unexplained = min(2 * model.error(output) ** 2, 1)
    table = np.stack([estimate, low - low * unexplained, high + (1 - high) * unexplained], axis=-1).clip(0, 1)
    first_order, total = (
        dict(zip(space.varying, map(Index._make, rows), strict=True)) for rows in table.tolist()
    )
    return Sensitivity(model.output_name(output), first_order, total)


def _indices(
    functions: Callable[[Array], Array], space: Space, samples: int, rng: np.random.Generator
) -> Array:
    """Of k functions, given as a map from points (m, d) to (k, m). Shape (k, 2 orders, inputs)."""
    if space.constraints or space.candidates is not None:
        return allowed_indices(functions, space, samples, rng)
    count = len(space.varying)

    def evaluate(shares: Array) -> Array:
        blocks = np.array_split(shares.T, math.ceil(shares.shape[1] / BLOCK))
        return np.hstack([functions(space.from_uniform(block)) for block in blocks])

    found = stats.sobol_indices(func=evaluate, n=samples, dists=[stats.uniform()] * count, rng=rng)
    return np.reshape([found.first_order, found.total_order], (2, -1, count)).swapaxes(0, 1)


def _surfaces(posterior: Posterior, space: Space, rng: np.random.Generator) -> Callable[[Array], Array]:
    """The mean and `DRAWS` plausible functions, as a map from points (m, d) to (1 + DRAWS, m).

    A joint draw at every point would be too large. Each function is drawn at anchors Z, whose covariance
    is VΛV′, and carried elsewhere by conditioning: f(x) = m(x) + c(x, Z) V Λ^(−1/2) ξ.
    """
    anchored = posterior.at(draw(space, ANCHORS, rng))
    values, vectors = np.linalg.eigh(anchored.covariance(anchored))
    # The most negative eigenvalue shows how large the rounding errors are.
    kept = values > max(1e-8 * values[-1], -10 * values[0], 0)
    weights = rng.standard_normal((DRAWS, kept.sum())) @ (vectors[:, kept] / np.sqrt(values[kept])).T

    def evaluate(X: Array) -> Array:
        belief = posterior.at(X)
        return np.vstack([belief.mean, belief.mean + weights @ anchored.covariance(belief)])

    return evaluate
