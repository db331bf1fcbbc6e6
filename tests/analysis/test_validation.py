import json

import numpy as np
import pytest
from click.testing import CliRunner

from doe_engine import Campaign, DoeError
from doe_engine.analysis import validate
from doe_engine.cli import main

SQUARE = dict.fromkeys("ab", (0, 1))


def table(count, seed):
    a, b = np.random.default_rng(seed).random((2, count))
    return {"a": a, "b": b, "y": np.exp(np.sin(7 * a) + b * b)}


def studied(**options):
    campaign = Campaign(SQUARE, surrogate="stationary", **options)
    campaign.add(table(20, 0))
    return campaign


@pytest.mark.parametrize(("scale", "encode"), [("linear", np.asarray), ("log", np.log)])
def test_the_error_and_the_cover_are_those_of_the_predictions(scale, encode):
    campaign, fresh = studied(outputs={"y": {"scale": scale}}), table(200, 1)
    found, X = validate(campaign, fresh), np.column_stack([fresh["a"], fresh["b"]])
    miss = encode(campaign.predict(X).mean) - encode(fresh["y"])
    assert found.error["y"] == pytest.approx(np.sqrt(np.mean(miss**2)) / encode(fresh["y"]).std())
    low, high = (campaign.model.quantile(X, level) for level in (0.025, 0.975))
    assert found.cover["y"] == np.mean((low <= fresh["y"]) & (fresh["y"] <= high))
    assert len(campaign.runs) == 20


def test_runs_that_the_model_has_seen_and_missing_results_test_nothing():
    campaign, fresh = studied(), table(30, 1)
    mixed = {name: np.append(column, table(20, 0)[name]) for name, column in fresh.items()}
    mixed["y"][0] = np.nan
    found = validate(campaign, mixed)
    assert (len(found.comparisons["y"].actual), found.seen) == (29, 20)
    with pytest.raises(DoeError, match="has seen every one"):
        validate(campaign, campaign.runs)


def test_one_run_is_measured_against_the_models_spread():
    assert 0 < validate(studied(), table(1, 1)).error["y"] < 0.5


def test_the_command_tests_a_saved_model_on_a_spreadsheets_file(tmp_path):
    campaign, fresh, model, runs = studied(), table(40, 1), tmp_path / "m.npz", tmp_path / "runs.csv"
    campaign.model.save(model)
    rows = (";".join(map(str, row)).replace(".", ",") for row in zip(*fresh.values(), strict=True))
    runs.write_text("\n".join(["A;B;Y", *rows]))
    printed = json.loads(CliRunner().invoke(main, ["validate", str(model), str(runs), "--json"]).output)
    assert printed["error"] == pytest.approx(validate(campaign, fresh).error)
    assert "On 40 new runs" in CliRunner().invoke(main, ["validate", str(model), str(runs)]).output
    assert validate(campaign, runs).cover == printed["cover"]


def test_the_command_names_a_run_of_the_campaign_that_the_others_contradict(tmp_path):
    campaign, fresh = studied(store=tmp_path / "c.zarr"), table(10, 1)
    campaign.add(table(30, 2))
    np.savetxt(tmp_path / "runs.csv", np.transpose([*fresh.values()]), header="a b y", comments="")
    arguments = ["validate", str(campaign.store), str(tmp_path / "runs.csv"), "--json"]
    campaign.add({"a": 0.5, "b": 0.5, "y": 9.04})
    printed = CliRunner().invoke(main, arguments)
    assert printed.stderr.startswith("y: Run 50 gave 9.04") and json.loads(printed.stdout)["runs"] == {
        "y": 10
    }
    campaign.exclude(50, "a misplaced decimal point")
    assert not CliRunner().invoke(main, arguments).stderr
