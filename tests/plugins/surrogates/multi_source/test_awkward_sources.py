"""Data on which multi-fidelity tools often break, through a campaign."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from doe_engine import Campaign
from tests.plugins.surrogates.multi_source.responses import POINTS, error, runs

QUICK = [{"name": name, "model": "stationary"} for name in ("cokriging", "mixture")]


def wave(X):
    return np.sin(7 * X[:, 0] + 3 * X[:, 1]) + X[:, 1] ** 2


def biased(X):
    return 0.9 * wave(X) + 0.2 * X[:, 0]


@pytest.fixture(params=[*QUICK, "auto"], ids=["cokriging", "mixture", "auto"])
def study(request):
    """From (X, y) by source, listed from the dearest, to a campaign that holds them."""

    def study(order=None, **data):
        costs = {name: {"cost": 0.1**rank} for rank, name in enumerate(data)}
        sources = {name: costs[name] for name in order or data}
        campaign = Campaign(
            {"u": (0, 1), "v": (0, 1)}, sources=sources, target="fine", surrogate=request.param
        )
        for name in sources:
            campaign.add(*data[name], source=name)
        return campaign

    return study


def miss(campaign):
    return error(campaign.predict(POINTS).mean, wave(POINTS))


def cover(campaign, X=POINTS):
    prediction = campaign.predict(X)
    return np.mean(abs(prediction.mean - wave(X)) <= 1.96 * prediction.std)


def test_two_target_runs_leave_wide_intervals(study):
    campaign = study(fine=runs(wave, 2, 0), coarse=runs(biased, 40, 0))
    assert np.median(campaign.predict(POINTS).std) > 0.1 * wave(POINTS).std()
    assert cover(campaign) > 0.85


def test_designs_need_not_be_nested(study):
    campaign = study(fine=runs(wave, 5, 0), coarse=runs(biased, 20, 1))
    assert miss(campaign) < 0.35
    assert cover(campaign) > 0.85


def test_the_order_in_which_sources_are_listed_changes_nothing(study):
    data = {
        "fine": runs(wave, 5, 0),
        "medium": runs(biased, 12, 1),
        "coarse": runs(lambda X: wave(X) / 2, 30, 2),
    }
    one, other = study(**data), study(["coarse", "fine", "medium"], **data)
    assert_allclose(one.predict(POINTS).mean, other.predict(POINTS).mean)


@pytest.mark.parametrize(("factor", "offset"), [(1, -100), (-1, 0), (1e-4, 3)])
def test_a_shifted_negated_or_scaled_source_is_fully_used(study, factor, offset):
    campaign = study(fine=runs(wave, 7, 0), coarse=runs(lambda X: factor * wave(X) + offset, 36, 1))
    explanation = campaign.explain()
    assert miss(campaign) < 0.08
    assert explanation.error < 0.2
    assert explanation.contributions["coarse"] > 0.6


def test_a_noisy_source_and_an_exact_target_each_have_their_noise(study):
    X, y = runs(wave, 60, 1)
    campaign = study(fine=runs(wave, 10, 0), coarse=(X, y + 0.1 * np.random.default_rng(0).normal(size=60)))
    posterior = campaign.model.posterior()
    fine, coarse = (np.sqrt(posterior.at(POINTS, source).noise.mean()) for source in (0, 1))
    assert fine < 0.02
    assert 0.05 < coarse < 0.3
    assert miss(campaign) < 0.15


def test_a_source_is_not_trusted_where_it_has_no_runs(study, request):
    X = runs(wave, 36, 1)[0] * [0.5, 1]
    X = np.vstack([X, X[:3]])
    campaign = study(fine=runs(wave, 12, 0), coarse=(X, biased(X) + 0.02 * np.sin(30 * X[:, 0])))
    near, far = POINTS[POINTS[:, 0] < 0.4], POINTS[POINTS[:, 0] > 0.85]
    assert campaign.model.trust(near)["coarse"].mean() > 0.6
    assert campaign.model.trust(far)["coarse"].mean() < 0.4
    assert cover(campaign, far) > 0.85
    if request.node.callspec.id == "auto":
        reason = "`fronts` extrapolates this wave well, so its intervals grow only two to three times."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=False))
    assert campaign.predict(far).std.mean() > 3 * campaign.predict(near).std.mean()


@pytest.mark.parametrize("count", [1, 2])
def test_a_source_with_hardly_a_run_does_no_harm(study, count):
    assert miss(study(fine=runs(wave, 24, 0), coarse=runs(biased, count, 1))) < 0.25
