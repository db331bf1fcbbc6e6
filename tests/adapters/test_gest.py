from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from gest_api.vocs import VOCS, ContinuousVariable

from doe_engine.adapters.gest import CampaignGenerator
from doe_engine.analysis import best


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
    results = [
        third | {"_id": 99, "f": 1},
        {"x": [0, 1], "f": 1},
        first | {"f": 1},
        second | {"f": np.nan},
        {"x": 0.5, "f": 2},
    ]
    with pytest.raises(ValueError, match="2 of 5 results"):
        source.ingest(results)
    assert source.campaign.runs["run_status"].tolist() == ["done", "failed", "pending", "done"]


def statuses(source):
    return source.campaign.runs["run_status"].tolist()


def test_a_deep_copy_fills_the_same_campaign(tmp_path):
    source = generator(store=tmp_path / "s.zarr")
    drive(deepcopy(source), lambda p: {"f": p["x"]}, 1)
    assert statuses(source) == ["done", "done"]


def test_a_result_without_its_objective_has_failed_and_says_why(caplog):
    source = generator()
    first, second, third = source.suggest(3)
    raised = {"xopt_error": True, "xopt_error_str": "diverged"}
    source.ingest([first | {"F": 1}, second | raised, {"_id": third["_id"]}, {"x": 0.5, "_id": None}])
    assert statuses(source) == ["failed"] * 4
    assert "none of the objectives ['f'], only ['x', '_id', 'F']" in source.campaign.outcome(0)[1]
    assert source.campaign.outcome(1)[1] == "diverged" and "'F'" in caplog.text


def test_a_table_of_suggested_and_earlier_runs_is_taken_with_its_ids_as_floats():
    source = generator()
    rows = [{"x": 0.25, "f": 7}, *(point | {"f": point["x"]} for point in source.suggest(2))]
    source.add_data(pd.DataFrame(rows))
    assert statuses(source) == ["done"] * 3
    assert source.campaign.runs["f"].tolist() == [rows[1]["x"], rows[2]["x"], 7]


def test_the_ids_of_another_study_put_no_result_at_the_wrong_point():
    source = generator()
    source.suggest(1)
    source.ingest([{"x": 0.25, "f": 1, "_id": 0}, {"x": 0.75, "f": 2, "_id": 40, "xopt_error": False}])
    assert statuses(source) == ["pending", "done", "done"]
    assert source.campaign.runs["x"][1:].tolist() == [0.25, 0.75]


def test_a_result_finds_its_trial_without_an_id_and_in_single_precision():
    source = generator({"x": [300, 310], "metal": {"tin", "zinc"}})
    points = source.suggest(2)
    source.ingest([{"x": np.float32(p["x"]), "metal": p["metal"], "f": p["_id"]} for p in points[::-1]])
    assert source.campaign.runs["f"].tolist() == [0, 1]


@pytest.mark.parametrize("size", [1, 1e-14])
def test_results_that_come_again_rounded_count_once_but_another_value_is_a_new_run(size):
    source = generator()
    first, second = source.suggest(2)
    results = [first | {"f": np.pi * size}, second | {"f": np.nan}]
    source.ingest(results)
    source.ingest([r | {"x": round(r["x"], 10), "f": r["f"] * (1 + 1e-11)} for r in results])
    assert statuses(source) == ["done", "failed"]
    source.ingest([first | {"f": 3 * size}, second | {"f": size}])
    assert statuses(source) == ["done", "failed", "done", "done"]


def test_optimas_is_given_no_explore_while_the_campaign_explores():
    source = generator(objectives={"f": "EXPLORE", "g": "EXPLORE"})
    assert source.optimas_vocs == VOCS(variables={"x": [0, 1]}, objectives={"f": "MINIMIZE", "g": "MINIMIZE"})
    assert source.vocs == generator(objectives={"f": "EXPLORE", "g": "EXPLORE"}).vocs
    seeking = generator(objectives={"f": "MAXIMIZE"})
    assert seeking.optimas_vocs == seeking.vocs


def test_a_new_driver_is_given_the_unfinished_runs_once(tmp_path):
    first, *unfinished = generator(store=tmp_path / "s.zarr").suggest(3)
    resumed = generator(store=tmp_path / "s.zarr")
    resumed.ingest([first | {"f": 1}])
    assert resumed.suggest(3)[:2] == unfinished
    assert resumed.suggest(1)[0]["_id"] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objectives": {"f": "MINIMIZE", "g": "EXPLORE"}}, "or else to EXPLORE"),
        ({"vocs": {"constraints": {"c": ["LESS_THAN", 0]}}}, "Constraints on outputs"),
        ({"variables": {"x": "CONTEXTUAL"}}, "'x' must be one number"),
        ({"sources": ["fine", "coarse"]}, "one source"),
    ],
)
def test_what_it_cannot_serve_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        generator(**arguments)


def test_discrete_numbers_are_ordered_and_an_absent_input_has_a_stand_in():
    vocs = VOCS(variables={"sheet": {0.5, 1, 3}, "x": [0, 1]}, objectives={"y": "EXPLORE"})
    generator = CampaignGenerator(vocs, inputs={"x": {"low": 0, "high": 1, "when": "sheet > 0.5"}})
    points = generator.suggest(6)
    generator.ingest([point | {"y": point["x"]} for point in points])
    runs = generator.campaign.runs
    assert generator.campaign.settings.space.dim == 2 and list(runs["run_status"]) == ["done"] * 6
    assert [point["x"] for point in points if point["sheet"] == 0.5] == [0]


@pytest.mark.parametrize(
    ("limit", "ends"),
    [
        (["LESS_THAN", 0.25], (0, 0.5)),
        (["GREATER_THAN", 0.25], (0.5, 1)),
        (["BOUNDS", 0.04, 0.64], (0.2, 0.8)),
    ],
)
def test_a_trade_off_keeps_to_a_constraint_on_an_output(limit, ends):
    source = generator(objectives={"f": "MINIMIZE", "g": "MAXIMIZE"}, vocs={"constraints": {"c": limit}})
    front = best(drive(source, lambda p: {"f": p["x"], "g": p["x"], "c": p["x"] ** 2}, 8))["x"]
    assert len(front) > 8 and ends[0] <= front.min() < front.max() <= ends[1]
