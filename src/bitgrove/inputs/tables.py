"""A table that has been bound to a model, and the kernel arguments for its rows."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.inputs.coders import ColumnCoder
from bitgrove.inputs.columns.arrays import converted
from bitgrove.inputs.columns.base import (
    FLOAT64,
    KIND_OF,
    Chunk,
    ColumnReader,
    DType,
    Holds,
    null_chunk,
)
from bitgrove.loops.types import U8, Type
from bitgrove.runtime.native import Arguments
from bitgrove.traversal.sources import Source
from bitgrove.traversal.sources.columns import ColumnsSource, DescriptorWord
from bitgrove.traversal.sources.matrix import MatrixSource

# Rows `start` to `stop` of a table. To the kernel that takes the arguments, they count from 0.
TablePiece = tuple[int, int, Arguments]

# What cannot be read in place is converted in pieces of at most this size.
_PIECE_BYTES = 4 << 20
_PIECE_ROWS = 1 << 15

_DESCRIPTOR = struct.Struct(f"={len(DescriptorWord)}q")


class BoundTable(ABC):
    rows: int
    type: Type  # in which it is staged
    resident: Any = None  # a view of it, if it lies in a device's memory

    @property
    @abstractmethod
    def dtypes(self) -> tuple[DType, ...]:
        """Each feature's own type; float64 for nullable integers, and if coded or not needed."""

    @abstractmethod
    def source(self, vector_bytes: int) -> Source: ...

    @abstractmethod
    def pieces(self) -> Iterable[TablePiece]:
        """Covers the rows in order. A piece's arguments keep its memory alive."""


def spans(rows: int, copied_values: float) -> Iterator[tuple[int, int]]:
    """Ranges of rows that are small enough to copy so many values of each, in whole blocks."""
    step = max(rows, 1)
    if copied_values:
        fitting = max(1, int(_PIECE_BYTES / (8 * copied_values)))
        step = min(_PIECE_ROWS, 1 << fitting.bit_length() - 1)
    return ((start, min(start + step, rows)) for start in range(0, rows, step))


@cache
def read_as(dtype: DType) -> Type:
    """The type in which a kernel loads one of those in `KIND_OF`."""
    return U8 if dtype.kind == "b" else Type.of(dtype)


@cache
def _matrix_source(type: Type, vector_bytes: int) -> Source:
    return MatrixSource(type, vector_bytes)


class MatrixTable(BoundTable):
    """A two-dimensional array of numbers."""

    def __init__(self, matrix: NDArray[Any], type: Type) -> None:
        self.matrix, self.rows, self.type = matrix, len(matrix), type
        self.in_place = matrix.dtype in KIND_OF

    @property
    def dtypes(self) -> tuple[DType, ...]:
        _, width = self.matrix.shape
        return (self.matrix.dtype.newbyteorder("="),) * int(width)

    def source(self, vector_bytes: int) -> Source:
        loaded = read_as(self.matrix.dtype) if self.in_place else self.type
        return _matrix_source(loaded, vector_bytes)

    def pieces(self) -> Iterable[TablePiece]:
        matrix, dtype = self.matrix, self.type.dtype
        if self.in_place:
            return [(0, self.rows, MatrixSource.arguments(matrix))] if self.rows else []
        return (
            (start, stop, MatrixSource.arguments(converted(matrix[start:stop], dtype)))
            for start, stop in spans(self.rows, matrix.shape[1])
        )


@dataclass(eq=False)
class BatchesTable(BoundTable):
    """Consecutive matrices of one type of float, which are made as they are needed."""

    matrices: Callable[[], Iterable[NDArray[Any]]]
    rows: int
    width: int
    dtype: DType
    type: Type

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return (self.dtype,) * self.width

    def source(self, vector_bytes: int) -> Source:
        return _matrix_source(read_as(self.dtype), vector_bytes)

    def pieces(self) -> Iterable[TablePiece]:
        start = 0
        for matrix in self.matrices():
            yield start, start + len(matrix), MatrixSource.arguments(matrix)
            start += len(matrix)


@dataclass(eq=False)
class ColumnsTable(BoundTable):
    """Columns of any types, each read by itself. One that the model does not need is absent."""

    columns: Mapping[int, ColumnReader]
    coders: Mapping[int, ColumnCoder]
    rows: int
    width: int
    type: Type
    spell: Callable[[int], str]

    @property
    def dtypes(self) -> tuple[DType, ...]:
        own = {
            feature: column.dtype
            for feature, column in self.columns.items()
            if feature not in self.coders and column.is_plain_numpy()
        }
        return tuple(own.get(k, FLOAT64).newbyteorder("=") for k in range(self.width))

    def source(self, vector_bytes: int) -> Source:
        return ColumnsSource()

    def pieces(self) -> Iterable[TablePiece]:
        copied = sum(
            not column.in_place or (feature in self.coders and column.holds is Holds.NUMBERS)
            for feature, column in self.columns.items()
        )
        return ((*span, self._arguments(*span)) for span in spans(self.rows, copied))

    def _arguments(self, start: int, stop: int) -> Arguments:
        descriptors, dtype = _Descriptors(stop - start), self.type.dtype
        for feature in range(self.width):
            column = self.columns.get(feature)
            try:
                if column is None:
                    descriptors.add(null_chunk(stop - start))
                elif feature in self.coders:
                    descriptors.add_coded(column, self.coders[feature], start, stop)
                else:
                    for chunk in column.numbers(start, stop, dtype):
                        descriptors.add(chunk)
                descriptors.end_column()
            except InputError as error:
                raise InputError(f"{self.spell(feature)} {error}") from None
        return descriptors.arguments()


class _Descriptors:
    """Writes the descriptors of a `ColumnsSource`, a column at a time."""

    def __init__(self, rows: int) -> None:
        self.rows, self.row = rows, 0
        self.packed: list[bytes] = []
        self.first_run = [0]
        self.owners: list[Any] = []

    def add(self, chunk: Chunk, meanings: int = 0, n_codes: int = 0) -> None:
        start, self.row = self.row, self.row + chunk.rows
        self.packed.append(_DESCRIPTOR.pack(start, self.row, *chunk[1:-1], meanings, n_codes))
        self.owners.append(chunk.owner)

    def add_coded(self, column: ColumnReader, coder: ColumnCoder, start: int, stop: int) -> None:
        latest, table = None, (0, 0)
        for chunk, labels in column.coded(start, stop, coder.needs_declared):
            if labels is not latest:  # neighbouring chunks often share theirs
                meanings = coder.meanings(labels, column)
                latest, table = labels, (meanings.ctypes.data, len(meanings) - 1)
                self.owners.append(meanings)
            self.add(chunk, *table)

    def end_column(self) -> None:
        if self.row != self.rows:  # the kernel relies on this
            raise InputError(f"is damaged: its chunks hold {self.row} rows, not {self.rows}")
        self.first_run.append(len(self.packed))
        self.row = 0

    def arguments(self) -> Arguments:
        return {
            "runs": np.frombuffer(b"".join(self.packed), np.int64),
            "first_run": np.array(self.first_run, np.int64),
            "owners": self.owners,
        }
