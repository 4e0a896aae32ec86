"""The types of LoopIR values: a NumPy scalar type, repeated in one or more lanes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from bitgrove.lazy import cached_property

Kind = Literal["b", "i", "u", "f"]

_INTERNED: dict[tuple[Kind, int, int], Type] = {}


@dataclass(frozen=True, eq=False)
class Type:
    """Equal types are one object, which makes them quick to compare and to hash."""

    kind: Kind
    size: int  # bytes of one lane in memory, where a boolean is a byte holding 0 or 1
    lanes: int = 1

    def __new__(cls, kind: Kind, size: int, lanes: int = 1) -> Type:
        key = kind, size, lanes
        return _INTERNED.get(key) or _INTERNED.setdefault(key, object.__new__(cls))

    def __reduce__(self) -> tuple[type[Type], tuple[Kind, int, int]]:
        return Type, (self.kind, self.size, self.lanes)

    @staticmethod
    def of(dtype: DTypeLike) -> Type:
        return _SCALARS[np.dtype(dtype).str[1:]]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.size}")

    @cached_property
    def scalar(self) -> Type:
        return self.times(1)

    def times(self, lanes: int) -> Type:
        """The same scalar type in `lanes` lanes."""
        return self if lanes == self.lanes else Type(self.kind, self.size, lanes)

    def filling(self, nbytes: int) -> Type:
        """The same scalar type in as many lanes as fit in `nbytes`."""
        return self.times(max(1, nbytes // self.size))

    @cached_property
    def bits(self) -> int:
        """The width of one lane in a register."""
        return 1 if self.is_bool else 8 * self.size

    @cached_property
    def nbytes(self) -> int:
        return self.size * self.lanes

    @cached_property
    def is_bool(self) -> bool:
        return self.kind == "b"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @cached_property
    def is_signed(self) -> bool:
        return self.kind == "i"

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "f"

    @cached_property
    def is_vector(self) -> bool:
        return self.lanes > 1

    @cached_property
    def lowest(self) -> int:
        """The least value of an integer or boolean type."""
        return -(1 << self.bits - 1) if self.is_signed else 0

    @cached_property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def __str__(self) -> str:
        name = "bool" if self.is_bool else f"{self.kind}{self.bits}"
        return f"{name}x{self.lanes}" if self.is_vector else name

    __repr__ = __str__


BOOL = Type("b", 1)
I8, I16, I32, I64 = (Type("i", size) for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (Type("u", size) for size in (1, 2, 4, 8))
F32, F64 = Type("f", 4), Type("f", 8)

_SCALARS = {f"{t.kind}{t.size}": t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)}
