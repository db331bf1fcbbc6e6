"""What a model has learnt, in the user's units."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from doe_engine.design.sampling import draw
from doe_engine.gp.arrays import Indices
from doe_engine.plugin.protocols import Array, Front
from doe_engine.spec.columns import Column
from doe_engine.spec.inputs import Continuous
from doe_engine.spec.space import Space

PROBES = 4096
CHORDS = 512
HALVINGS = 40
STEP = 1e-6
SUSPECT_MISS = 5.0
"""Deviations by which a suspect run is missed. Real simulators have tails that make fewer common."""
SUSPECT_SIZE = 0.25
"""Of the results' interquartile range. A smaller miss harms no answer, however sure the model was."""
MOST_SUSPECTS = 5


@dataclass(frozen=True)
class FrontPlace:
    """Where a front lies."""

    kind: str
    centre: dict[str, Any]
    """The point on the front that is nearest to its middle."""
    widths: dict[str, float]
    """How far each input must move to cross it at `centre`. One that runs along it is left out."""
    points: dict[str, Column] = field(repr=False, compare=False)
    """Many points on the front, by input."""

    def __str__(self) -> str:
        centre = ", ".join(f"{name} = {_short(value)}" for name, value in self.centre.items())
        widths = " or ".join(f"{width:.2g} in {name}" for name, width in self.widths.items())
        across = f"It is crossed within {widths}." if widths else "It is as wide as the domain."
        return f"{self.kind.capitalize()} through {centre}. {across}"


class Suspect(NamedTuple):
    """A run whose result the other runs contradict."""

    id: int
    actual: float
    predicted: float

    def __str__(self) -> str:
        return (
            f"Run {self.id} gave {self.actual:.4g}, where the other runs predict {self.predicted:.4g}. "
            "Check it, and exclude it if it is wrong."
        )


@dataclass(frozen=True)
class Explanation:
    """What was learnt about one output. Print it for the same in words."""

    output: str
    summary: str
    error: float
    """Estimated, and relative to the output's spread."""
    fronts: tuple[FrontPlace, ...]
    contributions: dict[str, float]
    """For each source, the share of the predicted variation that comes from it."""
    suspects: tuple[Suspect, ...] = ()
    contradicted: tuple[str, ...] = ()
    """The inputs whose reported derivatives contradict the results, and were left out."""

    @property
    def warnings(self) -> list[str]:
        """What the user should check."""
        return [*map(str, self.suspects)] + [
            f"The derivative d{self.output}/d{name} contradicts the results, so it is not used. "
            "Check its sign and its unit."
            for name in self.contradicted
        ]

    def __str__(self) -> str:
        lines = [f"{self.output}: {self.summary}", f"The estimated error is {self.error:.2g} of its spread."]
        lines += map(str, (*self.fronts, *self.warnings))
        if len(self.contributions) > 1:
            shares = ", ".join(f"{name} {share:.0%}" for name, share in self.contributions.items())
            lines.append(f"Contributions: {shares}.")
        return "\n".join(lines)


def suspect_rows(results: Array, residuals: Array, variances: Array) -> Indices:
    """From the leave-one-out residuals and their variances; the worst first."""
    size = np.abs(residuals)
    large = size > SUSPECT_SIZE * np.ptp(np.quantile(results, [0.25, 0.75]))
    rows = np.flatnonzero(large & (size > SUSPECT_MISS * np.sqrt(variances)))
    return rows[np.argsort(-size[rows])][:MOST_SUSPECTS]


def locate(front: Front, space: Space) -> FrontPlace | None:
    """Describe a front, or give None if it misses the domain."""
    numeric = {name: kind for name, kind in space.inputs.items() if isinstance(kind, Continuous)}
    columns = [space.slices[name].start for name in numeric]
    points = _points_on(front, space, columns)
    if not len(points):
        return None
    centre = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    steps = STEP * np.eye(space.dim)[columns]
    rise = front.level(centre + steps) - front.level(centre - steps) if columns else np.empty(0)
    slopes = abs(rise) / (2 * STEP)
    values = space.decode(centre[None])
    point = space.point(values[0])
    # The level goes from -1 to 1 across the front, which takes 2 / slope of the cube's edge.
    widths = {
        name: float(2 / slope / kind.slope(values[:, space.names.index(name)])[0])
        for (name, kind), slope in zip(numeric.items(), slopes, strict=True)
        if slope > 2 and name in point
    }
    return FrontPlace(
        front.kind,
        {name: point[name] for name in space.varying if name in point},
        widths,
        space.columns(space.decode(points)),
    )


def _points_on(front: Front, space: Space, columns: list[int]) -> Array:
    """Bisect chords whose ends lie on either side and differ only in the numeric columns."""
    rng = np.random.default_rng(0)
    probes = draw(space, PROBES, rng)
    levels = front.level(probes)
    low, high = probes[levels <= 0], probes[levels > 0]
    if len(low) and len(high):
        low, ends = low[rng.integers(len(low), size=CHORDS)], high[rng.integers(len(high), size=CHORDS)]
        high = low.copy()
        high[:, columns] = ends[:, columns]
        crossing = front.level(high) > 0
        if crossing.any():
            low, high = low[crossing], high[crossing]
            for _ in range(HALVINGS):
                middle = (low + high) / 2
                beyond = (front.level(middle) > 0)[:, None]
                low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
            return low[space.allows(low)]
    # A level that keeps its sign, as around a bump's peak, is described by what lies within its edges.
    inside = probes[abs(levels) < 1]
    return inside[space.allows(inside)]


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
