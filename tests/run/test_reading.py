import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doe_engine.run.reading import PLAIN, from_json, from_value
from doe_engine.run.templates import fill
from doe_engine.run.written import Written
from doe_engine.spec.simulator import ReadSpec

PATTERN = {"y": r"y = (\S+)"}


def from_patterns(text, patterns):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log").write_text(text)
        places = {name: ReadSpec(pattern=pattern) for name, pattern in patterns.items()}
        return Written(Path(folder), "log", list(patterns), PLAIN).read(places)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1.0D+03", 1000),
        ("-2.5d-1", -0.25),
        ("1.5-100", 1.5e-100),
        ("1E-100", 1e-100),
        (".5,", 0.5),
        ("+3", 3),
    ],
)
def test_numbers_are_read_as_solvers_print_them(text, number):
    assert from_patterns(f"y = {text}\n", PATTERN) == ({"y": number}, None)


@settings(derandomize=True, max_examples=50)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_survives_a_template_and_a_pattern_exactly(number):
    assert from_patterns(fill("y = {{ x }}", {"x": number}), PATTERN).outputs == {"y": number}


def test_the_last_match_is_the_answer():
    assert from_patterns("y = 1\ny = 2\n", PATTERN).outputs == {"y": 2}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("y = ******", "not a number"),
        ("y = 1,5", "not a number"),
        ("y = NaN", "NaN"),
        ("y = -inf", "infinite"),
        ("", "nothing matches"),
    ],
)
def test_an_unusable_output_is_missing_with_its_reason(text, problem):
    reading = from_patterns(f"{text}\nz = 1", PATTERN | {"z": r"z = (\S+)"})
    assert reading.outputs == {"z": 1}
    assert problem in reading.problem


@pytest.mark.parametrize(
    "text",
    [
        '{"y": 2, "note": "ok"}',
        'step 1\n{\n "y": 2\n}\nbye\n',
        '{"y": 1}\n{"y": 2}\n{"time": 3}',
        ' {"y": 2}',
        "step 1\n2\n",
        "[2]",
        "0.2D+01",
    ],
)
def test_json_needs_no_pattern(text):
    assert from_json(text, ["y"]) == ({"y": 2}, None)


def test_other_text_is_not_searched_for_a_number():
    assert from_json("finished in 3 s", ["y"]) is None


def test_a_list_gives_the_outputs_in_order_or_none():
    assert from_value([1, 2], ["a", "b"]).outputs == {"a": 1, "b": 2}
    assert "the outputs are a, b" in from_value(1, ["a", "b"]).problem


def test_a_misnamed_output_shows_the_names_that_were_given():
    assert "Lift" in from_value({"Lift": 1}, ["lift"]).problem


@pytest.mark.parametrize(
    ("last", "number"),
    [
        ('{"y": 1.0D+03}', 1000),
        ('{"y": .5}', 0.5),
        ("{'y': 5.0, 'converged': True}", 5),
        ("{y: 5.}", 5),
        (' {"y":   1.0-100 }', 1e-100),
        ('{"y": 4}{"y": 5}', 5),
        ('working\r{"y": 5}', 5),
        ('{"y": 4\n{"y": 5}', 5),
        ('block {\nresults:\n{"y": 5, "note": "}"}', 5),
        ('{"y": 5}\n{"seconds": {"y": 3}}\n{"wall": ***}', 5),
        ('{"y": 5}\nsaved {"y": 5}', 5),
        (json.dumps({"y": 5, "history": [{"y": 3}, {"y": 4}]}, indent=0), 5),
    ],
)
def test_the_last_report_gives_its_value(last, number):
    assert from_json(f'{{"y": 111.0}}\n{last}\n', ["y"]) == ({"y": number}, None)


@pytest.mark.parametrize(
    "last",
    [
        *(f'{{"y": {value}}}' for value in ("nan", "-Infinity", "*****", "", "null", "1,5", "1 000")),
        'final: {"y": 5}',
        '{\n "step": 2,\n "resi',
        '{"y": 5, "history": [\n{"y": 3},\n{"y": 4}',
        *('{"step": 2, "y": 5.25}'[:length] for length in range(1, 22)),
    ],
)
def test_a_last_report_without_a_value_fails_the_run(last):
    outputs, problem = from_json(f'{{"y": 111.0}}\n{last}\n', ["y"])
    assert (outputs, bool(problem)) == ({}, True)


@pytest.mark.parametrize(
    "line",
    ['{"step": 1, "residual": 0.5}\n', '{"step": ***}\n', '{"a":', '{"step": 1\n', '\\"{', '{"s": {"y": 1}}'],
)
def test_megabytes_of_other_objects_are_passed_over(line):
    """In quadratic time, this would outlast the patience of the tests."""
    text = '{"y": 2}\n' + line * (2_000_000 // len(line)) + '\nbye\n{"seconds": 3}'
    assert from_json(text, ["y"]).outputs == {"y": 2}


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"CL\s*=\s*(\S+)", "CL = 111\nCL =\n42 iterations\n"),
        (r"CL\s*=\s*(\S+)", "CL = 111\nCL =\n42\n"),
        (r"CL\s*=\s*(\S+)", "CL =\n42 iterations\n"),
        (r"CL\s*=\s*(\S+)", "CL = 111\nCL = \n"),
        (r"CL = (\S+)", "CL = 111\nCL =\n42 iterations\n"),
        (r"CL = (\S+)", "CL = 111\nCL =-1234.5\n"),
        (r"^CL: ([\d.]+) kN$", "CL: 111 kN\nCL: diverged kN\n"),
        (r"C\(L\)\s+(?P<value>[\d.]+)", "C(L) 111\nC(L) NaN\n"),
        (r"CL = ([\d.]+)", "CL = 111\nCL = -0.5\n"),
        (r"CL = ([\d.]+)", "CL = 1.5e-3\n"),
    ],
)
def test_a_pattern_never_takes_an_earlier_or_a_neighbouring_number(pattern, text):
    outputs, problem = from_patterns(text, {"y": pattern})
    assert (outputs, problem[:12]) == ({}, "y is missing")


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"CL\s*=\s*(\S+)", "CL =\nCL = 5\n42 iterations"),
        (r"CL:\s*(\S+)", "CL:\n 4\nCL:\n 5\n"),
        (r"CL +CD\n\s*(\S+)", "CL CD\n 5 6\n"),
        (r"CL\s+([\d.]+)", "CL 5\nCL has converged\nCL2 7\n"),
        (r"mass: (\S+) kg", "mass: 5 kg\nmass: 11 lb\n"),
        (r"^\s*(\S+) lift", "\n\n5 lift\n6 drag\n"),
        (r"(?:lift (\S+)|none)", "lift 5"),
    ],
)
def test_other_lines_do_not_spoil_a_match(pattern, text):
    assert from_patterns(text, {"y": pattern}) == ({"y": 5}, None)
