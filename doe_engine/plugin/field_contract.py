"""The tests that every model of curves and fields must pass. Use them as those of `contract`."""

from __future__ import annotations

import copy
import json
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from doe_engine.gp.threads import one_thread
from doe_engine.plugin.fields import FieldData, FieldRuns
from doe_engine.plugin.hooks import Choice, FieldPlugin
from doe_engine.plugin.protocols import Array, Parameters
from doe_engine.plugin.quantity import Quantity
from doe_engine.plugin.registry import Registry

AXIS = np.linspace(0, 2, 16)
PROBES = np.random.default_rng(1).random((30, 2))


def _simulate(X: Array) -> Array:
    """A wave that one input delays and the other raises."""
    return np.asarray((1 + X[:, 1:]) * np.sin(2 * AXIS - 2 * X[:, :1]) + AXIS)


def _runs(count: int) -> FieldRuns:
    X = np.arange(1, count + 1)[:, None] * [0.7548777, 0.5698403] % 1
    return FieldRuns(X, _simulate(X))


class _Study:
    """A plugin, with what it learns from 12 runs."""

    def __init__(self, plugin: Choice | FieldPlugin) -> None:
        registry = Registry()
        self.plugin = registry.field(plugin)
        self.data = FieldData([_runs(12)], AXIS.shape, (AXIS,), registry.surrogate("stationary"))
        self.parameters = self.learn(_runs(12))
        self.quantity = self.fit(_runs(12), self.parameters)

    def learn(self, runs: FieldRuns, start: Parameters | None = None) -> Parameters:
        """As the engine stores it. The runs are read-only, so that a plugin that changes them fails."""
        runs.X.flags.writeable = runs.Y.flags.writeable = False
        with one_thread():
            data = replace(self.data, runs=[runs], focus=(3, 4))
            learnt = self.plugin.learn(data, start, np.random.default_rng(0))
        stored: Parameters = json.loads(json.dumps(learnt, allow_nan=False))
        return stored

    def fit(self, runs: FieldRuns, parameters: Parameters | None = None) -> Quantity:
        with one_thread():
            field = self.plugin.fit(replace(self.data, runs=[runs]), parameters or self.learn(runs))
        return Quantity(field, field.latents, runs, np.arange(len(runs.X)), len(AXIS))


_studies: dict[str, _Study] = {}


def _study(plugin: Choice | FieldPlugin) -> _Study:
    key = f"{id(type(plugin))} {plugin!r}"
    if key not in _studies:
        _studies[key] = _Study(plugin)
    return _studies[key]


def _checked_mean(quantity: Quantity, X: Array) -> Array:
    mean, variance = quantity.moments(X)
    assert np.isfinite([mean, variance]).all(), "The mean and variance must be finite."
    assert (variance >= 0).all() and variance.any(), "The variance must not be negative, nor always zero."
    return mean


class FieldContract:
    """What the engine relies on in a model of curves and fields. It is tried on a curve of 16 values."""

    def test_moments_are_valid_at_runs_between_them_and_outside_the_cube(self, plugin: Any) -> None:
        for X in (_runs(12).X, PROBES, PROBES[:1], 2 * PROBES - 0.5):
            _checked_mean(_study(plugin).quantity, X)

    def test_it_learns_a_smooth_curve(self, plugin: Any) -> None:
        truth = _simulate(PROBES)
        miss = _checked_mean(_study(plugin).quantity, PROBES) - truth
        assert np.mean(miss**2) < truth.var(axis=0).mean() / 4, "The error must be under half the spread."

    def test_a_value_is_predicted_alike_in_any_company(self, plugin: Any) -> None:
        quantity, entries = _study(plugin).quantity, np.array([9, 3, 4, 0])
        together = np.array(quantity.moments(PROBES))
        assert_allclose(
            quantity.moments(PROBES[3:4], entries), together[:, 3:4, entries], rtol=1e-4, atol=1e-7
        )

    def test_its_draws_have_its_moments(self, plugin: Any) -> None:
        quantity, X = _study(plugin).quantity, PROBES[:5]
        mean, variance = quantity.moments(X, noise=False)
        draws = quantity.sample(X, 1000, np.random.default_rng(0))
        assert np.square(draws.mean(axis=0) - mean).sum() < 0.05 * variance.sum(), "The means must agree."
        assert_allclose(
            draws.var(axis=0).sum(), variance.sum(), rtol=0.3, err_msg="The variances must agree."
        )

    def test_leave_one_out_covers_each_target_run(self, plugin: Any) -> None:
        residuals, variances = _study(plugin).quantity.field.leave_one_out()
        assert residuals.shape == variances.shape == (12, len(AXIS)), "Give one for each run and entry."
        assert np.isfinite([residuals, variances]).all() and residuals.any(), (
            "They must be finite, and not zero."
        )

    def test_the_same_data_and_seed_give_the_same_model(self, plugin: Any) -> None:
        study = _study(plugin)
        assert study.learn(_runs(12)) == study.parameters, "Draw random numbers only from `rng`."
        again = study.fit(_runs(12), study.parameters)
        assert_array_equal(again.moments(PROBES), study.quantity.moments(PROBES), "`fit` must not be random.")

    def test_it_takes_in_more_runs_with_or_without_learning(self, plugin: Any) -> None:
        study = _study(plugin)
        start = copy.deepcopy(study.parameters)
        for parameters in (start, study.learn(_runs(15), start)):
            quantity = study.fit(_runs(15), parameters)
            _checked_mean(quantity, PROBES)
            assert len(quantity.field.leave_one_out()[0]) == 15, "`fit` must use the data that it is given."
        assert start == study.parameters, "Earlier parameters must be left unchanged."

    def test_one_or_two_runs_are_enough(self, plugin: Any) -> None:
        for count in (1, 2):
            _checked_mean(_study(plugin).fit(_runs(count)), PROBES)

    def test_equal_results_give_a_constant(self, plugin: Any) -> None:
        quantity = _study(plugin).fit(FieldRuns(_runs(9).X, np.full((9, len(AXIS)), 3.0)))
        assert_allclose(_checked_mean(quantity, PROBES), 3, rtol=0.01)

    def test_curves_may_end_early(self, plugin: Any) -> None:
        X, Y = _runs(12)
        Y[::3, 10:] = Y[:, -1] = np.nan
        mean, truth = _study(plugin).fit(FieldRuns(X, Y)).moments(PROBES)[0], _simulate(PROBES)[:, :-1]
        assert np.isnan(mean[:, -1]).all(), "An entry that no run gave must be predicted as NaN."
        assert np.mean((mean[:, :-1] - truth) ** 2) < truth.var(axis=0).mean() / 4, "The rest must be learnt."
