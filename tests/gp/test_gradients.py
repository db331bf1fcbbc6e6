import numpy as np
import pytest
from numpy.testing import assert_allclose

from doe_engine.gp.kernels import Radial
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.process import Process
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.stationary import stationary_process
from doe_engine.gp.warps import Stretch

rng = np.random.default_rng(0)
X, NEW = rng.random((7, 2)), rng.random((9, 2))
Y = np.sin(5 * X[:, 0]) * X[:, 1]
G = np.column_stack([5 * np.cos(5 * X[:, 0]) * X[:, 1], np.sin(5 * X[:, 0])])
G[2, 0] = G[4] = np.nan
PROCESS = stationary_process("gaussian", 2).given(Y, None, G)
THETA = PROCESS.prior.theta(log_rate=1.0, log_nugget=-6, log_gradient_nugget=-4)


def test_the_posterior_agrees_with_the_kernels_exact_derivatives():
    rate2, (rows, inputs) = np.exp(2.0), np.nonzero(np.isfinite(G))

    def with_observations(A):
        gaps = A[:, None] - X
        k = np.exp(-rate2 * (gaps**2).sum(axis=2) / 2)
        return np.hstack([k, rate2 * gaps[:, rows, inputs] * k[:, rows]])

    gaps, top = X[rows][:, None] - X[rows], with_observations(X)
    across = gaps[np.arange(len(rows)), :, inputs] * gaps[:, np.arange(len(rows)), inputs]
    corner = rate2 * ((inputs[:, None] == inputs) - rate2 * across) * top[np.ix_(rows, rows)]
    K = np.vstack([top, np.hstack([top[:, 7:].T, corner])]) + np.diag(np.exp([-6] * 7 + [-4] * len(rows)))
    trend, observed = np.append(np.ones(7), np.zeros(len(rows))), np.append(Y, G[rows, inputs])
    level = trend @ np.linalg.solve(K, observed) / (trend @ np.linalg.solve(K, trend))
    expected = level + with_observations(NEW) @ np.linalg.solve(K, observed - level * trend)
    assert_allclose(Kriging(PROCESS, THETA, X, Y).at(NEW).mean, expected, atol=1e-3)


def test_a_run_is_left_out_with_its_derivatives():
    residuals, _ = Kriging(PROCESS, THETA, X, Y).left_out()
    for row in range(7):
        rest = np.arange(7) != row
        refit = Kriging(PROCESS.take(rest), THETA, X[rest], Y[rest])
        assert residuals[row] == pytest.approx(Y[row] - refit.at(X[[row]]).mean[0], rel=1e-4)


@pytest.mark.parametrize("reported", [None, np.full(7, 0.01)])
def test_the_likelihoods_gradient_agrees_with_differences_under_a_warp(reported):
    process = Process(Radial(PROFILES["matern52"], Stretch(2))).given(Y, reported, G)
    theta = process.prior.theta(curvature=0.5, log_nugget=-4, log_gradient_nugget=-1)
    objective, steps = process.objective(X, Y), 1e-3 * np.eye(len(theta))
    slopes = [(objective(theta + h)[0] - objective(theta - h)[0]) / 2e-3 for h in steps]
    assert_allclose(objective(theta)[1]()[0], slopes, rtol=1e-3, atol=1e-3)
