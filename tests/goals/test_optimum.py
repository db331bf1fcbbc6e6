"""The best allowed run, and trade-offs."""

import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from doe_engine import Campaign, DoeError, Model
from doe_engine.analysis import best
from doe_engine.cli.summary import summary
from doe_engine.plugin.improvement import Improvement
from doe_engine.plugin.pareto import open_boxes, undominated
from doe_engine.run.display import describe
from doe_engine.spec.goals import parse_goal
from tests.goals.studies import DISC, DISC_LEAST, SOURCES, SQUARE, disc, finish, given, run


@for_all(arrays(float, st.tuples(st.integers(0, 12), st.integers(1, 4)), elements=st.integers(0, 5)))
def test_the_open_boxes_hold_each_undominated_point_once(Y):
    front = Y[undominated(Y)]
    beaten = ((Y[:, None] <= Y).all(axis=2) & (Y[:, None] < Y).any(axis=2)).any(axis=0)
    assert sorted(front.tolist()) == np.unique(Y[~beaten], axis=0).tolist()
    lower, upper = open_boxes(front, np.full(Y.shape[1], 6.0))
    points = np.random.default_rng(0).uniform(-1, 6, (200, 1, Y.shape[1]))
    holding = ((lower < points) & (points < upper)).all(axis=2).sum(axis=1)
    assert np.array_equal(holding, ~(points > Y).all(axis=2).any(axis=1))


def test_the_expected_gain_in_hypervolume_agrees_with_sampling():
    def simulate(a, b):
        return {"f": np.sin(7 * a) + b, "g": np.cos(5 * a * b), "c": np.sin(9 * b + 3 * a)}

    model, rng = given(SQUARE, ["f", "g", "c"], simulate, 9).model, np.random.default_rng(0)
    answer, X = (
        model.answer(parse_goal({"minimize": ["f", "g"], "subject_to": "c > -0.5"})),
        rng.random((8, 2)),
    )
    front = answer.values[answer.front, :2]
    ends = answer.terms.ends
    assert (ends[:, 2] >= 0).all() and (ends.diagonal() <= front.min(axis=0)).all()
    whole = (whole := np.vstack([front, ends[:, :2]]))[undominated(whole)]
    corner = whole.max(axis=0) + 0.1 * np.ptp(whole, axis=0)
    mean, variance = answer.quantity.moments(X, noise=False)
    draws = mean + np.sqrt(variance / 2) * rng.standard_t(4, (400_000, 8, 3)).clip(-15, 15)
    # One random point below the corner for each draw: it is gained if the draw dominates it and no run does.
    points = rng.uniform(
        least := np.minimum(draws[..., :2].min(axis=0), corner), corner, draws[..., :2].shape
    )
    gained = (draws[..., :2] < points).all(axis=2) & ~(front < points[:, :, None]).all(axis=3).any(axis=2)
    sampled = np.mean(gained & (draws[..., 2] >= 0), axis=0) * (corner - least).prod(axis=1)
    assert Improvement(answer.terms, X[:0])(X) == pytest.approx(sampled, rel=0.1, abs=0.03 * sampled.max())


@pytest.mark.parametrize(("seed", "batch"), [(0, 1), (1, 2), (2, 4)])
def test_a_small_allowed_region_is_found_and_then_its_best_point(seed, batch):
    goal = DISC | {"subject_to": "g <= 0.0025"}
    campaign = run(SQUARE, ["f", "g"], disc, goal, 22, batch, seed=seed)
    found, least = best(campaign), 1.3 - 0.05 * np.sqrt(2)
    assert (campaign.runs["g"][:5] > 0.0025).all()
    assert len(found) == 1 and found["g"][0] <= 0.0025 and found["f"][0] < least + 0.002
    assert least - 0.02 < found.attainable["f"].low <= least <= found.attainable["f"].high
    assert found["a"][0] == campaign.runs["a"][found["run_id"][0]]


@pytest.mark.parametrize("seed", range(3))
def test_an_allowed_region_that_is_worse_than_every_run_so_far_is_found(seed):
    goal = {"minimize": "a + b", "subject_to": "g >= 0.9"}
    campaign = Campaign(SQUARE, ["g"], goal=goal, budget=8, seed=seed, surrogate="stationary")
    X = 0.5 * np.random.default_rng(seed).random((8, 2))
    campaign.add(X, X.prod(axis=1))
    found = best(finish(campaign, lambda a, b: a * b))
    assert found["a + b"] == pytest.approx([2 * np.sqrt(0.9)], abs=0.01)


def test_the_interval_reaches_most_of_the_way_that_draws_on_a_fine_grid_do():
    """Its own draws are made at a third as many points."""
    grid, reaches = np.stack(np.meshgrid(*[np.linspace(0, 1, 25)] * 2), axis=-1).reshape(-1, 2), []
    for seed in range(5):
        goal = {"minimize": "a + b", "subject_to": "g >= 0.4"}
        campaign = run(SQUARE, ["g"], lambda a, b: np.sin(2 * a * b) ** 2, goal, 9, seed=seed)
        answer, found = campaign.model.answer(campaign.settings.goal), best(campaign).attainable["a + b"]
        points = np.vstack([grid, 0.49 + 0.2 * grid])
        draws = answer.quantity.sample(points, 1000, np.random.default_rng(0))
        low = np.quantile(np.where(draws[..., 1] >= 0, draws[..., 0], found.high).min(axis=1), 0.025)
        reaches.append((found.high - found.low) / (found.high - low))
    assert 0.6 < np.median(reaches) < 1.25, reaches


def test_conditions_that_nothing_meets_are_said_to_be_so():
    found = best(run(SQUARE, ["f", "g"], disc, DISC | {"subject_to": "g <= -1"}, 13))
    assert len(found) == 0 and found.error == 1
    assert "None of the 13 runs meets 'g <= -1'" in str(found) and "too tight" in str(found)


def test_a_front_is_filled_more_closely_than_by_learning():
    def simulate(a, b):
        return {"f": a, "g": 3 * (b - 0.3) ** 2 - np.sqrt(a + 0.1)}

    goal = {"minimize": ["f", "g"]}
    sought, plain = (
        best(run(SQUARE, ["f", "g"], simulate, goal, 22, 2)),
        best(given(SQUARE, ["f", "g"], simulate, 22), **goal),
    )
    a = np.linspace(0, 1, 200)[:, None]
    spreads = np.sqrt(1 / 12), np.std(simulate(*np.random.default_rng(0).random((2, 10_000)))["g"])
    behind = [
        np.maximum((found["f"] - a) / spreads[0], (found["g"] + np.sqrt(a + 0.1)) / spreads[1])
        .min(axis=1)
        .max()
        for found in (sought, plain)
    ]
    assert behind[0] < behind[1] * 0.7
    assert behind[0] * 0.8 < sought.error < behind[0] * 2


def test_four_objectives_give_runs_that_no_other_beats():
    corners = {"p": (0, 0), "q": (0, 0.6), "r": (0.6, 0), "s": (0.6, 0.6)}

    def simulate(a, b):
        return {name: (a - x) ** 2 + (b - y) ** 2 for name, (x, y) in corners.items()}

    campaign = run(SQUARE, list(corners), simulate, {"minimize": list(corners)}, 16, 3)
    assert max(campaign.runs["a"][10:].max(), campaign.runs["b"][10:].max()) < 0.65
    assert set(range(10, 16)) <= set(best(campaign)["run_id"])


def test_with_noise_the_best_run_is_not_the_luckiest():
    chosen, lucky = [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        campaign = given(
            {"a": (0, 1)}, ["y"], lambda a, rng=rng: 4 * (a - 0.4) ** 2 + rng.normal(0, 0.15), 60
        )
        found = best(campaign, minimize="y")
        chosen.append(abs(found["a"][0] - 0.4))
        lucky.append(abs(campaign.runs["a"][campaign.runs["y"].argmin()] - 0.4))
        assert abs(found["y_mean"][0]) < abs(campaign.runs["y"].min()) / 2
    assert np.mean(chosen) < np.mean(lucky) / 2 and "the model judges" in str(found)


def test_a_formula_of_a_curve_is_optimised_along_a_constraint_on_the_inputs():
    time = np.linspace(0, 1, 12)
    outputs = {"v": {"axes": {"time": time}, "model": "components"}}
    goal = {"maximize": "max(v) - a / 2"}
    campaign = run(
        SQUARE, outputs, lambda a, b: {"v": a * time + b * time**2}, goal, 13, constraints=["a + b <= 1.2"]
    )
    assert best(campaign)["max(v) - a / 2"][0] == pytest.approx(1.1, abs=1e-3)


def test_an_optimum_on_the_edge_of_where_runs_fail_is_approached():
    campaign = run(SQUARE, ["y"], lambda a, b: None if a < 0.3 else a + (b - 0.5) ** 2, {"minimize": "y"}, 24)
    assert best(campaign)["y"][0] == pytest.approx(0.3, abs=0.03)


def test_a_cheap_source_that_gives_only_the_constraint_is_run():
    sources = SOURCES | {"coarse": {"cost": 1, "outputs": ["g"]}}
    simulate = {"fine": disc, "coarse": lambda a, b: {"g": 0.9 * disc(a, b)["g"] + 0.02 * a}}
    campaign = run(SQUARE, ["f", "g"], simulate, DISC, 130, 3, "cokriging", sources=sources)
    assert best(campaign)["f"][0] < DISC_LEAST + 0.01
    assert campaign.runs["run_source"][best(campaign)["run_id"][0]] == "fine"


def test_the_best_of_a_table_of_candidates_is_found():
    table = dict(zip("ab", np.random.default_rng(0).random((2, 3000)), strict=True))
    results = disc(**table)
    campaign = run(SQUARE, ["f", "g"], disc, DISC, 18, candidates=table)
    assert best(campaign)["f"][0] == results["f"][results["g"] <= 0.0225].min()


@pytest.mark.parametrize("seed", range(2))
def test_a_stop_bounds_what_is_left_to_gain_and_rests_on_check_runs(seed):
    campaign = run(SQUARE, ["f", "g"], disc, DISC, 60, 3, seed=seed, stop={"error": 0.01})
    found = best(campaign)
    assert campaign.accurate and campaign.spent < 40 and campaign.model.accuracy("g").checks >= 6
    assert found["f"][0] - DISC_LEAST < 0.01 * np.sqrt(1 / 6) and found.error <= 0.01
    assert campaign.status.answer_error == pytest.approx(found.error, abs=1e-3)


def test_each_run_knows_the_last_result_however_many_there_are():
    def next_runs(first_result):
        campaign = Campaign(SQUARE, goal={"minimize": "y"}, surrogate="stationary")
        X = np.random.default_rng(0).random((400, 2))
        campaign.add(X, np.sin(20 * X).sum(axis=1))
        campaign.tell(campaign.ask()[0], first_result)
        return [trial.inputs for trial in campaign.ask(4)]

    assert next_runs(-2.1) != next_runs(-1.5)


def test_the_status_shows_the_answers_error_until_the_goal_changes(tmp_path):
    store = tmp_path / "c.zarr"
    status = run(SQUARE, ["f", "g"], disc, DISC, 8, stop={"error": 1e-9}, store=store).status
    assert f"Answer's error   {status.answer_error:.3g}\n" in summary(status, store)
    assert describe(status, 0, 0).endswith(f"answer's error {status.answer_error:.3g}")
    assert Campaign.open(store, goal={"minimize": "g"}).status.answer_error is None


def test_a_campaign_changes_its_goal_and_keeps_its_runs(tmp_path):
    store = tmp_path / "c.zarr"
    learnt = run(SQUARE, ["f", "g"], disc, None, 60, 4, stop={"error": 0.2}, store=store)
    assert learnt.accurate
    with pytest.raises(DoeError, match="no `maximize` or `minimize`"):
        best(learnt)
    before = learnt.runs["f"]
    campaign = Campaign.open(store, goal=DISC, budget=len(before) + 4)
    assert not campaign.accurate and not campaign.done
    finish(Campaign.open(store, stop=None), disc).model.save(tmp_path / "m.npz")
    assert np.array_equal(campaign.runs["f"][:-4], before)
    assert (
        best(Model.load(tmp_path / "m.npz"))["f"]
        == best(campaign)["f"]
        == pytest.approx(DISC_LEAST, abs=0.005)
    )
