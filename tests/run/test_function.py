import importlib
import shutil
import sys
import threading
from textwrap import dedent

import pytest

from doe_engine import DoeError
from doe_engine.run.outcome import Interrupted, Obstructed
from doe_engine.run.simulator import Simulator
from doe_engine.run.workspace import RunFolders
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.trial import Trial
from tests.run.helpers import is_alive, lines


@pytest.fixture
def python(simulate, tmp_path):
    def python(source, name="model", **spec):
        (tmp_path / f"{name}.py").write_text(dedent(source))
        return simulate(python=f"{name}.py:f", **spec)

    return python


def run_all(simulator, folder, count=1):
    try:
        return [simulator.run(Trial(n, "s", {"x": n + 1}), RunFolders(folder, "id")) for n in range(count)]
    finally:
        simulator.release()


def test_numpy_values_are_read_and_other_results_are_ignored(python):
    source = """
        import numpy as np
        def f(x): return {"a": np.float32(x), "b": np.array([2]), "mesh": object()}
    """
    assert python(source, outputs=["a", "b"]).outputs == {"a": 0.5, "b": 2}


def test_an_exception_is_the_reason_and_its_traceback_is_kept(python, tmp_path):
    result = python("def f(x):\n    print('step 1')\n    raise ValueError('diverged')")
    assert result.problem.startswith("ValueError: diverged")
    assert "raise ValueError('diverged')" in (tmp_path / "runs/0/stderr.txt").read_text()
    assert (tmp_path / "runs/0/stdout.txt").read_text() == "step 1\n"


def test_an_abort_fails_the_run_and_a_vanished_process_interrupts_it(python):
    abort = "import os, resource\ndef f(x): resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()"
    assert "SIGABRT" in python(abort).problem
    assert "SystemExit: 2" in python("import sys\ndef f(x): sys.exit(2)").problem
    assert isinstance(python("import os\ndef f(x): os._exit(1)"), Interrupted)


def test_a_timeout_ends_a_function_that_holds_the_interpreter_and_its_children(python, tmp_path):
    source = """
        import os, subprocess
        def f(x):
            print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid)
            return sum(range(10**15))
    """
    assert "timed out" in python(source, timeout=1).problem
    assert [is_alive(pid) for pid in lines(tmp_path / "runs/0/stdout.txt")] == [False, False]


def test_a_function_may_use_multiprocessing(python):
    source = """
        import multiprocessing
        def double(x): return 2 * x
        def f(x):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return sum(pool.map(double, [x, x]))
    """
    assert python(source).outputs == {"y": 2}


def test_a_function_runs_beside_its_campaign_unless_it_has_files(python, tmp_path):
    (tmp_path / "data").write_text("{{ x }}")
    source = "def f(x): return len(open('data').read())"
    assert python(source, campaign="a").outputs == {"y": len("{{ x }}")}
    assert python(source, campaign="b", templates=["data"]).outputs == {"y": len("0.5")}


@pytest.mark.parametrize("name", ["signal", "2d-model.v1"])
def test_the_file_may_have_any_name(simulate, tmp_path, name):
    (tmp_path / f"{name}.py").write_text("def f(x): return x")
    assert simulate(python=f"{name}.py:f").outputs == {"y": 0.5}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_package", "no_such_package"),
        ("def g(x): pass", "no attribute 'f'"),
        ("def f(a): pass", "called with the keywords x"),
    ],
)
def test_code_that_cannot_be_called_is_not_blamed_on_the_inputs(python, source, message):
    result = python(source)
    assert isinstance(result, Obstructed)
    assert message in result.reason


def test_a_syntax_error_is_found_before_any_run(python):
    with pytest.raises(DoeError, match=r"model\.py, line 2"):
        python("\ndef f(x:")


def test_runs_share_a_process_until_it_is_released_but_not_their_logs(tmp_path):
    simulator = Simulator.of_function(lambda x: print(x) or __import__("os").getpid(), ["y"], None, 0)
    first, second = run_all(simulator, tmp_path, 2)
    assert first.outputs == second.outputs
    assert not is_alive(first.outputs["y"])
    assert [lines(tmp_path / f"{run}/stdout.txt") for run in (0, 1)] == [["1"], ["2"]]


@pytest.mark.parametrize("way", ["file", "module", "object"])
def test_the_users_modules_travel_to_a_worker_that_lacks_them(tmp_path, monkeypatch, way):
    code = tmp_path / "code"
    (code / "physics/laws").mkdir(parents=True)
    (code / "travelling.py").write_text(
        "def f(x):\n    from physics.laws import heat\n    return heat.flux(x)"
    )
    (code / "physics/__init__.py").write_text("SCALE = 3")
    (code / "physics/laws/heat.py").write_text("from .. import SCALE\ndef flux(x): return SCALE * x")
    if way == "object":
        monkeypatch.syspath_prepend(code)
        simulator = Simulator.of_function(importlib.import_module("travelling").f, ["y"], None, 0)
        del sys.modules["travelling"]
    else:
        spec = SimulatorSpec(python="travelling.py:f" if way == "file" else "travelling:f")
        simulator = Simulator.of_spec(spec, code, ["x"], ["y"])
    shutil.rmtree(code)
    assert run_all(simulator, tmp_path / "runs")[0].outputs == {"y": 3}


def test_a_function_that_cannot_travel_is_refused():
    lock = threading.Lock()
    with pytest.raises(DoeError, match="cannot be sent to a worker"):
        Simulator.of_function(lambda x: lock, ["y"], None, 0)
