import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.interpolate import interp1d

from doe_engine import SpecError
from doe_engine.spec.expressions import Condition
from doe_engine.spec.settings import Settings

TIME, X, Y = np.linspace(0, 10, 6), np.array([0, 0.1, 0.3]), np.array([3.0, 2, 1, 0])
OUTPUTS = {
    "lift": {},
    "steps": {"learn": False},
    "v": {"axes": {"time": {"low": 0, "high": 10, "count": 6}}},
    "p": {"axes": {"x": X, "y": Y}},
    "q": {"axes": {"y": Y, "x": X}},
    "stress": {"axes": {"bar": ["left", "right"]}},
}
INPUTS = {"a": (0, 1), "µ": (1, 2), "metal": {"choices": ["steel", "tin"]}}
SHAPES = {"lift": (), "v": (6,), "p": (3, 4), "q": (4, 3), "stress": (2,)}
RNG = np.random.default_rng(0)
VALUES = {name: RNG.normal(size=(7, 5, *shape)) for name, shape in SHAPES.items()}
VALUES |= {"a": RNG.random(5), "µ": RNG.random(5)}


def parse(goal=None, **formulas):
    outputs = OUTPUTS | {name: {"formula": text} for name, text in formulas.items()}
    return Settings.parse({"inputs": INPUTS, "outputs": outputs, "goal": goal})


@pytest.mark.parametrize(
    ("text", "axes", "of_one_run"),
    [
        ("lift / a - µ", (), lambda lift, a, **run: lift / a - run["µ"]),
        ("max(abs(stress))", (), lambda stress, **_: abs(stress).max()),
        ("max(v, lift, a)", ("time",), lambda v, lift, a, **_: v.clip(max(lift, a))),
        ("min(p) + sum(v) * mean(q)", (), lambda p, v, q, **_: p.min() + v.sum() * q.mean()),
        ("integral(time * v)", (), lambda v, **_: trapezoid(TIME * v, TIME)),
        ("integral(p)", (), lambda p, **_: -trapezoid(trapezoid(p, Y), X)),
        ("integral(p, over=x)", ("y",), lambda p, **_: trapezoid(p, X, axis=0)),
        ("p - q", ("x", "y"), lambda p, q, **_: p - q.T),
        ("stress * v * a", ("bar", "time"), lambda stress, v, a, **_: np.outer(stress, v) * a),
        ("at(v, time=3.3)", (), lambda v, **_: np.interp(3.3, TIME, v)),
        ("at(p, y=0.25)", ("x",), lambda p, **_: interp1d(Y, p)(0.25)),
        ("at(q, x=0.3, y=3)", (), lambda q, **_: q[0, 2]),
        ("at(stress, bar='right')", (), lambda stress, **_: stress[1]),
    ],
)
def test_a_formula_of_joint_draws_is_that_of_each_run(text, axes, of_one_run):
    formula = parse(f=text).formulas["f"]

    def run(draw, point):
        return {
            name: cells[draw, point] if name in SHAPES else cells[point] for name, cells in VALUES.items()
        }

    expected = [[of_one_run(**run(draw, point)) for point in range(5)] for draw in range(7)]
    assert tuple(formula.axes) == axes
    np.testing.assert_allclose(formula.evaluate(VALUES), expected, atol=1e-13)


def test_formulas_use_each_other_in_any_order_and_know_what_they_rest_on():
    settings = parse(peak="max(power)", power="a * v ** 2", effort="steps * peak")
    peak = settings.formulas["peak"]
    assert (peak.inputs, peak.outputs, tuple(settings.axes("power"))) == (("a",), ("v",), ("time",))
    np.testing.assert_allclose(peak.evaluate(VALUES), VALUES["a"] * (VALUES["v"] ** 2).max(axis=-1))
    assert settings.predicted == ("lift", "v", "p", "q", "stress", "peak", "power")
    assert (settings.learnt, settings.learnt_fields) == (("lift",), ("v", "p", "q", "stress"))
    assert settings.gives("simulator") == tuple(OUTPUTS)


def test_a_gap_spoils_only_what_depends_on_it():
    formulas = parse(early="at(v, time=4)", late="at(v, time=5)", peak="max(v)").formulas
    found = [formula.evaluate({"v": [1, 2, 3, np.nan, np.nan, np.nan]}) for formula in formulas.values()]
    np.testing.assert_array_equal(found, [3, np.nan, np.nan])


def test_a_condition_may_speak_of_outputs_and_choices():
    scope = parse(peak="max(v)").scope
    condition = Condition("peak > 1 and metal == 'tin' or min(stress) > 0", scope, ())
    values = {"peak": [2, 2, 0], "metal": ["tin", "steel", "tin"], "stress": [[0, 1], [0, 1], [1, 1]]}
    assert (condition.names, condition.holds(values).tolist()) == (list(values), [True, False, True])
    with pytest.raises(SpecError, match="for each time"):
        Condition("v > 1", scope, ())


@pytest.mark.parametrize("text", ["a+" * 497 + "a<249", "-" * 994 + "a<0.5", "not " * 248 + "a<0.5"])
def test_the_longest_constraint_is_read_and_evaluated(text):
    space = Settings.parse({"inputs": {"a": (0, 1)}, "constraints": [text]}).space
    assert space.allows(np.array([[0.4], [0.6]])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"f": "g + 1", "g": "h", "h": "f"}, "needs itself: (. needs ){3}"),
        ({"f": "f + 1"}, "f needs f"),
        ({"f": "lfit"}, "outputs.f.formula: .*Did you mean 'lift'"),
        ({"f": "__import__('os').getcwd()"}, "is not allowed"),
        ({"f": "v[0]"}, "is not allowed"),
        ({"f": "lift > 1"}, "is not allowed"),
        ({"f": ""}, "cannot be read"),
        ({"f": "2 * pi"}, "is a constant"),
        ({"f": "max(lift)"}, "needs an output that has axes"),
        ({"f": "integral(stress)"}, "no coordinates"),
        ({"f": "bar * stress"}, "no coordinates"),
        ({"f": "sum(v, over=x)"}, "Unknown axis 'x'"),
        ({"f": "at(v, time=11)"}, "from 0 to 10"),
        ({"f": "at(v, time=a)"}, "Give `at` a number"),
        ({"f": "at(v, time=1" + "0" * 400 + ")"}, "outputs.f.formula"),
        ({"f": "at(stress, bar='top')"}, "no member 'top'"),
        ({"f": "metal * 2"}, "not a number"),
    ],
)
def test_a_mistake_in_a_formula_is_named(formulas, message):
    with pytest.raises(SpecError, match=message):
        parse(**formulas)


def test_a_goal_names_outputs_that_can_be_predicted():
    assert parse().goal.outputs(parse(f="lift")) == ("lift", "v", "p", "q", "stress")
    settings = Settings.parse(parse({"learn": "f"}, f="max(v)").dump())
    assert settings.goal.outputs(settings) == ("f",)
    for goal, message in [
        ({"learn": ["g"]}, "Unknown output 'g'"),
        ({"learn": ["f"]}, "only recorded"),
        ({"learn": []}, "at least 1"),
        ({"lern": ["lift"]}, "Did you mean 'learn'"),
        ("lift", "Give a mapping"),
    ]:
        with pytest.raises(SpecError, match=f"goal.*{message}"):
            parse(goal, f="steps * lift")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"y": {"axes": ["t"]}}, "Give 1 to 4 axes"),
        ({"y": {"axes": {"t": 0}}}, "declares no axis"),
        ({"y": {"axes": {"t": [0, 2, 1]}}}, "all rise or all fall"),
        ({"y": {"axes": {"t": [0, "a"]}}}, "finite numbers"),
        ({"y": {"axes": {"t": ["a", "a"]}}}, "a name of its own"),
        ({"y": {"axes": {"t": {"low": 0, "high": 1}}}}, "y.axes.t: The key 'count' is missing"),
        ({"y": {"axes": {"s": 1001, "t": 1000}}}, "1,001,000 values"),
        ({"y": {"axes": {"../t": 3}}}, "cannot name an axis"),
        ({"y": {"axes": {"a": 3}}}, "taken by an input"),
        ({"y": {"axes": {"t": 3}}, "z": {"axes": {"t": 4}}}, "an axis of 'y' that differs"),
        ({"y": {"axes": {"t": 3}, "gradient": True}}, "both axes and gradient"),
        ({"y": {"gradient": True}, "dy/da": {}}, "taken by a derivative"),
        ({"y": {"formula": "a"}}, "No output is learnt"),
        ({"y": {"axes": {"s": 2000}}, "z": {"axes": {"t": 2000}}, "f": {"formula": "y * z"}}, "4,000,000"),
    ],
)
def test_a_mistake_in_an_output_is_named(outputs, message):
    with pytest.raises(SpecError, match=message):
        Settings.parse({"inputs": INPUTS, "outputs": outputs})
