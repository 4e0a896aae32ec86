"""Searches, interpolation, mappings and products, against NumPy and Python."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bitgrove as bg
from tests.language.engines import assert_same, native, run

EDGES = np.array([-np.inf, -7, -1, -0.0, 0, 0.5, 1, 2, 2.25, 3, 9, np.inf, np.nan])


@pytest.mark.parametrize(
    ("table", "x"),
    [
        ([], EDGES),
        ([-np.inf, 0, 1, 1, 3, np.inf, np.nan, np.nan], EDGES),
        ([0.1, 0.7, 2], np.float32([0.1, 0.7, 2])),
        ([-(2**63), 2**60, 2**60 + 1, 2**63 - 1], np.array([0, 2**60 + 1, 2**63 - 1])),
    ],
)
def test_searchsorted(table, x):
    def both(x):
        return np.searchsorted(table, x), np.searchsorted(table, x, side="right")

    assert_same(native(both, x), both(x))


@pytest.mark.parametrize(
    ("xp", "fp"),
    [
        ([1], [4]),
        ([-1, 0, 0, 0, 2, 3, 3], [0.1, -0.0, 5, 6, 0.7, 1 / 3, 8]),
        ([-np.inf, 0, 1, 2, 3, np.inf], [1, 1, np.inf, np.inf, 2, 3]),
    ],
)
def test_interp(xp, fp):
    def both(x):
        return np.interp(x, xp, fp), np.interp(x, xp, fp, left=-5, right=np.nan)

    assert_same(native(both, EDGES), both(EDGES))


def test_large_tables():
    rng = np.random.default_rng(0)
    xp, fp, x = np.sort(rng.normal(size=100_000)), rng.random(100_000), rng.normal(size=999)
    found, line = bg.kernel(lambda x: (bg.searchsorted(xp, x), bg.interp(x, xp, fp)))(x)
    assert_same(found, np.searchsorted(xp, x))
    np.testing.assert_array_max_ulp(line, np.interp(x, xp, fp), 2**12)  # ARM's NumPy fuses


@pytest.mark.parametrize(
    ("mapping", "keys", "default"),
    [
        ({"a": 1, "b": None, None: 7}, ["b", "z", None, "a"], -1),
        ({3: "three", 2**62 + 1: "huge"}, [3, 2**62, 2**62 + 1, None], "other"),
        ({0.5: 1.5, math.nan: 2.5, 0: 4.0}, [0.5, math.nan, -0.0, 9.0], None),
        ({}, [1, 2], 5),
    ],
)
def test_lookup(mapping, keys, default):
    found = run(lambda key: bg.lookup(mapping, key, default), keys)
    assert found == [mapping.get(key, default) for key in keys]


def test_lookup_of_times_in_a_series_with_a_traced_default():
    holidays = pd.Series([2.0], pd.to_datetime(["2013-12-25"]))
    days = np.array(["2013-12-24", "2013-12-25"], "datetime64[D]")
    assert run(lambda day, usual: bg.lookup(holidays, day, usual), days, [7.0, 8.0]) == [7, 2]


@pytest.mark.parametrize("shape", [(3,), (3, 3), (3, 40)])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_matmul(shape, dtype):
    rng = np.random.default_rng(0)
    x, matrix = rng.integers(9, size=(5, 3)).astype(dtype), rng.integers(9, size=shape, dtype="i1")
    of_rows, of_tuples = native(
        lambda x: (x @ matrix, bg.stack([x[:, 0], x[:, 1], x[:, 2]]) @ matrix), x
    )
    assert_same(of_rows, x @ matrix)
    assert_same(of_tuples, x @ matrix)


def test_products_chain_and_carry_nulls():
    square = np.array([[1.0, 2], [3, 4]])
    x = pa.array([[1.0, 0], [None, 1]], pa.list_(pa.float64(), 2))
    assert run(lambda x: x @ square @ square + [1, 2], x) == [[8, 12], [None, None]]
    assert run(lambda v: square @ v, np.array([1.0, 2])) == [5, 11]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: bg.searchsorted([2, 1], x), "ascending"),
        (lambda x: bg.searchsorted(x, x), "constant 1-D array"),
        (lambda x: bg.interp(x, [1, 2], [1]), "an fp for each xp"),
        (lambda x: bg.lookup({"a": 1}, x), "can equal none"),
        (lambda x: bg.lookup([1], x), "constant dict"),
        (lambda x: x @ np.ones((5, 2)), "5"),
    ],
)
def test_refusals(function, cause):
    with pytest.raises(bg.Error, match=cause):
        bg.kernel(function)(np.ones((2, 3)))
