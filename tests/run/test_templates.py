import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doe_engine import Campaign, SpecError
from doe_engine.run.session import prepare
from doe_engine.run.templates import Rounding, fill
from doe_engine.spec.inputs import Continuous
from doe_engine.spec.simulator import SimulatorSpec
from doe_engine.spec.trial import Trial


def test_formats_fill_fixed_columns():
    inputs = {"x": 0.25, "n": 3, "metal": "tin", "a:b": 1}
    assert fill("{{ x:8.4f }}{{n:3d}}{{ metal:>4 }}|{{ a:b }}{{ a:b:2 }}", inputs) == "  0.2500  3 tin|1 1"


@settings(derandomize=True, max_examples=200)
@given(
    st.floats(1 / 3, 0.99996),
    st.lists(st.sampled_from(["8.4f", ".2f", "10.3E", ".3g"]), min_size=1, max_size=3),
)
def test_a_rounded_input_is_written_exactly_and_stays_near_and_within_its_bounds(x, forms):
    kind = Continuous(low=1 / 3, high=0.99996)
    inputs = Rounding.of(("x", form) for form in forms).within({"x": kind}).inputs(Trial(0, "s", {"x": x}))
    assert {float(fill(f"{{{{ x:{form} }}}}", inputs)) for form in forms} == {inputs["x"]}
    assert kind.low <= inputs["x"] <= kind.high
    assert abs(inputs["x"] - x) <= 0.01


@pytest.mark.parametrize(
    ("declared", "form", "message"),
    [
        ([0, 2000], "8.4f", "writes 2000.0000, which would shift the columns"),
        ([0, 1], "5d", "Give a format such as"),
        ([0, 1], ".1%", "Give a format such as"),
        ([0, 1], "99999999999f", "too wide"),
        ([1e-6, 1e-5], ".4f", "no value within the bounds"),
        ([0, 1e-5], ".4f", "every value alike"),
        ({"choices": [0.125, 0.5]}, ".2f", "cannot write 0.125"),
        ({"choices": ["tin", "brass"]}, "<4", "writes brass"),
        ({"value": 1.25}, ".1f", "cannot write 1.25"),
    ],
)
def test_a_format_that_cannot_write_its_input_is_refused_before_any_run(tmp_path, declared, form, message):
    spec = SimulatorSpec(command=["echo", "{{ z }}", f"{{{{ x:{form} }}}}"])
    with pytest.raises(SpecError, match=message):
        prepare(Campaign({"x": declared, "z": (0, 1)}).settings, spec, tmp_path)
