import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import qmc

from doe_engine import Campaign
from doe_engine.gp.kriging import Kriging
from doe_engine.gp.stationary import stationary_process
from doe_engine.gp.threads import one_thread
from doe_engine.plugin import TARGET, Context, Runs
from doe_plugins.criteria.gradient_variance import GradientVariance

quick = settings(max_examples=12, derandomize=True, deadline=None)
generators = st.integers(0, 2**32).map(np.random.default_rng)
DRAWS, H = 2**15, 3e-4


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with one_thread():
        yield


class TwoSources:
    """One process with the source as a further input."""

    def __init__(self, dim, count, rng):
        X, process = rng.random((count, dim + 1)), stationary_process("gaussian", dim + 1)
        theta = np.append(np.full(dim, np.log(4 / dim**0.5)), [-0.5, -5])
        self.kriging = Kriging(process, theta, X, np.sin(5 * X[:, 0]) + X.sum(axis=1))

    def at(self, X, source=TARGET):
        return self.kriging.at(np.column_stack([X, np.full(len(X), source)]))


def context(nodes, weights):
    return Context("y", float, Runs(nodes[:0], weights[:0]), nodes=nodes, weights=weights, pending=nodes[:0])


def joint_draws(posterior, u, x, source, rng):
    """Gradients at u (draws, d) and results of a run at x (draws,), from sampled values of the process."""
    dim = len(u)
    target, run = (
        posterior.at(np.vstack([u + H * np.eye(dim), u - H * np.eye(dim)])),
        posterior.at(x[None], source),
    )
    covariance = np.block([[a.covariance(b) for b in (target, run)] for a in (target, run)])
    covariance[-1, -1] += run.noise[0]
    values = qmc.MultivariateNormalQMC(np.append(target.mean, run.mean), covariance, rng=rng).random(DRAWS)
    return (values[:, :dim] - values[:, dim:-1]) / (2 * H), values[:, -1]


@quick
@given(generators, st.integers(1, 3))
def test_the_pointwise_form_is_the_variance_of_sampled_squared_slopes(rng, dim):
    posterior, x = TwoSources(dim, 5, rng), rng.random((1, dim))
    gradients, _ = joint_draws(posterior, x[0], x[0], TARGET, rng)
    score = GradientVariance(integrated=False).scorer(posterior, context(x, np.ones(1)))
    assert score(x, TARGET)[0] == pytest.approx(np.square(gradients).sum(axis=1).var(), rel=0.04)
    assert score(x, 1)[0] == 0


@quick
@given(generators, st.integers(1, 3), st.sampled_from([TARGET, 1]))
def test_the_integrated_form_is_the_sampled_variance_that_a_run_explains(rng, dim, source):
    """By the law of total variance, the expected fall is the variance of E[‖∇Z‖² | result]."""
    posterior, x = TwoSources(dim, 5, rng), rng.random(dim)
    nodes, weights = x + rng.uniform(-0.25, 0.25, (3, dim)), rng.dirichlet(np.ones(3))
    explained, total = np.empty((2, 3))
    for row, u in enumerate(nodes):
        gradients, results = joint_draws(posterior, u, x, source, rng)
        squared = np.square(gradients).sum(axis=1)
        explained[row] = np.polynomial.Polynomial.fit(results, squared, 2)(results).var()
        total[row] = squared.var()
    gain = GradientVariance().scorer(posterior, context(nodes, weights))(x[None], source)[0]
    assert gain == pytest.approx(weights @ explained, rel=0.05, abs=1e-3 * weights @ total)


def test_many_inputs_take_little_memory_and_keep_the_scale_of_the_gain():
    rng = np.random.default_rng(0)
    posterior, X = TwoSources(20, 200, rng), rng.random((320, 20))
    tracemalloc.start()
    gains = GradientVariance().scorer(posterior, context(np.tile(X[0], (512, 1)), np.full(512, 1 / 512)))(
        X, TARGET
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    one_node = GradientVariance().scorer(posterior, context(X[:1], np.ones(1)))(X, TARGET)
    np.testing.assert_allclose(gains, one_node, rtol=1e-4, atol=1e-9 * one_node.max())


def test_runs_gather_on_a_front_more_than_under_imse():
    def runs_on_the_front(criterion):
        inputs = {"a": (0, 1), "b": (0, 1)}
        campaign = Campaign(inputs=inputs, surrogate="stationary", criterion=criterion, budget=36)
        levels = []
        while trials := campaign.ask(2):
            for trial in trials:
                levels.append(15 * (trial.inputs["a"] + 0.4 * trial.inputs["b"] - 0.6))
                campaign.tell(trial, np.tanh(levels[-1]))
        return np.sum(np.abs(levels) < 2)

    assert runs_on_the_front("gradient_variance") > runs_on_the_front("imse")
