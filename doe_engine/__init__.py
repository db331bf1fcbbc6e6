"""Learn an expensive simulator from as few runs as possible."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from doe_engine.errors import DoeError, SpecError, StoreError

if TYPE_CHECKING:
    from doe_engine.loop.campaign import Campaign
    from doe_engine.loop.model import Model
    from doe_engine.spec.trial import Trial

__all__ = ["Campaign", "DoeError", "Model", "SpecError", "StoreError", "Trial"]

# Loaded on first use, so that the command line starts without numpy.
_MODULES = {"Campaign": "loop.campaign", "Model": "loop.model", "Trial": "spec.trial"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
