import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from doe_engine.errors import DoeError
from doe_engine.plugin import Runs
from doe_engine.plugin.derived import findings, predict
from doe_engine.plugin.registry import Registry
from doe_plugins.surrogates.sources.link import Regression
from doe_plugins.surrogates.sources.transfer import Transfer
from tests.plugins.surrogates.multi_source.responses import POINTS, miss, runs, target, unrelated


def coarse(X):
    return 0.7 * target(X) + 0.5 * np.sin(3 * X[:, 0] + 2 * X[:, 1])


class Dense:
    """The same model as explicit matrices, on the target at its runs, the target at U and the source at V."""

    def __init__(self, link, learnt, U, V):
        (D, y), (donor,), theta = link.runs, link.donors.values(), np.array(learnt["theta"])
        n, X = len(y), np.vstack([D, U])
        (ratio,), (deviation,), (expected,) = learnt["ratios"], learnt["deviations"], learnt["expected"]
        cheap, unit = donor.posterior.at(np.vstack([X, V])), learnt["unit"]
        is_target = np.arange(len(cheap.mean)) < len(X)
        loading = np.where(is_target, ratio, 1)
        own = unit**2 * link.process.kernel.gram(theta[:-1], X).K
        own[:n, :n] += unit**2 * np.exp(theta[-1]) * np.eye(n)
        squares = np.outer(loading, loading) + deviation**2 * np.outer(is_target, is_target)
        self.K = squares * cheap.covariance(cheap) + block_diag(own, np.zeros((len(V), len(V))))
        self.H = np.column_stack([np.ones(len(loading)), cheap.mean]) * is_target[:, None]
        self.offset, self.y, self.n = np.where(is_target, 0, cheap.mean), y, n
        weighted = np.linalg.solve(self.K[:n, :n], self.H[:n]).T
        prior = np.diag([0, (link.slack * expected) ** -2])
        self.doubt = np.linalg.inv(weighted @ self.H[:n] + prior)
        self.coefficients = self.doubt @ (weighted @ y + prior @ [0, expected])

    def weights(self, kept):
        weights = np.zeros((len(self.K) - self.n, self.n))
        weights[:, kept] = np.linalg.solve(self.K[np.ix_(kept, kept)], self.K[kept, self.n :]).T
        return weights

    def moments(self, weights):
        """Of the linear predictor with these weights, and of its error."""
        errors = np.hstack([-weights, np.eye(len(weights))])
        h = errors @ self.H
        mean = self.offset[self.n :] + h @ self.coefficients + weights @ self.y
        return mean, errors @ self.K @ errors.T + h @ self.doubt @ h.T


@pytest.fixture(scope="module")
def two_levels(learn):
    surrogate, data, learnt = learn("cokriging", [runs(target, 9, 0), runs(coarse, 25, 1)], kernel="matern52")
    return surrogate._link(data, learnt, 0), learnt["links"]["0"] | {"theta": [-1.0, 1.0, 0.5, -2.0, -7.0]}


@pytest.mark.parametrize("averaged", [False, True])
def test_the_joint_moments_agree_with_explicit_refits(two_levels, averaged):
    link, learnt = two_levels
    dense, everything = Dense(link, learnt, POINTS[:6], POINTS[4:9]), np.arange(9)
    folds = [np.delete(everything, run) for run in everything] if averaged else [everything]
    mean, covariance = dense.moments(np.mean([dense.weights(kept) for kept in folds], axis=0))

    transfer = Transfer(link, learnt, averaged=averaged)
    beliefs = transfer.at(POINTS[:6]), transfer.at(POINTS[4:9], 1)
    assert_allclose(np.concatenate([belief.mean for belief in beliefs]), mean, atol=1e-8)
    assert_allclose(np.block([[a.covariance(b) for b in beliefs] for a in beliefs]), covariance, atol=1e-8)
    assert_allclose(np.concatenate([belief.variance for belief in beliefs]), covariance.diagonal(), atol=1e-8)


def test_the_likelihood_gradient_agrees_with_differences(two_levels):
    objective, theta = Regression(*two_levels).objective, np.array(two_levels[1]["theta"])
    differences = [(objective(theta + h)[0] - objective(theta - h)[0]) / 2e-5 for h in 1e-5 * np.eye(5)]
    assert_allclose(objective(theta)[1]()[0], differences, atol=1e-6)


@pytest.mark.parametrize("form", ["plain", "averaged", "refitted"])
def test_every_form_gains_from_a_source_that_is_not_nested(fit, form):
    data = [runs(target, 12, 0), runs(coarse, 70, 1)]
    assert miss(fit("cokriging", data, form=form)) < miss(fit("cokriging", data[:1])) / 8


def test_the_refitted_form_predicts_each_run_from_a_fold_that_never_saw_it(learn):
    X, y = runs(target, 8, 0)
    surrogate, data, learnt = learn("cokriging", [(X, y), runs(coarse, 40, 1)], form="refitted")
    posterior = surrogate.fit(data, learnt)
    moved = surrogate.fit([Runs(X, y + np.eye(8)[3]), data[1]], learnt)
    assert len({str(fold["theta"]) for fold in learnt["folds"]}) == 8
    assert moved.leave_one_out()[0][3] - posterior.leave_one_out()[0][3] == pytest.approx(1)


def test_a_chain_passes_on_what_the_cheapest_source_shows(fit):
    def fine(X):
        return target(X) + 0.2 * X[:, 0]

    data = [runs(target, 7, 0), runs(fine, 18, 1), runs(coarse, 70, 2)]
    chain = fit("cokriging", data)
    assert miss(chain) < miss(fit("cokriging", data[:2])) / 8
    # Far from every run, all that is unknown of the cheapest source is unknown of the target too.
    far = np.array([[3.0, 3.0]])
    top, bottom = chain.at(far), chain.at(far, 2)
    assert top.covariance(bottom)[0] / bottom.variance == pytest.approx(1 / 0.7, rel=0.1)


def test_a_chain_skips_a_source_without_runs(fit):
    data = [runs(target, 8, 0), runs(coarse, 0, 1), runs(coarse, 40, 2)]
    gapped = fit("cokriging", data)
    assert_allclose(predict(gapped, POINTS), predict(fit("cokriging", data[::2]), POINTS))
    assert not gapped.at(POINTS[:3]).covariance(gapped.at(POINTS[:3], 1)).any()


def test_an_unrelated_source_is_not_trusted(fit):
    told = findings(fit("cokriging", [runs(target, 30, 0), runs(unrelated, 50, 1)]))
    assert told.contributions[1] < 0.15


def test_a_source_model_must_be_single_source():
    with pytest.raises(DoeError, match=r"single-source model, not 'mixture'.*stationary"):
        Registry().surrogate({"name": "cokriging", "model": "mixture"})


def test_one_stray_run_among_few_leaves_a_residual_of_about_its_own_size(fit):
    def bowl(X):
        return np.square(X - 0.3) @ np.arange(1, 7) / 4

    (X, y), cheap = runs(bowl, 10, 0, dim=6), runs(bowl, 120, 1, dim=6)
    y[4] += 0.02
    residuals, _ = fit("cokriging", [(X, y), cheap]).leave_one_out()
    assert 0.005 < np.abs(residuals).max() < 0.25
