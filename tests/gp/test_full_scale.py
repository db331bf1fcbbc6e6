import tracemalloc

import numpy as np
import pytest

from doe_engine.gp.cells import Cells
from doe_engine.gp.full_scale import FullScale
from doe_engine.gp.kernels import Additive, Radial, Sum
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.maps import Scale
from doe_engine.gp.posterior import MOST_EXACT, condition
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.stationary import stationary_process
from doe_engine.gp.threads import one_thread


@pytest.fixture(autouse=True)
def _one_thread():
    with one_thread():
        yield


def wave(X):
    return np.sin(5 * X[:, 0] + 2 * X[:, -1]) + X[:, -1] ** 2


def linear(X):
    return np.column_stack([np.ones(len(X)), X])


def covariance(model, A, B):
    kernel, theta = model.process.kernel, model.theta[:-1]
    return kernel.cross(kernel.embed(theta, A), kernel.embed(theta, B))


def approximate_prior(model, X):
    """Exact within a cell, and through the inducing from one cell to another."""
    Z, cells = model.inducing.X, model.partition.locate(X)
    links = covariance(model, X, Z)
    through = links @ np.linalg.solve(covariance(model, Z, Z), links.T)
    return np.where(cells[:, None] == cells, covariance(model, X, X), through)


@pytest.mark.parametrize(
    "process",
    [
        stationary_process("matern52", 3),
        Process(Sum(Radial(PROFILES["matern32"], Scale(3)), Additive(PROFILES["gaussian"], 3)), linear),
    ],
)
def test_equals_dense_kriging_under_the_approximate_prior(process):
    rng, n = np.random.default_rng(0), 500
    X, new = rng.random((n, 3)), rng.random((40, 3))
    y, theta = wave(X), process.start
    model = FullScale(process, theta, X, y, inducing=30)
    assert len(model.cells) > 2

    K, F = approximate_prior(model, np.vstack([X, new])), process.trend(np.vstack([X, new]))
    bordered = np.block(
        [[K[:n, :n] + np.exp(theta[-1]) * np.eye(n), F[:n]], [F[:n].T, np.zeros((F.shape[1],) * 2)]]
    )
    inverse, links = np.linalg.inv(bordered), np.hstack([K[n:, :n], F[n:]])
    P = inverse[:n, :n]
    scale = y @ P @ y / (n - F.shape[1] - 2)
    expected = scale * (K[n:, n:] - links @ inverse @ links.T)

    whole, first, rest = model.at(new), model.at(new[:15]), model.at(new[15:])
    np.testing.assert_allclose(whole.mean, links @ inverse[:, :n] @ y, atol=1e-7)
    np.testing.assert_allclose(whole.variance, expected.diagonal(), rtol=1e-5)
    np.testing.assert_allclose(first.covariance(rest), expected[:15, 15:], atol=1e-5 * expected.max())
    residuals, variances = model.leave_one_out()
    np.testing.assert_allclose(residuals, P @ y / P.diagonal(), atol=1e-7)
    np.testing.assert_allclose(variances, scale / P.diagonal(), rtol=1e-5)


def test_is_exact_when_every_run_is_an_anchor():
    rng, process = np.random.default_rng(1), stationary_process("matern32", 4)
    X, new = rng.random((240, 4)), rng.random((30, 4))
    approximate = FullScale(process, process.start, X, wave(X), inducing=240).at(new)
    exact = Kriging(process, process.start, X, wave(X)).at(new)
    np.testing.assert_allclose(approximate.mean, exact.mean, atol=1e-8)
    np.testing.assert_allclose(approximate.variance, exact.variance, rtol=1e-6)


@pytest.mark.parametrize(("dim", "noise"), [(2, 0.0), (2, 0.1), (6, 0.0), (6, 0.1), (20, 0.0)])
def test_beats_the_exact_process_on_as_many_runs_as_it_has_anchors(dim, noise):
    rng, process = np.random.default_rng(2), stationary_process("matern52", dim)
    X, new = rng.random((4000, dim)), rng.random((300, dim))

    def response(X):
        return wave(X) + np.tanh(4 * (X - 0.5).sum(axis=1) / np.sqrt(dim))

    y = response(X) + noise * rng.standard_normal(len(X))
    theta = process.learn(X[:600], y[:600], process.start, tolerance=3).theta
    models = FullScale(process, theta, X, y, inducing=200), Kriging(process, theta, X[:200], y[:200])
    many, few = (np.std(model.at(new).mean - response(new)) for model in models)
    assert many < few


DESIGNS = {
    "random": lambda rng: rng.random((2500, 2)),
    "one input": lambda rng: rng.random((2500, 1)),
    "grid": lambda rng: np.indices((50, 50)).reshape(2, -1).T / 49,
    "five places": lambda rng: np.tile(rng.random((5, 2)), (500, 1)),
    "one place": lambda rng: np.full((2500, 2), 0.3),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_interpolates_with_a_valid_covariance_where_rounding_rules(design):
    rng = np.random.default_rng(3)
    X = DESIGNS[design](rng)
    process = stationary_process("gaussian", X.shape[1])
    model = FullScale(process, np.append(process.start[:-1], -34), X, wave(X), inducing=300)
    belief = model.at(np.vstack([X[:100], rng.random((100, X.shape[1]))]))
    np.testing.assert_allclose(belief.mean[:100], wave(X[:100]), atol=1e-5)
    joint, rounding = belief.covariance(belief), 1e-12 * model.variance
    np.testing.assert_allclose(joint.diagonal(), belief.variance, atol=rounding)
    assert np.linalg.eigvalsh(joint).min() > -rounding
    assert (belief.noise > 0).all()
    assert np.isfinite(model.leave_one_out()).all()


def test_equal_results_give_that_constant():
    X, process = np.random.default_rng(4).random((600, 2)), stationary_process("matern52", 2)
    belief = FullScale(process, process.start, X, np.full(600, 7.0), inducing=50).at(X[:5] / 2)
    np.testing.assert_allclose(belief.mean, 7)
    assert (belief.variance > 0).all()


@pytest.mark.parametrize("design", ["random", "grid"])
def test_each_run_is_located_in_its_own_cell(design):
    X = DESIGNS[design](np.random.default_rng(5))
    cells = Cells(stationary_process("matern52", 2).kernel, np.zeros(2), X, 100)
    assert max(map(len, cells.members)) <= 100
    assert np.array_equal(np.sort(np.concatenate(cells.members)), np.arange(len(X)))
    located = cells.locate(X)
    assert all((located[rows] == number).all() for number, rows in enumerate(cells.members))


def test_cells_do_not_divide_idle_inputs():
    X = np.random.default_rng(6).random((2000, 5))
    cells = Cells(stationary_process("matern52", 5).kernel, np.array([1.0, -8, -8, -8, -8]), X, 100)
    assert max(np.ptp(X[rows, 0]) for rows in cells.members) < 0.08


def test_many_runs_switch_to_the_approximation_and_take_little_memory():
    X, process = np.random.default_rng(7).random((20_000, 2)), stationary_process("matern52", 2)
    assert isinstance(condition(process, process.start, X[:MOST_EXACT], wave(X[:MOST_EXACT])), Kriging)
    tracemalloc.start()
    belief = condition(process, process.start, X, wave(X)).at(X[:512] / 2)
    assert np.all(np.abs(belief.mean - wave(X[:512] / 2)) < 4 * np.sqrt(belief.variance + belief.noise))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
