"""Uncertain inputs, which follow a distribution.

The cube's column is linear in the value, or in its logarithm, between two far quantiles. A response that is
smooth in the input is then as smooth in the cube, out into the tails, and the distribution only says where
points are drawn. The distribution function as a coordinate would squeeze the tails into the cube's faces.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from functools import cached_property
from types import ModuleType
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from doe_engine.errors import Keys, SpecError, unknown
from doe_engine.spec.columns import Array
from doe_engine.spec.inputs import Continuous, Input, Scale
from doe_engine.spec.validation import Declared, Number, validate

TAIL = 1e-9
"""The probability that is cut from an open end: a thousandth of the rarest event that is asked about."""

Positive = Annotated[Number, Field(gt=0)]


class Law(Declared):
    """A family's parameters, with the bounds that truncate it."""

    low: Number | None = None
    high: Number | None = None

    forms: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """The sets of parameters of which one must be given, where there are several."""

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        given = {name for form in self.forms for name in form if getattr(self, name) is not None}
        if self.forms and given not in map(set, self.forms):
            raise ValueError(f"Give {', or '.join(' and '.join(form) for form in self.forms)}.")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(
                f"The bounds {self.low} and {self.high} leave no range. Put the lower one first."
            )
        return self

    @abstractmethod
    def frozen(self, stats: ModuleType) -> Any:
        """The distribution of `scipy.stats`, before truncation."""

    @property
    def column_scale(self) -> Scale:
        return "linear"

    @cached_property
    def _truncated(self) -> tuple[Any, bool, float, float]:
        """The distribution, whether it is counted from above, and the probabilities so counted at the bounds.

        Far in the upper tail, only the survival function keeps its digits.
        """
        from scipy import stats  # It takes most of a second to import.

        whole = self.frozen(stats)
        bounds = [-math.inf if self.low is None else self.low, math.inf if self.high is None else self.high]
        from_above = bool(whole.cdf(bounds[0]) > 0.5)
        first, last = (whole.sf if from_above else whole.cdf)(bounds)
        return whole, from_above, float(first), float(last)

    def quantile(self, shares: Array) -> Array:
        whole, from_above, first, last = self._truncated
        return np.asarray((whole.isf if from_above else whole.ppf)(first + shares * (last - first)))

    def share(self, values: Array) -> Array:
        whole, from_above, first, last = self._truncated
        return np.asarray(((whole.sf if from_above else whole.cdf)(values) - first) / (last - first))

    def log_density(self, values: Array) -> Array:
        whole, _, first, last = self._truncated
        return np.asarray(whole.logpdf(values) - math.log(abs(last - first)))

    def extent(self) -> tuple[float, float]:
        """The values that are run: all but `TAIL` at each end, or up to a bound that lies about as near."""
        with np.errstate(all="ignore"):
            low, high = self.quantile(np.array([TAIL, 1 - TAIL])).tolist()
        margin = (high - low) / 10
        if self.low is not None and self.low > (low / 2 if self.column_scale == "log" else low - margin):
            low = self.low
        return low, self.high if self.high is not None and self.high < high + margin else high


class Normal(Law):
    mean: Number
    std: Positive

    def frozen(self, stats: ModuleType) -> Any:
        return stats.norm(self.mean, self.std)


class Lognormal(Law):
    """`mean` and `std` are those of the input, and `mu` and `sigma` those of its logarithm."""

    mean: Positive | None = None
    std: Positive | None = None
    mu: Number | None = None
    sigma: Positive | None = None
    forms = (("mean", "std"), ("mu", "sigma"))

    @property
    def column_scale(self) -> Scale:
        return "log"

    def frozen(self, stats: ModuleType) -> Any:
        if self.mean and self.std:
            variance = math.log1p((self.std / self.mean) ** 2)
            return stats.lognorm(math.sqrt(variance), scale=self.mean * math.exp(-variance / 2))
        return stats.lognorm(self.sigma, scale=math.exp(self.mu or 0))


class Uniform(Law):
    low: Number
    high: Number

    def frozen(self, stats: ModuleType) -> Any:
        return stats.uniform(self.low, self.high - self.low)


class Triangular(Law):
    low: Number
    high: Number
    mode: Number

    def frozen(self, stats: ModuleType) -> Any:
        if not self.low <= self.mode <= self.high:
            raise ValueError(f"The mode {self.mode:g} must lie between the bounds.")
        return stats.triang((self.mode - self.low) / (self.high - self.low), self.low, self.high - self.low)


class Beta(Law):
    """Stretched from `low` to `high`."""

    low: Number = 0.0
    high: Number = 1.0
    alpha: Positive | None = None
    beta: Positive | None = None
    mean: Number | None = None
    std: Positive | None = None
    forms = (("alpha", "beta"), ("mean", "std"))

    def frozen(self, stats: ModuleType) -> Any:
        width = self.high - self.low
        if self.mean is None or self.std is None:
            return stats.beta(self.alpha, self.beta, self.low, width)
        centre = (self.mean - self.low) / width
        concentration = centre * (1 - centre) / (self.std / width) ** 2 - 1
        if concentration <= 0:
            raise ValueError(
                f"No beta distribution from {self.low:g} to {self.high:g} has this mean and std."
            )
        return stats.beta(centre * concentration, (1 - centre) * concentration, self.low, width)


class Weibull(Law):
    shape: Positive | None = None
    scale: Positive | None = None
    mean: Positive | None = None
    std: Positive | None = None
    forms = (("shape", "scale"), ("mean", "std"))

    @property
    def column_scale(self) -> Scale:
        """Below a shape of 1, where the std exceeds the mean, the likely values span decades."""
        return "log" if (self.shape or (self.mean or 1) / (self.std or 1)) < 1 else "linear"

    def frozen(self, stats: ModuleType) -> Any:
        if self.mean is None or self.std is None:
            return stats.weibull_min(self.shape, scale=self.scale)
        from scipy.optimize import brentq

        # With t = 1 / shape, 1 + (std / mean)² is Γ(1 + 2t) / Γ(1 + t)², which rises with t.
        wanted = math.log1p((self.std / self.mean) ** 2)
        t = brentq(lambda t: math.lgamma(1 + 2 * t) - 2 * math.lgamma(1 + t) - wanted, 0, 2 + wanted)
        return stats.weibull_min(1 / t, scale=self.mean / math.gamma(1 + t))


class Gumbel(Law):
    """Of maxima, with the long tail above."""

    mean: Number | None = None
    std: Positive | None = None
    location: Number | None = None
    scale: Positive | None = None
    forms = (("mean", "std"), ("location", "scale"))

    def frozen(self, stats: ModuleType) -> Any:
        if self.mean is None or self.std is None:
            return stats.gumbel_r(self.location, self.scale)
        scale = self.std * math.sqrt(6) / math.pi
        return stats.gumbel_r(self.mean - np.euler_gamma * scale, scale)


LAWS: dict[str, type[Law]] = {
    law.__name__.lower(): law for law in (Normal, Lognormal, Uniform, Triangular, Beta, Weibull, Gumbel)
}


class Distributed(Continuous):
    """A number that follows a law. `low` and `high` are the law's extent."""

    distribution: str
    law: Law

    @property
    def is_uneven(self) -> bool:
        return True

    @property
    def description(self) -> str:
        parameters = self.law.model_dump(exclude_none=True, exclude={"low", "high"})
        named = "".join(f", {name} {value:g}" for name, value in parameters.items())
        return f"{self.distribution}{named}, from {self.low:.4g} to {self.high:.4g}"

    @property
    def declared(self) -> dict[str, Any]:
        return self.model_dump(include={"distribution", *Input.model_fields}) | self.law.model_dump()

    def quantile(self, shares: Array) -> Array:
        return self.law.quantile(shares).clip(self.low, self.high)

    def share(self, values: Array, within: Array | float = 0.5) -> Array:
        return self.law.share(values)

    def log_density(self, values: Array) -> Array:
        # A density may be infinite at a bound.
        inside = values.clip(np.nextafter(self.low, self.high), np.nextafter(self.high, self.low))
        return self.law.log_density(inside) - np.log(self.slope(inside))


def parse_distributed(declared: dict[str, Any], keys: Keys) -> Input:
    """Make an input from a declaration that names a distribution."""
    name = str(declared["distribution"]).lower()
    if name not in LAWS:
        raise SpecError((*keys, "distribution"), unknown("distribution", declared["distribution"], LAWS))
    common = {key: value for key, value in declared.items() if key in Input.model_fields}
    law = validate(
        LAWS[name], {key: declared[key] for key in declared if key not in (*common, "distribution")}, keys
    )
    try:
        low, high = law.extent()
    except ValueError as error:
        raise SpecError(keys, str(error)) from None
    except ArithmeticError:
        low = high = math.nan
    if not 0 < high - low < math.inf or not law.share(np.array([high]))[0] > 0:
        raise SpecError(
            keys, "The distribution has no range that can be computed. Check its parameters and bounds."
        )
    extent = {"low": low, "high": high, "scale": law.column_scale}
    return validate(Distributed, common | extent | {"distribution": name, "law": law}, keys)
