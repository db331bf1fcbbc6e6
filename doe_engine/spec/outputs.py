"""Outputs, and the names of what a run may give beside them."""

from __future__ import annotations

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_serializer, model_validator

from doe_engine.errors import DoeError, Keys
from doe_engine.spec import limits
from doe_engine.spec.axes import Axes, parse_axes, shape_of
from doe_engine.spec.columns import Array, Column
from doe_engine.spec.inputs import Scale
from doe_engine.spec.validation import Declared, validate

LARGEST_LEARNT = 1e100
"""A larger result marks a solver's failure, and sums of such squares would overflow."""
SMALLEST_LEARNT = 1e-100
"""A result nearer to zero is learnt as zero, since the squares of its differences would underflow."""


class Output(Declared):
    """A result of a run, or a formula of results. With `learn` false it is only recorded."""

    scale: Scale = "linear"
    learn: bool = True
    unit: Annotated[str, Field(max_length=limits.NAME_CHARACTERS)] | None = None
    gradient: bool = False
    """Whether runs may give its derivatives."""
    axes: Any = Field(default_factory=dict)
    """Each `Axis` by name. A formula's follow from its parts, and `Settings.axes` has them."""
    formula: str | None = None
    model: Any = "auto"
    """The plugin that models an output with axes: its name, or a mapping with `name` and options."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if len(kinds := [key for key in ("formula", "axes", "gradient") if getattr(self, key)]) > 1:
            raise ValueError(f"An output cannot have both {kinds[0]} and {kinds[1]}. Remove one.")
        if self.model != "auto" and not self.axes:
            raise ValueError("Only an output with axes has a `model`. That of a number is the `surrogate`.")
        return self

    @field_serializer("axes")
    def _as_declared(self, axes: Axes) -> dict[str, Any]:
        return {name: axis.declared for name, axis in axes.items()}

    @property
    def shape(self) -> tuple[int, ...]:
        """Of what one run gives."""
        return shape_of(self.axes)

    def encode(self, values: Array) -> Array:
        """To the scale on which it is learnt, with NaN for what that scale cannot hold."""
        fit = np.where(self.unfit(values), np.nan, values)
        return np.log(fit) if self.scale == "log" else np.where(self.vanishes(fit), 0.0, fit)

    def vanishes(self, values: Array) -> Column:
        """Which values are learnt as zero, though they are not."""
        return np.asarray((self.scale == "linear") & (values != 0) & (abs(values) < SMALLEST_LEARNT))

    def unfit(self, values: Array) -> Column:
        """Which values its scale cannot hold."""
        return values <= 0 if self.scale == "log" else abs(values) > LARGEST_LEARNT

    def encode_one(self, value: float) -> float:
        """Like `encode`, for a threshold."""
        encoded = float(self.encode(np.array([value], dtype=np.float64))[0])
        if np.isnan(encoded):
            raise DoeError(
                f"The threshold {value} does not fit the output's {self.scale} scale. Give another."
            )
        return encoded

    def decode(self, values: Array) -> Array:
        """Back to the user's units."""
        return np.exp(values) if self.scale == "log" else values

    def slope(self, values: Array) -> Array:
        """The derivative of `encode`."""
        return 1 / np.where(values > 0, values, np.nan) if self.scale == "log" else np.ones_like(values)


def parse_output(declared: object, keys: Keys) -> Output:
    """Check an output's declaration."""
    if isinstance(declared, dict) and "axes" in declared:
        axes = {} if declared["axes"] in (None, {}) else parse_axes(declared["axes"], (*keys, "axes"))
        declared = declared | {"axes": axes}
    return validate(Output, declared, keys)


def noise_name(output: str) -> str:
    """Under which a run gives its own noise, and a prediction its uncertainty."""
    return f"{output}_std"


def derivative_name(output: str, by: str) -> str:
    return f"d{output}/d{by}"
