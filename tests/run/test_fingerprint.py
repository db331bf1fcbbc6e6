"""A simulator counts as changed when its results may differ, and not otherwise."""

import os
import subprocess
import sys

import pytest

from doe_engine.run.simulator import Simulator
from doe_engine.spec.simulator import SimulatorSpec

CELL = '''
import dataclasses, functools, math, pathlib
import numpy as np
from scipy.interpolate import CubicSpline

K, TABLE, KINDS = 2.0, np.arange(3.0), {"tin", "lead", "zinc"}
HERE = pathlib.Path.cwd() / "data"
rng = np.random.default_rng()
spline = CubicSpline([0, 1, 2], [0, 1, 4])
budget = 10

@dataclasses.dataclass
class Beam:
    length: float = 3.0
    @property
    def area(self): return self.length * 7

@functools.cache
def helper(x): return x if x < 5 else helper(x - 1)

def scaled(by): return lambda x: by * x
inner = scaled(11)

def f(x, power=13):
    """A simulator."""
    if x in {"a", "b", "c"}: return HERE
    return K * math.sin(x) + TABLE.sum() + len(KINDS) + Beam().area + helper(x) + inner(x) ** power + (
        spline(x) + rng.normal())
'''


def of_cells(*cells):
    namespace = {"__name__": "__main__"}
    for cell in cells:
        exec(compile(cell, f"cell {len(cell)}", "exec"), namespace)
    return Simulator.of_function(namespace["f"], ["y"], None, 0).fingerprint


def differing(old, new):
    return {part for part in old | new if old.get(part) != new.get(part)}


@pytest.fixture(autouse=True)
def uncached(monkeypatch):
    """A function with a cache travels by name, so it would have to be in the real `__main__`."""
    monkeypatch.setattr("functools.cache", lambda function: function)


def test_a_notebook_that_is_run_again_and_tidied_is_unchanged():
    tidied = CELL.replace("budget = 10", "\n# More!\nbudget = 20").replace("A simulator.", "Better words.")
    imports, _, rest = tidied.replace("+ (\n", "+ (").partition("\n\n")
    assert of_cells(imports, rest + "f(0.5)") == of_cells(CELL)


def test_a_script_is_unchanged_in_another_session_and_another_folder(tmp_path):
    printed = set()
    for seed in "12":
        (tmp_path / seed).mkdir()
        script = (
            CELL
            + "from doe_engine.run.fingerprint import of_callable\nprint(sorted(of_callable(f, {}).items()))"
        )
        (tmp_path / seed / "study.py").write_text("\n" * int(seed) + script)
        env = os.environ | {"PYTHONHASHSEED": seed}
        printed.add(subprocess.check_output([sys.executable, "study.py"], cwd=tmp_path / seed, env=env))
    assert len(printed) == 1


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("math.sin", "math.cos", "the function"),
        ("power=13", "power=12", "the function"),
        ("= 2.0,", "= 2.5,", "the definition of K"),
        ("arange(3.0)", "arange(1.0, 4.0)", "the definition of TABLE"),
        ("[0, 1, 4]", "[0, 1, 5]", "the definition of spline"),
        ("* 7", "* 8", "the definition of Beam"),
        ("float = 3.0", "float = 4.0", "the definition of Beam"),
        ("x < 5", "x < 6", "the definition of helper"),
        ("scaled(11)", "scaled(12)", "the definition of inner"),
    ],
)
def test_a_change_to_anything_that_a_function_uses_is_named(old, new, part):
    assert differing(of_cells(CELL), of_cells(CELL.replace(old, new))) == {part}


FILES = {
    "model.py": "import laws\nA = 1\nB = 2\ndef fine(x): return laws.heat(x) * A\n"
    "def coarse(x): return B * x\n"
    "if __name__ == '__main__': print(fine(3))",
    "laws.py": "def heat(x): return 4 * x  # Fourier",
    "solve.sh": "echo 5",
    "deck": "x = {{ x }}\n",
    "case/mesh": "6",
}
FUNCTION = {"python": "model.py:fine"}
SCRIPT = {"command": [sys.executable, "model.py", "{{ x }}"]}
COMMAND = {"command": ["sh", "solve.sh"], "templates": ["deck"], "files": ["case"]}


@pytest.mark.parametrize(
    ("spec", "old", "new", "parts"),
    [
        (FUNCTION, "A = 1", "A = 7", {"the code of model.py"}),
        (FUNCTION, "4 * x", "7 * x", {"the code of laws.py"}),
        (FUNCTION, "# Fourier", "# Newton", set()),
        (FUNCTION, "B * x", "B + x", set()),
        (FUNCTION, "B = 2", "B = 7", set()),
        (FUNCTION, "fine(3)", "fine(7)", set()),
        (SCRIPT, "fine(3)", "fine(7)", {"the code of model.py"}),
        (SCRIPT, "4 * x", "7 * x", {"the code of laws.py"}),
        (COMMAND, "echo 5", "echo 7", {"the program solve.sh"}),
        (COMMAND, "x = {{", "z = {{", {"the template deck"}),
        (COMMAND, "6", "7", {"the listed case"}),
        (COMMAND, "A = 1", "A = 7", set()),
    ],
)
def test_only_the_files_and_code_that_a_simulator_uses_count(tmp_path, spec, old, new, parts):
    def fingerprint(folder, new):
        (folder / "case").mkdir(parents=True)
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        return Simulator.of_spec(SimulatorSpec(**spec), folder, ["x"], ["y"]).fingerprint

    assert differing(fingerprint(tmp_path / "here", old), fingerprint(tmp_path / "moved", new)) == parts
