"""What an export tells of its inputs and outputs. The user's texts are only ever data in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from doe_engine.export.inputs import codes
from doe_engine.spec.axes import shape_of
from doe_engine.spec.inputs import Input, options_of
from doe_engine.spec.settings import Settings


@dataclass(frozen=True)
class Interface:
    settings: Settings
    differences: Mapping[str, str]
    """By exported output, in words."""

    @property
    def inputs(self) -> list[dict[str, Any]]:
        """Each one's name and declaration, and for a choice the number that stands for each option."""
        declared = self.settings.dump()["inputs"]
        return [
            {"name": name, **_given(declared[name]), **_codes(kind)}
            for name, kind in self.settings.space.inputs.items()
        ]

    @property
    def outputs(self) -> list[dict[str, Any]]:
        return [
            _given(
                {
                    "name": name,
                    "unit": self.settings.outputs[name].unit,
                    "axes": {key: axis.declared for key, axis in self.settings.axes(name).items()} or None,
                    "check": difference,
                }
            )
            for name, difference in self.differences.items()
        ]

    def shape(self, output: str) -> tuple[int, ...]:
        return shape_of(self.settings.axes(output))


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None and key != "was"}


def _codes(kind: Input) -> dict[str, Any]:
    known = codes(kind)
    return (
        {}
        if known is None
        else {"codes": dict(zip(map(str, options_of(kind) or ()), known.tolist(), strict=True))}
    )
