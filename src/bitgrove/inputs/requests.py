"""Describes a model's small tables as forms, so that the next of each kind is read natively.

A form must take only what the binder would read in the same way. Where that depends on the values,
the binder is asked about stand-ins of the same kinds, and its answer is remembered.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bitgrove.errors import InputError
from bitgrove.inputs.binder import Binder
from bitgrove.inputs.coders import REFUSED, ColumnCoder, Preprocessed
from bitgrove.inputs.columns.arrays import ObjectColumn
from bitgrove.inputs.columns.base import FLOAT64, DType, Family, Holds
from bitgrove.inputs.columns.cells import Cells
from bitgrove.inputs.columns.python_frames import as_record
from bitgrove.inputs.tables import BoundTable, ColumnsTable, MatrixTable
from bitgrove.runtime.forms import (
    ANY_KIND,
    FLOATS,
    INTEGERS,
    NO_SIZE,
    NULLS,
    NUMBERS,
    ArrayForm,
    Form,
    Kind,
    Memo,
    RecordForm,
    RequestForm,
    RowsForm,
    ValueForm,
    kind_of,
)

_STAND_INS = {FLOATS: 0.5, INTEGERS | Kind.BOOL: 1, Kind.TEXT: "", NULLS: None}
_STORED_KINDS: dict[DType, Kind] = {
    FLOAT64: ANY_KIND,
    np.dtype(np.float32): FLOATS,
    np.dtype(np.int64): INTEGERS,
}
_FLOAT32_INTEGERS = 1 << 24

Coders = tuple[tuple[int, ColumnCoder | None], ...]  # of each feature that is needed


def record_form(record: Any, fields: Iterable[tuple[Hashable, Form]]) -> RecordForm | None:
    """For a dict, or a class that declares its fields. Other mappings may do anything."""
    if isinstance(record, Mapping) and type(record) is not dict:
        return None
    return RecordForm(type(record), tuple(fields), by_attribute=type(record) is not dict)


def form_of(binder: Binder, X: Any, table: BoundTable) -> RequestForm | None:
    """Of an array, a row or a list of rows that was bound as `table`."""
    if not isinstance(table, MatrixTable | ColumnsTable):
        return None
    if type(X) is np.ndarray:
        return _array_form(binder, X, table)
    is_list = type(X) in (list, tuple) and not kind_of(X[0])
    row = X[0] if is_list else X
    if type(row) in (list, tuple):
        form = _sequence_form(binder, row, table)
    elif (record := as_record(row)) is not None:
        form = _named_form(binder, row, record, table)
    else:
        return None
    return form._replace(root=RowsForm(type(X), form.root)) if form and is_list else form


def frame_form(binder: Binder, cells: Cells, table: BoundTable) -> RequestForm | None:
    """Of the lists that hold a table's columns. Their types are known, so only objects vary."""
    if not (values := _values(binder, table)):
        return None
    fields, place_of = [], {position: at for at, position in enumerate(cells.positions())}
    positions = binder.needed if cells.names is None else binder.locate(cells.names)
    for value, position in zip(values, positions, strict=True):
        if cells.columns[place_of[position]] is None:
            return None
        if isinstance(table, ColumnsTable):
            column, coder = table.columns[value.name], table.coders.get(value.name)
            if column.holds not in (Holds.NUMBERS, Holds.TEXT):
                return None
            if isinstance(column, ObjectColumn):
                value = value._replace(
                    kinds=NULLS | (Kind.TEXT if column.holds is Holds.TEXT else NUMBERS)
                )
            else:
                value = value._replace(usual=ANY_KIND, codes=_codes(coder, column.null))
        else:
            value = value._replace(kinds=NUMBERS | NULLS)
        fields.append((place_of[position], RowsForm(list, value)))
    return RequestForm(RecordForm(list, tuple(fields)), Memo(_never))


def _array_form(binder: Binder, X: Any, table: BoundTable) -> RequestForm | None:
    width = binder.width
    is_whole = X.shape[1:] == (width,) or (X.shape == (width,) and width > 1)
    if not (is_whole and isinstance(table, MatrixTable) and table.in_place):
        return None
    return RequestForm(ArrayForm(0, X.dtype, (None, width)[-X.ndim :], has_any_strides=True))


def _named_form(
    binder: Binder, row: Any, record: Mapping[Any, Any], table: BoundTable
) -> RequestForm | None:
    names = list(record)
    keys = tuple(names[position] for position in binder.locate(names))
    if not all(type(key) in (str, int) and kind_of(record[key]) for key in keys):
        return None
    if binder.trained.computes_with_inputs and any(x != FLOAT64 for x in table.dtypes):
        return None
    values = _values(binder, table)
    if not (values and (form := record_form(row, zip(keys, values, strict=True)))):
        return None
    if type(row) is dict:
        size = len(keys) if binder.goes_by_name(names) else NO_SIZE
        form = form._replace(size=size, approval=Memo(_finds_keys, (binder, keys)))
    return RequestForm(form, _approval(binder, table, Family.PYTHON))


def _sequence_form(binder: Binder, row: Sequence[Any], table: BoundTable) -> RequestForm | None:
    """NumPy would give its values one type, which matters where it is that of integers."""
    values = _values(binder, table)
    if not values or len(row) != binder.width or not all(map(kind_of, row)):
        return None
    if values[0].dtype == FLOAT64 and binder.trained.computes_with_inputs:
        if any(x != FLOAT64 for x in table.dtypes):
            return None
        values = [x._replace(usual=x.usual & ~(INTEGERS | Kind.BOOL)) for x in values]
    if binder.rules.integers_as_float32:
        values = [x._replace(largest=_FLOAT32_INTEGERS) for x in values]
    form = RecordForm(type(row), tuple((x.name, x) for x in values), size=binder.width)
    return RequestForm(form, _approval(binder, table, Family.ARRAY))


def _values(binder: Binder, table: BoundTable) -> list[ValueForm]:
    """One for each feature that is needed, or none if the table's source cannot read them."""
    dtype = table.matrix.dtype if isinstance(table, MatrixTable) else FLOAT64
    if dtype not in _STORED_KINDS or not isinstance(table, MatrixTable | ColumnsTable):
        return []
    kinds, values = _STORED_KINDS[dtype], []
    for feature in binder.needed:
        if coder := _coders(table).get(feature):
            usual = ANY_KIND if isinstance(coder, Preprocessed) else Kind.TEXT
            values.append(ValueForm(feature, dtype, kinds, usual, _codes(coder)))
        else:
            values.append(ValueForm(feature, dtype, kinds & ~Kind.TEXT))
    return values


def _coders(table: BoundTable) -> Mapping[int, ColumnCoder]:
    return table.coders if isinstance(table, ColumnsTable) else {}


def _codes(coder: ColumnCoder | None, null: float | None = None) -> Memo | None:
    return Memo(_code, (coder, null), _words) if coder else None


def _words(coder: ColumnCoder, _: object) -> Iterable[object]:
    return (word for word in coder.words if type(word) is str)


def _code(coder: ColumnCoder, null: float | None, value: Any) -> float:
    value = value.item() if isinstance(value, np.generic) else value
    if (code := float(coder.code(null if value is None else value))) == REFUSED:
        raise InputError(coder.complaint())
    return code


def _never(_: object) -> bool:
    return False


def _finds_keys(binder: Binder, keys: tuple[Any, ...], names: tuple[Any, ...]) -> bool:
    return tuple(names[position] for position in binder.locate(names)) == keys


def _approval(binder: Binder, table: BoundTable, family: Family) -> Memo:
    coders = tuple((feature, _coders(table).get(feature)) for feature in binder.needed)
    return Memo(_is_coded_alike, (binder, family, coders))


def _is_coded_alike(binder: Binder, family: Family, coders: Coders, seen: bytes) -> bool:
    """`seen` has the kinds of each feature's values."""
    are_integers = not any(kinds & ~int(INTEGERS | Kind.BOOL) for kinds in seen)
    if are_integers and family is Family.ARRAY and binder.trained.computes_with_inputs:
        return False
    columns = {
        feature: ObjectColumn(np.array([x for k, x in _STAND_INS.items() if kinds & k], object))
        for (feature, _), kinds in zip(coders, seen, strict=True)
    }
    chosen = binder.coders(columns, family)

    def is_alike(feature: int, coder: ColumnCoder | None) -> bool:
        other, is_null = chosen.get(feature), columns[feature].holds is Holds.NOTHING
        return other == coder or (is_null and _keeps_nulls(coder) and _keeps_nulls(other))

    return all(is_alike(feature, coder) for feature, coder in coders)


def _keeps_nulls(coder: ColumnCoder | None) -> bool:
    return coder is None or all(math.isnan(coder.code(null)) for null in (None, math.nan))
