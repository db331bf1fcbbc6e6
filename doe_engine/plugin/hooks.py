"""The hooks by which a package registers plugins, and the classes that its plugins extend."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
import pluggy
from pydantic import BaseModel, ConfigDict, PrivateAttr

from doe_engine.plugin.fields import FieldData, FieldPosterior
from doe_engine.plugin.protocols import Array, Context, Data, Parameters, Posterior, Scorer

PROJECT = "doe_engine"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

Choice = str | Mapping[str, Any]
"""A plugin's name, or {"name": ..., option: ...}."""


class Catalogue(Protocol):
    """The registered models, for a plugin that builds on others."""

    @property
    def surrogates(self) -> Mapping[str, type[SurrogatePlugin]]: ...

    def surrogate(self, choice: Choice) -> SurrogatePlugin: ...

    @property
    def fields(self) -> Mapping[str, type[FieldPlugin]]: ...

    def field(self, choice: Choice) -> FieldPlugin: ...


class Plugin(BaseModel):
    """A named plugin. Its fields are its options, and its docstring's first line describes it."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
    name: ClassVar[str]
    _catalogue: Catalogue = PrivateAttr()

    def choice(self) -> dict[str, Any]:
        """The JSON data from which a registry makes this plugin again."""
        return {"name": self.name, **self.model_dump(mode="json", exclude_defaults=True)}

    def attach(self, catalogue: Catalogue) -> None:
        """Called by the registry that made the plugin. Extend it to check options that name other plugins."""
        self._catalogue = catalogue


class SurrogatePlugin(Plugin):
    """A `Surrogate` with a name and options."""

    multi_source: ClassVar[bool] = False
    """Whether it learns from cheap sources. If not, its data hold the target alone."""
    contends: ClassVar[bool] = True
    """Whether `auto` should try it, which costs a fit now and then in every default campaign."""

    @abstractmethod
    def learn(self, data: Data, start: Parameters | None, rng: np.random.Generator) -> Parameters: ...

    @abstractmethod
    def fit(self, data: Data, parameters: Parameters) -> Posterior: ...


class FieldPlugin(Plugin):
    """A way of modelling an output with axes. `learn` and `fit` divide the work as a surrogate's do."""

    contends: ClassVar[bool] = True
    """Whether `auto` should try it."""
    curves_only: ClassVar[bool] = False
    """Whether it needs a single axis with coordinates."""
    multi_source: ClassVar[bool] = True
    """Whether it learns from cheap sources. If not, it is refused for an output that one of them gives."""

    def takes(self, coordinates: Sequence[Array | None], sources: int) -> bool:
        """Whether it can model an output with these axes, which so many sources give."""
        is_curve = len(coordinates) == 1 and coordinates[0] is not None
        return (is_curve or not self.curves_only) and (sources == 1 or self.multi_source)

    def suits(self, data: FieldData) -> bool:
        """Whether `auto` should spend the time on it for these runs."""
        return True

    @abstractmethod
    def learn(self, data: FieldData, start: Parameters | None, rng: np.random.Generator) -> Parameters: ...

    @abstractmethod
    def fit(self, data: FieldData, parameters: Parameters) -> FieldPosterior: ...


class CriterionPlugin(Plugin):
    """A `Criterion` with a name and options."""

    takes_fields: ClassVar[bool] = True
    """Whether it serves outputs with axes, whose posterior is pooled over their entries."""
    goal: ClassVar[str | None] = None
    """The kind of goal (optimum, probability or match), if it serves that as a whole."""

    def serving(self, goal: str) -> CriterionPlugin:
        """The criterion that chooses the runs for this kind of goal, which may be "learn"."""
        return self

    def outputs(self, names: Sequence[str]) -> Sequence[str]:
        """Those of the goal's outputs that it serves."""
        return names

    def hints(self, posterior: Posterior, context: Context) -> Array:
        """Points (k, d) to screen beside the engine's own, where the gain has peaks too narrow for those."""
        return context.nodes[:0]

    @abstractmethod
    def scorer(self, posterior: Posterior, context: Context) -> Scorer: ...


@hookspec
def doe_surrogates() -> Sequence[type[SurrogatePlugin]]:
    """Return the surrogate classes that this package offers."""
    raise NotImplementedError


@hookspec
def doe_fields() -> Sequence[type[FieldPlugin]]:
    """Return the ways of modelling curves and fields that this package offers."""
    raise NotImplementedError


@hookspec
def doe_criteria() -> Sequence[type[CriterionPlugin]]:
    """Return the criterion classes that this package offers."""
    raise NotImplementedError
