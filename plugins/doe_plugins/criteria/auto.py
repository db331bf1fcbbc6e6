"""The default criterion."""

from __future__ import annotations

from typing import ClassVar

from doe_plugins.criteria.imse import Imse


class AutoCriterion(Imse):
    """Lowers the target's variance over the domain."""

    name: ClassVar[str] = "auto"
