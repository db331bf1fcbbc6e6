"""The cases are what they claim to be."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from tests.benchmarks import physics, record
from tests.benchmarks.cases import CASES, relative_error
from tests.benchmarks.jobs import points


def named(family=None):
    return [pytest.param(case, id=name) for name, case in CASES.items() if family in (None, case.family)]


@pytest.mark.parametrize("case", named())
def test_a_source_is_finite_and_gives_the_same_alone_as_in_a_batch(case):
    if not case.available:
        pytest.skip(f"needs {case.needs}")
    X = np.vstack([points(8, case.dim), np.zeros(case.dim), np.ones(case.dim)])
    for source in (case.target, *case.cheap):
        y = source(X)
        assert y.shape == (10,) and np.isfinite(y).all() and y.std() > 0
        assert source(X[3:4]) == pytest.approx(y[3:4], rel=1e-9)


@pytest.mark.parametrize("case", named("regional"))
def test_regional_sources_are_each_wrong_somewhere_and_together_right_everywhere(case):
    X = points(1000, case.dim)
    truth, cheap = case.target(X), np.array([source(X) for source in case.cheap])
    nearest = cheap[np.abs(cheap - truth).argmin(axis=0), np.arange(len(X))]
    assert relative_error(nearest, truth) < min(relative_error(y, truth) for y in cheap) / 3


def test_a_fixed_design_is_nested_and_spends_the_budget():
    case = CASES["pond2"]
    (X, _), *cheap = case.design(seed=0)
    assert all(np.array_equal(Z[: len(X)], X) for Z, _ in cheap)
    assert len(X) + 0.02 * sum(len(Z) for Z, _ in cheap) == pytest.approx(case.budget)


def test_the_pendulum_agrees_with_an_adaptive_solver():
    exact = solve_ivp(
        lambda _, s: [s[1], -np.sin(s[0]) - 0.4 * s[1]], (0, 10), [2.6, 0], rtol=1e-9, atol=1e-11
    )
    assert physics.pendulum(np.ones((1, 3)))[0] == pytest.approx(exact.y[0, -1], abs=1e-5)


def test_the_slab_series_agrees_with_a_half_space_at_early_times():
    X = points(200, 3) * [1, 0.1, 1]
    assert physics.slab(X) == pytest.approx(physics.half_space(X), abs=1e-9)


@pytest.mark.parametrize("case", named())
def test_every_peer_is_recorded_with_what_it_was_given(case):
    assert not record.gaps(case, "active", seeds=1)
    assert set(record.peers_of(case, "active")) <= set(record.load()["given"])
