"""A model of each source from its own runs alone."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from scipy.spatial import KDTree

from doe_engine.gp.places import locate
from doe_engine.gp.process import is_flat
from doe_engine.plugin import (
    TARGET,
    Array,
    Belief,
    Data,
    Findings,
    Parameters,
    Posterior,
    Runs,
    SurrogatePlugin,
)
from doe_engine.plugin.compose import Described, ScaledBelief
from doe_engine.plugin.derived import findings, jumps
from doe_engine.plugin.hooks import Catalogue
from doe_engine.plugin.registry import PluginError

GROWTH = 1.3
_MOST_HELD_OUT = 1000  # Among more runs than this, one of them hardly matters.


def spread(y: Array) -> float:
    """The size of the results' variation, or failing that of the results."""
    return (abs(float(y[0])) or 1.0) if is_flat(y) else float(y.std())


def informative(data: Data) -> list[int]:
    """The cheap sources whose results vary. The others say nothing, and are left out."""
    return [j for j, (_, y) in enumerate(data) if j != TARGET and len(y) and not is_flat(y)]


@dataclass(frozen=True, eq=False)
class Source:
    """One source's runs and posterior. The posterior is fitted when it is first needed."""

    runs: Runs
    fit: Callable[[], Posterior]

    @cached_property
    def posterior(self) -> Posterior:
        return self.fit()

    def alone(self, count: int) -> Posterior:
        """As the target's posterior in a campaign of `count` sources, of which none helps."""

        def tell() -> Findings:
            own = findings(self.posterior)
            summary = f"The target's runs alone. {own.summary}"
            trust = np.eye(count)[TARGET]
            return Findings(summary, own.fronts, lambda X: np.tile(trust, (len(X), 1)), tuple(trust.tolist()))

        return Described(Unrelated(self.posterior), tell, jumps(self.posterior))

    @cached_property
    def _left_out(self) -> tuple[Array, Array]:
        return self.posterior.leave_one_out()

    def covers(self, X: Array) -> Array:
        """One among the runs, and falling to zero beyond the widest gaps between them."""
        tree, gap = self._spacing
        return np.asarray(np.exp(-np.square(np.maximum(tree.query(X)[0] / gap - 1.5, 0))))

    @cached_property
    def _spacing(self) -> tuple[KDTree, float]:
        tree = KDTree(np.unique(self.runs.X, axis=0))
        gaps = tree.query(tree.data[:: 1 + tree.n // 2000], 2)[0][:, 1]
        return tree, float(np.quantile(gaps, 0.99, method="higher"))

    def held_out(self, X: Array) -> tuple[Array, Array]:
        """How much the mean falls, and the variance rises, at each point if a run there is forgotten."""
        if len(self.runs.y) > _MOST_HELD_OUT or (rows := locate(X, self.runs.X)).max() < 0:
            return np.zeros(len(X)), np.zeros(len(X))
        residual, variance = (part[rows] for part in self._left_out)
        share = np.where(rows >= 0, np.maximum(1 - self.posterior.at(X).noise / variance, 0), 0)
        return share * residual, share**2 * variance


_latest: dict[int, tuple[object, Source]] = {}
"""The last model of each source, with all that it depends on. Most asks find most sources unchanged, and a
large one takes seconds to condition."""


class MultiSource(SurrogatePlugin):
    """A surrogate that builds on a model of each source."""

    multi_source: ClassVar[bool] = True
    model: str | dict[str, Any] = "fronts"
    """The single-source surrogate that learns each source from its own runs."""

    def attach(self, catalogue: Catalogue) -> None:
        super().attach(catalogue)
        if self._model.multi_source:
            single = ", ".join(name for name, kind in catalogue.surrogates.items() if not kind.multi_source)
            raise PluginError(
                f"The surrogate {self.name!r} needs a single-source model, not {self._model.name!r}. "
                f"Choose from: {single}."
            )

    @property
    def _model(self) -> SurrogatePlugin:
        return self._catalogue.surrogate(self.model)

    def _learn_sources(
        self,
        data: Data,
        wanted: Sequence[int],
        start: Parameters | None,
        rng: np.random.Generator,
        growth: float = GROWTH,
    ) -> Parameters:
        """Learn the wanted sources' models. A cheap one waits until its runs have grown by `growth`."""
        model, learnt = self._model, {}
        for j in wanted:
            y, before = data[j].y, start["sources"].get(str(j)) if start else None
            # A source that is added on resuming takes another's number.
            if before and before["result"] not in y:
                before = None
            if before and before["runs"] <= len(y) <= before["runs"] * (1 if j == TARGET else growth):
                learnt[str(j)] = before
            else:
                parameters = model.learn([data[j]], before and before["parameters"], rng)
                learnt[str(j)] = {"runs": len(y), "result": float(y[0]), "parameters": parameters}
        return learnt

    def _sources(self, data: Data, learnt: Parameters) -> dict[int, Source]:
        model, sources = self._model, {}
        for j, parameters in ((int(name), one["parameters"]) for name, one in learnt.items()):
            key = type(model), model.choice(), json.dumps(parameters), *(part.tobytes() for part in data[j])
            latest = _latest.get(j)
            if not latest or latest[0] != key:
                latest = _latest[j] = key, Source(data[j], partial(model.fit, [data[j]], parameters))
            sources[j] = latest[1]
        return sources


@dataclass(frozen=True)
class Unrelated:
    """A posterior's beliefs about the `related` sources. A run of any other one teaches it nothing."""

    base: Posterior
    related: Sequence[int] = (TARGET,)

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        if source not in self.related:
            return Blank(len(X))
        belief = self.base.at(X, source)
        return _Related(belief, belief.mean, 1.0)

    def leave_one_out(self) -> tuple[Array, Array]:
        return self.base.leave_one_out()


class Blank:
    """The belief about a source that plays no part: independent of everything."""

    def __init__(self, count: int) -> None:
        self.mean = self.variance = np.zeros(count)
        # It must be positive, and must not swamp what another part of a blend holds for the same source.
        self.noise = np.full(count, 1e-150)

    def covariance(self, other: Belief, /) -> Array:
        return np.zeros((len(self.mean), len(other.mean)))


class _Related(ScaledBelief):
    def covariance(self, other: Any, /) -> Array:
        return other.covariance(self).T if isinstance(other, Blank) else self.base.covariance(other.base)
