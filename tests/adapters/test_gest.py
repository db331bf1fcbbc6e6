import numpy as np
import pytest
from gest_api.vocs import VOCS, ContinuousVariable

from doe_engine.adapters.gest import CampaignGenerator


def generator(variables=None, objectives=None, vocs=None, **options):
    declared = VOCS(
        variables=variables or {"x": [0, 1]}, objectives=objectives or {"f": "EXPLORE"}, **vocs or {}
    )
    return CampaignGenerator(declared, surrogate="stationary", **options)


def drive(source, function, rounds):
    for _ in range(rounds):
        source.ingest([point | function(point) for point in source.suggest(2)])
    source.finalize()
    return source.campaign


def test_exploring_learns_every_objective():
    source = generator(objectives={"f": "EXPLORE", "g": "EXPLORE"}, vocs={"constants": {"rate": 5}})
    campaign = drive(source, lambda p: {"f": np.sin(p["rate"] * p["x"]), "g": p["x"] ** 2, "log": "ok"}, 7)
    x = np.linspace(0, 1, 20)
    assert campaign.predict(x, "f").mean == pytest.approx(np.sin(5 * x), abs=0.03)
    assert campaign.status.errors.keys() == {"f", "g"}


@pytest.mark.parametrize(("objective", "best"), [("MINIMIZE", 3 * np.pi / 10), ("MAXIMIZE", np.pi / 10)])
def test_one_objective_is_optimised_in_its_direction(objective, best):
    campaign = drive(generator(objectives={"f": objective}), lambda p: {"f": np.sin(5 * p["x"])}, 6)
    assert abs(campaign.runs["x"] - best).min() < 2e-3


def test_discrete_variables_keep_their_values_and_types():
    whole = ContinuousVariable(domain=[0.5, 3], dtype=int)
    points = generator({"n": {1, 2, 3}, "gauge": {1, 5}, "metal": {"tin", "zinc"}, "k": whole}).suggest(36)
    assert len({(p["n"], p["gauge"], p["metal"], p["k"]) for p in points}) == 36
    assert {(p["gauge"], p["k"], type(p["k"])) for p in points} == {
        (g, k, int) for g in (1, 5) for k in (1, 2, 3)
    }


def test_a_request_that_cannot_be_met_in_full_costs_nothing():
    source = generator(budget=3)
    with pytest.raises(ValueError, match=r"Only 3 of 4 .* budget"):
        source.suggest(4)
    assert len(source.suggest(3)) == 3
    assert source.suggest() == []


def test_a_bad_result_does_not_lose_the_others():
    source = generator()
    first, second, third = source.suggest(3)
    results = [{"_id": 99, "f": 1}, third, first | {"f": 1}, second | {"f": np.nan}, {"x": 0.5, "f": 2}]
    with pytest.raises(ValueError, match="2 of 5 results"):
        source.ingest(results)
    assert source.campaign.runs["run_status"].tolist() == ["done", "failed", "pending", "done"]


def test_a_new_driver_is_given_the_unfinished_runs_once(tmp_path):
    first, *unfinished = generator(store=tmp_path / "s.zarr").suggest(3)
    resumed = generator(store=tmp_path / "s.zarr")
    resumed.ingest([first | {"f": 1}])
    assert resumed.suggest(3)[:2] == unfinished
    assert resumed.suggest(1)[0]["_id"] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objectives": {"f": "MINIMIZE", "g": "EXPLORE"}}, "one objective"),
        ({"vocs": {"constraints": {"c": ["LESS_THAN", 0]}}}, "Constraints on outputs"),
        ({"variables": {"x": "CONTEXTUAL"}}, "'x' must be one number"),
        ({"sources": ["fine", "coarse"]}, "one source"),
    ],
)
def test_what_it_cannot_serve_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        generator(**arguments)
