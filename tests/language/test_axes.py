"""Broadcasting, reductions, shifts, lookups, tuples and all pairs."""

import itertools
import math

import numpy as np
import pyarrow as pa
import pytest

import bitgrove as bg
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL
from tests.language.engines import assert_same, native, native_unsaved, run

CUBE = np.random.default_rng(0).integers(-9, 9, (3, 4, 5))
LISTS = [[1, 2, 3], [], [4], [5, 6]]


@pytest.mark.parametrize("name", ["sum", "min", "mean", "any"])
def test_any_subset_of_rectangular_axes_reduces(name):
    subsets = [each for n in (1, 2, 3) for each in itertools.combinations(range(3), n)]
    got = native(lambda x: {axes: getattr(x, name)(axes) for axes in subsets}, CUBE)
    for axes in subsets:
        assert_same(got[axes], getattr(CUBE, name)(axes))


def test_an_innermost_run_of_ragged_axes_reduces():
    def sums(x):
        return x.sum(), x.sum((1, 2)), x.sum(None), x.count((1, 2)), x.mean((1, 2)), x.max((1, 2))

    got = run(sums, [[[1, 2], [], [3]], [[4]], [[]]])
    assert repr(got) == repr(
        ([[3, 0, 3], [4], [0]], [6, 4, 0], 10, [3, 1, 0], [2.0, 4.0, math.nan], [3, 4, None])
    )


def test_an_axis_may_be_named():
    rows = [{"lines": [{"x": 1}, {"x": 2}]}]
    assert run(lambda orders: orders.lines.x.sum(("orders", "lines")), rows) == 3


def test_reducers_take_masks_and_skip_nulls():
    def masked(x):
        odd = x % 2 == 1
        names = ("sum", "prod", "count", "min", "max", "any", "all")
        return {name: getattr(x, name)(where=odd) for name in names}, x.mean(), x.count()

    got, mean, count = run(masked, [[3, None, 2, 5], [2]])
    assert (mean, count) == ([10 / 3, 2], [3, 1])
    assert got == {
        "sum": [8, 0],
        "prod": [15, 1],
        "count": [2, 0],
        "min": [3, None],
        "max": [5, None],
        "any": [True, False],
        "all": [True, True],
    }


def test_extremes_keep_nan_and_take_an_initial_value():
    got = run(lambda x: (x.max(), x.min(initial=1.5)), [[1, math.nan, 2], [], [3]])
    assert repr(got) == "([nan, None, 3.0], [nan, 1.5, 1.5])"
    assert run(lambda x: x.astype("u1").max(initial=-0.5), LISTS) == [3, -0.5, 4, 6]


def test_a_result_without_nulls_is_a_plain_array():
    assert type(native(lambda x: x.max(), CUBE)) is np.ndarray
    assert type(native(lambda x: x.max(), LISTS)) is np.ma.MaskedArray
    assert isinstance(native(lambda x: x / x.max(), LISTS), pa.ListArray)


def test_small_integers_and_float32_total_as_numpy_does():
    got = native(lambda x, y: (x.sum(), y.sum(), y.mean()), np.full(9, 200, "u1"), np.ones(9, "f4"))
    for result, expected in zip(got, (np.uint64(1800), np.float32(9), np.float32(1)), strict=True):
        assert_same(result, expected)


def test_a_whole_total_has_one_order_whatever_the_threads_and_chunks():
    x = np.random.default_rng(1).lognormal(0, 9, 5 * ROWS_IN_A_TOTAL + 77)
    blocks = [np.cumsum(x[k : k + ROWS_IN_A_TOTAL])[-1] for k in range(0, len(x), ROWS_IN_A_TOTAL)]
    chunks = pa.chunked_array(np.split(x, [5, 4096, 5000, 5001, 15_000]))
    for threads, data in itertools.product((1, 3), (x, chunks)):
        total, share = bg.kernel(lambda x: (x.sum(), x / x.sum()), threads=threads)(data)
        assert total == np.cumsum(blocks)[-1]
        assert_same(share, x / total)


def test_broadcasting_goes_by_name_and_from_the_outside():
    def centre(x, by_row, by_column):
        return x - x.mean(0), x - x.mean(), x + by_row, x * bg.align(by_column, x)

    x, by_row, by_column = CUBE[0], np.arange(4), np.arange(5)
    expected = x - x.mean(0), x - x.mean(1)[:, None], x + by_row[:, None], x * by_column
    for got, each in zip(native(centre, x, by_row, by_column), expected, strict=True):
        assert_same(got, each)


def test_separate_arrays_combine_item_by_item():
    assert run(lambda x, y, k: x * y + k, LISTS, LISTS, [10, 20, 30, 40]) == [
        [11, 14, 19],
        [],
        [46],
        [65, 76],
    ]


@pytest.mark.parametrize("axis", range(3))
def test_shifts_match_numpy_padding(axis):
    padding = {"fill": {"constant_values": 7}, "clamp": {"mode": "edge"}, "wrap": {"mode": "wrap"}}
    cases = list(itertools.product(padding, (-11, -1, 0, 2)))
    got = native(lambda x: {c: x.shift(c[1], axis, mode=c[0], fill_value=7) for c in cases}, CUBE)
    for mode, offset in cases:
        padded = np.pad(
            CUBE, [(11, 11) if k == axis else (0, 0) for k in range(3)], **padding[mode]
        )
        assert_same(got[mode, offset], padded.take(np.arange(CUBE.shape[axis]) + 11 - offset, axis))


def test_ragged_shifts_stay_in_their_list():
    def shifts(x):
        return (x + 1).shift(1), x.roll(-1), x.shift(-1, fill_value=None), x.shift(1, fill_value=x)

    assert run(shifts, LISTS) == (
        [[0, 2, 3], [], [0], [0, 6]],
        [[2, 3, 1], [], [4], [6, 5]],
        [[2, 3, None], [], [None], [6, None]],
        [[1, 1, 2], [], [4], [5, 5]],
    )


def test_an_outer_shift_of_ragged_lists_fills_where_the_neighbour_is_short():
    assert run(lambda x: x.roll(1, axis=0, fill_value=-1), LISTS) == [[5, 6, -1], [], [-1], [4, -1]]


def test_a_fill_value_promotes():
    assert_same(native(lambda x: x.shift(1, fill_value=math.nan), [1, 2]), np.array([math.nan, 1]))


def test_stencils_of_stencils_stay_small():
    def blur(x, shift):
        for _ in range(3):
            x = sum(shift(x, (p, q)) for p in (-1, 0, 1) for q in (-1, 0, 1))
        return x

    kernel = bg.kernel(lambda x: blur(x, lambda x, by: x.roll(by, (0, 1))))
    assert_same(kernel(CUBE[0]), blur(CUBE[0], lambda x, by: np.roll(x, by, (0, 1))))
    assert kernel.explain("loops").count("= load") <= 3 * 3 * 9  # steps, loops, neighbours


def test_lookups_follow_numpy():
    def lookups(m, i, j):
        return m[i], m[i, j], m[1], m[:, -1], m[..., 0], m[0][i] + 1

    m, i, j = CUBE[0], np.array([3, -1, 0]), np.array([0, 4, -5], np.int8)
    for got, expected in zip(native(lookups, m, i, j), lookups(m, i, j), strict=True):
        assert_same(got, expected)
    assert_same(native(lambda m, i: m[:, bg.outer(i)], m, j), m[:, j])


def test_constant_tables_and_records_are_looked_up():
    def priced(k, products):
        return bg.take([10, 20, 30], k), bg.take(np.array([*"abc"]), k), products[k].price

    products = [{"price": 1.5}, {"price": None}, {"price": 3.5}]
    assert run(priced, [[2, None], [1]], products) == (
        [[30, None], [20]],
        [["c", None], ["b"]],
        [[3.5, None], [None]],
    )


def test_a_lookup_in_each_list_may_fill():
    got = run(lambda x: (x.take(-1, fill_value=None), x.take(1, fill_value=0)), LISTS)
    assert got == ([3, None, 4, 6], [2, 0, 0, 6])


def test_a_lookup_that_only_items_need_is_not_made_in_an_empty_list():
    got = run(lambda x: (x - x.take(0), (x - x.take(-1) * 2).sum()), LISTS)
    assert got == ([[0, 1, 2], [], [0], [0, 1]], [-12, 0, -4, -13])


def test_pairs_within_pairs():
    def ranks(x):
        gaps = abs(bg.cross(x) - x)
        return (bg.cross(gaps) < gaps).sum()

    assert run(ranks, [0, 1, 5]) == [[0, 1, 2], [1, 0, 2], [2, 1, 0]]


def test_a_null_keeps_its_slot_beside_a_tuple():
    def nested(x, y):
        return bg.stack([x, bg.stack([y, 2 * y, 3 * y])])

    assert run(nested, [None, 7], [1, 2]) == [
        [[None, None, None], [1, 2, 3]],
        [[7, 7, 7], [2, 4, 6]],
    ]


def test_tuples_are_an_innermost_axis():
    def tuples(x, k):
        pair = bg.stack([x, x * 10])
        return pair * [1, 2], pair.sum(), pair.take(k), pair.sum(0), [[x, 0], [1, x]]

    assert run(tuples, [1, 2], [1, 0]) == (
        [[1, 20], [2, 40]],
        [11, 22],
        [10, 2],
        [3, 30],
        [[[1, 0], [1, 1]], [[2, 0], [1, 2]]],
    )


def test_all_pairs():
    def pairs(x, y, z):
        dx, dy = bg.cross(x) - x, bg.cross(y) - y
        return dx * dy, x * bg.outer(z), (x * bg.outer(z)).sum(0)

    x, y, z = np.arange(3), np.array([5, 1, 2]), np.array([1, 10])
    expected = (x - x[:, None]) * (y - y[:, None]), np.outer(x, z), x.sum() * z
    for got, each in zip(native(pairs, x, y, z), expected, strict=True):
        assert_same(got, each)


def test_records_pass_through():
    rows = [{"a": 1, "b": [{"c": "x"}]}, {"a": None, "b": []}]
    assert run(lambda t: t, rows) == rows
    assert run(lambda t: bg.record(c=t.b.c, a=t.a, pair=[t.a, 2]), rows) == [
        [{"c": "x", "a": 1, "pair": [1, 2]}],
        [],
    ]


@pytest.mark.parametrize("rows", [[], [{"txns": []}], [{"txns": None}, {"txns": []}]])
def test_lists_that_are_all_empty_need_no_type(rows):
    def summary(customers):
        t = customers.txns
        wanted = (t.kind == "sale") & t.settled
        return t.amount.sum(where=wanted), t.amount.max(), t.amount - t.amount.shift(1)

    assert run(summary, rows) == ([0] * len(rows), [None] * len(rows), [[]] * len(rows))


def test_empty_lists_take_the_type_of_an_earlier_call():
    totals = bg.kernel(lambda t: t.scores.sum())
    totals([{"scores": [1, 2]}])
    assert_same(native_unsaved(totals, []), np.zeros(0, np.int64))
    assert_same(native_unsaved(totals, [{"scores": []}, {"scores": None}]), np.zeros(2, np.int64))
    nested = bg.kernel(lambda x: x.sum().sum())
    assert [nested(x) for x in (LISTS, [], [[], []], CUBE[0], [], [[], []])] == [
        21,
        0,
        0,
        CUBE[0].sum(),
        0,
        0,
    ]


def test_arrays_without_rows_or_columns():
    for shape in ((0, 3), (3, 0)):
        x = np.ones(shape)
        total, columns, moved = native(lambda x: (x.sum(None), x.sum(0), x.roll(2) + 1), x)
        assert (total, columns.tolist(), moved.shape) == (0, x.sum(0).tolist(), shape)


def test_a_long_chain_of_operations_compiles():
    def chain(x):
        for k in range(1500):
            x = x + k
        return x

    assert bg.kernel(chain)([1]).tolist() == [1 + sum(range(1500))]
