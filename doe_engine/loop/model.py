"""The fitted model in the user's units."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from doe_engine.design.fitting import FittedOutput
from doe_engine.design.memory import ErrorEstimate, OutputState
from doe_engine.design.problem import Indices
from doe_engine.errors import DoeError, unknown
from doe_engine.gp.threads import one_thread
from doe_engine.loop.explanation import Explanation, Suspect, locate, suspect_rows
from doe_engine.loop.model_file import read_model, write_model
from doe_engine.loop.snapshot import Snapshot
from doe_engine.plugin import derived
from doe_engine.plugin.protocols import TARGET, Array, Posterior
from doe_engine.spec import limits
from doe_engine.spec.inputs import Continuous

BLOCK = 8192
"""Points that are put in the cube at a time."""


class Prediction(NamedTuple):
    """A predicted quantity and its standard deviation, in the user's units."""

    mean: Array
    std: Array


class LeaveOneOut(NamedTuple):
    """Each target run's result, and its prediction from the other runs. `std` includes a run's noise."""

    ids: Indices
    actual: Array
    mean: Array
    std: Array


class Model:
    """What a campaign had learnt at one moment. Each output is fitted when it is first used.

    X is an (m, inputs) array or named columns. With several learnt outputs, name one with `output`.
    """

    def __init__(self, snapshot: Snapshot, states: Mapping[str, OutputState] | None = None) -> None:
        self.settings = snapshot.settings
        self.space = snapshot.settings.space
        self.outputs = snapshot.settings.learnt
        self.sources = snapshot.settings.source_names
        self.history = snapshot.history
        """The runs behind the model, in the unit cube."""
        self._snapshot = snapshot
        self._states = states or {}
        self._fits: dict[str, FittedOutput] = {}

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, plugins: Iterable[object] = ()) -> Model:
        """Read what `save` wrote. The file holds only numbers and JSON."""
        return cls(*read_model(path, plugins))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, with every output that has a result."""
        states = {name: self._fit(name).state for name in self.outputs if len(self._target_runs(name))}
        if not states:
            raise DoeError("The target has no result yet, so there is no model to save.")
        write_model(path, self._snapshot, states)

    def output_name(self, output: str | None = None) -> str:
        """Check an output's name, which may be left out where only one is learnt."""
        if output is None and len(self.outputs) > 1:
            raise DoeError(f"Say which output with output=. Choose from: {', '.join(self.outputs)}.")
        if output is None or output in self.outputs:
            return output or self.outputs[0]
        if output in self.settings.outputs:
            raise DoeError(f"The output {output!r} is only recorded. Declare it with `learn: true`.")
        raise DoeError(unknown("output", output, self.outputs))

    def posterior(self, output: str | None = None) -> Posterior:
        """The posterior over the unit cube, which is that of the logarithm for a log-scale output."""
        return self._fit(output).posterior

    def error(self, output: str | None = None) -> float:
        """The estimated root-mean-square error over the domain, relative to the output's spread."""
        return self.accuracy(output).estimate

    def accuracy(self, output: str | None = None) -> ErrorEstimate:
        """The estimated error with its interval, and the numbers of fresh runs that it rests on."""
        return self._fit(output).error

    def predict(self, X: Any, output: str | None = None) -> Prediction:
        """The target's output, shape (m,). For a log-scale output, `mean` is the median."""
        return self._in_units(output, *self._moments(X, output))

    def quantile(self, X: Any, level: float, output: str | None = None) -> Array:
        """The value that the target's output stays below with probability `level`, shape (m,)."""
        if not 0 < level < 1:
            raise DoeError(f"The level must lie between 0 and 1, not {level!r}.")
        mean, variance = self._moments(X, output)
        return self.settings.outputs[self.output_name(output)].decode(mean + ndtri(level) * np.sqrt(variance))

    def probability(
        self, X: Any, output: str | None = None, *, above: float | None = None, below: float | None = None
    ) -> Array:
        """That the target's output lies above one threshold, below one, or between two. Shape (m,)."""
        if above is None and below is None:
            raise DoeError("Give a threshold with above=, below= or both.")
        encode = self.settings.outputs[self.output_name(output)].encode_one
        mean, variance = self._moments(X, output)
        std = np.sqrt(variance).clip(min=1e-150)
        over = 1.0 if above is None else ndtr((mean - encode(above)) / std)
        under = 1.0 if below is None else ndtr((encode(below) - mean) / std)
        # Taking the complement of the likelier event keeps the digits of a small probability.
        return np.asarray(np.minimum(over, under) - (1 - np.maximum(over, under))).clip(min=0)

    def sample(self, X: Any, count: int = 1, output: str | None = None, *, seed: int | None = None) -> Array:
        """Joint draws of the target's output, shape (count, m)."""
        cube, posterior = self.space.encode(self.space.values(X)), self.posterior(output)
        if len(cube) > limits.JOINT_POINTS or count < 1:
            raise DoeError(
                f"Give at least 1 draw at up to {limits.JOINT_POINTS:,} points, not {count} at {len(cube):,}."
            )
        with one_thread():
            draws = derived.sample(posterior, cube, count, np.random.default_rng(seed))
        return self.settings.outputs[self.output_name(output)].decode(draws)

    def gradient(self, X: Any, output: str | None = None) -> Prediction:
        """The derivatives of `predict`, shape (m, inputs), with NaN for choices and constants."""
        values, posterior = self.space.values(X), self.posterior(output)
        mean, variance = np.full((2, *values.shape), np.nan)
        for rows in _blocks(len(values)):
            with one_thread():
                slopes, covariance = derived.gradient(posterior, self.space.encode(values[rows]))
            for position, (name, kind) in enumerate(self.space.inputs.items()):
                if isinstance(kind, Continuous):
                    column, factor = self.space.slices[name].start, kind.slope(values[rows, position])
                    mean[rows, position] = slopes[:, column] * factor
                    variance[rows, position] = covariance[:, column, column].clip(min=0) * factor**2
        if self._is_log(output):
            # ∇ exp Z = exp Z ∇Z, whose two factors are taken as independent, to first order.
            level, spread = (moment[:, None] for moment in self._moments(X, output))
            return Prediction(np.exp(level) * mean, np.exp(level) * np.sqrt(variance + mean**2 * spread))
        return Prediction(mean, np.sqrt(variance))

    def leave_one_out(self, output: str | None = None) -> LeaveOneOut:
        """How well each target run is predicted by the others."""
        name = self.output_name(output)
        runs = self._target_runs(name)
        results = self.history.Y[runs, self.outputs.index(name)]
        with one_thread():
            residuals, variance = self.posterior(name).leave_one_out()
        actual = self.settings.outputs[name].decode(results)
        return LeaveOneOut(
            self.history.ids[runs], actual, *self._in_units(name, results - residuals, variance)
        )

    def trust(self, X: Any, output: str | None = None) -> dict[str, Array]:
        """Each source's share in the prediction at X. The target's is what no cheap source explains."""
        values, trust = self.space.values(X), derived.findings(self.posterior(output)).trust
        shares = np.zeros((len(values), len(self.sources)))
        if trust is None:
            shares[:, TARGET] = 1
        else:
            for rows in _blocks(len(values)):
                with one_thread():
                    shares[rows] = trust(self.space.encode(values[rows]))
        return dict(zip(self.sources, shares.T, strict=True))

    def explain(self, output: str | None = None) -> Explanation:
        """The model and its error, where its fronts lie, and what each source gave."""
        with one_thread():
            findings = derived.findings(self.posterior(output))
            places = [locate(front, self.space) for front in findings.fronts]
        shares = dict(zip(self.sources, findings.contributions or (1.0,), strict=False))
        return Explanation(
            output=self.output_name(output),
            summary=findings.summary,
            error=self.error(output),
            fronts=tuple(place for place in places if place),
            contributions={source: float(shares.get(source, 0)) for source in self.sources},
            suspects=self.suspects(output),
        )

    def suspects(self, output: str | None = None) -> tuple[Suspect, ...]:
        """The runs that the others contradict most, as a mistyped result or a solver's glitch would be."""
        fitted, check = self._fit(output), self.leave_one_out(output)
        with one_thread():
            rows = suspect_rows(fitted.data[TARGET].y, *fitted.posterior.leave_one_out())
        return tuple(
            Suspect(int(check.ids[row]), float(check.actual[row]), float(check.mean[row])) for row in rows
        )

    def _fit(self, output: str | None) -> FittedOutput:
        name = self.output_name(output)
        if name not in self._fits:
            planner, index = self._snapshot.planner, self.outputs.index(name)
            self._fits[name] = (
                planner.restore(self.history, self._states[name], index)
                if name in self._states
                else planner.model(self.history, self._snapshot.memory, index)
            )
        return self._fits[name]

    def _target_runs(self, name: str) -> Indices:
        results = self.history.Y[:, self.outputs.index(name)]
        return np.flatnonzero((self.history.sources == TARGET) & np.isfinite(results))

    def _is_log(self, output: str | None) -> bool:
        return self.settings.outputs[self.output_name(output)].scale == "log"

    def _moments(self, X: Any, output: str | None) -> tuple[Array, Array]:
        """The mean and variance on the scale on which the output is learnt."""
        values, posterior = self.space.values(X), self.posterior(output)
        mean, variance = np.empty((2, len(values)))
        with one_thread():
            for rows in _blocks(len(values)):
                mean[rows], variance[rows] = derived.predict(posterior, self.space.encode(values[rows]))
        return mean, variance

    def _in_units(self, output: str | None, mean: Array, variance: Array) -> Prediction:
        if not self._is_log(output):
            return Prediction(mean, np.sqrt(variance))
        # The log-normal mean exp(m + v/2) soars where runs are few, so the median exp(m) is given,
        # with the root of E (exp Z - exp m)² = exp(2m) (exp(2v) - 2 exp(v/2) + 1).
        with np.errstate(over="ignore"):
            spread = np.sqrt(np.expm1(2 * variance) - 2 * np.expm1(np.minimum(variance / 2, 700)))
            return Prediction(np.exp(mean), np.exp(mean) * spread)


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, count, BLOCK)]
