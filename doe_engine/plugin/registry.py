"""Finding plugins, and making one from its name and options."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import TypeVar

import pluggy
from pydantic import ValidationError

from doe_engine.errors import DoeError
from doe_engine.plugin import hooks
from doe_engine.plugin.hooks import Choice, CriterionPlugin, FieldPlugin, Plugin, SurrogatePlugin

logger = logging.getLogger(__name__)
P = TypeVar("P", bound=Plugin)


class PluginError(DoeError):
    """An unknown plugin, a wrong option, or a plugin that does not load."""


def _offers(plugin: object) -> list[type[Plugin]]:
    if isinstance(plugin, type) and issubclass(plugin, Plugin):
        return [plugin]
    # A manager for each package keeps one package's failing hook apart from the others.
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    try:
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise PluginError(f"{error}. The hooks are doe_surrogates, doe_fields and doe_criteria.") from None
    offers = manager.hook.doe_surrogates() + manager.hook.doe_fields() + manager.hook.doe_criteria()
    if not offers:
        raise PluginError(
            f"{plugin!r} offers no plugin. Give a plugin class, or an object with a @hookimpl "
            "named doe_surrogates, doe_fields or doe_criteria."
        )
    return [kind for classes in offers for kind in classes]


@cache
def _installed_offers(point: EntryPoint) -> list[type[Plugin]]:
    """Asking takes as long as a small fit, so each installed package is asked once."""
    return _offers(point.load())


class Registry:
    """The plugins of the installed packages, and those passed in.

    Each of `plugins` is a plugin class, or a module or other object with hook implementations.
    """

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.surrogates: dict[str, type[SurrogatePlugin]] = {}
        self.fields: dict[str, type[FieldPlugin]] = {}
        self.criteria: dict[str, type[CriterionPlugin]] = {}
        self.broken: dict[str, str] = {}
        """Why an installed package's plugins were left out, by entry point."""
        for point in _installed(tuple(sys.path)):
            self._load(point)
        for plugin in plugins:
            for kind in _offers(plugin):
                self._add(kind)

    def surrogate(self, choice: Choice | SurrogatePlugin) -> SurrogatePlugin:
        """Make a surrogate from its name and options, or take in one that is made."""
        return self._make("surrogate", self.surrogates, choice)

    def field(self, choice: Choice | FieldPlugin) -> FieldPlugin:
        """The same for a model of curves and fields."""
        return self._make("field model", self.fields, choice)

    def criterion(self, choice: Choice | CriterionPlugin) -> CriterionPlugin:
        """Make a criterion from its name and options, or take in one that is made."""
        return self._make("criterion", self.criteria, choice)

    def _load(self, point: EntryPoint) -> None:
        try:
            for kind in _installed_offers(point):
                self._add(kind)
        except Exception as error:  # A stranger's package can raise anything, and must not stop the others.
            self.broken[point.name] = f"{type(error).__name__}: {error}"
            logger.warning("The plugin package %r is left out: %s", point.name, self.broken[point.name])

    def _add(self, kind: type[Plugin]) -> None:
        if not isinstance(getattr(kind, "name", None), str):
            raise PluginError(f"{kind!r} has no name. Give it one: name: ClassVar[str] = '...'.")
        if issubclass(kind, SurrogatePlugin):
            holder: type[Plugin] = self.surrogates.setdefault(kind.name, kind)
        elif issubclass(kind, FieldPlugin):
            holder = self.fields.setdefault(kind.name, kind)
        elif issubclass(kind, CriterionPlugin):
            holder = self.criteria.setdefault(kind.name, kind)
        else:
            raise PluginError(f"{kind!r} must extend SurrogatePlugin, FieldPlugin or CriterionPlugin.")
        if holder is not kind:
            raise PluginError(
                f"The plugin name {kind.name!r} is taken by {holder.__module__}. Choose another."
            )

    def _make(self, role: str, known: Mapping[str, type[P]], choice: Choice | P) -> P:
        if isinstance(choice, Plugin):
            self._add(type(choice))
            choice = choice.choice()
        options = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
        name = options.pop("name", None)
        if not isinstance(name, str) or name not in known:
            left_out = "".join(
                f" The package {key!r} did not load: {why}" for key, why in self.broken.items()
            )
            raise PluginError(f"Unknown {role} {name!r}. Choose from: {', '.join(sorted(known))}.{left_out}")
        try:
            plugin = known[name](**options)
        except ValidationError as error:
            raise PluginError(f"The {role} {name!r} {_fault(known[name], error)}") from None
        plugin.attach(self)
        return plugin


@lru_cache(maxsize=1)
def _installed(search_path: tuple[str, ...]) -> list[EntryPoint]:
    """Reading every package's metadata takes longer than a small fit, so it is done once for a path."""
    # The built-ins come first, so that no installed package takes their names.
    return sorted(entry_points(group=hooks.PROJECT), key=lambda point: (point.name != "builtin", point.name))


def _fault(kind: type[Plugin], error: ValidationError) -> str:
    problems = error.errors()
    first = problems[0]
    option = first["loc"][0] if first["loc"] else "options"
    if first["type"] == "extra_forbidden":
        return f"has no option {option!r}. Its options: {', '.join(kind.model_fields) or 'none'}."
    if first["type"] == "missing":
        return f"needs the option {option!r}."
    wanted = "; or ".join(problem["msg"] for problem in problems if problem["loc"][:1] == first["loc"][:1])
    return f"cannot take {option}={first['input']!r}. {wanted}."
