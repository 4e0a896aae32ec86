"""Polars, whose buffers are in Arrow's layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.inputs.columns.base import (
    FLOAT64,
    KIND_OF,
    Chunk,
    Coded,
    ColumnReader,
    DType,
    Family,
    Holds,
    Labels,
    TableView,
    is_fragmented,
    is_small,
    null_chunk,
    picked,
)
from bitgrove.inputs.columns.c_stream import exported_chunks

# By the name of a type's class.
_STORED = {dtype.name.title().replace("Uint", "UInt"): dtype for dtype in KIND_OF}
_STORED["Boolean"] = _STORED.pop("Bool")
_HOLDS = {
    **dict.fromkeys([*_STORED, "Float16", "Int128", "UInt128", "Decimal"], Holds.NUMBERS),
    **dict.fromkeys(["Categorical", "Enum"], Holds.CATEGORIES),
    **dict.fromkeys(["String", "Binary"], Holds.TEXT),
    **dict.fromkeys(["Date", "Datetime", "Duration"], Holds.SYMBOLS),
    "Null": Holds.NOTHING,
}
_FLOATS = {"Float32", "Float64"}


def polars_view(frame: Any) -> TableView:
    rows, width = frame.shape

    def matrix(positions: Sequence[int], may_widen: bool) -> NDArray[Any] | None:
        if not (may_widen and is_small(rows, width)):
            return None
        types = {type(dtype).__name__ for dtype in frame.dtypes}
        # Without a float among them, Polars may find no common type that NumPy has.
        if types <= _STORED.keys() and types & _FLOATS:
            return picked(frame.to_numpy(), positions)
        return None

    return TableView(
        Family.ARROW, width, frame.columns, rows, frame.to_series, PolarsColumn, matrix
    )


def streamable(series: Any) -> Any:
    """The series, or its chunks as Arrow arrays where its own Arrow stream may fail.

    Polars has no stream before 1.3, and many later releases fail on categories at any depth.
    """
    if hasattr(series, "__arrow_c_stream__") and not _has_categories(series.dtype):
        return series
    import pyarrow as pa

    return pa.chunked_array([chunk.to_arrow() for chunk in series.get_chunks() or [series]])


def _has_categories(dtype: Any) -> bool:
    if type(dtype).__name__ in ("List", "Array"):
        return _has_categories(dtype.inner)
    if type(dtype).__name__ == "Struct":
        return any(_has_categories(field.dtype) for field in dtype.fields)
    return _HOLDS.get(type(dtype).__name__) is Holds.CATEGORIES


class PolarsColumn(ColumnReader):
    null = None

    def __init__(self, series: Any) -> None:
        self.series, self.rows, self.type = series, len(series), series.dtype
        self.kind = type(self.type).__name__
        self.holds = _HOLDS.get(self.kind, Holds.OTHER)
        self.dtype = _STORED.get(self.kind, FLOAT64)
        self.has_own_codes = self.kind == "Enum"
        self.fragmented = is_fragmented(self.rows, series.n_chunks())
        readable = self.kind in _STORED or self.holds is Holds.CATEGORIES
        self.in_place = readable and not self.fragmented

    def numbers(self, start: int, stop: int, dtype: DType) -> list[Chunk]:
        if self.holds is Holds.NOTHING:
            return [null_chunk(stop - start)]
        series = self._slice(start, stop)
        if self.kind == "Decimal":  # text rounds once, where the cast of Polars 1 rounds twice
            series = series.cast(str)
        series = series if self.kind in _STORED else series.cast(float)
        return exported_chunks(streamable(series), self.dtype, stop - start)

    def coded(self, start: int, stop: int, declared: bool) -> list[Coded]:
        import polars as pl

        series = self._slice(start, stop)
        if self.kind == "Enum" and declared:
            labels = Labels(series.dtype.categories.to_list())
        elif self.holds is Holds.CATEGORIES:
            # A Categorical shares its categories with unrelated columns, so it declares none.
            used = series.unique().drop_nulls()
            labels = Labels(used.to_list(), np.array(used.to_physical().to_list(), np.int64))
        else:
            used = series.unique().drop_nulls()
            labels = Labels(used.to_list())
            if self.holds is Holds.SYMBOLS:
                # On times, Polars 1.0's own `to_numpy` crashes with a newer NumPy.
                labels = Labels(list(used.to_arrow().to_numpy(zero_copy_only=False)))
                series, used = series.to_physical(), used.to_physical()
            if self.kind == "String":
                series = series.cast(pl.Enum(used))
            elif labels.values:
                series = series.replace_strict(used, [*range(len(used))], return_dtype=pl.Int32)
            else:
                series = series.cast(pl.Int32)
        codes = series.to_physical()
        dtype = _STORED[type(codes.dtype).__name__]
        return [
            (chunk, labels) for chunk in exported_chunks(streamable(codes), dtype, stop - start)
        ]

    def _slice(self, start: int, stop: int) -> Any:
        whole = stop - start == self.rows
        series = self.series if whole else self.series.slice(start, stop - start)
        return series.rechunk() if self.fragmented else series
