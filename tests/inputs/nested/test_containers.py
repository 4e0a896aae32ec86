"""Every container gives the same answer, and is read where it lies."""

import datetime
import decimal
from collections import namedtuple

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bitgrove as bg
from bitgrove.dataflow import graph as g
from tests.language.engines import assert_same, native, run

ROWS = [
    {"name": "ann", "vip": True, "limit": 5.0, "txns": [{"amount": 1.0, "n": 2}] * 2},
    {"name": "bob", "vip": False, "limit": 1.0, "txns": []},
    {"name": None, "vip": True, "limit": 2.0, "txns": [{"amount": 4.0, "n": None}]},
    {"name": "ann", "vip": False, "limit": 0.5, "txns": [{"amount": 3.0, "n": 1}, None]},
]
TABLE = pa.Table.from_pylist(ROWS)
PADDED = pa.Table.from_pylist(ROWS[1:] + ROWS + ROWS)


@bg.kernel
def summary(t):
    cost = t.txns.amount * t.txns.n
    return {
        "cost": cost,
        "over": (cost.sum() > t.limit) | t.vip,
        "name": bg.where(t.name == "ann", "Ann", t.name),
        "row": bg.index(t) + bg.size(t),
        "total": cost.sum(None),
    }


EXPECTED = {
    "cost": [[2, 2], [], [None], [3, None]],
    "over": [True, False, True, True],
    "name": ["Ann", "bob", None, "Ann"],
    "row": [4, 5, 6, 7],
    "total": 7,
}
TABLES = {
    "lists": lambda: ROWS,
    "arrow": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "structs": lambda: pa.array(ROWS),
    "sliced": lambda: PADDED.slice(3, 4),
    "chunked": lambda: pa.concat_tables([PADDED[3:4], TABLE[:0], TABLE[1:3], PADDED[6:7]]),
    "unevenly chunked": lambda: TABLE.set_column(
        2, "limit", pa.chunked_array([[5.0], [1, 2, 0.5]])
    ),
    "dictionary": lambda: TABLE.set_column(0, "name", TABLE["name"].dictionary_encode()),
    "polars": lambda: pl.DataFrame(ROWS),
    "polars chunks": lambda: pl.concat([pl.DataFrame(ROWS)[:1], pl.DataFrame(ROWS)[1:]]),
    "polars categories": lambda: pl.DataFrame(ROWS).cast({"name": pl.Categorical}),
    "pandas": lambda: pd.DataFrame(ROWS),
    "pandas objects": lambda: pd.DataFrame(ROWS).astype({"name": object, "vip": object}),
    "pandas nullable": lambda: pd.DataFrame(ROWS).astype({"name": "category", "vip": "boolean"}),
    "pandas arrow": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "awkward": lambda: ak.Array(ROWS),
    "awkward selection": lambda: ak.Array(ROWS[::-1])[::-1],
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_table_gives_the_same_answer(kind):
    assert run(summary, TABLES[kind]()) == EXPECTED


def test_a_dict_of_columns_is_a_record_of_arrays():
    columns = {"k": np.array([1, 2]), "x": pa.array([[1], [2, 3]]), "other": object()}
    assert run(lambda t: t.x * t.k, columns) == [[1], [4, 6]]
    assert run(lambda p: p.x + p.y, namedtuple("Point", "x y")(1, [2])) == [3]


def test_rows_that_look_at_each_other_may_be_chunked():
    x = pa.chunked_array([[[1]], [[2, 3], [4]]])
    assert run(lambda x: x.sum().shift(1), x) == [0, 1, 5]


def addresses(kernel, data):
    compiled, call = kernel.inspect(data)
    (node,) = (each for each in compiled.graph.nodes if isinstance(each, g.Input))
    return [piece.column(node).data.ctypes.data for piece in call.pieces(node.along[0])]


def test_columns_are_read_in_place():
    values = np.arange(6.0)
    start, lists = values.ctypes.data, pa.LargeListArray.from_arrays([0, 2, 3, 6], values)
    kernel = bg.kernel(lambda t: t.x + 1)
    for data, expected in [
        ({"x": values[::-2]}, [start + 40]),
        (pd.DataFrame({"x": values}, copy=False), [start]),
        (pa.table({"x": lists[1:]}), [start + 16]),
        (pa.table({"x": pa.chunked_array([lists[2:], lists[:2]])}), [start + 24, start]),
        (pl.DataFrame({"x": pl.from_arrow(lists)}), [start]),
        (ak.Array({"x": ak.unflatten(values, [2, 1, 3])}), [start]),
    ]:
        assert addresses(kernel, data) == expected


def test_numpy_arrays_may_have_any_layout():
    base = np.arange(24.0).reshape(4, 6)
    packed = np.zeros((4, 6), [("pad", "u1"), ("x", "f8")])
    packed["x"] = base
    layouts = (
        base.T,
        base[::-1, ::2],
        base.astype(">f8"),
        packed["x"],
        np.broadcast_to(base[0], (4, 6)),
    )
    for x in layouts:
        assert_same(
            native(lambda x: x - x.roll(1) + x.sum(), x), x - np.roll(x, 1, 1) + x.sum(1)[:, None]
        )
    assert_same(native(lambda t: t.x + t.pad, packed), base)


def test_masked_arrays_and_times():
    assert run(lambda x: x + 1, np.ma.array([[1, 2]], mask=[[0, 1]])) == [[2, None]]
    days = np.array(["2020-01-01", "NaT", "2020-01-05"], "M8[D]")
    assert run(lambda x: x - x.min(), days) == [0, None, 4]
    dates = pa.array([datetime.date(2020, 1, 1), datetime.date(2020, 1, 3)])
    assert run(lambda x: x > np.datetime64("2020-01-02"), dates) == [False, True]


def test_a_field_may_have_any_name_but_only_once():
    assert run(lambda t: t["[]"].sum() + t['a"%\n'], [{"[]": [2], 'a"%\n': 1}]) == [3]
    twice = pa.StructArray.from_arrays([[1], [2]], ["a", "a"])
    for data in (twice, pa.Table.from_arrays(twice.flatten(), ["a", "a"])):
        with pytest.raises(TypeError, match="two"):
            bg.kernel(lambda t: t.a)(data)


def test_other_arrow_types():
    identity = bg.kernel(lambda x: x)
    assert run(identity, pa.array([decimal.Decimal("1.10")])) == [1.1]
    assert run(identity, pa.array([7, 7, None]).dictionary_encode()) == [7, 7, None]
    assert run(identity, pa.array([True, None, False] * 5)[7:10]) == [None, False, True]
    pairs = pa.array([[1, 2], [3, 4], None], pa.list_(pa.int8(), 2))
    assert_same(native(identity, pairs[1:2]), np.array([[3, 4]], np.int8))
    assert run(identity, pairs) == [[1, 2], [3, 4], []]
    with pytest.raises(TypeError, match=r"cannot read x.*binary"):
        identity(pa.array([b"a"]))


def lists_with(offsets, validity=None):
    """pyarrow checks offsets as it builds an array, so these change afterwards."""
    memory = np.zeros(len(offsets), np.int32)
    buffers = [validity, pa.py_buffer(memory)]
    lists = pa.Array.from_buffers(
        pa.list_(pa.int64()), len(offsets) - 1, buffers, children=[pa.array([1, 2, 3])]
    )
    memory[:] = offsets
    return lists


def test_a_null_list_is_empty_whatever_it_covers():
    assert run(lambda x: x * 2, lists_with([0, 1, 2, 3], pa.py_buffer(b"\x05"))) == [[2], [], [6]]


@pytest.mark.parametrize("offsets", [[0, 2, 1, 3], [0, 900, 3], [0, 1, 4], [-1, 1, 3], [0, -5, 3]])
def test_broken_offsets_raise(offsets):
    for function in (lambda x: x.sum(), lambda x: x + 1):
        with pytest.raises(bg.Error, match=r"x\[\] has broken offsets|x is damaged"):
            bg.kernel(function)(lists_with(offsets))


def test_a_broken_dictionary_raises():
    labels = pa.DictionaryArray.from_arrays(pa.array([0, 5]), ["a"], safe=False)
    with pytest.raises(bg.Error, match="damaged"):
        bg.kernel(lambda x: x == "a")(labels)


@pytest.mark.parametrize("in_records", [False, True])
def test_polars_categories_inside_lists(in_records):
    names = [["oak", None], [], ["ash", "oak"]]
    if in_records:
        records = pl.Series([[{"tree": name} for name in wood] for wood in names])
        series = records.cast(pl.List(pl.Struct({"tree": pl.Categorical})))
    else:
        series = pl.Series(names).cast(pl.List(pl.Enum(["ash", "oak"])))
    oaks = bg.kernel(lambda woods: ((woods.tree if in_records else woods) == "oak").sum())
    assert oaks(series).tolist() == [1, 0, 1]
    assert oaks(pl.concat([series, series[2:]], rechunk=False)).tolist() == [1, 0, 1, 1]
    assert oaks(series[:0]).tolist() == []
