import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doe_engine.run.reading import from_json, from_patterns, from_value
from doe_engine.run.workspace import fill

PATTERN = {"y": r"y = (\S+)"}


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
    assert from_json("finished in 3 s", ["y"]).outputs == {}


def test_a_list_gives_the_outputs_in_order_or_none():
    assert from_value([1, 2], ["a", "b"]).outputs == {"a": 1, "b": 2}
    assert "the outputs are a, b" in from_value(1, ["a", "b"]).problem


def test_a_misnamed_output_shows_the_names_that_were_given():
    assert "Lift" in from_value({"Lift": 1}, ["lift"]).problem
