"""Each form of input, through asking, telling, the store, CSV, resuming and the analysis."""

import io

import numpy as np
import pytest

from doe_engine import Campaign, DoeError, Model
from doe_engine.analysis import calibrate, event_probability, sobol_indices
from doe_engine.analysis.report import write_report
from doe_engine.analysis.verdict import judge
from doe_engine.cli.summary import summary
from doe_engine.spec.csv_reader import read_runs
from doe_engine.spec.csv_writer import write_csv

KIND = {"choices": ["plain", "finned"]}
FINNED = {"when": "kind == 'finned'"}
INPUTS = {
    "kind": KIND,
    "fins": {"low": 1, "high": 9, "type": "integer"} | FINNED,
    "coat": {"choices": ["none", "zinc"]} | FINNED,
    "layer": {"low": 0.1, "high": 1, "scale": "log", "when": "coat != 'none'"},
    "sheet": {"values": [2.5, 0.8, 1]},
    "rpm": {"low": 0, "high": 1000, "step": 50},
    "angle": {"low": 0, "high": 360, "periodic": True},
    "a": (0, 1),
    "b": (0, 1),
    "c": (0, 1),
}
EVERYTHING = {
    "inputs": INPUTS,
    "constraints": ["a + b + c == 1", "fins <= 7"],
    "sources": {"fine": {}, "coarse": {"cost": 0.1, "inputs": ["angle", "a"]}},
    "surrogate": {"name": "cokriging", "model": "stationary"},
}


def response(angle, a, kind="plain", fins=0, layer=0, sheet=0, rpm=0, **_):
    return np.sin(np.radians(angle)) + 2 * a + 0.1 * fins + layer + 0.2 * sheet + rpm / 2000


def run(campaign, simulator, batch=8):
    made = []
    while trials := campaign.ask(batch):
        for trial in trials:
            campaign.tell(trial, simulator(**trial.inputs))
        made += trials
    return made


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    campaign = Campaign(**EVERYTHING, budget=30, store=tmp_path_factory.mktemp("all") / "store")
    return campaign, run(campaign, response, 32)


def test_a_trial_has_just_the_inputs_that_exist_and_that_its_source_takes(everything):
    _, trials = everything
    assert {trial.source for trial in trials} == {"fine", "coarse"}
    for trial in trials:
        x = trial.inputs
        if trial.source == "coarse":
            assert list(x) == ["angle", "a"]
            continue
        assert ("fins" in x) == ("coat" in x) == (x["kind"] == "finned")
        assert ("layer" in x) == (x.get("coat") == "zinc") and x.get("fins", 1) in range(1, 8)
        assert x["sheet"] in (0.8, 1, 2.5) and x["rpm"] % 50 == 0 and type(x["rpm"]) is int
        assert abs(x["a"] + x["b"] + x["c"] - 1) < 1e-14


def test_runs_come_back_alike_from_the_store_a_table_and_a_file(everything, tmp_path):
    campaign, trials = everything
    reopened = Campaign.open(campaign.store)
    assert [reopened.trial(trial.id) for trial in trials] == trials
    write_csv(campaign.runs, stream := io.StringIO())
    (tmp_path / "runs.csv").write_text(stream.getvalue())
    read = read_runs(tmp_path / "runs.csv", campaign.settings)
    for table, source in (read.columns, read.sources), (campaign.runs.to_pandas(), None):
        copy = Campaign(**EVERYTHING)
        copy.add(table, source=source)
        assert [copy.trial(trial.id) for trial in trials] == trials
        assert campaign.add(table, source=source) == 0


def test_a_saved_model_and_the_report_take_every_form(everything, tmp_path):
    points = [trial.inputs for trial in everything[1] if trial.source == "fine"]
    campaign = Campaign(INPUTS, constraints=EVERYTHING["constraints"], surrogate="stationary")
    campaign.add(points, [response(**x) for x in points])
    campaign.model.save(tmp_path / "model.npz")
    model = Model.load(tmp_path / "model.npz")
    np.testing.assert_allclose(model.predict(points).mean, [response(**x) for x in points], atol=0.02)
    assert np.isnan(model.gradient(points).mean[:, 1]).tolist() == ["fins" not in x for x in points]
    write_report(campaign, tmp_path / "report.html")
    assert "0 to 1000 in steps of 50" in (tmp_path / "report.html").read_text()


def test_a_front_is_found_in_a_mixture_and_described_by_the_inputs_that_exist():
    inputs = {name: INPUTS[name] for name in "abc"} | {"d": {"low": 0, "high": 1, "when": "a > 0.8"}}
    surrogate = {"name": "fronts", "searches": 2}
    campaign = Campaign(inputs, constraints="a + b + c == 1", surrogate=surrogate, budget=48)
    run(campaign, lambda a, b, **_: b + 3 * (a > 0.3), 16)
    centre = campaign.model.explain().fronts[0].centre
    assert list(centre) == ["a", "b", "c"] and centre["a"] == pytest.approx(0.3, abs=0.05)


def test_a_periodic_input_has_no_seam():
    campaign = Campaign({"angle": INPUTS["angle"]}, surrogate="stationary", budget=10)
    run(campaign, lambda angle: np.sin(np.radians(angle - 40)))
    angles = np.array([0, 360, -30, 330, 1e-6])
    mean, slope = campaign.predict(angles).mean, campaign.model.gradient(angles).mean[:, 0]
    np.testing.assert_allclose(mean[[0, 2]], mean[[1, 3]], atol=1e-9)
    np.testing.assert_allclose(slope, np.radians(np.cos(np.radians(angles - 40))), rtol=0.01)


def test_steps_keep_their_decimals_and_a_run_between_values_still_teaches():
    campaign = Campaign(
        {"x": {"low": 0, "high": 0.35, "step": 0.1}},
        {"y": {}, "twice": {"formula": "y + 2 * x"}},
        surrogate="stationary",
    )
    assert sorted(trial.inputs["x"] for trial in run(campaign, lambda x: x)) == [0, 0.1, 0.2, 0.3]
    campaign.add([0.25], [0.25])
    assert campaign.predict([0.25], "twice").mean == pytest.approx(0.75, abs=1e-3)
    with pytest.raises(DoeError, match=r"in steps of 0\.1"):
        campaign.queue([0.15])


def test_ordered_values_teach_their_neighbours():
    sheets = [0.5, 0.6, 0.8, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6]
    grid = {"t": np.repeat(sheets, 5), "x": np.tile(np.linspace(0, 1, 5), 12)}

    def error(form, seed):
        campaign = Campaign({"t": {form: sheets}, "x": (0, 1)}, surrogate="stationary", budget=16, seed=seed)
        run(campaign, lambda t, x: np.sin(t * x))
        return np.std(campaign.predict(grid).mean - np.sin(grid["t"] * grid["x"]))

    assert all(error("values", seed) < error("choices", seed) / 2 for seed in range(2))


@pytest.mark.parametrize("rule", ["q == 0", "q < 1e-7"])
def test_every_allowed_choice_is_run_before_an_accuracy_is_claimed(rule):
    inputs = {"kind": {"choices": ["plain", "finned", "banned"]}, "q": (0, 1)}
    constraints = [f"kind == 'finned' or {rule}", "kind != 'banned'"]
    campaign = Campaign(
        inputs, constraints=constraints, surrogate="stationary", stop={"error": 0.05}, budget=60
    )
    campaign.add({"kind": "finned", "q": np.linspace(0, 1, 20)}, np.linspace(-1, 1, 20))
    assert (
        campaign.assess()["y"] > 0.5
        and "No run has kind = 'plain'." in judge(campaign.model, "y").sentences[0]
    )
    run(campaign, lambda kind, q: 2 * q - 1 if kind == "finned" else 5.5, 2)
    assert campaign.predict({"kind": "plain", "q": 0}).mean == pytest.approx(5.5, abs=0.05)
    assert campaign.spent < 60 and not campaign.model.accuracy().gap


@pytest.mark.parametrize(
    ("place", "words"),
    [
        (lambda U: 0.2 * U, "a part of the range of a and b, and leave out 9"),
        (lambda U: U[:, :1] + 0.02 * U, "near a line or a plane"),
        (lambda U: U, ""),
        (lambda U: (np.floor(3 * U) + 0.5) / 3, ""),
    ],
)
def test_imported_runs_that_fill_a_small_part_of_the_box_say_so(place, words, tmp_path):
    campaign = Campaign({"a": (0, 1), "b": (0, 1)}, surrogate="stationary", store=tmp_path / "store")
    X = place(np.random.default_rng(0).random((40, 2)))
    campaign.add(X, X.sum(axis=1))
    error, verdict = campaign.assess()["y"], judge(campaign.model, "y")
    assert (error > 0.9) == bool(campaign.model.accuracy().gap) == bool(words)
    assert not (words and verdict.reliable)
    assert words in verdict.sentences[0] and words in summary(campaign.status, campaign.store)


def test_sobol_indices_speak_of_the_allowed_region():
    campaign = Campaign(
        {"a": (0, 1), "b": (0, 1), "c": (0, 1)}, constraints="a + b <= 1", surrogate="stationary", budget=12
    )
    run(campaign, lambda a, b, c: a + c)
    found = sobol_indices(campaign)
    # On the triangle, Var a = 1/18 and a has the correlation −1/2 with b. Var c = 1/12.
    for name, first, total in ("a", 0.4, 0.3), ("b", 0.1, 0), ("c", 0.6, 0.6):
        assert (found.first_order[name].estimate, found.total[name].estimate) == pytest.approx(
            (first, total), abs=0.025
        )


def test_goals_keep_to_a_mixture():
    def pursued(goal):
        inputs = {name: INPUTS[name] for name in "abc"}
        campaign = Campaign(
            inputs, constraints="a + b + c == 1", surrogate="stationary", goal=goal, budget=16
        )
        run(campaign, lambda a, b, c: a + b / 2, 4)
        return campaign

    assert pursued({"maximize": "y"}).runs["y"].max() == pytest.approx(1, abs=1e-3)
    # Over the triangle, y has a triangular distribution with its mode at 1/2.
    assert event_probability(pursued({"probability": "y > 0.75"})).estimate == pytest.approx(1 / 8, abs=0.01)
    samples = calibrate(pursued({"match": {"y": {"value": 0.3, "std": 0.01}}})).samples
    np.testing.assert_allclose(samples["a"] + samples["b"] + samples["c"], 1)
    assert np.mean(samples["a"] + samples["b"] / 2) == pytest.approx(0.3, abs=0.005)


def test_resuming_may_add_a_condition_or_an_input_that_no_run_had(tmp_path):
    def resumed(**inputs):
        return Campaign({"kind": KIND, "x": (0, 1)} | inputs, store=tmp_path / "store")

    table = {"kind": ["plain", "finned"], "x": [0.1, 0.2], "coat": ["zinc", "none"], "y": [1, 2]}
    always = {"choices": ["none", "zinc"]}
    resumed(coat=always).add(table)
    campaign = resumed(coat=INPUTS["coat"], depth={"low": 0, "high": 1, "when": "x > 0.5"})
    assert campaign.runs["coat"].tolist() == [None, "none"] and campaign.add(table) == 0
    campaign.add({"kind": "plain", "x": 0.3, "y": 3})
    with pytest.raises(DoeError, match="stored run 2 lacks this input"):
        resumed(coat=always)
    assert resumed(coat=always | {"was": "none"}).runs["coat"].tolist() == ["zinc", "none", "none"]


def test_candidates_may_lack_an_input_and_each_is_run_once(tmp_path):
    rows = [{"kind": "plain"}, {"kind": "plain", "fins": 3}, {"kind": "finned", "fins": 3}]
    arguments = {
        "inputs": {"kind": KIND, "fins": INPUTS["fins"]},
        "candidates": rows,
        "store": tmp_path / "store",
    }
    Campaign(**arguments).ask(5)
    assert sorted(len(trial.inputs) for trial in Campaign(**arguments, budget=9).pending) == [1, 2]


def test_a_cheap_source_with_few_values_runs_each_once():
    sources = {"fine": {}, "coarse": {"cost": 0.01, "inputs": ["n"]}}
    inputs = {"n": {"values": [1, 2, 4]}, "x": (0, 1)}
    campaign = Campaign(inputs, sources=sources, surrogate=EVERYTHING["surrogate"], budget=9)
    trials = run(campaign, lambda n, x=0: n + x)
    assert sorted(trial.inputs["n"] for trial in trials if trial.source == "coarse") == [1, 2, 4]


def test_results_too_small_to_square_are_learnt_as_zero_and_say_so(tmp_path):
    campaign = Campaign({"x": (0, 1)}, budget=10)
    run(campaign, lambda x: 1e-170 * (1 + x))
    assert "learnt as 0. Declare `scale: log`" in campaign.runs["run_reason"][0]
    assert np.isfinite(campaign.predict([0.5])).all() and len(campaign.runs) == 10
    write_report(campaign, tmp_path / "report.html")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": {"x": {"values": [1, 1.0]}}}, "listed twice"),
        ({"inputs": {"x": {"values": [1, "a"]}}}, "valid number"),
        ({"inputs": {"x": {"values": [1, 2], "low": 0}}}, "either values, or low and high"),
        ({"inputs": {"x": {"low": 0, "high": 1, "step": 2}}}, "fits 1 to"),
        ({"inputs": {"x": {"low": 0, "high": 0.5, "step": 0.1, "type": "integer"}}}, "whole"),
        ({"inputs": {"x": {"low": 0, "high": 1, "when": "x > 0"}}}, "cannot depend on itself"),
        ({"inputs": {"x": {"low": 0, "high": 1, "when": "knd == 1"}, "kind": KIND}}, "Did you mean 'kind'"),
        ({"constraints": ["a + layer == 1"]}, "do not always exist together"),
        ({"sources": {"fine": {"inputs": ["a"]}}}, "target takes every input"),
        ({"sources": {"fine": {}, "coarse": {"inputs": ["fins"]}}}, "depends on 'kind'"),
        ({"sources": {"fine": {}, "coarse": {"inputs": ["angel"]}}}, "Did you mean 'angle'"),
    ],
)
def test_a_bad_declaration_is_refused(changes, message):
    with pytest.raises(DoeError, match=message):
        Campaign(**{"inputs": INPUTS} | changes)
