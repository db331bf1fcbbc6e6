import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doe_engine import DoeError
from doe_engine.spec.settings import Settings

MIXED = {
    "mach": (0.1, 1.4),
    "reynolds": {"low": 1e5, "high": 1e7, "scale": "log"},
    "layers": {"low": 1, "high": 4, "type": "integer"},
    "metal": {"choices": ["steel", "brass", "tin"]},
    "kelvin": {"value": 300},
}


def space_of(inputs=MIXED, **arguments):
    return Settings.parse({"inputs": inputs, **arguments}).space


def cube(space, count=3000):
    return np.random.default_rng(0).random((count, space.dim))


def test_snapped_points_survive_decoding_and_encoding():
    space = space_of()
    snapped = space.snap(cube(space))
    assert space.dim == 6
    np.testing.assert_allclose(space.encode(space.decode(snapped)), snapped, atol=1e-14)


def test_every_integer_and_every_choice_is_equally_likely():
    space = space_of()
    columns = space.columns(space.decode(cube(space, 12_000)))
    for name, count in (("layers", 4), ("metal", 3)):
        np.testing.assert_allclose(np.unique(columns[name], return_counts=True)[1], 12_000 / count, rtol=0.06)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(1e-12, 1e12), st.floats(1.001, 1e6), st.floats(0, 1), st.sampled_from(["linear", "log"]))
def test_decoding_stays_within_the_bounds_and_reaches_them(low, ratio, share, scale):
    space = space_of({"x": {"low": low, "high": low * ratio, "scale": scale}})
    first, middle, last = space.decode(np.array([[0.0], [share], [1.0]]))[:, 0]
    assert low == first <= middle <= last == low * ratio


def test_a_log_scale_puts_the_geometric_mean_in_the_middle():
    space = space_of()
    assert space.point(space.decode(np.full((1, 6), 0.5))[0])["reynolds"] == pytest.approx(1e6)


def test_a_point_holds_plain_python_values():
    space = space_of()
    point = space.point(space.decode(cube(space))[0])
    assert [type(value) for value in point.values()] == [float, float, int, str, int]


COLUMNS = {"metal": ["tin", "steel"], "layers": [2, 9], "reynolds": [1e6, 1e8], "mach": [0.5, 2.0]}
FRAME = pd.DataFrame(COLUMNS | {"remark": ["a", "b"]}, index=["first", "second"])


@pytest.mark.parametrize(
    "table",
    [
        COLUMNS,
        COLUMNS | {"kelvin": 300},
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.to_records(),
        FRAME.to_dict("records"),
        FRAME.to_xarray(),
        [[0.5, 1e6, 2, "tin", 300], [2.0, 1e8, 9, "steel", 300]],
        [[0.5, 1e6, 2, "tin"], [2.0, 1e8, 9, "steel"]],
    ],
)
def test_every_kind_of_table_gives_the_same_values(table):
    assert space_of().values(table).tolist() == [[0.5, 1e6, 2, 2, 300], [2.0, 1e8, 9, 0, 300]]


@pytest.mark.parametrize("row", [FRAME.iloc[0], FRAME.iloc[0].to_dict(), [0.5, 1e6, 2, "tin", 300]])
def test_one_row_is_a_table(row):
    assert space_of().values(row).tolist() == [[0.5, 1e6, 2, 2, 300]]


@pytest.mark.parametrize("column", [[0.5, 2.0], FRAME["mach"], np.array([[0.5], [2.0]])])
def test_one_column_is_a_table_for_one_input(column):
    assert space_of({"x": (0, 1)}).values(column).tolist() == [[0.5], [2.0]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (COLUMNS | {"mach": [0.5, np.nan]}, "'mach', row 1.*finite number, not nan"),
        (COLUMNS | {"mach": [0.5, "fast"]}, "'mach', row 1.*not 'fast'"),
        (COLUMNS | {"mach": [0.5, 1j]}, "'mach', row 0.*a number"),
        (COLUMNS | {"reynolds": [0, 1]}, "'reynolds', row 0.*above zero"),
        (COLUMNS | {"layers": [2, 2.5]}, "whole number, not 2.5"),
        (COLUMNS | {"metal": ["tin", "gold"]}, "one of 'steel', 'brass', 'tin', not 'gold'"),
        (COLUMNS | {"kelvin": [300, 310]}, "constant's value 300, not 310"),
        (COLUMNS | {"mach": [0.5]}, "differ in length"),
        ({"mach": [0.5]}, "no column 'reynolds'"),
        (np.zeros((3, 2)), r"shape \(m, 5\).*shape \(3, 2\)"),
        ([[1, 2], [3]], "rows differ in length"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(table, message):
    with pytest.raises(DoeError, match=message):
        space_of().values(table)


def test_a_small_grid_is_listed_under_its_constraints():
    inputs = {"n": {"low": 1, "high": 3, "type": "integer"}, "metal": MIXED["metal"], "mode": {"value": "on"}}
    space = space_of(inputs, constraints=["metal != 'tin' or n == 1"])
    points = {tuple(space.point(row).values()) for row in space.exact(space.finite)}
    assert points == {(n, m, "on") for n in (1, 2, 3) for m in ("steel", "brass")} | {(1, "tin", "on")}
    assert space_of().finite is None


def test_candidates_come_back_with_every_digit():
    table = 10 ** np.random.default_rng(0).uniform(5, 7, 50)
    space = space_of({"reynolds": MIXED["reynolds"]}, candidates={"reynolds": np.tile(table, 2)})
    assert space.exact(space.finite)[:, 0].tolist() == sorted(table)


@pytest.mark.parametrize(
    "text",
    [
        "a <= b - 0.2",
        "0.2 < a + b <= 1",
        "a ** 2 / (b + 1) > 0.1 and not n % 2 == 0",
        "min(a, b, 0.5) >= abs(-a + 0.3) or n // 2 == 1",
        "metal == 'tin' or a > 0.5",
        "'steel' != metal",
    ],
)
def test_a_constraint_means_what_it_means_in_python(text):
    space = space_of(
        {"a": (0, 1), "b": (0, 1), "n": MIXED["layers"], "metal": MIXED["metal"]}, constraints=text
    )
    points = space.snap(cube(space, 200))
    expected = [eval(text, {}, space.point(row)) for row in space.decode(points)]
    assert space.allows(points).tolist() == expected
    assert 0 < sum(expected) < 200


def test_a_constraint_that_is_undefined_or_overflows_is_not_met():
    space = space_of({"a": (-1, 1)}, constraints=["sqrt(a) >= 0", "a < 9 ** 9 ** 9 ** 9"])
    assert space.allows(np.array([[0.25], [0.75]])).tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("print('hello') < 1", "is not allowed"),
        ("mach.real < 1", "is not allowed"),
        ("[x for x in (1,)] < 1", "is not allowed"),
        ("mach + 1", "compares nothing"),
        ("mach = 1", "cannot be read"),
        ("mach ^ 2 < 1", r"a \*\* b"),
        ("Mach < 1", "Did you mean 'mach'"),
        ("metal == 'gold'", "Choose from: steel, brass, tin"),
        ("metal < 2", "not a number"),
        ("(" * 300 + "mach" + ")" * 300 + " < 1", "cannot be read"),
        ("mach + " * 200 + "1 < 2", "over 1000 characters"),
    ],
)
def test_a_constraint_is_arithmetic_and_nothing_else(text, message):
    with pytest.raises(DoeError, match=message):
        space_of(constraints=[text])
