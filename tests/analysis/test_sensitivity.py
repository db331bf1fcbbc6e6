import numpy as np
import pytest

from doe_engine.analysis import sobol_indices

ISHIGAMI_INPUTS = dict.fromkeys("abc", (-np.pi, np.pi))
ISHIGAMI_FIRST = {"a": 0.3139, "b": 0.4424, "c": 0.0}
ISHIGAMI_TOTAL = {"a": 0.5576, "b": 0.4424, "c": 0.2437}


def ishigami(a, b, c):
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def test_intervals_hold_the_known_indices_and_narrow_with_more_runs(sampled):
    smooth = {"name": "stationary", "kernel": "gaussian"}
    few, many = (sobol_indices(sampled(ISHIGAMI_INPUTS, ishigami, n, surrogate=smooth)) for n in (60, 250))
    for name in "abc":
        for rough, fine, truth in (
            (few.first_order[name], many.first_order[name], ISHIGAMI_FIRST[name]),
            (few.total[name], many.total[name], ISHIGAMI_TOTAL[name]),
        ):
            assert fine.estimate == pytest.approx(truth, abs=0.02)
            assert fine.low <= truth <= fine.high
            assert rough.low <= truth <= rough.high
    assert few.total["c"].high - few.total["c"].low > 2 * (many.total["c"].high - many.total["c"].low)
    assert many.ranking == ["a", "b", "c"]


def test_each_kind_of_input_is_uniform_on_its_own_scale(sampled):
    inputs = {
        "size": {"low": 1, "high": np.e**3, "scale": "log"},
        "fins": {"low": 1, "high": 3, "type": "integer"},
        "metal": {"choices": ["steel", "brass", "tin"]},
        "fixed": {"value": 7},
    }

    def drag(size, fins, metal, _):
        return size * np.exp(fins + 2 * (metal == "tin"))

    indices = sobol_indices(sampled(inputs, drag, 50, {"drag": {"scale": "log"}}).model)
    variances = {"size": 9 / 12, "fins": 2 / 3, "metal": 4 * 2 / 9}
    shares = {name: variance / sum(variances.values()) for name, variance in variances.items()}
    assert {name: index.estimate for name, index in indices.total.items()} == pytest.approx(shares, abs=0.01)
    assert [line.split()[0] for line in str(indices).splitlines()] == ["input", "metal", "size", "fins"]


def test_a_single_input_explains_everything(sampled):
    assert sobol_indices(sampled({"x": (0, 3)}, np.sin, 8)).total["x"].estimate == pytest.approx(1, abs=0.01)


def test_a_constant_output_depends_on_no_input(sampled):
    indices = sobol_indices(sampled(dict.fromkeys("ab", (0, 1)), lambda a, b: 0 * a + 0.1, 8))
    assert [index.estimate for index in indices.total.values()] == [0, 0]
