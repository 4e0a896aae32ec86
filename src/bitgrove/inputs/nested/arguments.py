"""Takes the arguments of a call apart into NumPy and Arrow columns, without copying them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.schema import (
    ITEM,
    LABEL,
    Array,
    Blank,
    Opaque,
    Path,
    Provenance,
    Record,
    Scalar,
    Schema,
    Storage,
    spell,
)
from bitgrove.dataflow.time_units import from_python, numpy_unit
from bitgrove.errors import ArgumentTypeError, InputError
from bitgrove.inputs.columns import frame_view
from bitgrove.inputs.columns.arrow import is_exported
from bitgrove.inputs.columns.base import TableView, lineage
from bitgrove.inputs.columns.polars_frames import streamable
from bitgrove.inputs.columns.python_frames import as_record, column_of
from bitgrove.inputs.nested import arrow

PYTHON_SCALARS: dict[type, Scalar] = {
    bool: Scalar(np.dtype(bool), Storage.REGISTER),
    int: Scalar(np.dtype(np.int64), Storage.REGISTER, weak=True),
    float: Scalar(np.dtype(np.float64), Storage.REGISTER, weak=True),
    str: Scalar(LABEL, Storage.REGISTER),
}


class _TooLargeError(InputError, ArgumentTypeError):
    """Like a value of a strange type, it does no harm in a field that is not used."""


class Arguments:
    """`columns` holds scalars, NumPy arrays and chunked Arrow arrays, by the path of one item."""

    def __init__(self) -> None:
        self.columns: dict[Path, Any] = {}
        self.extents: dict[Path, int] = {}  # of the rectangular axes outside Arrow columns

    @property
    def chunked(self) -> bool:
        return any(getattr(column, "num_chunks", 0) > 1 for column in self.columns.values())

    def add(self, path: Path, value: Any) -> Schema:
        if scalar := PYTHON_SCALARS.get(type(value)):
            if type(value) is int and not -(2**63) <= value < 2**63:
                raise _TooLargeError(f"{spell(path)} is an integer that does not fit in 64 bits")
            self.columns[path] = value
            return scalar
        if isinstance(value, np.ndarray | np.generic):
            return self._numpy(path, np.asanyarray(value))
        if isinstance(value, Decimal):
            return self._numpy(path, np.array(float(value)))
        if value is None:
            self.columns[path] = None
            return Blank()
        if isinstance(value, date | timedelta):
            return self._python_time(path, value)
        if (record := as_record(value)) is not None:
            return self._record(path, record.items())
        if isinstance(value, list | tuple | range):
            return self._list(path, value)
        for kind, scalar in PYTHON_SCALARS.items():  # a subclass, such as an enumeration
            if isinstance(value, kind):
                self.columns[path] = str.__str__(value) if kind is str else kind(value)
                return scalar
        return self._container(path, value)

    def forget(self, argument: str) -> None:
        self.columns = {path: x for path, x in self.columns.items() if path[0] != argument}
        self.extents = {path: n for path, n in self.extents.items() if path[0] != argument}

    def _record(self, path: Path, items: Iterable[tuple[Any, Any]]) -> Schema:
        return Record(tuple((str(k), self._field((*path, str(k)), v)) for k, v in items))

    def _field(self, path: Path, value: Any) -> Schema:
        try:
            return self.add(path, value)
        except ArgumentTypeError as error:
            return Opaque(str(error))

    def _python_time(self, path: Path, value: date | timedelta) -> Schema:
        time, zone = from_python(value)
        schema = self._numpy(path, np.asarray(time))
        if zone and isinstance(schema, Scalar) and schema.time:
            return replace(schema, time=replace(schema.time, zone=zone))
        return schema

    def _container(self, path: Path, value: Any) -> Schema:
        classes = lineage(type(value))
        if "awkward" in classes:
            return self._awkward(path, value)
        if view := frame_view(value):
            return self._table(path, view)
        if "pyarrow" in classes and hasattr(value, "as_py"):
            return self.add(path, value.as_py())
        if "pandas" in classes and isinstance(getattr(value, "dtype", None), np.dtype):
            return self._numpy(path, value.to_numpy())
        if "polars.Series" in classes:
            return _with_origin(self._arrow(path, streamable(value)), value)
        if "pandas" in classes or is_exported(value):
            return _with_origin(self._arrow(path, value), value)
        if hasattr(value, "__array__"):
            return self._numpy(path, np.asarray(value))
        raise ArgumentTypeError(
            f"{spell(path)} is a {type(value).__name__}; pass a number, a string, a list, a dict, "
            "or NumPy, Arrow, Polars, pandas or Awkward data"
        )

    def _table(self, path: Path, view: TableView) -> Schema:
        """The columns share one axis."""
        self.extents[path] = view.rows or 0
        schemas: dict[str, Schema] = {}
        for position, key in enumerate(view.names or ()):
            name, apart = str(key), Arguments()
            schema = apart._field((name,), view.column(position))
            if name in schemas:
                schema = Opaque(f"{spell(path)} has two columns called {name!r}")
            schemas[name] = schema.item if isinstance(schema, Array) else schema
            here = (*path, ITEM, name)
            self.columns |= {here + p[2:]: each for p, each in apart.columns.items()}
            self.extents |= {here + p[2:]: n for p, n in apart.extents.items() if len(p) > 1}
        return Array(Record(tuple(schemas.items())))

    def _awkward(self, path: Path, value: Any) -> Schema:
        import awkward  # type: ignore[import-untyped]

        if isinstance(value, awkward.Record):
            return self._record(path, ((name, value[name]) for name in value.fields))
        if problem := awkward.validity_error(value):
            raise InputError(f"{spell(path)} is damaged: {problem}")
        if isinstance(value.layout, awkward.contents.NumpyArray):
            return self._numpy(path, np.asarray(value.layout.data))
        _require_arrow_unit(path, str(value.type))
        return self._arrow(path, awkward.to_arrow(value, extensionarray=False))

    def _list(self, path: Path, items: Any) -> Schema:
        """Numbers in lists of equal length are rectangular, as they are to NumPy."""
        first = items
        while isinstance(first, list | tuple | range) and first:
            first = first[0]
        if isinstance(first, int | float | np.number | np.bool_ | np.datetime64 | np.ndarray):
            try:
                regular = np.array(items)
            except (ValueError, TypeError):
                regular = np.array(None)
            if regular.dtype.kind in ("biufmM" if regular.ndim == 1 else "biuf"):
                return self._numpy(path, regular)
            _require_arrow_unit(path, str(getattr(first, "dtype", "")))
        try:
            return self._arrow(path, items)
        except ArgumentTypeError:
            records = [x for x in map(as_record, items) if x is not None]
            if len(records) < len(items):
                raise
            return self._readable_fields(path, records)

    def _readable_fields(self, path: Path, records: Sequence[Mapping[Any, Any]]) -> Schema:
        columns, opaque = {}, []
        for name in dict.fromkeys(name for record in records for name in record):
            try:
                column = [record.get(name) for record in records]
                arrow.chunked(column, (*path, ITEM, str(name)))
                columns[str(name)] = column
            except ArgumentTypeError as error:
                opaque.append((str(name), Opaque(str(error))))
        rows = [{k: column[row] for k, column in columns.items()} for row in range(len(records))]
        schema = self._arrow(path, rows)
        assert isinstance(schema, Array) and isinstance(schema.item, Record)
        return Array(Record((*schema.item.fields, *opaque)))

    def _arrow(self, path: Path, value: Any) -> Schema:
        column = self.columns[(*path, ITEM)] = arrow.chunked(value, path)
        self.extents[path] = len(column)
        return Array(arrow.schema_of(column.type, column.chunks))

    def _numpy(self, path: Path, array: NDArray[Any]) -> Schema:
        if not array.ndim and not array.dtype.names:
            if array.dtype.kind in "OUT" or np.ma.is_masked(array):
                return self.add(path, array.tolist())
            if array.dtype.kind in "mM" and np.isnat(array):
                return self.add(path, None)
            time, array = numpy_unit(array.dtype), _native(array, path)
            self.columns[path] = array[()]
            return Scalar(array.dtype, Storage.REGISTER, time=time)
        return self._dimensions(path, array, 0)

    def _dimensions(self, path: Path, array: NDArray[Any], done: int) -> Schema:
        if done < array.ndim:
            self.extents[path] = array.shape[done]
            return Array(self._dimensions((*path, ITEM), array, done + 1))
        if names := array.dtype.names:
            if not done:
                return self._record(path, ((name, array[name]) for name in names))
            return Record(tuple((n, self._dimensions((*path, n), array[n], done)) for n in names))
        if array.dtype.kind in "mM":
            return self._times(path, array)
        if array.dtype.kind in "OUT" or np.ma.is_masked(array):
            column = self.columns[path] = arrow.from_numpy(array, path)
            schema = arrow.schema_of(column.type, column.chunks)
            if not (isinstance(schema, Scalar) and schema.nullable):
                return schema
            shown = ["NaN"]
            if array.dtype.kind in "OUT":
                nulls = array.reshape(-1)[np.asarray(column.is_null())].tolist()
                shown = sorted({"None" if null is None else "NaN" for null in nulls})
            return replace(schema, origin=schema.origin._replace(nulls=tuple(shown)))
        if array.dtype.kind not in "biuf":
            return Opaque(f"it holds {array.dtype}")
        native = self.columns[path] = _native(array, path)
        if native.itemsize != array.itemsize:
            return replace(_layout(native), origin=Provenance(dtype="float16"))
        return _layout(native)

    def _times(self, path: Path, array: NDArray[Any]) -> Schema:
        """NaT is null."""
        counts, missing = _native(array, path), np.isnat(np.ma.getdata(array))
        if missing.any():
            counts = np.ma.array(counts, mask=missing)
        if np.ma.is_masked(counts) and array.dtype == "M8[D]":  # as Arrow's dates are
            counts = counts.astype(np.int32)
        schema = self._dimensions(path, counts, counts.ndim)
        assert isinstance(schema, Scalar)
        return replace(schema, time=numpy_unit(array.dtype))


def _with_origin(schema: Schema, column: Any) -> Schema:
    """Adds what a column's own library knows of it, and Arrow does not."""
    if not (isinstance(schema, Array) and isinstance(item := schema.item, Scalar)):
        return schema
    is_foreign = lineage(type(column)).isdisjoint(("pandas", "polars"))
    if is_foreign or not (item.nullable or item.origin.categorical):
        return schema
    reader = column_of(column)
    nulls = ("None" if reader.null is None else "NaN",)
    origin = item.origin._replace(has_own_codes=reader.has_own_codes, nulls=nulls)
    return Array(replace(item, origin=origin))


def _require_arrow_unit(path: Path, type: str) -> None:
    """Arrow lacks these units, and would read a count of 10 seconds as one of seconds."""
    if found := re.search(r"(datetime|timedelta)64\[(\d+\w+|[YMWhm]|[pfa]s)\]", type):
        raise ArgumentTypeError(f"{spell(path)} holds lists of {found[0]}; use s, ms, us or ns")


def _native(array: NDArray[Any], path: Path) -> NDArray[Any]:
    """Times count their own unit, and float16 widens."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind in "mM":
        return array.view(np.int64)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise ArgumentTypeError(f"{spell(path)} holds {array.dtype}, which a kernel cannot read")
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _layout(array: NDArray[Any]) -> Scalar:
    if array.flags.c_contiguous:
        return Scalar(array.dtype)
    if any(stride % array.itemsize for stride in array.strides):
        return Scalar(array.dtype, Storage.BYTEWISE)
    units = [k for k, stride in enumerate(array.strides) if stride == array.itemsize]
    return Scalar(array.dtype, Storage.STRIDED, unit=units[-1] if units else None)
