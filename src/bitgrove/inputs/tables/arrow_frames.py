"""Arrow tables, and whatever can export one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from bitgrove.errors import InputError
from bitgrove.inputs.tables.column import (
    FLOAT64,
    Coded,
    Column,
    DType,
    Family,
    Frame,
    Holds,
    Labels,
    Run,
    arrow_run,
    is_fragmented,
    is_mostly_unused,
    null_run,
)
from bitgrove.inputs.tables.decimals import decimals_as_floats
from bitgrove.runtime.toolchain import LOCK


def arrow_frame(table: Any) -> Frame:
    """A table or a record batch."""
    names = table.schema.names
    return Frame(
        Family.ARROW, len(names), names, table.num_rows, lambda k: ArrowColumn(table.column(k))
    )


def exported_frame(source: Any) -> Frame:
    """Any object with Arrow's stream or array protocol."""
    with LOCK:
        import pyarrow as pa

    try:
        if hasattr(source, "__arrow_c_stream__"):
            return arrow_frame(pa.RecordBatchReader.from_stream(source).read_all())
        return arrow_frame(pa.record_batch(source))
    except pa.ArrowException as error:
        raise InputError(f"the {type(source).__name__} is not a readable table: {error}") from None


class ArrowColumn(Column):
    def __init__(self, array: Any, null: float | None = None) -> None:
        self.array, self.rows, self.null = array, len(array), null
        self.holds, self.stored = _classify(array.type)
        if self.holds is Holds.NUMBERS:
            self.dtype = FLOAT64 if self.stored is None else self.stored
        self.fragmented = is_fragmented(self.rows, getattr(array, "num_chunks", 1))
        self.in_place = self.stored is not None and not self.fragmented
        self._dictionary, self._labels = None, Labels(())
        try:
            array.validate()  # that every buffer is as long as its array needs
        except ValueError as error:
            raise InputError(f"is damaged: {error}") from None

    def describe(self) -> str:
        return "text" if self.holds is Holds.TEXT else f"values of type {self.array.type}"

    def numbers(self, start: int, stop: int, dtype: DType) -> list[Run]:
        if self.holds is Holds.NOTHING:
            return [null_run(stop - start)]
        array = self._slice(start, stop)
        if self.stored is None:
            return [_run(chunk, FLOAT64) for chunk in _chunks(_as_floats(_joined(array)))]
        chunks = _chunks(_joined(array) if self.fragmented else array)
        return [_run(chunk, self.stored) for chunk in chunks]

    def coded(self, start: int, stop: int, declared: bool) -> list[Coded]:
        array = self._slice(start, stop)
        with _damage_reported():
            array.validate(full=True)  # codes and offsets
            if self.holds is not Holds.CATEGORIES:
                inexact = self.holds is Holds.NUMBERS and self.stored is None
                array = _joined(_as_floats(array) if inexact else array).dictionary_encode()
            return [self._codes(chunk, declared) for chunk in _chunks(array)]

    def _codes(self, chunk: Any, declared: bool) -> Coded:
        dictionary, indices = chunk.dictionary, chunk.indices
        run = _run(indices, np.dtype(str(indices.type)))
        if is_mostly_unused(len(dictionary), self.rows) and not declared:
            used = list(set(indices.to_pylist()) - {None})
            values = [dictionary[code].as_py() for code in used]
            return run, Labels(self._with_own_null(values), np.array(used, np.int64))
        if self._dictionary is None or not dictionary.equals(self._dictionary):
            self._dictionary = dictionary
            self._labels = Labels(self._with_own_null(dictionary.to_pylist()))
        return run, self._labels

    def _with_own_null(self, values: list[Any]) -> list[Any]:
        return [self.null if value is None else value for value in values]

    def _slice(self, start: int, stop: int) -> Any:
        return self.array if stop - start == self.rows else self.array.slice(start, stop - start)


@contextmanager
def _damage_reported() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"is damaged or cannot be coded: {error}") from None


def _as_floats(array: Any) -> Any:
    from pyarrow import types

    return decimals_as_floats(array) if types.is_decimal(array.type) else array.cast("float64")


def _joined(array: Any) -> Any:
    return array.combine_chunks() if hasattr(array, "chunks") else array


def _chunks(array: Any) -> list[Any]:
    return [chunk for chunk in getattr(array, "chunks", (array,)) if len(chunk)]


def _run(chunk: Any, dtype: DType) -> Run:
    validity, values = chunk.buffers()
    if not values.is_cpu:
        raise InputError("is not in the CPU's memory")
    nulls = validity.address if validity is not None and chunk.null_count else 0
    return arrow_run(dtype, len(chunk), chunk.offset, values.address, nulls, chunk)


@lru_cache(maxsize=256)
def _classify(type: Any) -> tuple[Holds, DType | None]:
    """What a type holds, and how it is stored if a kernel can read that."""
    from pyarrow import types

    if types.is_integer(type) or types.is_boolean(type):
        return Holds.NUMBERS, np.dtype(str(type))
    if types.is_float32(type) or types.is_float64(type):
        return Holds.NUMBERS, np.dtype(f"f{type.byte_width}")
    if types.is_float16(type) or types.is_decimal(type):
        return Holds.NUMBERS, None
    if types.is_dictionary(type) and _classify(type.value_type)[0] is not Holds.OTHER:
        return Holds.CATEGORIES, np.dtype(str(type.index_type))
    if str(type).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
        return Holds.TEXT, None
    return Holds.NOTHING if types.is_null(type) else Holds.OTHER, None
