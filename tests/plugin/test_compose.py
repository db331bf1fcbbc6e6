import numpy as np
from numpy.testing import assert_allclose

from doe_engine.gp.kriging import Kriging
from doe_engine.gp.stationary import stationary_process
from doe_engine.plugin import Context, Runs
from doe_engine.plugin.compose import Rescaled, conditioned
from doe_engine.plugin.derived import sample
from doe_engine.plugin.ensemble import Ensemble, leading_shares, weigh
from doe_plugins.criteria.imse import Imse

rng = np.random.default_rng(0)
X, PENDING, NODES = rng.random((12, 2)), rng.random((3, 2)), rng.random((6, 2))
PROCESS, THETA = stationary_process("matern52", 2), np.array([0.8, 0.3, -9.0])


def kriging(X, theta=THETA):
    return Kriging(PROCESS, theta, X, np.sin(5 * X[:, 0]) + X[:, 1])


def covariance(posterior):
    belief = posterior.at(NODES)
    return belief.covariance(belief)


def test_conditioning_on_pending_runs_agrees_with_adding_them():
    before, after = kriging(X), kriging(np.vstack([X, PENDING]))
    knowing = conditioned(before, PENDING, np.zeros(3, int))
    assert_allclose(covariance(knowing) / before.variance, covariance(after) / after.variance, atol=1e-9)
    assert_allclose(knowing.at(NODES).mean, before.at(NODES).mean)


def test_an_exact_run_that_is_pending_twice_counts_once():
    exact = kriging(X, np.array([0.8, 0.3, -34.0]))
    once, twice = (conditioned(exact, np.tile(PENDING, (k, 1)), np.zeros(3 * k, int)) for k in (1, 2))
    assert_allclose(covariance(twice), covariance(once), atol=1e-9)


def test_the_imse_gain_is_the_fall_in_mean_variance():
    posterior, weights = kriging(X), np.full(6, 1 / 6)
    context = Context("y", float, Runs(posterior.X, posterior.y), NODES, weights, X[:0])
    after = [conditioned(posterior, x[None], np.zeros(1, int)).at(NODES).variance.mean() for x in PENDING]
    assert_allclose(
        Imse().scorer(posterior, context)(PENDING, 0), posterior.at(NODES).variance.mean() - after
    )


def test_a_blend_has_the_moments_of_draws_from_its_parts():
    parts, weights = [kriging(X), kriging(X, np.array([2.0, 2.0, -9.0]))], np.array([0.75, 0.25])
    draws = np.vstack(
        [sample(part, NODES, int(2e5 * w), rng) for part, w in zip(parts, weights, strict=True)]
    )
    blend = Ensemble(parts, weights)
    assert_allclose(blend.at(NODES).mean, draws.mean(axis=0), atol=3e-3)
    assert_allclose(covariance(blend), np.cov(draws.T), atol=0.02 * covariance(blend).max())


def test_one_member_stands_for_those_whose_covariances_differ_by_their_errors_alone():
    errors, alike = np.array([1.5, 1.0, 3.0, 2.0]), np.array([True, False, True, True])
    parts = [Rescaled(kriging(X), error, shift=0.1 * error) for error in errors]
    parts[1], weights = kriging(X, np.array([2.0, 2.0, -2.0])), weigh(errors)
    shares = leading_shares(weights, alike)
    assert np.flatnonzero(shares).tolist() == [0, 1]
    assert_allclose(covariance(Ensemble(parts, weights, shares)), covariance(Ensemble(parts, weights)))
