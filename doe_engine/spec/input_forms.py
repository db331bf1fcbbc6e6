"""Telling from its keys which kind of input a declaration is."""

from __future__ import annotations

from typing import Any

from doe_engine.errors import Keys, SpecError
from doe_engine.spec.columns import CellError, as_number
from doe_engine.spec.distributions import parse_distributed
from doe_engine.spec.inputs import Choices, Constant, Continuous, Input, Integer, former_value
from doe_engine.spec.ordered import Listed, Stepped
from doe_engine.spec.periodic import Periodic
from doe_engine.spec.validation import validate

KIND_BY_KEY: dict[str, type[Input]] = {
    "choices": Choices,
    "value": Constant,
    "values": Listed,
    "step": Stepped,
    "periodic": Periodic,
    "low": Continuous,
    "high": Continuous,
}
"""The first of these keys that a declaration has decides."""


def parse_input(declared: object, keys: Keys) -> Input:
    """Make an input from any of the forms in which it can be declared."""
    if isinstance(declared, list) and len(declared) == 2 and None not in map(as_number, declared):
        declared = {"low": declared[0], "high": declared[1]}
    if isinstance(declared, dict) and declared.get("periodic") is False:
        declared = {key: value for key, value in declared.items() if key != "periodic"}
    if not isinstance(declared, dict) or not declared.keys() & {*KIND_BY_KEY, "distribution"}:
        raise SpecError(
            keys,
            f"{declared!r:.80} declares no input. Give [low, high], {{low: 1, high: 8, scale: log}}, "
            "{low: 1, high: 8, type: integer}, {distribution: normal, mean: 5, std: 1}, "
            "{values: [1, 1.5, 3]}, {choices: [a, b]} or {value: 300}.",
        )
    kind = (
        parse_distributed(declared, keys)
        if "distribution" in declared
        else validate(_kind(declared), declared, keys)
    )
    try:
        former_value(kind)
    except CellError as error:
        raise SpecError((*keys, "was"), f"Give {error.wanted}, not {kind.was!r}.") from None
    return kind


def _kind(declared: dict[str, Any]) -> type[Input]:
    kind = next(kind for key, kind in KIND_BY_KEY.items() if key in declared)
    return Integer if kind is Continuous and str(declared.get("type")).lower() == "integer" else kind
