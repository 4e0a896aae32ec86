"""Arrow's flat types, buffers, dictionaries and decimals, for every route that meets them.

pyarrow is imported only once there is Arrow data.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bitgrove.errors import InputError
from bitgrove.inputs.columns.base import (
    FLOAT64,
    Chunk,
    Coded,
    ColumnReader,
    DType,
    Family,
    Holds,
    Labels,
    TableView,
    arrow_chunk,
    is_fragmented,
    is_mostly_unused,
    null_chunk,
)
from bitgrove.runtime.toolchain import LOCK

_WIDE_COLUMNS, _LEAST_BATCH_ROWS, _MOST_BATCH_VALUES = 16, 256, 1 << 19


def is_exported(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def arrow_view(table: Any) -> TableView:
    """A table or a record batch."""
    names = table.schema.names
    parts = Family.ARROW, len(names), names, table.num_rows, table.column, ArrowColumn
    return TableView(*parts, batches=partial(_as_matrices, table))


def _as_matrices(table: Any, positions: Sequence[int]) -> Callable[[], Iterable[Any]] | None:
    """A wide table of floats in short chunks has too many to visit each one in Python."""
    if len(positions) < _WIDE_COLUMNS:
        return None
    chunks = getattr(table.column(positions[0]), "num_chunks", 1)
    if not is_fragmented(len(table), chunks) or len(table) < chunks * _LEAST_BATCH_ROWS:
        return None
    chosen = table.select(list(positions))
    if {str(type) for type in chosen.schema.types} not in ({"float"}, {"double"}):
        return None
    return lambda: (
        batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        for batch in chosen.to_reader(_MOST_BATCH_VALUES // len(positions) + 1)
        if len(batch)
    )


def exported_view(source: Any) -> TableView:
    """Any object with Arrow's stream or array protocol."""
    with LOCK:
        import pyarrow as pa

    try:
        if hasattr(source, "__arrow_c_stream__"):
            return arrow_view(pa.RecordBatchReader.from_stream(source).read_all())
        return arrow_view(pa.record_batch(source))
    except pa.ArrowException as error:
        raise InputError(f"the {type(source).__name__} is not a readable table: {error}") from None


class ArrowColumn(ColumnReader):
    def __init__(self, array: Any, null: float | None = None) -> None:
        self.array, self.rows, self.null = array, len(array), null
        self.type = array.type
        self.holds, self.stored = classify(self.type)
        if self.holds is Holds.NUMBERS:
            self.dtype = FLOAT64 if self.stored is None else self.stored
        self.fragmented = is_fragmented(self.rows, getattr(array, "num_chunks", 1))
        self.in_place = self.stored is not None and not self.fragmented
        self._dictionary, self._labels = None, Labels(())
        try:
            array.validate()  # that every buffer is as long as its array needs
        except ValueError as error:
            raise InputError(f"is damaged: {error}") from None

    def numbers(self, start: int, stop: int, dtype: DType) -> list[Chunk]:
        if self.holds is Holds.NOTHING:
            return [null_chunk(stop - start)]
        array = self._slice(start, stop)
        if self.stored is None:
            return [_in_place(chunk, FLOAT64) for chunk in _chunks(as_floats(_joined(array)))]
        chunks = _chunks(_joined(array) if self.fragmented else array)
        return [_in_place(chunk, self.stored) for chunk in chunks]

    def coded(self, start: int, stop: int, declared: bool) -> list[Coded]:
        array = self._slice(start, stop)
        if self.holds is Holds.NUMBERS and self.stored is None:
            array = as_floats(array)
        return [self._codes(chunk, declared) for chunk in _chunks(encoded(array))]

    def _codes(self, chunk: Any, declared: bool) -> Coded:
        dictionary, indices = chunk.dictionary, chunk.indices
        codes = _in_place(indices, dtype_of(indices.type))
        if is_mostly_unused(len(dictionary), self.rows) and not declared:
            used = list(set(indices.to_pylist()) - {None})
            values = [value for code in used for value in values_of(dictionary.slice(code, 1))]
            return codes, Labels(self._with_own_null(values), np.array(used, np.int64))
        if self._dictionary is None or not dictionary.equals(self._dictionary):
            self._dictionary = dictionary
            self._labels = Labels(self._with_own_null(values_of(dictionary)))
        return codes, self._labels

    def _with_own_null(self, values: list[Any]) -> list[Any]:
        return [self.null if value is None else value for value in values]

    def _slice(self, start: int, stop: int) -> Any:
        return self.array if stop - start == self.rows else self.array.slice(start, stop - start)


@contextmanager
def damage_reported(subject: str = "") -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"{subject} is damaged or unreadable: {error}".lstrip()) from None


def encoded(array: Any, subject: str = "") -> Any:
    """The array with a dictionary, once its codes and offsets have been checked."""
    with damage_reported(subject):
        array.validate(full=True)
        if is_dictionary(array.type):
            return array
        is_view = str(array.type) == "string_view"
        return _joined(array.cast("large_string") if is_view else array).dictionary_encode()


def values_of(array: Any) -> list[Any]:
    """Times are NumPy's, which keep their unit and need no pandas."""
    is_time = classify(array.type)[0] is Holds.SYMBOLS
    return list(array.to_numpy(zero_copy_only=False)) if is_time else array.to_pylist()


def as_floats(array: Any) -> Any:
    """Decimals go through text, which rounds once where Arrow's cast rounds twice."""
    is_decimal = str(array.type).startswith("decimal")
    return (array.cast("string") if is_decimal else array).cast("float64")


def _joined(array: Any) -> Any:
    return array.combine_chunks() if hasattr(array, "chunks") else array


def _chunks(array: Any) -> list[Any]:
    return [chunk for chunk in getattr(array, "chunks", (array,)) if len(chunk)]


def _in_place(chunk: Any, dtype: DType) -> Chunk:
    validity, values = chunk.buffers()
    if not values.is_cpu:
        raise InputError("is not in the CPU's memory")
    nulls = validity.address if validity is not None and chunk.null_count else 0
    return arrow_chunk(dtype, len(chunk), chunk.offset, values.address, nulls, chunk)


def is_dictionary(type: Any) -> bool:
    return hasattr(type, "index_type")


def is_string(type: Any) -> bool:
    return str(type) in ("string", "large_string", "string_view")


def dtype_of(type: Any) -> DType:
    """The type in which numbers, or the counts of times, are read."""
    from pyarrow import types

    if types.is_floating(type) or types.is_decimal(type):
        return np.dtype("f4" if types.is_floating(type) and type.bit_width < 64 else "f8")
    if types.is_boolean(type):
        return np.dtype(bool)
    return np.dtype(f"{'u' if types.is_unsigned_integer(type) else 'i'}{type.bit_width // 8}")


@lru_cache(maxsize=256)
def classify(type: Any) -> tuple[Holds, DType | None]:
    """What a type holds, and how it is stored if a kernel can read that."""
    from pyarrow import types

    if types.is_float16(type) or types.is_decimal(type):
        return Holds.NUMBERS, None
    if types.is_integer(type) or types.is_floating(type) or types.is_boolean(type):
        return Holds.NUMBERS, dtype_of(type)
    if types.is_date(type) or types.is_timestamp(type) or types.is_duration(type):
        return Holds.SYMBOLS, None
    if is_dictionary(type) and classify(type.value_type)[0] is not Holds.OTHER:
        return Holds.CATEGORIES, dtype_of(type.index_type)
    if is_string(type) or str(type) in ("binary", "large_binary", "binary_view"):
        return Holds.TEXT, None
    return Holds.NOTHING if types.is_null(type) else Holds.OTHER, None
