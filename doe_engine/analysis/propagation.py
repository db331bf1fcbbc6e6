"""The distribution of an output, as the inputs follow theirs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from doe_engine.analysis.study import Study, model_of
from doe_engine.analysis.wording import unit_of, with_interval
from doe_engine.design.goals.answer import TAIL
from doe_engine.design.problem import Array
from doe_engine.design.sampling import draw
from doe_engine.errors import DoeError
from doe_engine.gp.threads import one_thread
from doe_engine.loop.model import Model
from doe_engine.loop.quantities import axes_of, declaration
from doe_engine.plugin.fields import defined_mean
from doe_engine.spec import limits

_REPLICATES, _POINTS = 16, 2048  # Independently shifted samples, whose scatter gives the sampling error.
_DRAWS, _JOINT = 200, 1024  # Joint draws of the model, and the points at which they are made.
_MOST_VALUES = 2**23  # Of either table. An output with many entries gets fewer points,
_FEWEST_POINTS = 64  # but no fewer than these.
_BEYOND = 10  # The fewest points that must lie beyond a quantile.


class Estimate(NamedTuple):
    """With its 95% interval. Each is a number, or an array with the shape of an output's axes."""

    estimate: Any
    low: Any
    high: Any

    @classmethod
    def of(cls, draws: Array) -> Estimate:
        """The median and the ends of draws, which lie along the first dimension."""
        found = np.quantile(draws, [1 / 2, TAIL, 1 - TAIL], axis=0)
        return cls(*(found.tolist() if draws.ndim == 1 else found))


class Propagation:
    """Of the noise-free response, in its units. Intervals count the model's uncertainty and the sampling."""

    def __init__(self, model: Model, output: str) -> None:
        self.output, self._unit, self._gap = output, unit_of(model, output), model.accuracy(output).gap
        quantity, rng = model.cautious(output), np.random.default_rng(0)
        if quantity.size > limits.PROPAGATED:
            raise DoeError(
                f"{output!r} has {quantity.size:,} values, and up to {limits.PROPAGATED:,} are propagated. "
                f"Give a formula of it, such as max({output})."
            )
        shape = tuple(map(len, axes_of(model.settings, output).values()))

        def in_units(values: Array) -> Array:
            return declaration(model.settings, output).decode(values).reshape(values.shape[:-1] + shape)

        def sample(most: int, copies: int) -> Array:
            return draw(
                model.space, int(np.clip(_MOST_VALUES // (copies * quantity.size), _FEWEST_POINTS, most)), rng
            )

        with one_thread():
            samples = [sample(_POINTS, _REPLICATES) for _ in range(_REPLICATES)]
            self._replicates = [in_units(quantity.moments(X, noise=False)[0]) for X in samples]
            X = sample(_JOINT, _DRAWS)
            self._central = in_units(quantity.moments(X, noise=False)[0])
            self._drawn = in_units(quantity.sample(X, _DRAWS, rng))
        self._errors = rng.standard_t(_REPLICATES - 1, _DRAWS // 2)

    @cached_property
    def values(self) -> Array:
        """Predictions (points, *axes) at a sample of the inputs, for a histogram."""
        return np.concatenate(self._replicates)

    @cached_property
    def mean(self) -> Estimate:
        return self._estimate(defined_mean)

    @cached_property
    def std(self) -> Estimate:
        return self._estimate(lambda values: np.sqrt(defined_mean(np.square(values - defined_mean(values)))))

    def quantile(self, level: float) -> Estimate:
        """The value that the output stays below with this probability."""
        if not (least := _BEYOND / max(len(self.values), _FEWEST_POINTS * _REPLICATES)) <= level <= 1 - least:
            raise DoeError(
                f"Give a level from {least:.2g} to {1 - least:.5g}, not {level!r}. "
                "`event_probability` reaches further into a tail."
            )
        return self._estimate(lambda values: np.nanquantile(values, level, axis=0))

    @property
    def sentences(self) -> list[str]:
        """For one number."""
        figures = self.mean, self.std, self.quantile(0.05), self.quantile(0.95)
        mean, std, low, high = (with_interval(*found) + self._unit for found in figures)
        return [
            f"{self.output} has a mean of {mean} and a standard deviation of {std}.",
            f"One time in twenty it is below {low}, and as often above {high}.",
        ] + [self._gap] * bool(self._gap)

    def __str__(self) -> str:
        return "\n".join(self.sentences) if self.values.ndim == 1 else repr(self)

    def as_json(self) -> dict[str, Any]:
        """For one number."""
        quantiles = {str(level): self.quantile(level)._asdict() for level in (0.05, 0.5, 0.95)}
        return {"mean": self.mean._asdict(), "std": self.std._asdict(), "quantiles": quantiles}

    def _estimate(self, statistic: Callable[[Array], Array]) -> Estimate:
        """That of the predictions, moved by what each joint draw changes and by a sampling error."""
        scatter = np.std([statistic(each) for each in self._replicates], axis=0, ddof=1)
        errors = np.multiply.outer(np.append(self._errors, -self._errors), scatter / np.sqrt(_REPLICATES))
        shifts = np.array([statistic(each) for each in self._drawn]) - statistic(self._central)
        return Estimate.of(statistic(self.values) + shifts + errors)


def propagate(study: Study, output: str | None = None) -> Propagation:
    """The mean, standard deviation and quantiles of an output or an expression."""
    model = model_of(study)
    return Propagation(model, model.output_name(output))
