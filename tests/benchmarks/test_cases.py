"""The cases are what they claim to be."""

import numpy as np
import pytest

from tests.benchmarks import record
from tests.benchmarks.cases import CASES, REAL, SEALED, Case, relative_error
from tests.benchmarks.jobs import points

# PYPOWER and GillesPy2 warn of their own code at every run.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")


def named(*families):
    return [
        pytest.param(
            case, id=name, marks=pytest.mark.skipif(not case.available, reason=f"needs {case.needs}")
        )
        for name, case in CASES.items()
        if case.family in families or not families
    ]


@pytest.mark.parametrize("case", named())
def test_a_source_is_finite_and_gives_the_same_alone_as_in_a_batch(case):
    X = np.vstack([points(4, case.dim), np.zeros(case.dim), np.ones(case.dim)])
    shape = [axis if isinstance(axis, int) else len(axis) for axis in case.axes.values()]
    for source in (case.mean or case.target, *case.cheap):
        y = source(X)
        assert y.shape == (6, *shape) and np.isfinite(y).all() and y.std(axis=0).max() > 0
        assert source(X[3:4]) == pytest.approx(y[3:4], rel=1e-9)


@pytest.mark.parametrize("case", named("noisy"))
def test_a_noisy_simulator_scatters_about_its_mean_and_follows_its_seed(case):
    X = points(400, case.dim)
    y = case.run(X, np.random.default_rng(0))
    miss = y - case.mean(X)
    assert 0 < abs(miss.mean()) < 3 * miss.std() / np.sqrt(len(X))
    assert case.run(X[:5], np.random.default_rng(0)) == pytest.approx(y[:5])


def test_regional_sources_are_each_wrong_somewhere_and_together_right_everywhere():
    case, X = CASES["pond2"], points(1000, 2)
    truth, cheap = case.target(X), np.array([source(X) for source in case.cheap])
    nearest = cheap[np.abs(cheap - truth).argmin(axis=0), np.arange(len(X))]
    assert relative_error(nearest, truth) < min(relative_error(y, truth) for y in cheap) / 3


def test_a_fixed_design_is_nested_and_spends_the_budget():
    case = CASES["pond2"]
    (X, _), *cheap = case.design(seed=0)
    assert all(np.array_equal(Z[: len(X)], X) for Z, _ in cheap)
    assert len(X) + 0.02 * sum(len(Z) for Z, _ in cheap) == pytest.approx(case.budget)


def test_a_gradient_is_that_of_the_target():
    case, X = Case("wave", "gradients", 2, 5, lambda X: np.sin(3 * X[:, 0]) * X[:, 1]), points(5, 2)
    assert case.gradient(X) == pytest.approx(np.c_[3 * np.cos(3 * X[:, 0]) * X[:, 1], np.sin(3 * X[:, 0])])


def test_the_mean_curve_has_an_error_of_one():
    curves = points(20, 5) + 10 * np.arange(5)
    assert relative_error(curves.mean(axis=0), curves) == pytest.approx(1)


def test_half_of_each_group_is_sealed():
    assert 2 * len(SEALED) == sum(map(len, REAL))
    for group in REAL:
        assert abs(2 * sum(case.name in SEALED for case in group) - len(group)) <= 1


@pytest.mark.parametrize("name", CASES)
def test_peers_are_recorded_on_every_seed_with_what_they_were_given(name):
    recorded = record.load()
    for peer, errors in recorded["errors"][name].items():
        assert peer in record.peers_of(CASES[name], "active") and peer in recorded["given"]
        assert set(errors) == set(map(str, record.SEEDS))
    assert record.best_peer(CASES[name], "fixed")[1] < 1
