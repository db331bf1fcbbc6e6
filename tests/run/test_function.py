import importlib
import os
import re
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


def test_each_run_works_in_its_own_folder(tmp_path):
    def through_a_deck(x):
        with open("deck.txt", "x") as deck:
            deck.write(str(x))
        return float(os.popen("cat $PWD/deck.txt").read())

    results = run_all(Simulator.of_function(through_a_deck, ["y"], None, 0), tmp_path, 2)
    assert [result.outputs["y"] for result in results] == [1, 2]
    assert (tmp_path / "1/deck.txt").read_text() == "2"


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return float(open('my data.txt').read())",
        "K = float(open('my data.txt').read())\ndef f(x): return K",
        "import numpy\ndef f(x): return numpy.loadtxt('tables/k.txt')",
        "import os\ndef f(x): return float(open(os.path.abspath('tables/k.txt')).read())",
    ],
)
def test_a_file_that_a_function_misses_is_named_with_the_fix(python, tmp_path, source):
    (tmp_path / "tables").mkdir()
    for name in ("my data.txt", "tables/k.txt"):
        (tmp_path / name).write_text("3")
    result = python(source)
    assert isinstance(result, Obstructed)
    assert re.search(r"lacks (my data|tables/k)\.txt.*list it under `files`", result.reason)
    assert python(source, files=["my data.txt", "tables"]).outputs == {"y": 3}


def test_a_result_that_other_runs_wrote_is_not_taken_for_a_missed_file(python, tmp_path):
    (tmp_path / "runs/7").mkdir(parents=True)
    for folder in (".", "runs/7"):
        (tmp_path / folder / "out.txt").write_text("3")
    assert python("def f(x): return float(open('out.txt').read())").problem.startswith("FileNotFoundError")


@pytest.mark.parametrize(("leave", "code"), [(sys.exit, 7), (float, 0), (len, 1)])
def test_a_forked_child_never_answers_for_a_run(tmp_path, leave, code):
    def forks(x):
        if not (child := os.fork()):
            return leave(7)
        return [x, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]

    results = run_all(Simulator.of_function(forks, ["y", "code"], None, 0), tmp_path, 3)
    assert [result.outputs for result in results] == [{"y": y, "code": code} for y in (1, 2, 3)]


def test_what_a_function_returns_once_it_is_told_to_stop_is_no_result(python):
    source = """
        import os, signal
        def f(x):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            os.kill(os.getppid(), signal.SIGTERM)
            signal.sigwait([signal.SIGTERM])
            return 111
    """
    assert isinstance(python(source), Interrupted)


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
