import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from doe_engine import Campaign, DoeError
from doe_engine.design.sampling import admit, draw
from doe_engine.spec.settings import Settings

KIND = {"choices": ["plain", "finned"]}


def fractions(count, declared=(0, 1)):
    return {f"x{j}": declared for j in range(count)}


def total(inputs):
    return " + ".join(inputs)


def drawn(inputs, *constraints, count=2000):
    space = Settings.parse({"inputs": inputs, "constraints": constraints}).space
    values = space.decode(draw(space, count, np.random.default_rng(1)))
    assert len(values) == count and space.contains(values).all()
    return values


def follows(sample, cdf):
    """Independent draws of 2,000 pass this with a chance of 1 − 10⁻⁴."""
    return stats.kstest(sample, cdf).statistic < 0.05


@pytest.mark.parametrize("count", [3, 10, 30])
@pytest.mark.parametrize("sign", ["==", "<="])
def test_a_mixture_is_even_over_its_simplex(count, sign):
    inputs = fractions(count)
    values = drawn(inputs, f"{total(inputs)} {sign} 1")
    marginal = stats.beta(1, count - (sign == "=="))
    assert follows(values[:, 0], marginal.cdf) and follows(values[:, -1], marginal.cdf)
    if sign == "==":
        np.testing.assert_allclose(values.sum(axis=1), 1, rtol=0, atol=1e-14)
    else:
        assert follows(values.sum(axis=1), stats.beta(count, 1).cdf)


@pytest.mark.parametrize("others", [[], ["x3 + x4 == 1", "x3 <= x0 + 1"]], ids=["drawn", "walked"])
def test_a_weighted_equality_within_bounds_is_as_even_as_rejection(others):
    x0, x1 = np.random.default_rng(0).random((2, 400_000))
    kept = abs((1.9 - 2 * x0 + x1) / 0.5 - 0.5) <= 0.5
    values = drawn(fractions(5), "2 * x0 - x1 + 0.5 * x2 == 1.9", *others)
    assert follows(values[:, 0], x0[kept]) and follows(values[:, 1], x1[kept])


def test_a_thin_slab_and_an_order_are_even():
    inputs = fractions(8)
    assert follows(drawn(inputs, f"0.999999 <= {total(inputs)} <= 1")[:, 0], stats.beta(1, 7).cdf)
    ordered = drawn(inputs, " < ".join(inputs))
    assert follows(ordered[:, 0], stats.beta(1, 8).cdf) and follows(ordered[:, 3], stats.beta(4, 5).cdf)


def test_a_tiny_curved_region_is_even():
    inputs = fractions(12, (-1, 1))
    values = drawn(inputs, " + ".join(f"{name} ** 2" for name in inputs) + " <= 0.25")
    assert follows((np.linalg.norm(values, axis=1) / 0.5) ** 12, "uniform")
    assert abs(values.mean(axis=0)).max() < 0.02


def test_tiny_regions_that_lie_apart_get_their_shares():
    values = drawn(
        fractions(2), "abs(x0 - 0.2) + abs(x1 - 0.2) < 0.001 or abs(x0 - 0.8) + abs(x1 - 0.7) < 0.002"
    )
    assert np.mean(values[:, 0] < 0.5) == pytest.approx(0.2, abs=0.07)


def test_several_equalities_weight_the_inputs_distributions():
    normal = {"distribution": "normal", "mean": 0, "std": 1}
    values = drawn(fractions(4, normal), "x0 + x1 == 2", "x0 + x1 + x2 - x3 == 2")
    assert follows(values[:, 0], stats.norm(1, 0.5**0.5).cdf) and follows(
        values[:, 3], stats.norm(0, 0.5**0.5).cdf
    )


def test_at_most_three_of_twelve_are_used_and_every_one_as_often():
    inputs = fractions(12)
    limit = f"nonzero({', '.join(inputs)}) <= 3"
    for values, marginal in (
        (drawn(inputs, limit), stats.uniform),
        (drawn(inputs, limit, f"{total(inputs)} == 1"), stats.beta(1, 2)),
    ):
        assert (np.count_nonzero(values, axis=1) == 3).all()
        np.testing.assert_allclose((values != 0).mean(axis=0), 0.25, atol=0.04)
        assert follows(values[values != 0], marginal.cdf)


def test_multiples_among_many_integers_are_even():
    inputs = fractions(4, {"low": 0, "high": 1000, "type": "integer"})
    values = drawn(inputs, " and ".join(f"{name} % 50 == 0" for name in inputs))
    assert stats.chisquare(np.bincount(values.ravel().astype(int) // 50)).pvalue > 1e-3


def test_a_mixture_in_steps_is_even_over_its_lattice():
    inputs = fractions(6, {"low": 0, "high": 1, "step": 0.05})
    steps = np.rint(drawn(inputs, f"{total(inputs)} == 1") * 20)
    assert (steps.sum(axis=1) == 20).all()
    for column in steps.T:
        assert (
            abs(
                np.mean(column[:, None] <= np.arange(21), axis=0) - stats.betabinom(20, 1, 5).cdf(range(21))
            ).max()
            < 0.05
        )


def test_a_choice_that_fixes_an_input_is_as_likely_as_the_others():
    kind, q = drawn({"kind": KIND, "q": (-1, 2)}, "kind == 'finned' or q == 0").T
    assert (q[kind == 0] == 0).all() and follows(q[kind == 1], stats.uniform(-1, 3).cdf)
    assert kind.mean() == pytest.approx(0.5, abs=0.02)


def test_a_constraint_on_an_absent_input_is_waived_and_the_rest_of_it_holds():
    inputs = {"kind": KIND, "fins": {"low": 1, "high": 9, "when": "kind == 'finned'"}, "x": (0, 1)}
    kind, fins, x = drawn(inputs, "not (fins > 5 or x > 0.5)").T
    assert (np.isnan(fins) == (kind == 0)).all() and np.nanmax(fins) <= 5 and x.max() <= 0.5
    assert kind.mean() == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.parametrize(
    ("conflicting", "advice"),
    [
        (["x0 + x1 + x2 == 1", "x0 > 0.7", "x1 > 0.4"], "together"),
        (["x0 ** 2 + x1 ** 2 < 0.1", "x0 * x1 > 0.2"], "together"),
        (["x0 + x1 + x2 == 2.5", "nonzero(x0, x1, x2) <= 2"], "together"),
        (["x0 > 2"], "widen the bounds"),
        (["x0 * x1 == 0.3"], "must be linear"),
    ],
)
def test_an_impossible_space_names_the_constraints_that_conflict_and_no_other(conflicting, advice, tmp_path):
    innocent = ["x3 <= x0 + 0.5", "x4 > 0.1", "sin(x3 + x2) > 0.05"]
    with pytest.raises(DoeError, match=advice) as refusal:
        Campaign(fractions(5), constraints=innocent + conflicting, store=tmp_path / "store")
    assert [text for text in innocent + conflicting if repr(text) in str(refusal.value)] == conflicting
    assert not (tmp_path / "store").exists()


NUMBERS = st.sampled_from(
    [
        (0, 1),
        (-0.3, 0.7),
        {"low": 0.01, "high": 2, "scale": "log"},
        {"low": 0, "high": 3, "type": "integer"},
        {"low": -0.2, "high": 1, "step": 0.1},
        {"values": [0, 0.25, 0.3, 1]},
        {"low": -1, "high": 1, "periodic": True},
        {"distribution": "normal", "mean": 0.3, "std": 0.2},
    ]
)
RULES = {
    "a + b + c == 1": lambda kind, a, b, c, **_: abs(a + b + c - 1) < 1e-13,
    "2 * a - c / 4 <= 0.3": lambda kind, a, b, c, **_: 2 * a - c / 4 <= 0.3,
    "nonzero(a, b, c) <= 2": lambda kind, a, b, c, **_: 0 in (a, b, c),
    "kind == 'finned' or b == 0.3": lambda kind, a, b, c, **_: kind == "finned" or b == 0.3,
    "a * a + b * b < 0.5": lambda kind, a, b, c, **_: a * a + b * b < 0.5,
    "d > a": lambda a, d=np.inf, **_: d > a,
}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.tuples(*[NUMBERS] * 4), st.lists(st.sampled_from(list(RULES)), max_size=3, unique=True))
def test_no_point_leaves_its_space_or_changes_on_a_round_trip(numbers, rules):
    a, b, c, d = (each if isinstance(each, dict) else {"low": each[0], "high": each[1]} for each in numbers)
    inputs = {"kind": KIND, "a": a, "b": b, "c": c, "d": d | {"when": "kind == 'finned'"}}
    space = Settings.parse(Settings.parse({"inputs": inputs, "constraints": rules}).dump()).space
    rng = np.random.default_rng(0)
    try:
        X = draw(space, 30, rng)
    except DoeError:
        assume(False)
    assert len(X)
    X = np.vstack([X, admit(space, X + 0.1 * rng.standard_normal(X.shape))])
    values = space.decode(X)
    points = [space.point(row) for row in values]
    assert space.contains(values).all()
    assert all(RULES[rule](**point) for rule in rules for point in points)
    assert all(("d" in point) == (point["kind"] == "finned") for point in points)
    np.testing.assert_array_equal(space.values(points), values)
    np.testing.assert_allclose(space.encode(values), X, atol=1e-12)
