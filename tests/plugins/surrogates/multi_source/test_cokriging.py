import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from doe_engine.errors import DoeError
from doe_engine.plugin import Runs
from doe_engine.plugin.derived import findings, predict
from doe_engine.plugin.registry import Registry
from tests.plugins.surrogates.multi_source.responses import POINTS, miss, runs, target, unrelated


def coarse(X):
    return 0.7 * target(X) + 0.5 * np.sin(3 * X[:, 0] + 2 * X[:, 1])


THETA = {
    "log_size": -1.0,
    "log_rate": [1.0, 0.5],
    "log_slope": -1.0,
    "log_ratio": [0.3, -0.5],
    "log_nugget": -7.0,
}


class Dense:
    """The same model as explicit matrices, on the target at its runs, the target at U and the source at V."""

    def __init__(self, runs, source, learnt, U, V):
        n, X, unit = len(runs.y), np.vstack([runs.X, U]), learnt["unit"]
        cheap = source.at(np.vstack([X, V]))
        is_target = np.arange(len(cheap.mean)) < len(X)
        loading = np.where(is_target, learnt["loadings"][0] * unit, 1)
        r = np.sqrt(5) * cdist(*[X * np.exp(THETA["log_rate"])] * 2)
        own = (1 + r + r * r / 3) * np.exp(-r) + np.exp(2 * THETA["log_slope"]) * (X - 0.5) @ (X - 0.5).T
        own *= np.exp(2 * THETA["log_size"])
        own[:n, :n] += np.exp(THETA["log_nugget"]) * np.eye(n)
        self.K = np.outer(loading, loading) * cheap.covariance(cheap)
        self.K[: len(X), : len(X)] += unit**2 * own
        self.H = np.column_stack([np.ones(len(loading)), cheap.mean]) * is_target[:, None]
        self.offset, self.y, self.n = np.where(is_target, 0, cheap.mean), runs.y, n
        self.weighted = weighted = np.linalg.solve(self.K[:n, :n], self.H[:n]).T
        prior = np.diag([0, 12 * (learnt["spreads"][0] / unit / np.exp(THETA["log_ratio"][0])) ** 2])
        self.doubt = np.linalg.inv(weighted @ self.H[:n] + prior)
        self.coefficients = self.doubt @ (weighted @ runs.y + prior @ [0, 1])

    def weights(self, kept):
        weights = np.zeros((len(self.K) - self.n, self.n))
        weights[:, kept] = np.linalg.solve(self.K[np.ix_(kept, kept)], self.K[kept, self.n :]).T
        return weights

    def moments(self, weights):
        """Of the linear predictor with these weights, and of its error."""
        errors = np.hstack([-weights, np.eye(len(weights))])
        h = errors @ self.H
        mean = self.offset[self.n :] + h @ self.coefficients + weights @ self.y
        shared = errors @ self.K[:, : self.n] @ self.weighted.T @ self.doubt @ h.T
        return mean, errors @ self.K @ errors.T + h @ self.doubt @ h.T - shared - shared.T


@pytest.mark.parametrize("form", ["plain", "averaged"])
def test_the_joint_moments_agree_with_explicit_refits(learn, form):
    data = [runs(target, 9, 0), runs(coarse, 25, 1)]
    surrogate, data, learnt = learn("cokriging", data, kernel="matern52", form=form)
    learnt["levels"]["0"]["draws"] = [{"profile": "matern52", "theta": THETA}]
    source = Registry().surrogate(surrogate.model).fit(data[1:], learnt["sources"]["1"]["parameters"])
    dense, everything = Dense(data[0], source, learnt["levels"]["0"], POINTS[:6], POINTS[4:9]), np.arange(9)
    folds = [np.delete(everything, run) for run in everything] if form == "averaged" else [everything]
    mean, covariance = dense.moments(np.mean([dense.weights(kept) for kept in folds], axis=0))

    posterior = surrogate.fit(data, learnt)
    beliefs = posterior.at(POINTS[:6]), posterior.at(POINTS[4:9], 1)
    assert_allclose(np.concatenate([belief.mean for belief in beliefs]), mean, atol=1e-8)
    assert_allclose(np.block([[a.covariance(b) for b in beliefs] for a in beliefs]), covariance, atol=1e-8)
    assert_allclose(np.concatenate([belief.variance for belief in beliefs]), covariance.diagonal(), atol=1e-8)


@pytest.mark.parametrize("form", ["plain", "averaged", "refitted"])
def test_every_form_gains_from_a_source_that_is_not_nested(fit, form):
    data = [runs(target, 12, 0), runs(coarse, 70, 1)]
    assert miss(fit("cokriging", data, form=form)) < miss(fit("cokriging", data[:1])) / 8


def test_the_refitted_form_predicts_each_run_from_a_fold_that_never_saw_it(learn):
    X, y = runs(target, 8, 0)
    surrogate, data, learnt = learn("cokriging", [(X, y), runs(coarse, 40, 1)], form="refitted")
    posterior = surrogate.fit(data, learnt)
    moved = surrogate.fit([Runs(X, y + np.eye(8)[3]), data[1]], learnt)
    assert len({str(fold["draws"]) for fold in learnt["folds"]}) == 8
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
