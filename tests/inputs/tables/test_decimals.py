"""A decimal gives the float that `float(Decimal)` gives, whatever holds it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import bitgrove as bg

PRICES = [Decimal(cents) / 100 for cents in range(1, 1000)]
FLOATS = np.array([float(price) for price in PRICES])
WIDTHS = [f"decimal{bits}" for bits in (32, 64, 128, 256) if hasattr(pa, f"decimal{bits}")]


def tables(width):
    array = pa.array(PRICES, getattr(pa, width)(9, 2))
    table = pa.table({"price": array})
    yield table
    yield pa.table({"price": pa.chunked_array([array[:7], array[7:]])})
    if width == "decimal128":
        yield table.to_pandas(types_mapper=pd.ArrowDtype)
        yield pl.from_arrow(table)
        yield pl.from_arrow(pa.table({"price": pa.array(PRICES, pa.decimal128(38, 30))}))
        yield pd.DataFrame({"price": PRICES})
        yield {"price": PRICES}


@pytest.fixture(scope="module")
def source():
    """Its thresholds are prices, so one that is a bit too high takes another branch."""
    frame = pd.DataFrame({"price": np.repeat(FLOATS, 3)})
    noise = np.random.default_rng(0).normal(size=len(frame))
    return HistGradientBoostingRegressor(min_samples_leaf=1).fit(frame, noise)


@pytest.mark.parametrize("width", WIDTHS)
def test_models_and_kernels_read_the_nearest_float(source, width):
    model, kernel = bg.compile(source), bg.kernel(lambda t: t.price)
    expected = source.predict(pd.DataFrame({"price": FLOATS}))
    for table in tables(width):
        np.testing.assert_array_equal(model.predict(table), expected)
        np.testing.assert_array_equal(kernel(table), FLOATS)


def test_a_single_decimal_is_an_argument_or_a_constant():
    assert bg.kernel(lambda x: (x, x == Decimal("0.35")))(Decimal("0.35")) == (0.35, True)
