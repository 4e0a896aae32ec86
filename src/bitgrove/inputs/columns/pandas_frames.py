"""pandas, whose arrays are NumPy's or Arrow's underneath.

Its public ways to reach a column cost more than scoring a row. So private ones are used
where they exist, and the public ones otherwise.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.inputs.columns.arrays import NumberColumn, array_column
from bitgrove.inputs.columns.arrow import ArrowColumn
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
    is_mostly_unused,
    is_small,
    lineage,
    picked,
)


def pandas_view(frame: Any) -> TableView:
    names = frame.columns.tolist()
    array_at = getattr(frame, "_get_column_array", None) or (lambda k: frame.iloc[:, k])
    rows, width = frame.shape

    def matrix(positions: Sequence[int], may_widen: bool) -> NDArray[Any] | None:
        blocks: Sequence[Any] = getattr(getattr(frame, "_mgr", None), "blocks", ())
        dtypes = {block.values.dtype for block in blocks}
        if not dtypes or not all(isinstance(t, np.dtype) and t in KIND_OF for t in dtypes):
            return None
        if len(blocks) == 1 and positions == range(width):
            return np.asarray(frame.to_numpy())  # a view
        if is_small(rows, width) and (may_widen or len(dtypes) == 1):
            return picked(frame.to_numpy(np.result_type(*dtypes)), positions)
        return None

    return TableView(Family.PANDAS, width, names, rows, array_at, pandas_column, matrix)


def pandas_column(values: Any) -> ColumnReader:
    """A series or an index, or the array inside one."""
    if isinstance(values, np.ndarray):
        return array_column(values)
    if isinstance(values.dtype, np.dtype):
        return array_column(np.asarray(values))
    array = getattr(values, "array", values)
    classes = lineage(type(array))
    if "pandas.Categorical" in classes:
        return _Categorical(array)
    if "pandas.ArrowExtensionArray" in classes:
        return ArrowColumn(array.__arrow_array__(), null=math.nan)
    if "pandas.NumpyExtensionArray" in classes:
        return array_column(np.asarray(array))
    if "pandas.BaseMaskedArray" in classes and hasattr(array, "_mask"):
        return NumberColumn(array._data, array._mask)
    return _Extension(array)


class _Categorical(ColumnReader):
    holds, in_place, has_own_codes = Holds.CATEGORIES, True, True

    def __init__(self, array: Any) -> None:
        self.codes, self.categories, self.rows = array.codes, array.categories, len(array)
        self._labels: Labels | None = None

    def coded(self, start: int, stop: int, declared: bool) -> list[Coded]:
        codes, count = self.codes[start:stop], len(self.categories)
        if codes.min() < -1 or codes.max() >= count:
            raise InputError("is damaged: it has a category code out of range")
        if is_mostly_unused(count, len(codes)) and not declared:
            used = np.unique(codes[codes >= 0])
            return [(chunk_of(codes), Labels(self.categories.take(used).tolist(), used))]
        self._labels = self._labels or Labels(self.categories.tolist())
        return [(chunk_of(codes), self._labels)]


class _Extension(ColumnReader):
    """Any other array, such as a sparse one, which NumPy converts a piece at a time."""

    in_place = False

    def __init__(self, array: Any) -> None:
        self.array, self.rows = array, len(array)
        self.holds, self.type = Holds.OTHER, array.dtype
        if array.dtype.kind in "biuf":
            self.holds, self.dtype = Holds.NUMBERS, np.asarray(array[:0]).dtype
        elif array.dtype.kind == "M" or "pandas.IntervalDtype" in lineage(type(array.dtype)):
            self.holds = Holds.SYMBOLS

    def numbers(self, start: int, stop: int, dtype: DType) -> list[Chunk]:
        return self._dense(start, stop).numbers(0, stop - start, dtype)

    def coded(self, start: int, stop: int, declared: bool) -> list[Coded]:
        return self._dense(start, stop).coded(0, stop - start, declared)

    def _dense(self, start: int, stop: int) -> ColumnReader:
        return array_column(np.asarray(self.array[start:stop]))
