"""Learning a campaign's outputs, as pure functions of its runs and its memory."""

from __future__ import annotations

import json
import zlib
from functools import partial

import numpy as np

from doe_engine.design.calibration import settle
from doe_engine.design.fitting import FittedOutput, results
from doe_engine.design.memory import Memory, OutputState
from doe_engine.design.problem import History, Problem
from doe_engine.errors import DoeError
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.protocols import TARGET, Data, Parameters, Posterior

_GROWTH = 1 / 12  # Of the target's results. Fewer new ones move the parameters by far less than their doubt.
_CHEAP_GROWTH = 1 / 5  # A cheap source has many more, and each matters less.
_SURPRISE = 3.0  # A result that misses its forecast by so many deviations is learnt from four times sooner.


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
    patience = learnt * _GROWTH / (4 if surprised else 1)
    return new > patience or any(abs(now - old) > old * _CHEAP_GROWTH for old, now in cheap)


def _key(data: Data, parameters: Parameters | None) -> object:
    return parameters, [
        column.tobytes() for runs in data for column in (*runs, runs.noise) if column is not None
    ]


class Learner:
    """Learns and fits each output. What it keeps only saves time, and never changes a result."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._learnt: dict[int, tuple[object, Parameters]] = {}
        self._latest: tuple[object, Posterior] | None = None

    def fit(self, history: History, memory: Memory, output: int, *, thrifty: bool = False) -> FittedOutput:
        """Learn from every result, or if `thrifty`, only once enough of them are new."""
        problem = self._problem
        name, data = problem.outputs[output].name, results(problem, history, output)
        counts = [len(runs.y) for runs in data]
        if not counts[TARGET]:
            raise DoeError(f"The target has no result for {name!r} yet. Tell or add at least one run of it.")
        state = settle(memory.outputs.get(name, OutputState()), history, history.Y[:, output])
        if is_due(state, counts) if thrifty else state.counts != counts:
            key = _key(data, state.parameters)
            learnt = self._learnt.get(output)
            if not learnt or learnt[0] != key:
                with one_thread():
                    rng = stream(problem.seed, sum(counts), "learn")
                    parameters = problem.surrogate.learn(data, state.parameters, rng)
                learnt = self._learnt[output] = key, self._as_stored(parameters)
            state = state.but(parameters=learnt[1], counts=counts)
        return self.restore(history, state, output)

    def restore(self, history: History, state: OutputState, output: int) -> FittedOutput:
        """The model at a stored state, with no learning."""
        rng = partial(stream, self._problem.seed, len(history.ids))
        return FittedOutput(self._problem, history, output, state, self._posterior, rng)

    def _posterior(self, data: Data, parameters: Parameters) -> Posterior:
        """Asks and predictions often follow each other with no new result between them."""
        key, latest = _key(data, parameters), self._latest
        if not latest or latest[0] != key:
            with one_thread():
                latest = self._latest = key, self._problem.surrogate.fit(data, parameters)
        return latest[1]

    def _as_stored(self, parameters: Parameters) -> Parameters:
        """Through JSON and back, so that a surrogate sees the same data whether or not it was reopened."""
        try:
            stored: Parameters = json.loads(json.dumps(parameters, allow_nan=False))
        except (TypeError, ValueError) as error:
            name = self._problem.surrogate.name
            raise DoeError(f"The surrogate {name!r} must learn finite JSON data: {error}.") from None
        return stored
