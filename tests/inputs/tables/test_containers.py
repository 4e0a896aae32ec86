"""Every container gives the training library's answer, or a refusal that names the cause."""

import collections
import datetime
import subprocess
import sys
import tracemalloc

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bitgrove as bg
from bitgrove.errors import ArgumentTypeError, InputError
from tests.inputs.tables.support import (
    LIBRARIES,
    assert_same,
    binder_of,
    fit,
    numeric_frame,
    pair,
    staged,
)

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid", "ignore:the matrix sub")
each_library = pytest.mark.parametrize("library", LIBRARIES)


class Exporter:
    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def unevenly_chunked(frame):
    table = arrow(frame)
    return pa.table(
        {
            name: pa.chunked_array([*column[: 17 * k].chunks, *column[17 * k :].chunks])
            for k, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True))
        }
    )


NAMED = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "table": arrow,
    "batch": lambda frame: arrow(frame).to_batches()[0],
    "chunks": unevenly_chunked,
    "tiny chunks": lambda frame: pa.Table.from_batches(arrow(frame).to_batches(2)),
    "reader": lambda frame: arrow(frame).to_reader(),
    "stream": lambda frame: Exporter(arrow(frame)),
    "structs": lambda frame: arrow(frame).to_struct_array(),
    "narwhals": lambda frame: nw.from_native(pl.from_pandas(frame)),
    "dict of series": lambda frame: dict(frame.items()),
    "dict of lists": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "structured": lambda frame: frame.to_records(index=False),
}
each_named = pytest.mark.parametrize("convert", NAMED.values(), ids=NAMED)


@each_library
@each_named
def test_columns_match_by_name(library, convert):
    source, model, frame = pair(library, numeric_frame)
    shuffled = frame.iloc[:, ::-1].assign(note="text", day=datetime.date(2020, 1, 1))
    for X in frame, shuffled, frame.iloc[:, ::-1]:
        assert_same(model.predict(convert(X)), source.predict(frame))


@each_library
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, arrow])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_frames_of_one_type(library, convert, dtype):
    source, model, frame = pair(library, numeric_frame)
    frame = pd.DataFrame(np.tile(frame.to_numpy(dtype), (4, 1)), columns=frame.columns)
    assert_same(model.predict(convert(frame.iloc[:, ::-1])), source.predict(frame))
    assert_same(model.predict(convert(frame)), source.predict(frame))
    assert_same(model.predict(convert(frame.iloc[:, ::-1])[7:90]), source.predict(frame[7:90]))
    assert_same(model.predict(convert(frame)[:0]), source.predict(frame)[:0])


@each_named
def test_a_missing_column_is_refused_by_name(convert):
    _, model, frame = pair("xgboost", numeric_frame)
    with pytest.raises(InputError, match="no column 'count'"):
        model.predict(convert(frame.drop(columns="count")))


@each_named
@pytest.mark.parametrize("value", ["7", datetime.datetime(2020, 1, 1)])
def test_text_and_dates_are_refused_by_name(convert, value):
    _, model, frame = pair("lightgbm", numeric_frame)
    with pytest.raises(InputError, match=r"column 'count' holds .*expects numbers"):
        model.predict(convert(frame.assign(count=value)))


def test_a_repeated_column_is_refused_unless_it_is_an_extra():
    source, model, frame = pair("xgboost", numeric_frame)
    with pytest.raises(InputError, match="could both be 'flag'"):
        model.predict(frame[[*frame, "flag"]])
    assert_same(model.predict(frame.assign(z=1)[["z", *frame, "z"]]), source.predict(frame))


def test_without_names_columns_match_by_position():
    source, named, frame = pair("xgboost", numeric_frame)
    X = frame.to_numpy(float)
    assert_same(named.predict(pd.DataFrame(X)), source.predict(X))
    nameless = fit("xgboost", X, X[:, 2])
    assert_same(bg.compile(nameless).predict(frame), nameless.predict(X))
    with pytest.raises(InputError, match="takes 4 columns, but the table has 5"):
        bg.compile(nameless).predict(frame.assign(z=1))


@each_library
def test_a_single_row(library):
    source, model, frame = pair(library, numeric_frame)
    for at in range(8):
        row = frame.iloc[at]
        numbers, record = row.to_numpy(float), row.to_dict()
        for X in (
            row[::-1],
            record,
            {name: None if value != value else value for name, value in record.items()},
            numbers,
            numbers.tolist(),
            tuple(row),
            pd.Series(numbers),
            pl.Series(numbers),
            pa.array(numbers),
            frame.to_records(index=False)[at],
        ):
            assert_same(model.predict(X), source.predict(frame[at : at + 1]))


def test_named_rows_match_by_name():
    row = collections.namedtuple("Row", "b a")(1.5, 2.5)
    for X in row, [row], [pd.Series(row._asdict())]:
        assert staged(X, binder_of(2, ("a", "b"))).tolist() == [[2.5, 1.5]]


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pl.Series, pa.array])
def test_one_dimension_is_a_column_for_a_model_of_one_feature(make):
    assert staged(make([1.0, 2.0]), binder_of(1, ("a",))).tolist() == [[1], [2]]


@each_library
@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "g", ">f4", ">f8", ">i2", "O"]
)
def test_arrays_of_any_type_and_strides(library, dtype):
    source, model, frame = pair(library, numeric_frame)
    X = frame.fillna(0).abs().to_numpy(float).astype(dtype)
    # XGBoost misreads foreign byte orders, and long doubles in Fortran order.
    plain = np.ascontiguousarray(X, X.dtype.newbyteorder("="))
    expected = source.predict(plain if library == "xgboost" else X)
    spread = np.repeat(X[::-1], 2, axis=1)[::-1, ::2]
    for each in X, np.ascontiguousarray(X), spread, np.asmatrix(X):
        assert_same(model.predict(each), expected)


def test_masked_entries_are_missing():
    source, model, frame = pair("xgboost", numeric_frame)
    X = np.ma.masked_invalid(frame.to_numpy(float))
    X.data[X.mask] = 0
    for each in X, list(X):
        assert_same(model.predict(each), source.predict(frame))


@each_library
def test_large_integers_round_as_in_the_library(library):
    X = 2**24 + np.arange(40).repeat(4)[:, None]
    source = fit(library, X.astype(float), np.sin(X[:, 0]))
    model = bg.compile(source)
    for each in X, X.tolist(), X.astype(">f8" if library == "lightgbm" else "u4"), pd.DataFrame(X):
        assert_same(model.predict(each), source.predict(each))
    for each in pa.table({"a": X[:, 0]}), pl.DataFrame(X):
        assert_same(model.predict(each), source.predict(pd.DataFrame(X)))
    # Only LightGBM tells an array of integers from a frame of them.
    differ = (source.predict(X) != source.predict(pd.DataFrame(X))).any()
    assert differ == (library == "lightgbm")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("rows", [1, 2000])
def test_an_integer_is_rounded_once_however_small_its_frame(make, rows):
    value = 2**60 + 2**36 + 1  # by way of float64, it would become a tie and round down
    got = staged(make({"a": [value] * rows, "b": [0.5] * rows}), binder_of(2, precision="f4"))
    assert int(got[0, 0]) == 2**60 + 2**37


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("other", ["?", "i2", "i4", "u4", "i8", "u8"])
def test_a_small_frame_of_mixed_types_is_exact(make, other):
    columns = {"a": np.array([0.1], "f4"), "b": np.array([2**24 + 1]).astype(other)}
    assert staged(make(columns), binder_of(2)).tolist() == [[x.item() for x in columns.values()]]


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.zeros((2, 3)), "takes 2 columns, but the table has 3"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.zeros((2, 2), complex), "column 'a' holds values of type complex"),
        (np.zeros((2, 2), "m8[s]"), "column 'a' holds values of type timedelta"),
        ([[1, "2"]], "column 'b' holds text"),
        ([[1, 2], [3]], "rows of one length"),
        ([[1, 10**400]], "column 'b' holds a number that is not a float"),
        ([{"a": 1, "b": 2}, {"a": 1}], "column 'b' is missing from row 1"),
        ([{"a": 1, "b": 2}, [1, 2]], "mixes dicts"),
        ({"a": [1, 2], "b": [3]}, "column 'b' has 1 rows, not 2"),
        ({"a": [1], "b": [[3]]}, "column 'b' has shape"),
        ({"a": [1], "b": pa.array([[3]])}, "column 'b' holds values of type list"),
        (pa.table({"a": [1]}).to_struct_array()[:0], "no column 'b'"),
    ],
)
def test_bad_tables(X, cause):
    with pytest.raises(InputError, match=cause):
        staged(X, binder_of(2, ("a", "b")))


@pytest.mark.parametrize("X", [None, "rows.csv", 1.5, {1, 2}, pl.LazyFrame({"a": [1]})])
def test_things_that_are_not_tables(X):
    with pytest.raises(ArgumentTypeError):
        staged(X, binder_of())


LARGE = {
    "pandas": lambda X: pd.DataFrame(dict(enumerate(X.T)), copy=False).astype({0: "i8"}),
    "nullable": lambda X: pd.DataFrame(X).astype("Float32"),
    "polars": pl.DataFrame,
    "arrow": lambda X: pa.table([*X.T], names=[*"abcdefgh"]),
    "tiny chunks": lambda X: pa.Table.from_batches(LARGE["arrow"](X).to_batches(500)),
    "big-endian": lambda X: X.astype(">f4"),
    "masked": lambda X: np.ma.MaskedArray(X, X > 5),
}


@pytest.fixture(scope="module")
def large():
    X = np.random.default_rng(0).integers(0, 5, (8, 2_000_000), "i1").astype("f4").T
    model = bg.compile(fit("xgboost", X[:200], X[:200].sum(axis=1), max_depth=2), threads=1)
    return X, model, model.predict(X)


@pytest.mark.parametrize("convert", LARGE.values(), ids=LARGE)
def test_two_million_rows_need_little_memory(large, convert):
    X, model, expected = large
    table = convert(X)
    model.predict(table)  # so that the compiler's memory is not counted
    previous, pool = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        answer = model.predict(table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(previous)
    assert peak + pool.max_memory() - answer.nbytes < 12e6
    assert_same(answer, expected)


@pytest.mark.parametrize(
    ("library", "table"),
    [
        ("numpy", "{'a': [1, 2], 'b': numpy.array(['oak', 'ash'])}"),
        ("polars", "polars.DataFrame({'a': [1, None], 'b': ['oak', 'ash']})"),
    ],
)
def test_no_other_library_is_imported(tmp_path, library, table):
    frame = pd.DataFrame({"a": [1, 2], "b": pd.Categorical(["oak", "ash"])})
    fit("xgboost", frame, [0, 1]).save_model(path := tmp_path / "model.json")
    script = (
        f"import sys, bitgrove, {library}; bitgrove.compile({str(path)!r}).predict({table});"
        "print(*{'pandas', 'polars', 'pyarrow', 'scipy', 'narwhals'} & set(sys.modules))"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    needs_pyarrow = library == "polars" and not hasattr(pl.Series, "__arrow_c_stream__")
    assert set(imported) <= ({library, "pyarrow"} if needs_pyarrow else {library})
