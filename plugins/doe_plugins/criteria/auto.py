"""The default criterion."""

from typing import ClassVar

from doe_plugins.criteria.imse import Imse


class AutoCriterion(Imse):
    """Lowers the target's error over the domain."""

    name: ClassVar[str] = "auto"
