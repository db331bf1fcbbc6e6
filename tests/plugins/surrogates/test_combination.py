import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from doe_engine.gp.likelihood import Likelihood
from doe_engine.gp.stationary import stationary_process
from doe_engine.gp.threads import one_thread
from doe_engine.plugin import Runs
from doe_plugins.surrogates.combination import Combination
from doe_plugins.surrogates.combination.search import LEAST_ON_A_SIDE, PlaneSearch
from doe_plugins.surrogates.combination.sides import Plane, two_sided
from doe_plugins.surrogates.warped import Warped

quick = settings(max_examples=20, derandomize=True, deadline=None)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with one_thread():
        yield


def side(X):
    return (X - 0.5) @ np.cos(np.arange(X.shape[1])) > 0.07


def jump(X):
    return np.where(side(X), 2 + X[:, 0] * X[:, -1], np.sin(4 * X[:, -1]))


def fitted(surrogate, X, y):
    data = [Runs(X, y)]
    return surrogate.fit(data, surrogate.learn(data, None, np.random.default_rng(0)))


@quick
@given(generators, st.booleans())
def test_likelihood_gradients_agree_with_finite_differences(rng, separate):
    X = rng.random((30, 2))
    process = two_sided("matern52", Plane(np.array([0.6, 0.8]), 0.0), separate)
    objective, theta = process.objective(X, jump(X)), np.append(rng.uniform(0, 1, 6), -5)
    expected = approx_fprime(theta, lambda t: objective(t)[0], 1e-6)
    np.testing.assert_allclose(objective(theta)[1]()[0], expected, rtol=1e-3, atol=1e-3)


@quick
@given(generators, st.booleans())
def test_the_scan_finds_the_offset_that_fitting_every_one_finds(rng, separate):
    X, normal = rng.random((24, 2)), np.array([0.8, -0.6])
    y, theta = rng.standard_normal(24), np.array([0, 1, 2, 0, 2, 1.5, -6])
    stationary, heights = stationary_process("matern32", 2), np.sort((X - 0.5) @ normal)
    offsets = ((heights[1:] + heights[:-1]) / 2)[LEAST_ON_A_SIDE - 1 : 1 - LEAST_ON_A_SIDE]

    def cost(offset):
        above, K = Plane(normal, offset).above(X), np.zeros((24, 24))
        for rows, rates in ((~above, theta[1:3]), (above, theta[4:6])):
            R = stationary.gram(np.append(rates, -6), X[rows]).K
            K[np.ix_(rows, rows)] = R * Likelihood(R.copy(), y[rows], np.ones((rows.sum(), 1))).variance
        F = np.column_stack([above, ~above]).astype(float) if separate else np.ones((24, 1))
        return Likelihood(K, y, F, variance=1.0).value

    split = PlaneSearch(stationary, theta, X, y, separate).along(normal)
    assert cost(split.plane.offset) == pytest.approx(min(map(cost, offsets)), abs=0.02)


@pytest.mark.parametrize("mean", ["shared", "separate"])
@pytest.mark.parametrize(("dim", "count"), [(1, 20), (2, 50), (5, 100)])
def test_every_run_is_put_on_its_side_of_a_jump(mean, dim, count):
    for seed in range(3):
        X = np.random.default_rng(seed).random((count, dim))
        (front,) = fitted(Combination(mean=mean), X, jump(X)).findings().fronts
        assert len(set((front.level(X) > 0) ^ side(X))) == 1
        assert np.abs(front.level(X)).min() == pytest.approx(1)


def test_thousands_of_runs_are_all_put_on_their_side():
    X, new = np.split(np.random.default_rng(4).random((3200, 2)), [3000])
    posterior = fitted(Combination(), X, jump(X))
    assert len(set((posterior.findings().fronts[0].level(X) > 0) ^ side(X))) == 1
    assert np.median(np.abs(posterior.at(new).mean - jump(new))) < 1e-5


def test_the_sides_are_independent_only_with_separate_means():
    X = np.random.default_rng(5).random((40, 2))
    points = np.array([[-9.0, -9.0], [9.0, 9.0]])
    shared, separate = (
        fitted(Combination(mean=mean), X, jump(X)).at(points) for mean in ("shared", "separate")
    )
    assert abs(separate.covariance(separate)[0, 1]) < 1e-6 * np.sqrt(separate.variance.prod())
    assert shared.covariance(shared)[0, 1] > 1e-3 * np.sqrt(shared.variance.prod())


def test_a_smooth_function_is_not_divided():
    X = np.random.default_rng(6).random((40, 2))
    assert not fitted(Combination(), X, np.sin(3 * X[:, 0] + 2 * X[:, 1])).findings().fronts


def test_leave_one_out_counts_a_run_that_alone_holds_the_plane():
    X = np.array([0.0, 0.1, 0.2, 0.3, 0.35, 0.55, 0.6, 0.62, 0.7, 0.8, 0.9, 1.0])[:, None]
    residuals, _ = fitted(Combination(), X, jump(X)).leave_one_out()
    assert residuals[5] < -1
    assert np.abs(np.delete(residuals, 5)).max() < 0.2


AWKWARD = {
    "one run": lambda rng: (rng.random((1, 3)), np.ones(1)),
    "two runs": lambda rng: (rng.random((2, 1)), np.arange(2.0)),
    "six runs": lambda rng: (rng.random((6, 2)), rng.random(6)),
    "more inputs than runs": lambda rng: (rng.random((12, 30)), rng.random(12)),
    "equal results": lambda rng: (rng.random((200, 2)), np.full(200, -3.0)),
    "one result differs": lambda rng: (rng.random((200, 2)), np.eye(200)[0]),
    "two levels": lambda rng: (X := rng.random((30, 2)), 1e9 * side(X)),
    "one place": lambda rng: (np.full((10, 2), 0.5), rng.random(10)),
    "repeats": lambda rng: (X := np.tile(rng.random((8, 2)), (3, 1)), jump(X)),
    "grid beyond the cube": lambda rng: (X := np.indices((6, 6)).reshape(2, -1).T - 2.0, jump(X)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("surrogate", [Combination(), Warped(direction="estimated")], ids=lambda s: s.name)
@pytest.mark.parametrize("data", AWKWARD)
def test_both_models_with_a_plane_stay_finite_on_awkward_data(surrogate, data):
    rng = np.random.default_rng(7)
    X, y = AWKWARD[data](rng)
    posterior = fitted(surrogate, X, y)
    belief = posterior.at(np.vstack([X, rng.random((20, X.shape[1]))]))
    assert np.isfinite([belief.mean, belief.variance, belief.noise]).all()
    assert (belief.noise > 0).all()
    assert np.isfinite(posterior.leave_one_out()).all()
