"""The fitted model in the user's units."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from doe_engine.design.fitting import FittedOutput
from doe_engine.design.goals import Answer
from doe_engine.design.memory import ErrorEstimate
from doe_engine.design.problem import Indices
from doe_engine.design.results import Results
from doe_engine.design.stopping import borne_out
from doe_engine.errors import DoeError
from doe_engine.export.files import Difference, exported, is_export
from doe_engine.gp.threads import one_thread
from doe_engine.loop.explanation import Explanation, Suspect, locate, suspect_rows
from doe_engine.loop.goals import planned_goal
from doe_engine.loop.model_file import read_model, write_model, write_whole
from doe_engine.loop.prediction import Prediction
from doe_engine.loop.quantities import axes_of, declaration
from doe_engine.loop.snapshot import Snapshot
from doe_engine.plugin import derived, tails
from doe_engine.plugin.protocols import TARGET, Array, Posterior
from doe_engine.plugin.quantity import Number, Quantity
from doe_engine.spec import limits
from doe_engine.spec.axes import Axes
from doe_engine.spec.goals import Goal
from doe_engine.spec.outputs import Output

BLOCK = 8192
"""Points that are put in the cube at a time."""


class LeaveOneOut(NamedTuple):
    """Each target run's result, and its prediction from the other runs. `std` includes a run's noise."""

    ids: Indices
    actual: Array
    mean: Array
    std: Array


class Model:
    """What a campaign had learnt at one moment. Each output is fitted when it is first used.

    X is an (m, inputs) array or named columns. With several predicted outputs, name one with `output`, which
    may also be any expression of the inputs and outputs. Results gain the dimensions of the output's axes.
    """

    def __init__(self, snapshot: Snapshot, *, saved: bool = False) -> None:
        self.settings = snapshot.settings
        self.space = snapshot.settings.space
        self.outputs = snapshot.settings.predicted
        self.sources = snapshot.settings.source_names
        self.history = snapshot.history
        """The runs behind the model, in the unit cube."""
        self._snapshot = snapshot
        self._fits = snapshot.planner.models(snapshot.history, snapshot.memory, saved=saved)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, plugins: Iterable[object] = ()) -> Model:
        """Read what `save` wrote. The file holds only numbers and JSON."""
        return cls(read_model(path, plugins), saved=True)

    def save(
        self, path: str | os.PathLike[str], outputs: Sequence[str] | None = None
    ) -> dict[str, Difference]:
        """Write the model to one file, with every output that has a result.

        A path that ends in .onnx or .c gets an export of `outputs`, which needs no Python, and each one's
        difference from the model is returned. Any other gets the model itself, which `load` reads.
        """
        known = [name for name in self.outputs if self._fits.results(name).counts[TARGET]]
        if not known:
            raise DoeError("The target has no result yet, so there is no model to save.")
        if is_export(path):
            content, differences = exported(self, path, known, outputs)
            write_whole(path, lambda file: file.write(content))
            return differences
        if outputs is not None:
            raise DoeError("A saved model holds every output. Only an export to .onnx or .c can hold some.")
        states = self._snapshot.memory.outputs | {name: self._fit(name).state for name in known}
        write_model(path, self._snapshot, states)
        return {}

    def output_name(self, output: str | None = None) -> str:
        """Check an output's name or an expression. It may be left out where only one output is predicted."""
        if output is None and len(self.outputs) > 1:
            raise DoeError(f"Say which output with output=. Choose from: {', '.join(self.outputs)}.")
        return self.outputs[0] if output is None else self._fits.results(output).output.name

    def axes(self, output: str | None = None) -> Axes:
        """By name. One number has none."""
        return axes_of(self.settings, self.output_name(output))

    def results(self, output: str | None = None) -> Array:
        """What each run of `history` gave, in the user's units: shape (n, *axes), with NaN for none."""
        values = self._results(output).values
        values = np.pad(values, ((0, len(self.history.ids) - len(values)), (0, 0)), constant_values=np.nan)
        return self._declared(output).decode(self._shaped(output, values))

    def quantity(self, output: str | None = None) -> Quantity:
        """Its moments and joint draws over the unit cube. They are the logarithm's for a log-scale output."""
        return self._fit(output).quantity

    def cautious(self, output: str | None = None) -> Quantity:
        """The same for an answer, with its uncertainty at the upper end of what runs have shown."""
        fitted = self._fit(output)
        return fitted.quantity.widened(borne_out(fitted) / fitted.scale.estimate)

    def posterior(self, output: str | None = None) -> Posterior:
        """The same as one normal number at each point. That of a curve is pooled over its entries."""
        return self._fit(output).posterior

    def error(self, output: str | None = None) -> float:
        """The estimated root-mean-square error over the domain, relative to the output's spread."""
        return self.accuracy(output).estimate

    def accuracy(self, output: str | None = None) -> ErrorEstimate:
        """The estimated error with its interval, and the numbers of fresh runs that it rests on."""
        return self._fit(output).error

    def spread(self, output: str | None = None) -> float:
        """The standard deviation over the domain that `error` is relative to, on the learnt scale."""
        return self._fit(output).survey.spread

    def predict(self, X: Any, output: str | None = None) -> Prediction:
        """The target's output, shape (m, *axes). For a log-scale output, `mean` is the median."""
        values, quantity = self.space.values(X), self.quantity(output)

        def mean() -> Array:
            found = np.empty((len(values), 1))
            with one_thread():
                for rows in _blocks(len(values)):
                    found[rows, 0] = derived.means(quantity.posterior, self.space.encode(values[rows]))
            return self._declared(output).decode(self._shaped(output, found))

        return Prediction(
            lambda: self._in_units(output, *self._moments(values, output)),
            mean if isinstance(quantity.field, Number) else None,
        )

    def quantile(self, X: Any, level: float, output: str | None = None) -> Array:
        """The value that the target's output stays below with probability `level`, shape (m, *axes)."""
        if not 0 < level < 1:
            raise DoeError(f"The level must lie between 0 and 1, not {level!r}.")
        if self._results(output).output.formula:
            return self._declared(output).decode(self._of_draws(X, output, partial(tails.quantile, level)))
        mean, variance = self._moments(self.space.values(X), output)
        return self._declared(output).decode(mean + ndtri(level) * np.sqrt(variance))

    def probability(
        self, X: Any, output: str | None = None, *, above: float | None = None, below: float | None = None
    ) -> Array:
        """That the target's output lies above one threshold, below one, or between two. Shape (m, *axes)."""
        if above is None and below is None:
            raise DoeError("Give a threshold with above=, below= or both.")
        over = 1.0 if above is None else ndtr(-self._normal_score(X, output, above))
        under = 1.0 if below is None else ndtr(self._normal_score(X, output, below))
        # Taking the complement of the likelier event keeps the digits of a small probability.
        return np.asarray(np.minimum(over, under) - (1 - np.maximum(over, under))).clip(min=0)

    def chance(self, X: Any, output: str | None = None) -> Array:
        """The probability that a run of the target gives the output, and does not fail. Shape (m,)."""
        with one_thread():
            return self._fit(output).chances[TARGET](self._cube(X))

    def sample(self, X: Any, count: int = 1, output: str | None = None, *, seed: int | None = None) -> Array:
        """Joint draws of the target's output, shape (count, m, *axes)."""
        cube, quantity = self._cube(X), self.quantity(output)
        if len(cube) > limits.JOINT_POINTS or count < 1:
            raise DoeError(
                f"Give at least 1 draw at up to {limits.JOINT_POINTS:,} points, not {count} at {len(cube):,}."
            )
        with one_thread():
            draws = quantity.sample(cube, count, np.random.default_rng(seed))
        return self._declared(output).decode(self._shaped(output, draws))

    def gradient(self, X: Any, output: str | None = None) -> Prediction:
        """The derivatives of `predict`, (m, inputs), with NaN for choices, constants and absent inputs."""
        values, posterior = self.space.values(X), self.posterior(self.number_name(output))
        mean, variance = np.full((2, *values.shape), np.nan)
        for rows in _blocks(len(values)):
            with one_thread():
                slopes, covariance = derived.gradient(posterior, self.space.encode(values[rows]))
            for position, (name, kind) in enumerate(self.space.inputs.items()):
                if kind.width:
                    own, given = self.space.slices[name], values[rows, position]
                    tangent = np.where(np.isnan(given)[:, None], np.nan, kind.tangent(given))
                    mean[rows, position] = np.sum(slopes[:, own] * tangent, axis=1)
                    variance[rows, position] = np.einsum(
                        "mi,mij,mj->m", tangent, covariance[:, own, own], tangent
                    ).clip(min=0)
        if self._is_log(output):
            # ∇ exp Z = exp Z ∇Z, whose two factors are taken as independent, to first order.
            level, spread = (moment[:, None] for moment in self._moments(values, output))
            return Prediction.of(np.exp(level) * mean, np.exp(level) * np.sqrt(variance + mean**2 * spread))
        return Prediction.of(mean, np.sqrt(variance))

    def leave_one_out(self, output: str | None = None) -> LeaveOneOut:
        """How well each target run is predicted by the others."""
        quantity = self.quantity(output)
        with one_thread():
            residuals, variance = quantity.field.leave_one_out()
        results, residuals, variance = (
            self._shaped(output, a) for a in (quantity.runs.Y, residuals, variance)
        )
        actual = self._declared(output).decode(results)
        return LeaveOneOut(quantity.ids, actual, *self._in_units(output, results - residuals, variance))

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
            contradicted=tuple(
                name for name in self.space.varying if self.space.slices[name].start in findings.contradicted
            ),
        )

    def suspects(self, output: str | None = None) -> tuple[Suspect, ...]:
        """The runs that the others contradict most, as a mistyped result or a solver's glitch would be."""
        if self.axes(output) or self._results(output).output.formula:
            return ()
        quantity, check = self.quantity(output), self.leave_one_out(output)
        with one_thread():
            rows = suspect_rows(quantity.runs.Y[:, 0], *quantity.posterior.leave_one_out())
        return tuple(
            Suspect(int(check.ids[row]), float(check.actual[row]), float(check.mean[row])) for row in rows
        )

    def answer(self, goal: Goal) -> Answer:
        """In the unit cube, to the campaign's goal or another. `doe_engine.analysis` gives it in units."""
        planned = planned_goal(self.settings, goal)
        assert planned, "Learning has no answer but the model."
        return self._snapshot.planner.answer(planned, self._fits)

    def number_name(self, output: str | None = None) -> str:
        """Like `output_name`, where only an output with no axes will do."""
        name = self.output_name(output)
        if axes := self.axes(name):
            first = ", ".join(f"{axis}={axes[axis].labels.item(0)!r}" for axis in axes)
            raise DoeError(
                f"This needs one number, and {name!r} has axes. Give max({name}) or at({name}, {first})."
            )
        return name

    def _fit(self, output: str | None) -> FittedOutput:
        return self._fits[self.output_name(output)]

    def _results(self, output: str | None) -> Results:
        return self._fits.results(self.output_name(output))

    def _declared(self, output: str | None) -> Output:
        return declaration(self.settings, self.output_name(output))

    def _is_log(self, output: str | None) -> bool:
        return self._declared(output).scale == "log"

    def _cube(self, X: Any) -> Array:
        return self.space.encode(self.space.values(X))

    def _shaped(self, output: str | None, values: Array) -> Array:
        return values.reshape(values.shape[:-1] + self._results(output).output.shape)

    def _moments(self, values: Array, output: str | None) -> tuple[Array, Array]:
        """The mean and variance on the scale on which the output is learnt."""
        quantity = self.quantity(output)
        mean, variance = np.empty((2, len(values), quantity.size))
        with one_thread():
            for rows in _blocks(len(values)):
                mean[rows], variance[rows] = quantity.moments(self.space.encode(values[rows]))
        return self._shaped(output, mean), self._shaped(output, variance)

    def _of_draws(self, X: Any, output: str | None, statistic: Callable[[Array], Array]) -> Array:
        """A formula may be far from normal, as a ratio or a maximum is."""
        cube, quantity = self._cube(X), self.quantity(output)
        found = np.empty((len(cube), quantity.size))
        with one_thread():
            for rows, draws in quantity.marginal_draws(cube, tails.PAIRS):
                found[rows] = statistic(draws)
        return self._shaped(output, found)

    def _normal_score(self, X: Any, output: str | None, threshold: float) -> Array:
        """z such that a run stays below the threshold with probability Φ(z)."""
        encoded = self._declared(output).encode_one(threshold)
        if self._results(output).output.formula:
            return self._of_draws(X, output, partial(tails.normal_score, encoded))
        mean, variance = self._moments(self.space.values(X), output)
        return np.asarray((encoded - mean) / np.sqrt(variance).clip(min=1e-150))

    def _in_units(self, output: str | None, mean: Array, variance: Array) -> tuple[Array, Array]:
        if not self._is_log(output):
            return mean, np.sqrt(variance)
        # The log-normal mean exp(m + v/2) soars where runs are few, so the median exp(m) is given,
        # with the root of E (exp Z - exp m)² = exp(2m) (exp(2v) - 2 exp(v/2) + 1).
        with np.errstate(over="ignore"):
            spread = np.sqrt(np.expm1(2 * variance) - 2 * np.expm1(np.minimum(variance / 2, 700)))
            return np.exp(mean), np.exp(mean) * spread


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, count, BLOCK)]
