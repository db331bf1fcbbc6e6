"""Learning a campaign's outputs, as pure functions of its runs and its memory."""

from __future__ import annotations

import hashlib
import json
import zlib
from dataclasses import replace
from functools import partial

import numpy as np

from doe_engine.design.calibration import settle
from doe_engine.design.fitting import FittedOutput
from doe_engine.design.focus import focus
from doe_engine.design.memory import Memory, OutputState
from doe_engine.design.problem import History, Output, Problem
from doe_engine.design.results import Results
from doe_engine.errors import DoeError
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.fields import FieldPosterior
from doe_engine.plugin.hooks import Plugin
from doe_engine.plugin.protocols import TARGET, Parameters
from doe_engine.plugin.quantity import Number

_GROWTH = 1 / 12  # Of the target's results. Fewer new ones move the parameters by far less than their doubt.
_CHEAP_GROWTH = 1 / 5  # A cheap source has many more, and each matters less.
_SURPRISE = 3.0  # A result that misses its forecast by so many deviations is learnt from sooner,
_HASTE = 4  # by this factor, since it may show a front that the model lacks.


def stream(seed: int, step: int, purpose: str) -> np.random.Generator:
    """Random numbers that depend on nothing that happened in this process."""
    return np.random.default_rng([seed, step, zlib.crc32(purpose.encode())])


def is_due(state: OutputState, counts: list[int]) -> bool:
    """Whether the results have grown enough to learn again. Until then they are only conditioned on."""
    if len(state.counts) != len(counts):
        return True
    (learnt, now), *cheap = zip(state.counts, counts, strict=True)
    new = abs(now - learnt)
    surprised = any(
        miss.squared > _SURPRISE**2 * (miss.variance + miss.noise) for miss in state.misses[-new:]
    )
    patience = learnt * _GROWTH / (_HASTE if surprised else 1)
    return new > patience or any(abs(now - old) > old * _CHEAP_GROWTH for old, now in cheap)


def _key(results: Results, parameters: Parameters | None) -> object:
    if results.output.shape:
        data = results.field_data
        return parameters, [(X.tobytes(), zlib.crc32(np.ascontiguousarray(Y).data)) for X, Y in data.runs]
    columns = (column for runs in results.data for column in (*runs, runs.noise, runs.gradients))
    return parameters, [column.tobytes() for column in columns if column is not None]


class Learner:
    """Learns and fits each measured output. What it keeps only saves time, and never changes a result."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.learnt: dict[str, tuple[str, Parameters]] = {}
        """By output, a digest of what it last learnt from, and what it learnt. Another process can use it."""
        self._latest: tuple[object, FieldPosterior] | None = None

    def learn(self, results: Results, state: OutputState) -> OutputState:
        """The state once it has learnt from all these results."""
        output, text = results.output, json.dumps(_key(results, state.parameters), default=bytes.hex)
        key, learnt = hashlib.sha256(text.encode()).hexdigest(), self.learnt.get(output.name)
        if not learnt or learnt[0] != key:
            rng, plugin = stream(self.problem.seed, sum(results.counts), "learn"), self.problem.surrogate
            with one_thread():
                if output.model:
                    data = replace(results.field_data, focus=focus(results, rng))
                    parameters = output.model.learn(data, state.parameters, rng)
                else:
                    parameters = plugin.learn(results.data, state.parameters, rng)
            learnt = self.learnt[output.name] = key, _as_stored(parameters, output.model or plugin)
        return state.but(parameters=learnt[1], counts=results.counts)

    def fit(self, results: Results, state: OutputState) -> FieldPosterior:
        """Asks and predictions often follow each other with no new result between them."""
        assert state.parameters is not None
        model, latest = results.output.model, self._latest
        key = results.output.name, _key(results, state.parameters)
        if not latest or latest[0] != key:
            with one_thread():
                if model:
                    field = model.fit(results.field_data, state.parameters)
                else:
                    field = Number(self.problem.surrogate.fit(results.data, state.parameters))
            latest = self._latest = key, field
        return latest[1]


class Fits:
    """The model of any output or expression at one moment. Each is made once, when it is first wanted.

    They learn from every result, or if `thrifty`, only once enough of them are new.
    """

    def __init__(self, learner: Learner, history: History, memory: Memory, *, thrifty: bool) -> None:
        self._learner, self._history, self._memory, self._thrifty = learner, history, memory, thrifty
        self._results: dict[str, Results] = {}
        self.made: dict[str, FittedOutput] = {}

    def results(self, name: str) -> Results:
        if name not in self._results:
            self._results[name] = self._results_of(self._learner.problem.output(name))
        return self._results[name]

    def __getitem__(self, name: str) -> FittedOutput:
        if name not in self.made:
            results, learner = self.results(name), self._learner
            counts = results.counts
            state = settle(self._memory.outputs.get(name, OutputState()), self._history, results.values)
            if not results.output.formula:
                if not counts[TARGET]:
                    raise DoeError(
                        f"The target has no result for {name!r} yet. Tell or add at least one run of it."
                    )
                if is_due(state, counts) if self._thrifty else state.counts != counts:
                    state = learner.learn(results, state)
            self.made[name] = self._fitted(results, state)
        return self.made[name]

    def of(self, formula: Output) -> FittedOutput:
        """For a formula that has no name, and so is not remembered."""
        return self._fitted(self._results_of(formula), OutputState())

    def _results_of(self, output: Output) -> Results:
        parts = [self.results(part) for part in output.parts]
        return Results(self._learner.problem, self._history, output, parts)

    def _fitted(self, results: Results, state: OutputState) -> FittedOutput:
        rng = partial(stream, self._learner.problem.seed, len(self._history.ids))
        parts = [self[part] for part in results.output.parts]
        return FittedOutput(results, state, self._learner.fit, parts, rng)


def _as_stored(parameters: Parameters, plugin: Plugin) -> Parameters:
    """Through JSON and back, so that a plugin sees the same data whether or not it was reopened."""
    try:
        stored: Parameters = json.loads(json.dumps(parameters, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise DoeError(f"The surrogate {plugin.name!r} must learn finite JSON data: {error}.") from None
    return stored
