"""NumPy arrays as columns: of numbers, of text, or of Python objects."""

import datetime
import math
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.inputs.columns.base import (
    KIND_OF,
    Chunk,
    Coded,
    ColumnReader,
    DType,
    Family,
    Holds,
    Labels,
    TableView,
    chunk_of,
    lineage,
)

Mask = NDArray[np.bool_] | None

_PANDAS_NULLS = ("pandas.NAType", "pandas.NaTType")
_TIMES = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64


def unmasked(array: NDArray[Any]) -> tuple[NDArray[Any], Mask]:
    if type(array) is np.ndarray:
        return array, None
    mask = np.ma.getmask(array)
    return np.asarray(array), mask if isinstance(mask, np.ndarray) else None


def converted(values: NDArray[Any], dtype: DType) -> NDArray[Any]:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(dtype)


def array_column(array: NDArray[Any]) -> ColumnReader:
    if array.ndim != 1:
        raise InputError(f"has shape {array.shape}, where a column has one dimension")
    values, mask = unmasked(array)
    return (NumberColumn if values.dtype.kind in "biufmM" else ObjectColumn)(values, mask)


def array_view(array: NDArray[Any]) -> TableView:
    """A two-dimensional array."""
    rows, width = array.shape
    values, mask = unmasked(array)
    array = values if mask is None else np.ma.MaskedArray(values, mask)
    return TableView(Family.ARRAY, width, None, rows, lambda k: array[:, k], array_column)


def structured_view(array: NDArray[Any]) -> TableView:
    names = array.dtype.names or ()
    if array.ndim > 1:
        raise InputError(f"a structured array must have one dimension, not shape {array.shape}")
    flat = array.reshape(-1)
    return TableView(
        Family.PYTHON, len(names), names, len(flat), lambda k: flat[names[k]], array_column
    )


class _ArrayColumn(ColumnReader):
    def __init__(self, values: NDArray[Any], mask: Mask) -> None:
        self.values, self.mask, self.rows = values, mask, len(values)
        self.type = values.dtype

    def _slice(self, start: int, stop: int) -> tuple[NDArray[Any], Mask]:
        if stop - start == self.rows:
            return self.values, self.mask
        return self.values[start:stop], None if self.mask is None else self.mask[start:stop]


class NumberColumn(_ArrayColumn):
    """Numbers, or times, which are counts of their unit."""

    def __init__(self, values: NDArray[Any], mask: Mask = None) -> None:
        super().__init__(values, mask)
        self.dtype, self.in_place = values.dtype, values.dtype in KIND_OF
        self.holds = Holds.SYMBOLS if values.dtype.kind in "mM" else Holds.NUMBERS

    def is_plain_numpy(self) -> bool:
        return self.mask is None

    def numbers(self, start: int, stop: int, dtype: DType) -> list[Chunk]:
        values, mask = self._slice(start, stop)
        return [chunk_of(values if self.in_place else converted(values, dtype), mask)]

    def coded(self, start: int, stop: int, declared: bool) -> list[Coded]:
        values, mask = self._slice(start, stop)
        distinct = np.unique(values if mask is None else values[~mask])
        return [(chunk_of(distinct.searchsorted(values), mask), Labels(labels_of(distinct)))]


class ObjectColumn(_ArrayColumn):
    """Any array but one of numbers."""

    in_place = False

    def __init__(self, values: NDArray[Any], mask: Mask = None) -> None:
        super().__init__(values, mask)
        self.types: set[type] = set()
        if values.dtype.kind != "O":
            self.holds = Holds.TEXT if values.dtype.kind in "UST" else Holds.OTHER
            return
        shown = values if mask is None else (v for v, m in zip(values, mask, strict=True) if not m)
        self.types = set(map(type, shown))
        held = set(map(_held_by, self.types))
        if strange := held - {Holds.NUMBERS, Holds.NOTHING}:
            self.holds = max(strange, key=lambda holds: holds.value)
            self.type = min(cls.__name__ for cls in self.types if _held_by(cls) is self.holds)
        else:
            blank = Holds.NUMBERS not in held or all(map(is_null, values))
            self.holds = Holds.NOTHING if blank else Holds.NUMBERS

    def numbers(self, start: int, stop: int, dtype: DType) -> list[Chunk]:
        if self.holds not in (Holds.NUMBERS, Holds.NOTHING):
            return super().numbers(start, stop, dtype)
        items = self._items(start, stop)
        if any("pandas" in lineage(cls) for cls in self.types):  # NumPy knows None, but not NA
            items = [None if is_null(item) else item for item in items]
        try:
            return [chunk_of(np.array(items, np.float64))]
        except (OverflowError, ValueError) as error:
            raise InputError(f"holds a number that is not a float: {error}") from None

    def coded(self, start: int, stop: int, declared: bool) -> list[Coded]:
        keys = items = self._items(start, stop)
        if sum(_held_by(cls) is Holds.NUMBERS for cls in self.types) > 1:
            keys = list(zip(map(type, items), items, strict=True))  # 1 may differ from 1.0
        distinct = dict(zip(keys, items, strict=True))
        code_of = {key: code for code, key in enumerate(distinct)}
        codes = np.fromiter(map(code_of.__getitem__, keys), np.int32, len(keys))
        return [(chunk_of(codes), Labels([_plain(item) for item in distinct.values()]))]

    def _items(self, start: int, stop: int) -> list[Any]:
        values, mask = self._slice(start, stop)
        items: list[Any] = values.tolist()
        if mask is None:
            return items
        return [None if hidden else item for item, hidden in zip(items, mask, strict=True)]


def labels_of(values: NDArray[Any]) -> list[Any]:
    """Times stay NumPy's, since `tolist` makes plain integers of nanoseconds."""
    return list(values) if values.dtype.kind in "mM" else values.tolist()


def is_null(item: Any) -> bool:
    return _is_nothing(type(item)) or bool(item != item)


def _is_nothing(cls: type) -> bool:
    return cls is type(None) or not lineage(cls).isdisjoint(_PANDAS_NULLS)


def _plain(item: Any) -> Any:
    if item is not None and is_null(item):
        return math.nan
    return item.item() if isinstance(item, np.generic) and not isinstance(item, _TIMES) else item


def _held_by(cls: type) -> Holds:
    if _is_nothing(cls):
        return Holds.NOTHING
    if issubclass(cls, str | bytes):
        return Holds.TEXT
    if issubclass(cls, _TIMES) or "pandas.Interval" in lineage(cls):
        return Holds.SYMBOLS
    return Holds.NUMBERS if issubclass(cls, Real | Decimal | np.bool_) else Holds.OTHER
