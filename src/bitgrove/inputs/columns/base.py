"""What a reader makes of its library's table: a view of columns, each read as chunks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.loops.types import BOOL, U8
from bitgrove.traversal.sources.columns import KINDS

DType = np.dtype[Any]
FLOAT64: DType = np.dtype(np.float64)

# The types that kernels read in place, all in native byte order.
KIND_OF = {type.dtype: KINDS.index(U8 if type.is_bool else type) for type in KINDS}
BITS = KINDS.index(BOOL)

_FEW_ROWS, _FEW_VALUES = 1 << 10, 1 << 18
_EXACT_INTEGERS = np.float64(2**53)
_FEW_CHUNKS = 4
_SHORT_CHUNK_ROWS = 8192


class Holds(Enum):
    NUMBERS = auto()
    NOTHING = auto()  # only nulls, of no particular type
    TEXT = auto()
    CATEGORIES = auto()
    SYMBOLS = auto()  # dates, durations and intervals
    OTHER = auto()  # lists and the like


class Labels(NamedTuple):
    """The distinct values that a chunk's codes stand for."""

    values: Sequence[Any]
    codes: NDArray[np.integer[Any]] | None = None  # of the values, unless they count up from 0


class Chunk(NamedTuple):
    """Consecutive rows of a column. The inner fields are a descriptor's `Word`s, in order."""

    rows: int
    kind: int
    values: int
    stride: int
    nulls: int
    null_stride: int
    first_bit: int
    owner: Any  # keeps the memory alive


Coded = tuple[Chunk, Labels]


@dataclass(eq=False)
class Description:
    """All that the binder knows of a column."""

    holds: Holds
    type: object = None  # as its library names it
    has_own_codes: bool = False  # whether the codes of its categories mean the same in every table

    def describe(self) -> str:
        """What the column holds, for a refusal."""
        if self.holds in (Holds.TEXT, Holds.CATEGORIES):
            return self.holds.name.lower()
        return f"values of type {self.type}"


class ColumnReader(Description, ABC):
    rows: int
    dtype: DType = FLOAT64  # which holds every value, as `np.asarray` would choose it
    in_place: bool  # whether reading it, as what it holds, copies nothing
    null: float | None = math.nan  # how its library shows a null

    def is_plain_numpy(self) -> bool:
        """scikit-learn keeps the type of such a column, and reads any other as float64."""
        return False

    def numbers(self, start: int, stop: int, dtype: DType) -> list[Chunk]:
        """Values that cannot be read in place are converted to `dtype`."""
        raise InputError(f"holds {self.describe()}, where the model expects numbers")

    @abstractmethod
    def coded(self, start: int, stop: int, declared: bool) -> list[Coded]:
        """Codes and their labels. With `declared`, those include categories that no row uses."""


class Family(Enum):
    """Libraries treat these kinds of table differently."""

    ARRAY = auto()  # one type and no names; a number in a categorical feature is a code
    PANDAS = auto()
    ARROW = auto()  # Polars too
    PYTHON = auto()  # dicts, records and named rows, which cannot declare categories


@dataclass(slots=True)
class TableView:
    family: Family
    width: int
    names: Sequence[Any] | None
    rows: int | None  # None if the columns that are used decide it
    column: Callable[[int], Any]  # as its library holds it
    reader: Callable[[Any], ColumnReader]
    # The columns at some positions as one array of numbers, or None unless that is cheaper.
    # The second argument allows columns of different types to take a common one.
    matrix: Callable[[Sequence[int], bool], NDArray[Any] | None] = lambda *_: None
    # The same a batch of rows at a time, for a table that is cheaper to read so; or else None.
    batches: Callable[[Sequence[int]], Callable[[], Iterable[NDArray[Any]]] | None] = lambda _: None

    def open(
        self, positions: Mapping[int, int], spell: Callable[[int], str]
    ) -> tuple[dict[int, ColumnReader], int]:
        """A reader for each feature, from its position, and the number of rows that they share."""
        readers, rows = {}, self.rows
        for feature, position in positions.items():
            try:
                reader = readers[feature] = self.reader(self.column(position))
                rows = reader.rows if rows is None else rows
                if reader.rows != rows:
                    raise InputError(f"has {reader.rows} rows, not {rows}")
            except InputError as error:  # readers do not know their columns' names
                raise InputError(f"{spell(feature)} {error}") from None
        if rows is None:  # the model needs no column
            rows = self.reader(self.column(0)).rows if self.width else 0
        return readers, rows


def is_small(rows: int, width: int) -> bool:
    """Whether copying a frame costs less than describing its columns."""
    return rows <= _FEW_ROWS and rows * width <= _FEW_VALUES


def picked(values: NDArray[Any], positions: Sequence[int]) -> NDArray[Any] | None:
    """Some columns of a small copy; None if making it may have rounded an integer."""
    if values.dtype.kind not in "biuf" or np.count_nonzero(np.abs(values) >= _EXACT_INTEGERS):
        return None
    return values if positions == range(values.shape[1]) else values[:, positions]


def chunk_of(values: NDArray[Any], mask: NDArray[np.bool_] | None = None) -> Chunk:
    """A flat array, whose type is in `KIND_OF`."""
    kind, address, stride = KIND_OF[values.dtype], values.ctypes.data, values.strides[0]
    if mask is None:
        return Chunk(len(values), kind, address, stride, 0, 0, 0, values)
    if mask.shape != values.shape or mask.dtype != np.bool_:
        raise InputError("has a mask that does not fit its values")
    if not mask.strides[0]:  # which a descriptor would take for a bitmap
        mask = mask.copy()
    nulls = mask.ctypes.data, mask.strides[0]
    return Chunk(len(values), kind, address, stride, *nulls, 0, (values, mask))


def arrow_chunk(dtype: DType, rows: int, offset: int, values: int, nulls: int, owner: Any) -> Chunk:
    """An array in Arrow's layout, from the addresses of its buffers."""
    if dtype.kind == "b":
        return Chunk(rows, BITS, values, 0, nulls, 0, offset, owner)
    size = dtype.itemsize
    return Chunk(rows, KIND_OF[dtype], values + offset * size, size, nulls, 0, offset, owner)


def null_chunk(rows: int) -> Chunk:
    return chunk_of(np.broadcast_to(np.float32(math.nan), rows))


def is_fragmented(rows: int, chunks: int) -> bool:
    """Whether joining chunks costs less than describing each one."""
    return chunks > _FEW_CHUNKS and rows < chunks * _SHORT_CHUNK_ROWS


def is_mostly_unused(categories: int, rows: int) -> bool:
    """Whether finding the categories in use costs less than coding them all."""
    return categories > 4 * rows


def _lineage(cls: type) -> frozenset[str]:
    """Names such as "pandas" and "pandas.Series", which identify a class without an import."""
    packages = [(base.__module__.partition(".")[0], base.__name__) for base in cls.__mro__]
    return frozenset(name for package, own in packages for name in (package, f"{package}.{own}"))


lineage: Callable[[type], frozenset[str]] = lru_cache(maxsize=256)(_lineage)
