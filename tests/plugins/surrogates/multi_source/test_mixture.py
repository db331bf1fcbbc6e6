import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from doe_engine.plugin.derived import findings, gradient
from doe_plugins.surrogates.mixture.partition import Partition, mean_edge
from tests.plugins.surrogates.multi_source.responses import (
    POINTS,
    lower,
    miss,
    runs,
    target,
    unrelated,
    upper,
)

REGIONAL = [runs(target, 18, 0), runs(lower, 90, 0), runs(upper, 90, 0)]


@pytest.fixture(scope="module")
def mixture(fit):
    return fit("mixture", REGIONAL)


def test_the_moments_agree_with_sampling(fit):
    X, rng, draws = REGIONAL[0][0], np.random.default_rng(0), 200_000
    mixture = fit("mixture", REGIONAL, literal=True, shifts=1000, blur=0.5).base
    U = POINTS[np.argsort(abs(mixture.partition.memberships(POINTS)[0].mean(axis=1) - 0.5))[:8]]
    labels = np.argmin([abs(REGIONAL[0][1] - e.posterior.at(X).mean) for e in mixture.experts], axis=0)
    shifts = 0.5 * mean_edge(X) * rng.standard_normal((draws, 2))
    owners = np.transpose([labels[cdist(u - shifts, X).argmin(axis=1)] for u in U])
    beliefs = [expert.posterior.at(U) for expert in mixture.experts]
    samples = np.choose(owners, [rng.multivariate_normal(b.mean, b.covariance(b), draws) for b in beliefs])

    belief, scale = mixture.at(U), samples.std(axis=0)
    assert 0.2 < owners.mean() < 0.8
    assert_allclose(belief.mean / scale, samples.mean(axis=0) / scale, atol=0.08)
    assert_allclose((belief.covariance(belief) - np.cov(samples.T)) / np.outer(scale, scale), 0, atol=0.15)


def test_it_beats_each_source_and_the_literal_method(fit, mixture):
    rivals = [fit("cokriging", [REGIONAL[0], cheap]) for cheap in REGIONAL[1:]]
    assert miss(mixture) < min(map(miss, rivals)) / 2
    assert miss(mixture) < miss(fit("mixture", REGIONAL, literal=True))


def test_each_source_is_trusted_in_its_own_region(mixture):
    trust = findings(mixture).trust(POINTS)
    assert trust[POINTS[:, 1] < 0.2, 1].mean() > 0.85
    assert trust[POINTS[:, 1] > 0.8, 2].mean() > 0.85


def test_an_unrelated_source_does_no_harm(fit):
    data = [runs(target, 30, 0), runs(unrelated, 80, 0)]
    assert miss(fit("mixture", data)) < 1.1 * miss(fit("mixture", data[:1]))


def test_the_mean_is_smooth_across_the_boundary(mixture):
    line = np.column_stack([np.full(2001, 0.4), np.linspace(0.2, 0.8, 2001)])
    slopes = np.diff(mixture.at(line).mean) / 0.0003
    assert_allclose(gradient(mixture, line[:-1:50])[0][:, 1], slopes[::50], atol=0.02 * abs(slopes).max())


def test_a_held_out_run_is_classified_by_the_others():
    X, labels = runs(target, 12, 0)[0], np.arange(12) % 2
    held_out = Partition(X, labels, 0.1, 20, 0.3, 0.02).held_out()
    for run in range(12):
        others = Partition(np.delete(X, run, axis=0), np.delete(labels, run), 0.1, 20, 0.3, 0.02)
        assert_allclose(held_out[:, run], others.memberships(X[[run]]).mean(axis=2)[:, 0])


@pytest.mark.parametrize(
    ("X", "edge"),
    [
        ([[0, 0], [3, 0], [0, 4]], 4),
        ([[0], [1], [1], [4]], 2),
        ([[0, 0], [3, 4], [6, 8], [9, 12]], 5),
        (np.vstack([np.zeros(9), np.eye(9)[:1] * 2, np.eye(9)[:1] * -4]), 3),
    ],
    ids=["triangle", "one input", "collinear", "many inputs"],
)
def test_the_mean_edge_joins_neighbours_only(X, edge):
    assert mean_edge(np.array(X, dtype=float)) == pytest.approx(edge)
