"""Caching, imports, annotations, explanations and the other ways to hold a kernel."""

import pickle
import tracemalloc
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pytest

import bitgrove as bg
from bitgrove.targets.passes import DATAFLOW_PASSES
from tests.language.engines import assert_same, native, run


@bg.kernel
def with_vat(amount, rate=0.25):
    return {"gross": amount * (1 + rate), "rate": rate * 100}


@bg.kernel
def subtotal(lines):
    return with_vat(amount=lines.price)["gross"].sum()


class Line(TypedDict):
    price: float


@dataclass
class Order:
    lines: list[Line]


def test_a_kernel_is_traced_once_for_each_schema():
    traces = []
    kernel = bg.kernel(lambda x, k: traces.append(x.dtype) or x * k)
    assert [kernel(np.arange(n), k).sum() for n, k in ((3, 2), (5, 3))] == [6, 30]
    kernel(np.ones(2), 1)
    assert traces == [np.int64, np.float64]


def test_imports_nest_and_reduce_the_callers_innermost_axis():
    orders = [{"lines": [{"price": 4}, {"price": 8}]}, {"lines": []}]
    assert run(lambda orders: subtotal(lines=orders.lines), orders) == [15, 0]
    assert run(lambda prices: subtotal(lines={"price": prices}), [4, 8]) == 15
    assert subtotal(orders[0]["lines"]) == 15


def test_a_scalar_fragment_runs_at_each_position_of_its_arguments():
    got = run(lambda t: with_vat(amount=t.x, rate=t.r), [{"x": [2, None], "r": 0.5}])
    assert got == {"gross": [[3, None]], "rate": [[50, 50]]}


def test_an_import_keeps_float32_and_may_take_literals_and_closures():
    def outer(x):
        @bg.kernel
        def lagged(values, by, mode):
            return values.shift(by, mode=mode) + x

        return lagged(values=with_vat(amount=x, rate=0.5)["gross"], by=1, mode="clamp")

    assert_same(native(outer, np.array([2, 4], "f4")), np.array([5, 7], "f4"))


def test_equal_results_do_not_share_memory():
    x = np.arange(3)
    first, second = bg.kernel(lambda x: (x + 0, x))(x)
    assert not np.shares_memory(first, second)
    assert not np.shares_memory(first, x)


def test_annotations_give_the_schema_ahead_of_time():
    @bg.kernel
    def totals(orders: list[Order], grid: bg.array(np.uint8, None, 2), scale: float):
        return orders.lines.price.sum() * scale, grid + 1

    assert "uint8[grid, grid[]]" in totals.explain()
    sums, grid = totals([Order([{"price": 1}]), Order([])], [[1, 255]], 2)
    assert_same(sums, np.array([2.0, 0.0]))
    assert_same(grid, np.array([[2, 0]], np.uint8))
    assert totals([], [], 1)[1].shape == (0, 2)
    for wrong in (np.ones((1, 2)), np.ones((1, 3), np.uint8), [[1.5, 2]], [[1, 2], [3]]):
        with pytest.raises(ValueError, match="grid is"):
            totals([], wrong, 1)


def test_every_stage_is_explained():
    kernel = bg.kernel(lambda x: x / with_vat(amount=x)["gross"].sum())
    with pytest.raises(TypeError, match="not known yet"):
        kernel.explain()
    assert "import with_vat(amount=%0" in kernel.explain("trace", np.ones(3))
    assert all("sum %" in kernel.explain(each.name) for each in DATAFLOW_PASSES)
    assert kernel.explain("schedule").count("phase") == 3
    assert "axis x" in kernel.explain("loops")
    assert "define" in kernel.explain("llvm")
    assert "ret" in kernel.explain("asm")
    with pytest.raises(ValueError, match=r"unknown stage 'ptx'.*trace.*asm"):
        kernel.explain("ptx")


def test_a_kernel_pickles_by_name_or_by_function():
    assert pickle.loads(pickle.dumps(subtotal)) is subtotal
    copy = pickle.loads(pickle.dumps(bg.kernel(doubled, threads=1).with_threads(2)))
    assert copy([1, 2]).tolist() == [2, 4]


def doubled(x):
    return x * 2


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda t, w: t.x.sum() + w[t.k], True),
        (lambda t, w: t.x - t.x.shift(1), True),
        (lambda t, w: t.k.shift(1), False),
        (lambda t, w: t.k / t.k.sum(), False),
        (lambda t, w: t.k + w, False),
        (lambda t, w: (t.k, w), False),
        (lambda t, w: t.k + bg.index(t), False),
        (lambda t, w: t.k + bg.size(t), False),
        (lambda t, w: (t.k * bg.cross(t.k)).sum(), False),
    ],
)
def test_a_kernel_knows_whether_its_rows_are_independent(function, expected):
    compiled, _ = bg.kernel(function).inspect([{"k": 0, "x": [1]}], [1])
    assert compiled.is_row_wise("t") is expected


def test_an_integer_kernel_runs_on_the_vliw_machine():
    def mixed(x: bg.array(np.uint32, 24)):
        return (x * 33 + x.shift(1)) ^ (x >> 3)

    x = np.random.default_rng(0).integers(0, 2**32, 24, np.uint32)
    assert_same(bg.kernel(mixed, target="vliw")(x), native(mixed, x))


def test_threads_share_the_rows_and_no_temporary_grows_with_them():
    rng = np.random.default_rng(0)
    lengths = rng.poisson(3, 200_000)
    values = rng.integers(1, 9, lengths.sum()).astype(float)
    lists = pa.ListArray.from_arrays(np.cumsum([0, *lengths]).astype("i4"), values)

    @bg.kernel(threads=3)
    def shares(x):
        total = x.sum()
        return x / total / total.sum(), total

    shares(lists[:9])
    tracemalloc.start()
    got, totals = shares(lists)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - kept < 150_000
    assert_same(totals, np.bincount(np.repeat(np.arange(len(lists)), lengths), values, len(lists)))
    assert_same(got.values.to_numpy(), values / np.repeat(totals, lengths) / values.sum())
