"""The default surrogate."""

from typing import ClassVar

from doe_plugins.surrogates.stationary import Stationary


class AutoSurrogate(Stationary):
    """The best of the registered surrogates."""

    name: ClassVar[str] = "auto"
