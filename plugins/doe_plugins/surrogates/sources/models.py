"""A model of each source from its own runs alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from pydantic import PrivateAttr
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
from doe_engine.plugin.compose import Described, ScaledBelief, Wrapper
from doe_engine.plugin.derived import findings, means, predict, probes
from doe_engine.plugin.hooks import Catalogue, Choice
from doe_engine.plugin.registry import PluginError

GROWTH = 1.5
"""Of a cheap source's runs or uncertainty, before its model is learnt again and not only conditioned."""
NEGLIGIBLE = 1e-75
"""A deviation that is positive, as noise must be, and adds nothing to any other."""
_REACH = 1.5  # In gaps between runs. The holes of an even design lie within it.
_SEARCHES = 2  # The fewest that can disagree. Most of the target's error is in the discrepancy.


def spread(y: Array) -> float:
    """The size of the results' variation, or failing that of the results."""
    return (abs(float(y[0])) or 1.0) if is_flat(y) else float(y.std())


def informative(data: Data) -> list[int]:
    """The cheap sources whose results vary. The others say nothing, and are left out."""
    return [j for j, (_, y) in enumerate(data) if j != TARGET and len(y) and not is_flat(y)]


@dataclass(frozen=True, eq=False)
class SourceModel:
    """One source's runs and posterior. The posterior is fitted when it is first needed."""

    runs: Runs
    fit: Callable[[], Posterior]
    below: tuple[int, ...] = ()
    """The still cheaper sources that the posterior draws on."""

    @cached_property
    def posterior(self) -> Posterior:
        return self.fit()

    @cached_property
    def deviation(self) -> float:
        """The root mean predicted variance over the cube."""
        return float(np.sqrt(predict(self.posterior, self.seen(probes(self.runs.X.shape[1])))[1].mean()))

    def seen(self, X: Array) -> Array:
        """Points as a cheap source sees them. It does not take an input that none of its runs varies."""
        return np.where(np.ptp(self.runs.X, axis=0) == 0, self.runs.X[0], X)

    def mean(self, X: Array) -> Array:
        return means(self.posterior, self.seen(X))

    def residuals(self, X: Array, mean: Array) -> Array:
        """What the source's run at each point gave, less `mean`; NaN where it has none."""
        rows = locate(self.seen(X), self.runs.X)
        return np.where(rows >= 0, self.runs.y[rows] - mean, np.nan)

    def covers(self, X: Array) -> Array:
        """One among the runs, and falling to zero well beyond the widest gap between neighbours."""
        tree, gap = self._spacing
        return np.asarray(np.exp(-np.square(np.maximum(tree.query(self.seen(X))[0] / gap - _REACH, 0))))

    @cached_property
    def _spacing(self) -> tuple[KDTree, float]:
        tree = KDTree(np.unique(self.runs.X, axis=0))
        return tree, float(tree.query(tree.data, 2)[0][:, 1].max())


class _TargetOnly(Wrapper):
    """The target's own posterior among several sources: a cheap run teaches it nothing."""

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        belief = self.base.at(X)
        return ScaledBelief(belief, belief.mean, *((1.0, 1.0) if source == TARGET else (0.0, NEGLIGIBLE)))


def unaided(posterior: Posterior, sources: int) -> Posterior:
    """The target's own posterior, in a campaign whose cheap sources play no part."""

    def tell() -> Findings:
        own, shares = findings(posterior), np.eye(sources)[TARGET]
        told = replace(
            own, summary=f"The target's runs alone. {own.summary}", contributions=tuple(shares.tolist())
        )
        return replace(told, trust=lambda X: np.tile(shares, (len(X), 1)))

    return Described(_TargetOnly(posterior), tell)


class MultiSource(SurrogatePlugin):
    """A surrogate that builds on a model of each source."""

    multi_source: ClassVar[bool] = True
    model: str | dict[str, Any] | None = None
    """The single-source surrogate that learns each source. By default `fronts`, with two searches."""
    _fitted: dict[int, tuple[object, SourceModel]] = PrivateAttr(default_factory=dict)
    """Each source's last model. Most asks find most sources unchanged, and a large one is slow to fit."""

    def attach(self, catalogue: Catalogue) -> None:
        super().attach(catalogue)
        if self._model.multi_source:
            single = ", ".join(name for name, kind in catalogue.surrogates.items() if not kind.multi_source)
            raise PluginError(
                f"The surrogate {self.name!r} needs a single-source model, not {self._model.name!r}. "
                f"Choose from: {single}."
            )

    @property
    def _default_model(self) -> Choice:
        return {"name": "fronts", "searches": _SEARCHES}

    @property
    def _model(self) -> SurrogatePlugin:
        return self._catalogue.surrogate(self.model or self._default_model)

    def _learn_sources(
        self, data: Data, wanted: Iterable[int], start: Parameters | None, rng: np.random.Generator
    ) -> Parameters:
        learnt = {}
        for j in wanted:
            runs, before = data[j], start["sources"].get(str(j)) if start else None
            # A source that is added on resuming takes another's number.
            if before and before["result"] not in runs.y:
                before = None
            if not (before and self._still_suits(before, runs, j)):
                parameters = self._model.learn([runs], before and before["parameters"], rng)
                before = {"runs": len(runs.y), "result": float(runs.y[0]), "parameters": parameters}
                before["deviation"] = self._source(j, runs, parameters).deviation
            learnt[str(j)] = before
        return learnt

    def _still_suits(self, learnt: Parameters, runs: Runs, source: int) -> bool:
        """More runs lower a model's uncertainty, unless they contradict its parameters."""
        if not learnt["runs"] <= len(runs.y) <= learnt["runs"] * (1 if source == TARGET else GROWTH):
            return False
        return bool(
            self._source(source, runs, learnt["parameters"]).deviation <= GROWTH * learnt["deviation"]
        )

    def _source(self, source: int, runs: Runs, learnt: Parameters) -> SourceModel:
        columns = *runs, runs.noise, runs.gradients
        key = repr(learnt), [column.tobytes() for column in columns if column is not None]
        latest = self._fitted.get(source)
        if not latest or latest[0] != key:
            latest = self._fitted[source] = key, SourceModel(runs, partial(self._model.fit, [runs], learnt))
        return latest[1]

    def _sources(self, data: Data, parameters: Parameters) -> dict[int, SourceModel]:
        learnt = {int(name): one["parameters"] for name, one in parameters["sources"].items()}
        return {j: self._source(j, data[j], learnt[j]) for j in learnt}

    def _alone(self, data: Data, parameters: Parameters) -> Posterior:
        """The target's own model. A surrogate that has none learns one, to compare itself with."""
        if str(TARGET) not in parameters["sources"]:
            parameters = {"sources": self._learn_sources(data, [TARGET], None, np.random.default_rng(0))}
        return self._sources(data, parameters)[TARGET].posterior
