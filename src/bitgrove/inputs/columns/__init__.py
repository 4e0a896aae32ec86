"""Recognises each container that a user may hold, and presents its columns.

A module for each library gives a `TableView` of its tables and a `ColumnReader` of its columns.
No library is imported unless the data is its own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ArgumentTypeError, InputError
from bitgrove.inputs.columns.arrow import arrow_view, exported_view, is_exported
from bitgrove.inputs.columns.base import TableView, lineage
from bitgrove.inputs.columns.pandas_frames import pandas_view
from bitgrove.inputs.columns.polars_frames import polars_view
from bitgrove.inputs.columns.python_frames import (
    array_of,
    as_named_row,
    as_record,
    named_view,
    records_view,
)
from bitgrove.runtime.toolchain import LOCK


def is_sparse(X: Any) -> bool:
    return "scipy" in lineage(type(X)) and hasattr(X, "tocsr")


def frame_view(X: Any) -> TableView | None:
    """None unless it is a data frame."""
    classes = lineage(type(X))
    if "pandas.DataFrame" in classes:
        return pandas_view(X)
    if "polars.DataFrame" in classes:
        return polars_view(X)
    if "pyarrow.Table" in classes or "pyarrow.RecordBatch" in classes:
        return arrow_view(X)
    if "polars.LazyFrame" in classes:
        raise ArgumentTypeError("a LazyFrame has no rows yet; call its collect() first")
    return frame_view(X.to_native()) if "narwhals.DataFrame" in classes else None


def view_of(X: Any, only_name: Sequence[str | None], as_objects: bool) -> TableView | NDArray[Any]:
    """A model's rows. If it takes just one column, `only_name` holds that column's name.

    With `as_objects`, each value in a list keeps its own type.
    """
    if view := frame_view(X):
        return view
    if (record := as_record(X)) is not None:
        return named_view(list(record), list(record.values()))
    classes = lineage(type(X))
    if "narwhals" in classes and hasattr(X, "to_native"):
        return view_of(X.to_native(), only_name, as_objects)
    if "pandas.Series" in classes:  # a row, unless it can only be the model's one column
        if only_name and (only_name[0] is None or only_name[0] not in X.index):
            return pandas_view(X.to_frame(0))
        return named_view(X.index.tolist(), X.tolist())
    if "polars.Series" in classes:
        X = X.to_list()
    elif "pyarrow" in classes and hasattr(X, "to_pylist") and not X.type.num_fields:
        X = X.to_pylist()
    if isinstance(X, list | tuple) and X and as_named_row(X[0]) is not None:
        return records_view(X)
    if is_exported(X):
        return exported_view(X)
    if hasattr(X, "columns"):
        with LOCK:
            import narwhals

        frame = narwhals.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, narwhals.DataFrame):
            return arrow_view(frame.to_arrow())
    if not (hasattr(X, "__array__") or isinstance(X, list | tuple | memoryview | range | np.void)):
        raise ArgumentTypeError(
            f"expected an array, a frame, a sparse matrix, a dict or a list, not {type(X).__name__}"
        )
    try:
        return array_of(X, as_objects)
    except InputError as error:
        raise InputError(f"the {type(X).__name__} {error}") from None
