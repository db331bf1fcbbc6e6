"""The generator under the real drivers, where they are installed: pip install --group drivers"""

import numpy as np
import pandas as pd
import pytest
from gest_api.vocs import VOCS

from doe_engine.adapters.gest import CampaignGenerator

EARLIER = {"x": [0.1, 0.5, 0.95], "n": [1, 3, 2], "f": [np.sin(0.4) + 1, np.sin(2) + 3, np.nan]}


def simulate(point):
    if point["x"] > 0.8:
        raise RuntimeError("diverged")
    return {"f": np.sin(4 * point["x"]) + point["n"]}


def simulate_for_optimas(point, outputs):
    if point["x"] <= 0.8:
        outputs["f"] = simulate(point)["f"]


def generator(objective="EXPLORE", **options):
    vocs = VOCS(variables={"x": [0, 1], "n": {1, 2, 3}}, objectives={"f": objective})
    return CampaignGenerator(vocs, surrogate="stationary", **options)


def assert_holds_true_runs(source, count):
    runs = source.campaign.runs
    diverged = runs["x"] > 0.8
    assert len(runs) == count and diverged.any()
    assert runs["run_status"].tolist() == np.where(diverged, "failed", "done").tolist()
    assert runs["f"][~diverged] == pytest.approx((np.sin(4 * runs["x"]) + runs["n"])[~diverged])


def under_xopt(source, steps, **options):
    xopt = pytest.importorskip("xopt")
    study = xopt.Xopt(generator=source, evaluator=xopt.Evaluator(function=simulate), strict=False, **options)
    for _ in range(steps):
        study.step()
    return study


@pytest.mark.parametrize("objective", ["EXPLORE", "MINIMIZE"])
def test_xopt_goes_on_through_failed_runs_after_earlier_results(objective):
    source = generator(objective)
    study = under_xopt(source, 12, data=pd.DataFrame(EARLIER))
    study.evaluate_data({"x": [0.3, 0.9], "n": [2, 2]})
    assert_holds_true_runs(source, 17)
    assert "diverged" in source.campaign.outcome(16)[1]


def test_xopt_takes_the_table_of_another_study():
    source = generator(seed=1)
    study = under_xopt(source, 3)
    study.add_data(under_xopt(generator(seed=2), 8).data)
    study.step()
    assert_holds_true_runs(source, 12)


def test_xopt_resumes_from_its_table_and_the_store(tmp_path):
    table, store = tmp_path / "runs.csv", tmp_path / "s.zarr"
    study = under_xopt(
        generator(store=store), 8, data_dump_file=str(table), xopt_dump_file=str(tmp_path / "x")
    )
    assert "Data size: 8" in repr(study)
    source = generator(store=store)
    under_xopt(source, 2, data=pd.read_csv(table, index_col=0))
    assert_holds_true_runs(source, 10)


def under_optimas(source, folder, **options):
    pytest.importorskip("optimas")
    from optimas.evaluators import FunctionEvaluator
    from optimas.explorations import Exploration
    from optimas.generators import ExternalGenerator

    return Exploration(
        ExternalGenerator(source, vocs=source.optimas_vocs),
        FunctionEvaluator(simulate_for_optimas),
        sim_workers=2,
        exploration_dir_path=str(folder / "exploration"),
        **options,
    )


@pytest.mark.parametrize(("objective", "run_async"), [("EXPLORE", True), ("MAXIMIZE", False)])
def test_optimas_goes_on_through_failed_runs_after_earlier_results(
    objective, run_async, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    source = generator(objective)
    study = under_optimas(source, tmp_path, max_evals=12, run_async=run_async)
    study.attach_evaluations(EARLIER | {"trial_status": ["COMPLETED", "COMPLETED", "FAILED"]})
    study.attach_trials({"x": [0.9], "n": [2]})
    study.run()
    assert_holds_true_runs(source, 15)


@pytest.mark.parametrize("store", [None, "s.zarr"])
def test_optimas_resumes_from_its_history(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    under_optimas(generator(store=store), tmp_path, max_evals=8).run()
    source = generator(store=store)
    under_optimas(source, tmp_path, max_evals=12, resume=True).run()
    assert_holds_true_runs(source, 12)


def simulate_for_libensemble(point, **_):
    return simulate(point) if point["x"] <= 0.8 else {"f": np.nan}


def test_libensemble_goes_on_through_failed_runs(tmp_path, monkeypatch):
    libensemble = pytest.importorskip("libensemble")
    from libensemble.alloc_funcs.start_only_persistent import only_persistent_gens
    from libensemble.specs import AllocSpecs, ExitCriteria, GenSpecs, LibeSpecs, SimSpecs

    monkeypatch.chdir(tmp_path)
    source = generator()
    libensemble.Ensemble(
        libE_specs=LibeSpecs(nworkers=2, comms="local", gen_on_manager=True, final_gen_send=True),
        gen_specs=GenSpecs(generator=source, vocs=source.vocs, batch_size=2),
        sim_specs=SimSpecs(simulator=simulate_for_libensemble, vocs=source.vocs),
        alloc_specs=AllocSpecs(alloc_f=only_persistent_gens),
        exit_criteria=ExitCriteria(sim_max=12),
    ).run()
    assert_holds_true_runs(source, 12)
