"""Python's own containers: dicts of columns or of scalars, lists of rows, and records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.inputs.tables.arrays import ObjectColumn, array_column
from bitgrove.inputs.tables.arrow_frames import ArrowColumn
from bitgrove.inputs.tables.column import Column, Family, Frame, lineage, picked
from bitgrove.inputs.tables.pandas_frames import pandas_column
from bitgrove.inputs.tables.polars_frames import PolarsColumn

_PLAIN_NUMBERS = {float, int, bool, np.float64}


def array_of(items: Any) -> NDArray[Any]:
    """As NumPy converts a list, except that numbers beside text stay numbers."""
    try:
        if isinstance(items, list | tuple) and items and hasattr(items[0], "filled"):
            return np.ma.array(items)  # which keeps the masks of its rows
        array = np.asarray(items)
        mixed = array.dtype.kind in "US" and isinstance(items, Sequence)
        return np.array(items, object) if mixed else array
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot be read as an array with rows of one length: {error}") from None


def named_frame(names: Sequence[Any], values: Sequence[Any]) -> Frame:
    """Each value is a column, or all that are used are scalars, which make one row."""

    def matrix(positions: Sequence[int], may_widen: bool) -> NDArray[Any] | None:
        row = [values[k] for k in positions]
        if not _PLAIN_NUMBERS.issuperset(map(type, row)):
            return None
        return picked(np.array([row]), range(len(row)))

    return Frame(Family.PYTHON, len(names), names, None, lambda k: _column_of(values[k]), matrix)


def as_record(row: Any) -> Mapping[Any, Any] | None:
    """None unless a row names its values."""
    if isinstance(row, Mapping):
        return row
    if isinstance(row, tuple) and hasattr(row, "_fields"):
        return dict(zip(row._fields, row, strict=True))
    if "pandas.Series" in lineage(type(row)) and row.index.is_unique:
        return dict(row.items())
    return None


def records_frame(rows: Sequence[Any]) -> Frame:
    """The first record gives the names."""
    records = [record for record in map(as_record, rows) if record is not None]
    if len(records) != len(rows):
        raise InputError("the list mixes dicts with other kinds of row")
    names = list(records[0])

    def column(position: int) -> Column:
        name = names[position]
        for row, record in enumerate(records):
            if name not in record:
                raise InputError(f"is missing from row {row}")
        return _column_of([record[name] for record in records])

    return Frame(Family.PYTHON, len(names), names, len(records), column)


def _column_of(value: Any) -> Column:
    classes = lineage(type(value))
    if isinstance(value, np.ndarray | np.number):
        return array_column(np.atleast_1d(value))
    if "polars.Series" in classes:
        return PolarsColumn(value)
    if "pyarrow.Array" in classes or "pyarrow.ChunkedArray" in classes:
        return ArrowColumn(value)
    if classes & {"pandas.Series", "pandas.Index", "pandas.ExtensionArray"}:
        return pandas_column(value)
    if hasattr(value, "__len__") and not isinstance(value, str | bytes):
        return array_column(array_of(value))
    scalar = np.empty(1, object)
    scalar[0] = value
    return ObjectColumn(scalar)
