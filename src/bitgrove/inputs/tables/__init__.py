"""Opens any table that a user holds, as a source for a kernel and the arguments for its rows.

An adapter for each library presents a `Frame` of columns. The model's `Schema` matches them by
name and chooses their coders. A `Table` then describes their memory, where it lies if it can.
No library is imported unless the table is its own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ArgumentTypeError, InputError
from bitgrove.inputs.tables.arrays import array_frame, structured_frame, unmasked
from bitgrove.inputs.tables.arrow_frames import arrow_frame, exported_frame
from bitgrove.inputs.tables.column import Frame, lineage
from bitgrove.inputs.tables.pandas_frames import pandas_frame
from bitgrove.inputs.tables.polars_frames import polars_frame
from bitgrove.inputs.tables.python_frames import array_of, as_record, named_frame, records_frame
from bitgrove.inputs.tables.schema import Schema
from bitgrove.inputs.tables.sparse import SparseTable
from bitgrove.inputs.tables.table import ColumnsTable, MatrixTable, Table
from bitgrove.runtime.toolchain import LOCK

__all__ = ["Schema", "Table", "open_table"]


def open_table(X: Any, schema: Schema) -> Table:
    if isinstance(X, np.ndarray):
        return _open_array(X, schema)
    classes = lineage(type(X))
    if "narwhals" in classes and hasattr(X, "to_native"):
        return open_table(X.to_native(), schema)
    if "scipy" in classes and hasattr(X, "tocsr"):
        return SparseTable(X, schema)
    view = _view_of(X, classes, schema)
    return _open_frame(view, schema) if isinstance(view, Frame) else _open_array(view, schema)


def _view_of(X: Any, classes: frozenset[str], schema: Schema) -> Frame | NDArray[Any]:
    if "pandas.DataFrame" in classes:
        return pandas_frame(X)
    if "polars.DataFrame" in classes:
        return polars_frame(X)
    if "pyarrow.Table" in classes or "pyarrow.RecordBatch" in classes:
        return arrow_frame(X)
    if isinstance(X, Mapping):
        return named_frame(list(X), list(X.values()))
    if isinstance(X, tuple) and hasattr(X, "_fields"):
        return named_frame(X._fields, X)
    if isinstance(X, list | tuple):
        return records_frame(X) if X and as_record(X[0]) is not None else _array_of(X)
    if isinstance(X, np.void):
        return np.asarray(X)
    if "pandas.Series" in classes:
        return _series(X, schema)
    if "polars.Series" in classes:
        return _view_of(X.to_list(), frozenset(), schema)
    if hasattr(X, "to_pylist") and "pyarrow" in classes and not X.type.num_fields:
        return _array_of(X.to_pylist())
    if "polars.LazyFrame" in classes:
        raise ArgumentTypeError("a LazyFrame has no rows yet; call its collect() first")
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        return exported_frame(X)
    return _foreign(X)


def _series(series: Any, schema: Schema) -> Frame:
    """A row, named by its index, unless it can only be the model's one column."""
    names = series.index
    if schema.width == 1 and not (schema.names and schema.names[0] in names):
        return pandas_frame(series.to_frame(0))
    return named_frame(names.tolist(), series.tolist())


def _foreign(X: Any) -> Frame | NDArray[Any]:
    if hasattr(X, "columns"):
        with LOCK:
            import narwhals

        frame = narwhals.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, narwhals.DataFrame):
            return arrow_frame(frame.to_arrow())
    if hasattr(X, "__array__") or isinstance(X, memoryview | range):
        return _array_of(X)
    raise ArgumentTypeError(
        f"expected an array, a frame, a sparse matrix, a dict or a list, not {type(X).__name__}"
    )


def _array_of(X: Any) -> NDArray[Any]:
    try:
        return array_of(X)
    except InputError as error:
        raise InputError(f"the {type(X).__name__} {error}") from None


def _open_array(array: NDArray[Any], schema: Schema) -> Table:
    if array.dtype.names is not None:
        return _open_frame(structured_frame(array), schema)
    if array.ndim == 1:
        is_row = schema.width != 1 and len(array)
        array = array[None] if is_row else array.reshape(len(array), schema.width)
    if array.ndim != 2:
        raise InputError(f"expected rows of {schema.width} columns, not shape {array.shape}")
    values, mask = unmasked(array)
    if mask is not None or values.dtype.kind not in "biuf" or schema.coders:
        return _open_frame(array_frame(array), schema)
    schema.check_width(values.shape[1])
    return MatrixTable(values, schema.array_type(values.dtype))


def _open_frame(frame: Frame, schema: Schema) -> Table:
    positions = schema.locate(frame)
    if not schema.has_categories and len(positions) == schema.width:
        matrix = frame.matrix(positions, not schema.minds_dtypes)
        if matrix is not None:
            return MatrixTable(matrix, schema.frame_type(np.can_cast(matrix.dtype, np.float32)))
    return ColumnsTable(frame, positions, schema)
