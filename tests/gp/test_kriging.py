import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from threadpoolctl import threadpool_info

from doe_engine.gp.kriging import Kriging
from doe_engine.gp.laplace import LaplaceKriging
from doe_engine.gp.likelihood import Likelihood
from doe_engine.gp.profiles import PROFILES
from doe_engine.gp.stationary import learn_stationary, stationary_process

rng = np.random.default_rng(0)
X, NEW = rng.random((30, 2)), rng.random((9, 2))
Y = np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 1]) + 4
PROCESS, THETA = stationary_process("matern52", 2), np.array([0.8, 0.3, -8.0])


def test_the_posterior_agrees_with_scikit_learn():
    kriging = Kriging(PROCESS, THETA, X, Y)
    # An unknown mean is the limit of a constant term of great variance.
    kernel = Matern(np.exp(-THETA[:2]), nu=2.5) + ConstantKernel(1e6)
    other = GaussianProcessRegressor(kernel, alpha=np.exp(THETA[2]), optimizer=None).fit(X, Y)
    mean, covariance = other.predict(NEW, return_cov=True)
    belief = kriging.at(NEW)
    assert_allclose(belief.mean, mean, atol=1e-5)
    assert_allclose(belief.variance / kriging.variance, covariance.diagonal(), atol=1e-7)
    assert_allclose(belief.covariance(kriging.at(NEW[:4])) / kriging.variance, covariance[:, :4], atol=1e-7)


def test_the_likelihood_is_that_of_the_contrasts():
    def of_differences(K):
        A = np.diff(np.eye(len(Y)), axis=0)
        C = A @ K @ A.T
        return (np.linalg.slogdet(C)[1] + 29 * np.log(A @ Y @ np.linalg.solve(C, A @ Y))) / 2

    first, second = (PROCESS.gram(theta, X).K for theta in (THETA, THETA + 0.5))
    ours = [Likelihood(K.copy(), Y, np.ones((30, 1))).value for K in (first, second)]
    assert_allclose(ours[0] - ours[1], of_differences(first) - of_differences(second))


def test_closed_form_leave_one_out_agrees_with_refits():
    likelihood = Kriging(PROCESS, THETA, X, Y).likelihood
    precision = likelihood.precision_diagonal()
    for row in range(30):
        rest = Kriging(PROCESS, THETA, np.delete(X, row, 0), np.delete(Y, row))
        belief = rest.at(X[[row]])
        assert_allclose(likelihood.alpha[row] / precision[row], Y[row] - belief.mean[0], rtol=1e-6)
        assert_allclose(1 / precision[row], (belief.variance + belief.noise)[0] / rest.variance, rtol=1e-6)


def test_allowing_for_the_fit_of_theta_only_widens_the_residuals():
    kriging = Kriging(PROCESS, THETA, X, Y)
    plain = kriging.likelihood.alpha / kriging.likelihood.precision_diagonal()
    assert (kriging.leave_one_out()[0] / plain > 1).all()


@pytest.mark.parametrize(("separable", "reported"), [(False, None), (True, None), (False, np.full(30, 0.01))])
def test_the_covariance_from_theta_agrees_with_differences_of_the_mean(separable, reported):
    process = stationary_process("matern52", 2, separable=separable).given(Y, reported)
    theta = process.prior.theta(log_rate=THETA[:2], log_nugget=THETA[2])
    means = [
        [Kriging(process, theta + s * h, X, Y).at(NEW).mean for h in 1e-6 * np.diag(process.prior.spread)]
        for s in (1, -1)
    ]
    J, precision = np.subtract(*means) / 2e-6, process.learn(X, Y, theta, steps=0).precision
    plain, whole = (kind(process, theta, X, Y).at(NEW) for kind in (Kriging, LaplaceKriging))
    expected = J.T @ np.linalg.solve(precision, J)
    bound = np.sqrt(1 + expected.diagonal() / Y.var())
    expected /= np.outer(bound, bound)
    assert_allclose(whole.covariance(whole) - plain.covariance(plain), expected, atol=1e-3 * expected.max())
    assert_allclose(whole.variance - plain.variance, expected.diagonal(), rtol=1e-3)


def test_reported_noise_agrees_with_scikit_learn():
    reported = np.linspace(0.001, 0.05, 30)
    process = PROCESS.given(Y, reported)
    kriging = Kriging(
        process, process.prior.theta(log_rate=THETA[:2], log_variance=0.7, log_nugget=-30), X, Y
    )
    kernel = ConstantKernel(kriging.variance) * Matern(np.exp(-THETA[:2]), nu=2.5) + ConstantKernel(1e6)
    mean, std = (
        GaussianProcessRegressor(kernel, alpha=reported, optimizer=None)
        .fit(X, Y)
        .predict(NEW, return_std=True)
    )
    assert_allclose(kriging.at(NEW).mean, mean, atol=1e-5)
    assert_allclose(kriging.at(NEW).variance, std**2, atol=1e-6)


@pytest.mark.parametrize("profile", PROFILES)
def test_the_fit_is_an_optimum_that_scipy_cannot_better(profile):
    process, y = stationary_process(profile, 2), Y + 0.02 * np.random.default_rng(1).standard_normal(30)
    found, objective, prior = learn_stationary(process, X, y, rng), process.objective(X, y), process.prior
    polished = scipy.optimize.minimize(
        lambda theta: objective(theta)[0] + prior.penalty(theta), found.theta, method="Nelder-Mead"
    )
    assert found.value < polished.fun + 0.1


def test_blas_runs_on_one_thread_while_limited():
    assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
