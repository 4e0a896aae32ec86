"""Scans, windows, statistics, order and selection, against NumPy and pandas list by list."""

import math
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bitgrove as bg
from tests.language.engines import assert_same, native, plain, run

NAN = math.nan


def random_lists(seed, gaps=()):
    """Few distinct values, so that there are ties. `gaps` are mixed in among them."""
    rng = np.random.default_rng(seed)
    pool = [*np.round(rng.normal(size=12) * 8) / 4, 0.0, *gaps]
    lengths = [3, 0, 1, 2, *rng.integers(0, 9, 4), 40, 0]
    return [[pool[k] and float(pool[k]) for k in rng.integers(len(pool), size=n)] for n in lengths]


def as_floats(items):
    return np.array(items, float)


def assert_close(got, expected):
    np.testing.assert_allclose(as_floats(got), as_floats(expected), rtol=1e-12, atol=1e-12)


# Each with what it should give for a series in which NaN stands for null.
WITH_NULLS = {
    "cumsum": (lambda x: x.cumsum(), lambda s: s.cumsum()),
    "cumprod": (lambda x: x.cumprod(), lambda s: s.cumprod()),
    "cummin": (lambda x: x.cummin(), lambda s: s.cummin()),
    "cummax": (lambda x: x.cummax(), lambda s: s.cummax()),
    "diff": (lambda x: x.diff(), lambda s: s.diff()),
    "diff back": (lambda x: x.diff(-2), lambda s: s.diff(-2)),
    "forward_fill": (lambda x: x.forward_fill(), lambda s: s.ffill()),
    "ewm": (lambda x: x.ewm_mean(span=3), lambda s: s.ewm(span=3).mean()),
    "ewm halflife": (lambda x: x.ewm_mean(halflife=2), lambda s: s.ewm(halflife=2).mean()),
    "ewm plain": (
        lambda x: x.ewm_mean(0.3, adjust=False),
        lambda s: s.ewm(alpha=0.3, adjust=False).mean(),
    ),
    "rolling_sum": (lambda x: x.rolling_sum(3), lambda s: s.rolling(3, 0).sum()),
    "rolling_mean": (lambda x: x.rolling_mean(4), lambda s: s.rolling(4, 1).mean()),
    "rolling_min": (lambda x: x.rolling_min(2), lambda s: s.rolling(2, 1).min()),
    "rolling_max": (lambda x: x.rolling_max(5), lambda s: s.rolling(5, 1).max()),
    "rolling_count": (lambda x: x.rolling_count(3), lambda s: s.rolling(3, 0).count()),
    "rolling_std": (
        lambda x: x.rolling_std(4),
        lambda s: s.rolling(4, 1).apply(lambda window: window.std()),
    ),
    "std": (lambda x: x.std(), lambda s: s.std(ddof=0)),
    "var": (lambda x: x.var(ddof=1), lambda s: s.var()),
    "median": (lambda x: x.median(), lambda s: s.dropna().median()),
    "quantile": (lambda x: x.quantile(0.3), lambda s: s.quantile(0.3)),
    "quantiles": (lambda x: x.quantile([0, 0.9, 1]), lambda s: s.quantile([0, 0.9, 1])),
    "argmin": (lambda x: x.argmin(), lambda s: s.idxmin() if s.count() else None),
    "argmax": (lambda x: x.argmax(), lambda s: s.idxmax() if s.count() else None),
    "sort": (lambda x: x.sort(), lambda s: s.sort_values()),
    "sort down": (lambda x: x.sort(descending=True), lambda s: s.sort_values(ascending=False)),
    "argsort": (lambda x: x.argsort(), lambda s: s.sort_values(kind="stable").index),
    "best": (
        lambda x: x.argsort(descending=True)[..., :3],
        lambda s: s.sort_values(kind="stable", ascending=False).index[:3],
    ),
    "rank": (lambda x: x.rank(), lambda s: s.rank(method="first") - 1),
    "rank down": (
        lambda x: x.rank(descending=True),
        lambda s: s.rank(method="first", ascending=False) - 1,
    ),
    "top_k": (lambda x: x.top_k(2), lambda s: s.sort_values(ascending=False)[:2]),
    "filter": (lambda x: x.filter(x > 0), lambda s: s[s > 0]),
    "slice": (lambda x: x[..., 1:-1], lambda s: s[1:-1]),
    "chained": (
        lambda x: x.filter(x != 0).sort()[..., ::2].cumsum().rolling_max(2),
        lambda s: s[s.notna() & (s != 0)].sort_values()[::2].cumsum().rolling(2, 1).max(),
    ),
}


@pytest.mark.parametrize("gaps", [(), (None, None, None)], ids=["full", "nulls"])
@pytest.mark.parametrize("name", WITH_NULLS)
def test_each_list_is_treated_as_pandas_treats_it(name, gaps):
    ours, theirs = WITH_NULLS[name]
    lists = random_lists(len(name), gaps)
    for got, items in zip(run(ours, lists), lists, strict=True):
        assert_close(got, theirs(pd.Series(items, dtype=float)))
    assert_close(run(ours, lists[-2]), theirs(pd.Series(lists[-2], dtype=float)))


@pytest.mark.parametrize("name", WITH_NULLS)
def test_the_rows_of_a_matrix_are_lists_too(name):
    ours, theirs = WITH_NULLS[name]
    matrix = np.random.default_rng(0).integers(-3, 4, (19, 6)) / 2
    for got, row in zip(run(ours, matrix), matrix, strict=True):
        assert_close(got, theirs(pd.Series(row)))


NUMPYS = {
    "cumsum": lambda x, axis: np.cumsum(x, axis),
    "cumprod": lambda x, axis: np.cumprod(x, axis=axis),
    "diff": lambda x, axis: np.diff(x, 2, axis),
    "sort": lambda x, axis: np.sort(x, axis),
    "argsort": lambda x, axis: np.argsort(x, axis, kind="stable"),
    "argmin": lambda x, axis: np.argmin(x, axis),
    "argmax": lambda x, axis: np.argmax(x, axis=axis),
    "median": lambda x, axis: np.median(x, axis),
    "quantile": lambda x, axis: np.quantile(x, 0.75, axis),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.uint64])
@pytest.mark.parametrize("name", NUMPYS)
def test_numpys_functions_give_its_values_and_types_on_any_axis(name, dtype):
    x = np.random.default_rng(1).integers(0, 5, (4, 5, 3)).astype(dtype)
    if x.dtype.kind == "f":
        x[1, 2, 0], x[3, 0, 1], x[0, 0, 0] = NAN, -2, -0.0
    got = native(lambda x: tuple(NUMPYS[name](x, axis) for axis in range(3)), x)
    for axis in range(3):
        assert_same(np.asarray(got[axis]), NUMPYS[name](x, axis))


def test_numpys_statistics_take_every_axis():
    x = np.random.default_rng(2).normal(size=(5, 4)) + 1e9
    assert run(lambda x: (np.std(x), np.var(x, ddof=1)), x) == pytest.approx(
        (x.std(), x.var(ddof=1))
    )
    with pytest.raises(bg.Error, match="give it an axis"):
        run(lambda x: np.median(x), x)


def test_statistics_take_a_mask():
    def kernel(x):
        return tuple(getattr(x, name)(where=x > 1) for name in ("median", "var", "argmin"))

    assert repr(run(kernel, [[5, 1, 3], [0]])) == repr(([4.0, NAN], [1.0, NAN], [2, None]))


@pytest.mark.parametrize("descending", [False, True])
def test_nan_follows_the_numbers_and_nulls_come_last(descending):
    items = [None, NAN, math.inf, -0.0, 0.0, -math.inf, -NAN, 1.0]
    numbers = [2, 7, 3, 4, 5] if descending else [5, 3, 4, 7, 2]
    assert run(lambda x: x.argsort(descending=descending), items) == [*numbers, 1, 6, 0]


def test_extreme_integers_and_strings_sort_before_nulls():
    top = 2**63 - 1
    assert run(lambda x: x.sort(), [None, top, -top - 1, 0]) == [-top - 1, 0, top, None]
    assert run(lambda x: x.sort(), np.array([2**64 - 1, 1, 2**63], np.uint64)) == [
        1,
        2**63,
        2**64 - 1,
    ]
    got = run(lambda x: (x.sort(descending=True), x.argmin()), ["b", None, "c", "a"])
    assert got == (["c", "b", "a", None], 3)


@pytest.mark.parametrize("length", [17, 33, 65, 300, 5000, 70_000])
def test_long_lists_sort_stably(length):
    x = np.random.default_rng(length).integers(-50, 50, (2, length)) * 1.5
    kernel = bg.kernel(lambda x: (x.argsort(), x.rank(), x.top_k(length // 2), x.top_k(5)))
    order, ranks, half, five = kernel(x)
    assert_same(order, np.argsort(x, kind="stable"))
    assert_same(ranks, np.argsort(order))
    assert_same(half, np.sort(x)[:, ::-1][:, : length // 2])
    assert_same(five, np.sort(x)[:, ::-1][:, :5])


BOUNDS = [None, -9, -3, -1, 0, 2, 4, 2**62]


@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_slices_are_pythons(step):
    lists = [list(range(n)) for n in (0, 1, 3, 6)]
    keys = [slice(start, stop, step) for start in BOUNDS for stop in BOUNDS]
    got = run(lambda x: tuple(x[:, key] for key in keys), lists)
    assert got == tuple([items[key] for items in lists] for key in keys)


def test_bounds_may_be_arguments_or_differ_by_list():
    lists = [[1, 2, 3], [4, 5], []]
    assert run(lambda x, a, b: x[:, a:b], lists, [1, -5, 0], -1) == [[2], [4], []]
    assert run(lambda x, k: x.top_k(k), lists, [2, 1, 3]) == [[3, 2], [5], []]
    assert run(lambda x, n: x[:, :n], np.eye(2), [0, 2]) == [[], [0.0, 1.0]]


def test_slices_of_one_length_combine():
    assert run(lambda x: x[:, 1:] - x[:, :-1], [[1, 4, 9], [2], []]) == [[3, 5], [], []]
    assert run(lambda x, y: x[:2] * y[-2:], [1, 2, 3], [4, 5, 6]) == [5, 12]
    assert run(lambda x: bg.stack([x, 2 * x, 3 * x])[:, 1:] + (10, 20), [1]) == [[12, 23]]
    assert_same(native(lambda x: x[1:, ::2], np.eye(3)), np.eye(3)[1:, ::2])


def test_filters_by_one_mask_combine():
    def kernel(x, y):
        left = x.filter(x > 1)
        return left * y.filter(x > 1)

    assert run(kernel, [1, 2, 3], [4, 5, 6]) == [10, 18]


USERS = [
    {"name": "a", "age": 30, "orders": [{"price": 3.0}, {"price": 9.0}, {"price": 1.0}]},
    {"name": "b", "age": 20, "orders": []},
    {"name": "c", "age": 30, "orders": [{"price": 5.0}]},
]


def test_records_are_selected_whole_with_their_lists():
    a, b, c = USERS
    assert run(lambda u: u.filter(u.age > 20), USERS) == [a, c]
    assert run(lambda u: u.sort(["age", "name"], descending=[False, True]), USERS) == [b, c, a]
    assert run(lambda u: u.top_k(1, by=u.orders.price.mean()), USERS) == [c]
    assert run(lambda u: u[::-2].orders.price.sum(), USERS) == [5.0, 13.0]
    assert run(lambda u: u.orders.top_k(2, "price").price, USERS) == [[9.0, 3.0], [], [5.0]]


def test_a_field_wins_over_a_method():
    def kernel(x):
        return (x.rank + x.std + x.sort + x.filter + x.dt).sum()

    row = {"rank": 1, "std": 2, "sort": 3, "filter": 4, "dt": 5}
    assert run(kernel, [row]) == 15
    assert run(kernel, []) == 0


def test_a_list_with_no_records_has_the_methods_too():
    def kernel(x):
        return x.filter(x.at.dt.hour > 3).sort("price").price.cumsum().sum()

    assert run(kernel, []) == 0


def test_cross_pairs_the_items_of_each_list():
    def kernel(x):
        return (bg.cross(x) > x).sum(), abs(x - bg.cross(x)).max()

    assert run(kernel, [[3, 1, 2], [], [7]]) == ([[0, 2, 1], [], [0]], [[2, 2, 1], [], [0]])
    assert run(kernel, np.array([[3, 1, 2]])) == ([[0, 2, 1]], [[2, 2, 1]])


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max", "count", "std"])
def test_timed_windows_are_pandas(name):
    rng = np.random.default_rng(3)
    at = np.datetime64("2026-01-01", "s") + np.cumsum(rng.integers(0, 5, 60)) * 43_200
    x = rng.normal(size=60)
    got = run(lambda x, at: getattr(x, f"rolling_{name}")(timedelta(days=3), by=at), x, at)
    expected = getattr(pd.Series(x, at).rolling("3D"), name)()
    np.testing.assert_allclose(got, expected, rtol=1e-9)


def test_a_window_may_be_in_plain_numbers_or_an_argument():
    x, t = [[1, 2, 4, 8], [5]], [[0, 1, 1, 3], [0]]
    assert run(lambda x, t, n: x.rolling_sum(n, by=t), x, t, 2) == [[1, 3, 7, 8], [5]]
    assert run(lambda x, t: x.rolling_sum(2.5, by=t), x, t) == [[1, 3, 7, 14], [5]]
    assert run(lambda x, n: x.rolling_sum(n), x, [3, 1]) == [[1, 3, 7, 14], [5]]


def test_a_value_that_has_left_the_window_leaves_no_trace():
    x = np.tile([0.1, 0.2, 0.7], 100_000)
    x[[5, 50, 500]] = NAN, math.inf, 1e300
    total, spread = bg.kernel(lambda x: (x.rolling_sum(3), x.rolling_std(3)))(x)
    assert np.flatnonzero(np.isnan(total)).tolist() == [5, 6, 7]
    assert np.abs(total[503:] - 1).max() < 3e-16
    np.testing.assert_allclose(spread[503:], np.std([0.1, 0.2, 0.7], ddof=1), rtol=1e-14)


@pytest.mark.parametrize("by", [[[1, 0]], [[0, None]], [[0, NAN]], [[NAN]]])
def test_a_window_needs_its_times_in_order(by):
    with pytest.raises(bg.Error, match=r"test_lists.py:\d+: a window's by= must ascend"):
        bg.kernel(lambda t: t.rolling_count(1, by=t))(by)


def test_threads_change_nothing():
    rng = np.random.default_rng(4)
    offsets = np.append(0, np.cumsum(rng.integers(0, 30, 20_000)))
    lists = pa.ListArray.from_arrays(offsets.astype(np.int32), rng.normal(size=offsets[-1]))

    def kernel(x):
        return x.cumsum(), x.rolling_std(3), x.median(), x.filter(x > 0).top_k(3), x.rank()

    alone, shared = (plain(bg.kernel(kernel, threads=n)(lists)) for n in (1, 4))
    assert repr(alone) == repr(shared)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x: x.rolling_mean(0), "must be positive"),
        (lambda x: x.rolling_mean("7d", by=x), r"timedelta\(days=7\)"),
        (lambda x: x.rolling_mean(timedelta(1), by=x), "cannot last a timedelta64"),
        (lambda x: x.rolling_mean(2.5), "whole number of items"),
        (lambda x: x.ewm_mean(), "exactly one of alpha"),
        (lambda x: x.ewm_mean(1.5), "above 0 and at most 1"),
        (lambda x: x.quantile(50), "from 0 to 1"),
        (lambda x: x.top_k(-1), "whole number of items"),
        (lambda x: x[:, ::0], "nonzero integer"),
        (lambda x: x[:, :1.5], "must be integers"),
        (lambda x: x.filter(x), "truth values"),
        (lambda x: x.sort(0), "a key for each item"),
        (lambda x: x.cumsum(0), "hold the ragged"),
        (lambda x: x.filter(x > 1) + x, "may hold different items"),
        (lambda x: x.filter(x > 1) + x.filter(x > 2), "may hold different items"),
        (lambda x: x.rolling(3), r"write x.rolling_mean\("),
        (lambda x: x.cum_sum(), r"write x.cumsum\(\)"),
        (lambda x: x.rolling_median(3), "its methods are"),
        (lambda x: x.sem(), "its methods are"),
        (lambda x: x.cumsun, "its methods are"),
        (lambda x: x.meidan(), "did you mean 'median'"),
    ],
)
def test_refusals_name_the_line(kernel, message):
    with pytest.raises(bg.Error, match=rf"test_lists.py:\d+: .*{message}"):
        bg.kernel(kernel)([[1, 2], [3]])
