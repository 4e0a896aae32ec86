"""Python's own containers: dicts of columns or of scalars, lists of rows, and records."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.inputs.columns.arrays import NumberColumn, ObjectColumn, array_column
from bitgrove.inputs.columns.arrow import ArrowColumn
from bitgrove.inputs.columns.base import ColumnReader, Family, TableView, lineage
from bitgrove.inputs.columns.pandas_frames import pandas_column
from bitgrove.inputs.columns.polars_frames import PolarsColumn

_PLAIN_NUMBERS = {float, int, bool, np.float64}


def array_of(items: Any, as_objects: bool = False) -> NDArray[Any]:
    """As NumPy converts a list, except that numbers beside text stay numbers."""
    try:
        if isinstance(items, list | tuple) and items and hasattr(items[0], "filled"):
            return np.ma.array(items)  # which keeps the masks of its rows
        array = np.asarray(items)
        mixed = (as_objects or array.dtype.kind in "US") and isinstance(items, Sequence)
        return np.array(items, object) if mixed else array
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot be read as an array with rows of one length: {error}") from None


def named_view(names: Sequence[Any], values: Sequence[Any]) -> TableView:
    """Each value is a column, or all that are used are scalars, which make one row."""

    def reader(value: Any) -> ColumnReader:
        return _field_of(value) if isinstance(value, np.generic) else column_of(value)

    def matrix(positions: Sequence[int], may_widen: bool) -> NDArray[Any] | None:
        row = [values[k] for k in positions]
        if not _PLAIN_NUMBERS.issuperset(map(type, row)):
            return None
        try:
            return np.array([row], np.float64)
        except OverflowError:
            return None

    return TableView(Family.PYTHON, len(names), names, None, values.__getitem__, reader, matrix)


def as_record(row: Any) -> Mapping[Any, Any] | None:
    """None unless it is a mapping, a named tuple, a dataclass or a Pydantic model."""
    if isinstance(row, Mapping):
        return row
    if isinstance(row, tuple) and hasattr(row, "_fields"):
        return dict(zip(row._fields, row, strict=True))
    if is_dataclass(type(row)):
        return {field.name: getattr(row, field.name) for field in fields(row)}
    if "pydantic.BaseModel" in lineage(type(row)):
        return {name: getattr(row, name) for name in type(row).model_fields}
    return None


def snapshot(value: Any) -> Any:
    """A copy of dicts and lists that another thread may change. Each is copied in one step."""
    if type(value) is dict:
        return {key: snapshot(x) if type(x) is dict else x for key, x in value.copy().items()}
    if type(value) is not list:
        return value
    items = value.copy()
    if items and type(items[0]) is dict:
        return [x.copy() if type(x) is dict else x for x in items]
    return items


def as_named_row(row: Any) -> Mapping[Any, Any] | None:
    """In a list of rows, a Series is a record too."""
    is_series = "pandas.Series" in lineage(type(row)) and row.index.is_unique
    return dict(row.items()) if is_series else as_record(row)


def records_view(rows: Sequence[Any]) -> TableView:
    """The first record gives the names."""
    records = [record for record in map(as_named_row, rows) if record is not None]
    if len(records) != len(rows):
        raise InputError("the list mixes dicts with other kinds of row")
    names = list(records[0])

    def column(position: int) -> list[Any]:
        name = names[position]
        for row, record in enumerate(records):
            if name not in record:
                raise InputError(f"is missing from row {row}")
        return [record[name] for record in records]

    return TableView(Family.PYTHON, len(names), names, len(records), column, _field_of)


def _field_of(values: Any) -> ColumnReader:
    """Steps take a record's integers as floats, so no mix of types calls for another kernel."""
    column = column_of(values)
    if isinstance(column, NumberColumn) and column.dtype in (np.int64, np.bool_):
        return _IntegerField(column.values, column.mask)
    return column


class _IntegerField(NumberColumn):
    def is_plain_numpy(self) -> bool:
        return False


def column_of(value: Any) -> ColumnReader:
    """The reader for any library's column, or for a scalar as a column of one row."""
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
