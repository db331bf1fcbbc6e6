"""The default model of curves and fields."""

from __future__ import annotations

from typing import ClassVar

from doe_plugins.fields.components import Components


class AutoField(Components):
    """Uses `components`."""

    name: ClassVar[str] = "auto"
