"""The tests that every plugin must pass. Extend a class in your own tests, and give it a `plugin` fixture:

    class TestMine(SurrogateContract):
        @pytest.fixture
        def plugin(self):
            return Mine()

The fixture may also return an installed plugin's name, or {"name": ..., option: ...}.
"""

from __future__ import annotations

import copy
import json
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from doe_engine.gp.kriging import Kriging
from doe_engine.gp.stationary import learn_stationary, stationary_process
from doe_engine.gp.threads import one_thread
from doe_engine.plugin.compose import conditioned
from doe_engine.plugin.derived import findings, moments
from doe_engine.plugin.hooks import Choice, CriterionPlugin, SurrogatePlugin
from doe_engine.plugin.protocols import TARGET, Array, Belief, Context, Data, Parameters, Posterior, Runs
from doe_engine.plugin.registry import Registry

DIM = 2
CHEAP = 1
PROBES = np.random.default_rng(1).random((40, DIM))


def _simulate(X: Array, source: int) -> Array:
    """A smooth output with a spread of about one, and a cheap source that is slightly off."""
    return np.sin(4 * X[:, 0]) + 2 * X[:, 1] ** 2 - 1 + 0.3 * source * np.cos(3 * X[:, 0] + X[:, 1])


def _runs(count: int, source: int = TARGET) -> Runs:
    """The first points of an evenly spread sequence, which differs by source."""
    X = (np.arange(1, count + 1)[:, None] * [0.7548777, 0.5698403] + 0.31 * source) % 1
    return Runs(X, _simulate(X, source))


class _Study:
    """A surrogate, with what it learns from 16 runs of the target and, if it takes them, 24 cheap ones."""

    def __init__(self, plugin: Choice | SurrogatePlugin) -> None:
        self.surrogate = Registry().surrogate(plugin)
        self.data = self.with_cheap(_runs(16), 24)
        self.parameters = self.learn(self.data)
        self.posterior = self.surrogate.fit(self.data, self.parameters)

    def with_cheap(self, target: Runs, count: int) -> Data:
        return [target, _runs(count, CHEAP)] if self.surrogate.multi_source else [target]

    def learn(self, data: Data, start: Parameters | None = None) -> Parameters:
        """As the engine stores it. The data are read-only, so that a surrogate that changes them fails."""
        for runs in data:
            runs.X.flags.writeable = runs.y.flags.writeable = False
        with one_thread():
            learnt = self.surrogate.learn(data, start, np.random.default_rng(0))
        stored: Parameters = json.loads(json.dumps(learnt, allow_nan=False))
        return stored

    def refit(self, target: Runs, cheap: int = 8) -> Posterior:
        data = self.with_cheap(target, cheap)
        return self.surrogate.fit(data, self.learn(data))


_studies: dict[str, _Study] = {}


def _study(plugin: Choice | SurrogatePlugin) -> _Study:
    key = f"{id(type(plugin))} {plugin!r}"
    if key not in _studies:
        _studies[key] = _Study(plugin)
    return _studies[key]


def _check_moments(posterior: Posterior, X: Array, source: int = TARGET) -> None:
    belief = posterior.at(X, source)
    table = np.array([belief.mean, belief.variance, belief.noise])
    assert table.shape == (3, len(X)), "The mean, variance and noise must have shape (m,)."
    assert np.isfinite(table).all(), "The mean, variance and noise must be finite."
    assert (belief.variance >= 0).all(), "The variance must not be negative."
    assert (belief.noise > 0).all(), "The noise must be positive."


class SurrogateContract:
    """What the engine relies on in a surrogate."""

    def test_moments_are_valid_at_runs_between_them_and_outside_the_cube(self, plugin: Any) -> None:
        study = _study(plugin)
        for source, runs in enumerate(study.data):
            for X in (runs.X, PROBES, PROBES[:1], 2 * PROBES - 0.5):
                _check_moments(study.posterior, X, source)

    def test_it_learns_a_smooth_function(self, plugin: Any) -> None:
        truth = _simulate(PROBES, TARGET)
        miss = _study(plugin).posterior.at(PROBES).mean - truth
        assert np.mean(miss**2) < truth.var() / 4, "The error must be under half the output's spread."

    def test_a_point_is_predicted_alike_in_any_company(self, plugin: Any) -> None:
        posterior = _study(plugin).posterior
        together = np.array(moments(posterior, PROBES))
        assert_allclose(moments(posterior, PROBES[3:4]), together[:, 3:4], rtol=1e-4, atol=1e-7)

    def test_the_joint_covariance_of_all_sources_is_valid(self, plugin: Any) -> None:
        study = _study(plugin)
        beliefs = [study.posterior.at(PROBES[source:], source) for source in range(len(study.data))]
        joint = np.block([[one.covariance(other) for other in beliefs] for one in beliefs])
        rounding = 1e-4 * joint.max() + 1e-8
        variance = np.concatenate([belief.variance for belief in beliefs])
        assert_allclose(
            joint.diagonal(), variance, atol=rounding, err_msg="Its diagonal must be the variance."
        )
        assert_allclose(joint, joint.T, atol=rounding, err_msg="It must be symmetric.")
        assert np.linalg.eigvalsh(joint)[0] > -10 * rounding, "It must be positive semi-definite."

    def test_leave_one_out_covers_each_target_run(self, plugin: Any) -> None:
        study = _study(plugin)
        residual, variance = study.posterior.leave_one_out()
        assert residual.shape == variance.shape == study.data[TARGET].y.shape, "Give one for each target run."
        assert np.isfinite([residual, variance]).all() and (variance > 0).all(), "They must be finite."

    def test_the_same_data_and_seed_give_the_same_model(self, plugin: Any) -> None:
        study = _study(plugin)
        assert study.learn(study.data) == study.parameters, "Draw random numbers only from `rng`."
        again = study.surrogate.fit(study.data, study.parameters)
        assert_array_equal(
            moments(again, PROBES), moments(study.posterior, PROBES), "`fit` must not be random."
        )

    def test_it_takes_in_more_runs_with_or_without_learning(self, plugin: Any) -> None:
        study = _study(plugin)
        start, data = copy.deepcopy(study.parameters), study.with_cheap(_runs(19), 27)
        for parameters in (start, study.learn(data, start)):
            posterior = study.surrogate.fit(data, parameters)
            _check_moments(posterior, PROBES)
            assert len(posterior.leave_one_out()[0]) == 19, "`fit` must use the data that it is given."
        assert start == study.parameters, "Earlier parameters must be left unchanged."

    def test_one_run_is_enough_and_a_cheap_source_may_have_none(self, plugin: Any) -> None:
        _check_moments(_study(plugin).refit(_runs(1), cheap=0), PROBES)

    def test_equal_results_give_a_constant(self, plugin: Any) -> None:
        posterior = _study(plugin).refit(Runs(_runs(6).X, np.full(6, 3.0)), cheap=0)
        _check_moments(posterior, PROBES)
        assert_allclose(posterior.at(PROBES).mean, 3, rtol=0.01)

    def test_repeated_runs_may_disagree(self, plugin: Any) -> None:
        X, y = _runs(7)
        _check_moments(_study(plugin).refit(Runs(np.vstack([X, X[:2]]), np.append(y, y[:2] + 0.2))), PROBES)

    def test_what_it_tells_of_itself_is_well_formed(self, plugin: Any) -> None:
        study = _study(plugin)
        told = findings(study.posterior)
        assert told.summary, "The summary must not be empty."
        assert len(told.contributions) in (0, len(study.data)), "Give one contribution for each source."
        for front in told.fronts:
            assert front.level(PROBES).shape == (len(PROBES),), "A front's level must have shape (m,)."
        if told.trust:
            shares = told.trust(PROBES)
            assert shares.shape == (len(PROBES), len(study.data)), "Trust must have shape (m, sources)."
            assert_allclose(abs(shares).sum(axis=1), 1, err_msg="The shares of trust must sum to one.")


@dataclass(frozen=True)
class _TwoSources:
    """One process over the inputs and a further coordinate, which is the source."""

    kriging: Kriging

    def at(self, X: Array, source: int = TARGET, /) -> Belief:
        return self.kriging.at(np.column_stack([X, np.full(len(X), source)]))

    def leave_one_out(self) -> tuple[Array, Array]:
        residual, variance = self.kriging.leave_one_out()
        of_target = self.kriging.X[:, -1] == TARGET
        return residual[of_target], variance[of_target]


@cache
def _setting() -> tuple[Posterior, Context]:
    target, cheap = _runs(6), _runs(4, CHEAP)
    X = np.column_stack([np.vstack([target.X, cheap.X]), [TARGET] * 6 + [CHEAP] * 4])
    y, rng = np.append(target.y, cheap.y), np.random.default_rng(0)
    process = stationary_process("matern52", DIM + 1)
    posterior = _TwoSources(Kriging(process, learn_stationary(process, X, y, rng).theta, X, y))
    nodes = rng.random((128, DIM))
    return posterior, Context(
        output="y", encode=float, runs=target, nodes=nodes, weights=np.full(128, 1 / 128), pending=nodes[:0]
    )


def _gains(plugin: Choice | CriterionPlugin, X: Array, source: int = TARGET) -> Array:
    return Registry().criterion(plugin).scorer(*_setting())(X, source)


class CriterionContract:
    """What the engine relies on in a criterion. The output is named "y", and lies between -2 and 2."""

    def test_gains_are_valid_for_every_source_also_at_the_runs(self, plugin: Any) -> None:
        for source in (TARGET, CHEAP):
            for X in (PROBES, PROBES[:1], _runs(4, source).X):
                gains = _gains(plugin, X, source)
                assert gains.shape == (len(X),), "The gains must have shape (m,)."
                assert np.isfinite(gains).all() and (gains >= 0).all(), (
                    "They must be finite and not negative."
                )

    def test_it_prefers_some_runs_to_others(self, plugin: Any) -> None:
        assert np.ptp(_gains(plugin, PROBES)) > 0, "Every run has the same gain."

    def test_a_point_is_scored_alike_every_time_and_in_any_company(self, plugin: Any) -> None:
        gains = _gains(plugin, PROBES)
        assert_allclose(_gains(plugin, PROBES[3:9]), gains[3:9], atol=1e-4 * gains.max())

    def test_a_pending_run_lowers_the_gain_at_its_place(self, plugin: Any) -> None:
        (posterior, context), gains = _setting(), _gains(plugin, PROBES)
        best = PROBES[[gains.argmax()]]
        knowing = conditioned(posterior, best, np.array([TARGET])), replace(context, pending=best)
        (after,) = Registry().criterion(plugin).scorer(*knowing)(best, TARGET)
        assert after < 0.9 * gains.max(), "A batch would spend all its runs on one place."

    def test_its_hints_are_points(self, plugin: Any) -> None:
        hints = Registry().criterion(plugin).hints(*_setting())
        assert hints.shape[1:] == (DIM,) and np.isfinite(hints).all(), (
            "Hints must be finite, of shape (k, d)."
        )

    def test_it_serves_the_only_output(self, plugin: Any) -> None:
        assert list(Registry().criterion(plugin).outputs(["y"])) == ["y"], "It must serve the output."
