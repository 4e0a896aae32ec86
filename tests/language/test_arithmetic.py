"""Elementwise functions against NumPy: the same types, and the same values."""

import math

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.errors import InputError
from tests.language.engines import assert_same, native, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = [
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.minimum),
    *(np.maximum, np.fmin, np.fmax, np.equal, np.not_equal, np.less, np.less_equal, np.greater),
    *(np.greater_equal, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift),
    *(np.right_shift, np.logical_and, np.logical_or, np.logical_xor),
]
EXACT_UNARY = [
    *(np.negative, np.abs, np.sign, np.floor, np.ceil, np.trunc, np.square, np.invert),
    *(np.isnan, np.isinf, np.isfinite, np.logical_not),
]


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        return np.array([-math.inf, -7.5, -1, 0, 0.5, 3, 1e30, math.inf, math.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([low, max(low, -7), max(low, -1), 0, 1, 3, 70, high], dtype)


def accepted(functions, *operands):
    """What NumPy gives for each function that takes these types."""
    results = {}
    for function in functions:
        try:
            results[function] = function(*operands)
        except TypeError:
            continue
    return results


@pytest.mark.parametrize(
    "types",
    [
        "u1 u1",
        "i1 u1",
        "i4 i4",
        "i8 u8",
        "u8 i2",
        "i8 f4",
        "i2 f4",
        "f4 f4",
        "f8 f8",
        "? ?",
        "? i4",
    ],
)
def test_binary_functions_match_numpy(types):
    x, y = (each.ravel() for each in np.meshgrid(*map(edges, types.split())))
    expected = accepted(EXACT, x, y)
    got = bg.kernel(lambda x, y: {f: f(x, y) for f in expected})(x, y)
    for function, result in expected.items():
        assert_same(got[function], result)


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4", "f8", "?"])
def test_unary_functions_match_numpy(dtype):
    expected = accepted(EXACT_UNARY, edges(dtype))
    got = native(lambda x: {f.__name__: f(x) for f in expected}, edges(dtype))
    for function, result in expected.items():
        assert_same(got[function.__name__], result)


def test_maths_functions_are_close_to_numpy():
    names = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan tanh"
    x = np.linspace(-2, 2, 9)

    def maths(x):
        found = {name: getattr(bg, name)(x) for name in [*names.split(), "sinh", "cosh"]}
        return found, bg.hypot(x, 2), bg.arctan2(x, 2), bg.erf(x), bg.sigmoid(x), 2.0**x, x**1.5

    found, *others = native(maths, x)
    for name, got in found.items():
        np.testing.assert_allclose(got, getattr(np, name)(x), rtol=1e-14)
    erf = [math.erf(each) for each in x]
    expected = np.hypot(x, 2), np.arctan2(x, 2), erf, 1 / (1 + np.exp(-x)), 2.0**x, x**1.5
    np.testing.assert_allclose(others, expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4"])
def test_python_numbers_adapt_to_arrays(dtype):
    def formulas(x, n, r):
        return (
            x + 1,
            x * n,
            x * (1 + r),
            x < 300,
            x > -n,
            x**2,
            x**n,
            np.clip(x, a_min=-5, a_max=9),
            *divmod(x, 2),
            np.round(x / 3, 1),
        )

    x = np.array([0, 3, 11], dtype)
    for got, expected in zip(native(formulas, x, 3, 0.2), formulas(x, 3, 0.2), strict=True):
        assert_same(got, expected)


def test_numpy_scalars_keep_their_type():
    assert_same(native(lambda x, k: x * k, np.ones(2, "f4"), np.float64(2)), np.full(2, 2.0))
    assert_same(native(lambda x: np.int16(3) * x, np.ones(2, "u1")), np.full(2, 3, "i2"))


def test_hash_constants_may_fill_64_bits():
    x = np.arange(5, dtype=np.uint64)
    assert_same(native(lambda x: x * 0x9E3779B97F4A7C15 >> 7, x), x * 0x9E3779B97F4A7C15 >> 7)


def test_integer_division_by_zero_gives_zero():
    got = run(lambda x, y: (x // y, x % y), [7, -7, -(2**63)], [0, 3, -1])
    assert got == ([0, -3, -(2**63)], [0, 2, 0])


def test_an_integer_that_does_not_fit_raises():
    x = np.zeros(3, np.uint8)
    with pytest.raises(InputError, match="300 does not fit in uint8"):
        bg.kernel(lambda x: x + 300)(x)
    with pytest.raises(InputError, match=r"test_arithmetic.py:\d+: .* does not fit in uint8"):
        bg.kernel(lambda x, n: x + n)(x, -1)


def test_a_negative_integer_power_raises():
    with pytest.raises(InputError, match="negative integer power"):
        bg.kernel(lambda x, y: x**y)([2, 2], [1, -1])


def test_where_promotes_and_takes_a_deeper_mask():
    rows = [{"a": 1, "b": 0.5, "x": [1, -1]}, {"a": 2, "b": 1.5, "x": []}]
    assert run(lambda t: bg.where(t.x > 0, t.a, t.b), rows) == [[1.0, 0.5], []]


def test_the_first_case_that_holds_wins_and_the_default_is_null():
    def grade(x):
        return bg.when(x > 5).then(2).when(x > 0, x % 2 == 1).then(1)

    assert run(grade, [9, 3, 2]) == [2, 1, None]


def test_nulls_spread_through_arithmetic_and_are_false_as_conditions():
    def nulls(x):
        return x + 1, x.is_null(), x.fill_null(-1), bg.where(x > 0, 1, 0), 2**x

    assert run(nulls, [1, None]) == ([2, None], [False, True], [1, -1], [1, 0], [2, None])


def test_numpy_functions_are_traced_with_numpys_defaults():
    def mixed(x):
        return (
            np.sum(x),
            np.max(x, axis=0),
            np.where(x > 2, x, 0),
            np.clip(x, 1, 4),
            np.roll(x, 1, 0),
        )

    x = np.arange(6).reshape(2, 3)
    for got, expected in zip(native(mixed, x), mixed(x), strict=True):
        assert_same(got, expected)


def test_strings_compare_select_and_return():
    def labels(name, other, wanted):
        chosen = bg.where(name == wanted, "match", name)
        return chosen, name < other, name.isin(["b", "zz"]), name.shift(1), name.isin(other)

    assert run(labels, ["b", "é", None, "a"], np.array(["c", "a", "a", "a"]), "é") == (
        ["b", "match", None, "a"],
        [True, False, None, False],
        [True, False, None, False],
        ["", "b", "é", None],
        [False, False, False, True],
    )


def test_numbers_are_tested_for_membership():
    assert run(lambda x: (x.isin([1, 3.0]), x.isin([])), [1, 2, 3]) == ([1, 0, 1], [0, 0, 0])


MANY_MEMBERS = {
    "close": (np.arange(-5, 60), list(range(0, 50, 3))),
    "far apart": (np.arange(40) * 2**55 + 1, [k * 2**56 + k % 2 for k in range(30)]),
    "out of range": (np.arange(250, dtype=np.uint8), np.arange(-300, 600, 7)),
    "unsigned": (np.array([2**64 - 1, 3], np.uint64), np.arange(-9, 9)),
    "floats": (np.array([0.5, -0.0, np.nan, 7, np.inf]), [np.nan, np.inf, *np.arange(12) / 2]),
    "whole floats": (np.arange(9), np.arange(12) / 2),
    "times": (np.arange(72).astype("M8[h]"), np.arange(-9, 2).astype("M8[D]")),
    "finer times": (np.arange(5).astype("M8[D]"), np.arange(0, 99, 9).astype("M8[h]")),
}


@pytest.mark.parametrize("name", MANY_MEMBERS)
def test_isin_with_many_members(name):
    x, members = MANY_MEMBERS[name]
    assert run(lambda x: x.isin(members), x) == np.isin(x, members).tolist()


def test_more_members_add_no_code():
    def nodes(count):
        kernel = bg.kernel(lambda x: x.isin(range(0, count * 1000, 1000)))
        assert kernel([None, 5000, 1]).tolist() == [None, True, False]
        return len(kernel.inspect([None, 1])[0].traced.nodes)

    assert nodes(10_000) <= nodes(20) + 20


def test_squared_truth_values_have_numpys_types():
    x = np.array([True, False])
    got = native(lambda x: (x**2, np.power(x, 2), x**3), x)
    assert [each.dtype for each in got] == [np.int8, np.int64, np.int64]
