"""An input whose ends are the same place, such as an angle."""

from __future__ import annotations

from typing import Literal

import numpy as np

from doe_engine.spec.columns import Array, Column, numbers, require
from doe_engine.spec.inputs import Input, Range


class Periodic(Input, Range):
    """Two columns, in which it lies on a circle. Any model of those is smooth across the ends."""

    periodic: Literal[True] = True
    scale: Literal["linear"] = "linear"

    @property
    def width(self) -> int:
        return 2

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def description(self) -> str:
        return f"{self.low:g} to {self.high:g}, periodic"

    def values(self, name: str, cells: Column) -> Array:
        values = numbers(name, cells)
        require(np.isfinite(values), name, cells, "a finite number")
        return values

    def encode(self, values: Array) -> Array:
        angles = self._angles(values)
        return np.column_stack([0.5 + 0.5 * np.cos(angles), 0.5 + 0.5 * np.sin(angles)])

    def decode(self, cube: Array) -> Array:
        return self.quantile(np.arctan2(cube[:, 1] - 0.5, cube[:, 0] - 0.5) / (2 * np.pi) % 1)

    def tangent(self, values: Array) -> Array:
        angles = self._angles(values)
        speed = np.pi / (self.high - self.low)
        return np.column_stack([-speed * np.sin(angles), speed * np.cos(angles)])

    def quantile(self, shares: Array) -> Array:
        return (self.low + shares * (self.high - self.low)).clip(self.low, self.high)

    def share(self, values: Array, within: Array | float = 0.5) -> Array:
        return (values - self.low) / (self.high - self.low)

    def _angles(self, values: Array) -> Array:
        return 2 * np.pi * self.share(values)
