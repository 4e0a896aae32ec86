"""A table that has been matched to a model, and the kernel arguments for its rows."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.inputs.tables.arrays import converted
from bitgrove.inputs.tables.coders import Coder
from bitgrove.inputs.tables.column import (
    FLOAT64,
    KIND_OF,
    Column,
    DType,
    Family,
    Frame,
    Holds,
    Run,
    null_run,
)
from bitgrove.inputs.tables.schema import Schema
from bitgrove.loops.types import U8, Type
from bitgrove.runtime.native import Arguments
from bitgrove.traversal.sources import Source
from bitgrove.traversal.sources.columns import ColumnsSource, Word
from bitgrove.traversal.sources.matrix import MatrixSource

# Rows `start` to `stop` of a table. To the kernel that takes the arguments, they count from 0.
Piece = tuple[int, int, Arguments]

# What cannot be read in place is converted in pieces of at most this size.
_PIECE_BYTES = 4 << 20
_PIECE_ROWS = 1 << 15

_DESCRIPTOR = struct.Struct(f"={len(Word)}q")


class Table(ABC):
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
    def pieces(self) -> Iterable[Piece]:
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


class MatrixTable(Table):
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

    def pieces(self) -> Iterable[Piece]:
        matrix, dtype = self.matrix, self.type.dtype
        if self.in_place:
            return [(0, self.rows, MatrixSource.arguments(matrix))] if self.rows else []
        return (
            (start, stop, MatrixSource.arguments(converted(matrix[start:stop], dtype)))
            for start, stop in spans(self.rows, matrix.shape[1])
        )


class ColumnsTable(Table):
    def __init__(self, frame: Frame, positions: Sequence[int], schema: Schema) -> None:
        self.schema, self.names = schema, frame.names
        self.position_of = dict(zip(schema.needed, positions, strict=True))
        self.columns: dict[int, Column] = {}
        self.coders: dict[int, Coder] = {}
        for feature, position in self.position_of.items():
            try:
                self.columns[feature] = frame.column(position)
            except InputError as error:
                raise self._naming(feature, error) from None
        self.rows = self._count_rows(frame)
        self._choose_coders(frame.family)
        self.type = schema.fixed_type or self._narrowest_type(frame.family)

    def _naming(self, feature: int, error: InputError) -> InputError:
        """Adapters say what is wrong with a column, without knowing its name."""
        if self.names is None:
            return InputError(f"{self.schema.spell(feature)} {error}")
        return InputError(f"column {self.names[self.position_of[feature]]!r} {error}")

    def _count_rows(self, frame: Frame) -> int:
        rows = frame.rows
        for feature, column in self.columns.items():
            if rows is None:
                rows = column.rows
            elif column.rows != rows:
                raise self._naming(feature, InputError(f"has {column.rows} rows, not {rows}"))
        if rows is None:  # the model needs no column
            return frame.column(0).rows if frame.width else 0
        return rows

    def _choose_coders(self, family: Family) -> None:
        schema = self.schema
        lists = schema.lists_for(self.columns, family)
        for feature, column in self.columns.items():
            if schema.has_categories or column.holds is not Holds.NUMBERS:
                try:
                    if coder := schema.coder(feature, column, family, lists):
                        self.coders[feature] = coder
                except InputError as error:
                    raise self._naming(feature, error) from None

    def _narrowest_type(self, family: Family) -> Type:
        dtypes = {column.dtype for k, column in self.columns.items() if k not in self.coders}
        if family is Family.ARRAY and len(dtypes) == 1 and not self.coders:
            return self.schema.array_type(*dtypes)
        return self.schema.frame_type(
            all(np.can_cast(dtype, np.float32) for dtype in dtypes)
            and all(coder.fits_float32 for coder in self.coders.values())
        )

    @property
    def dtypes(self) -> tuple[DType, ...]:
        own = {
            feature: column.dtype
            for feature, column in self.columns.items()
            if feature not in self.coders and column.is_plain_numpy()
        }
        return tuple(own.get(k, FLOAT64).newbyteorder("=") for k in range(self.schema.width))

    def source(self, vector_bytes: int) -> Source:
        return ColumnsSource()

    def pieces(self) -> Iterable[Piece]:
        copied = sum(
            not column.in_place or (feature in self.coders and column.holds is Holds.NUMBERS)
            for feature, column in self.columns.items()
        )
        return ((*span, self._arguments(*span)) for span in spans(self.rows, copied))

    def _arguments(self, start: int, stop: int) -> Arguments:
        runs, dtype = _Descriptors(stop - start), self.type.dtype
        for feature in range(self.schema.width):
            column = self.columns.get(feature)
            try:
                if column is None:
                    runs.add(null_run(stop - start))
                elif feature in self.coders:
                    runs.add_coded(column, self.coders[feature], start, stop)
                else:
                    for run in column.numbers(start, stop, dtype):
                        runs.add(run)
                runs.end_column()
            except InputError as error:
                raise self._naming(feature, error) from None
        return runs.arguments()


class _Descriptors:
    """Writes the descriptors of a `ColumnsSource`, a column at a time."""

    def __init__(self, rows: int) -> None:
        self.rows, self.row = rows, 0
        self.packed: list[bytes] = []
        self.first_run = [0]
        self.owners: list[Any] = []

    def add(self, run: Run, meanings: int = 0, n_codes: int = 0) -> None:
        start, self.row = self.row, self.row + run.rows
        self.packed.append(_DESCRIPTOR.pack(start, self.row, *run[1:-1], meanings, n_codes))
        self.owners.append(run.owner)

    def add_coded(self, column: Column, coder: Coder, start: int, stop: int) -> None:
        latest, table = None, (0, 0)
        for run, labels in column.coded(start, stop, coder.needs_declared):
            if labels is not latest:  # neighbouring chunks often share theirs
                meanings = coder.meanings(labels, column.null)
                latest, table = labels, (meanings.ctypes.data, len(meanings) - 1)
                self.owners.append(meanings)
            self.add(run, *table)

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
