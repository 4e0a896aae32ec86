"""Looks up a vector of byte indices, one for each row, in a small table of wider values.

The cheap ways to widen bytes do not keep them in order. So instead of shuffling for every tree,
a block's bytes are stored in the order that widening undoes: byte `i` belongs to row `order[i]`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bitgrove.lazy import cached_property
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import U8, U32, Type
from bitgrove.traversal.vectors import SEGMENT

V = TypeVar("V")


@dataclass(frozen=True)
class Lookup:
    value: Type
    lanes: int
    by_bytes: bool  # each byte of the values has its own table, since bytes permute best
    gathers: bool

    @staticmethod
    def on(machine: Machine, value: Type, rows: int) -> "Lookup":
        by_bytes = machine.table_limit(U8) > 2 * machine.table_limit(U32)
        return Lookup(value, min(machine.vector_bytes, rows), by_bytes, machine.gathers)

    @property
    def vector(self) -> Type:
        """The type of each of the results."""
        return self.value.filling(self.lanes)

    @property
    def word(self) -> Type:
        """An integer of the values' size."""
        return Type("u", self.value.size)

    @cached_property
    def order(self) -> list[int]:
        return [self.positions.index(byte) for byte in range(self.lanes)]

    @cached_property
    def positions(self) -> list[int]:
        """The inverse of `order`: each row's byte."""
        size, bytes = self.value.size, list(range(self.lanes))
        if not self.by_bytes:
            return [byte for first in range(size) for byte in bytes[first::size]]
        zipped = _zip_planes(
            [bytes] * size, self.lanes, lambda a, b, lanes: [(a + b)[i] for i in lanes]
        )
        return [byte for vector in zipped for byte in vector[::size]]

    def arrange(self, tables: NDArray[Any]) -> NDArray[Any]:
        """Tables, one in each row, as `in_registers` reads them."""
        if not self.by_bytes:
            return tables
        bytes = tables.view(np.uint8).reshape(*tables.shape, self.value.size)
        return (
            np.ascontiguousarray(bytes.swapaxes(1, 2))
            .ravel()
            .view(tables.dtype)
            .reshape(tables.shape)
        )

    def in_registers(self, table: Array, entries: int, indices: Expr) -> list[Expr]:
        """The values of `lanes` rows, in order."""
        b, size = table.builder, self.value.size
        if not self.by_bytes:
            words, values = indices.reinterpret(self.word), table.load(0, self.value.times(entries))
            return [values.permute(words >> 8 * byte) for byte in range(size)]
        planes = [table.view(0, U8).load(i * entries, U8.times(entries)) for i in range(size)]
        zipped = _zip_planes([plane.permute(indices) for plane in planes], self.lanes, b.shuffle)
        return [vector.reinterpret(self.value) for vector in zipped]

    def narrow(self, vectors: Sequence[Expr]) -> Expr:
        """The reverse of widening, for words below 256, or for masks, which give 0 or 255."""
        b = vectors[0].builder
        if not self.by_bytes:
            packed = b.const(0, self.word.filling(self.lanes))
            for byte, vector in enumerate(vectors):
                if vector.type.is_bool:
                    packed = b.select(vector, packed | 255 << 8 * byte, packed)
                else:
                    packed |= vector.to(self.word) << 8 * byte
            return packed.reinterpret(U8)
        parts = [-v.to(self.word) if v.type.is_bool else v & 255 for v in vectors]
        while len(parts) > 1:
            parts = [part.reinterpret(Type("u", len(parts) // 2)) for part in parts]
            lanes, each = parts[0].type.lanes, SEGMENT // parts[0].type.size
            starts = [at + source for at in range(0, lanes, each) for source in (0, lanes)]
            evens = [lane for start in starts for lane in range(start, start + each, 2)]
            parts = [b.shuffle(parts[i], parts[i + 1], evens) for i in range(0, len(parts), 2)]
        return parts[0]

    def reorder(self, bytes: Expr, other: "Lookup") -> Expr:
        """Bytes in this lookup's order, in the other's."""
        lanes = [self.positions[row] for row in other.order]
        return bytes if lanes == sorted(lanes) else bytes.builder.shuffle(bytes, bytes, lanes)


def _zip_planes(planes: list[V], lanes: int, shuffle: Callable[[V, V, list[int]], V]) -> list[V]:
    """Vectors of the first bytes of some values, of their second bytes..., as vectors of values."""
    if len(planes) == 1:
        return planes
    half = len(planes) // 2
    low, high = (
        _zip_planes(planes[:half], lanes, shuffle),
        _zip_planes(planes[half:], lanes, shuffle),
    )
    return [
        shuffle(a, b, _interleaving(lanes, half, start))
        for a, b in zip(low, high, strict=True)
        for start in (0, SEGMENT // 2)
    ]


def _interleaving(lanes: int, run: int, start: int) -> list[int]:
    """Takes runs of bytes in turn from two vectors, from one half of each segment."""
    return [
        source + segment + first + byte
        for segment in range(0, lanes, SEGMENT)
        for first in range(start, start + SEGMENT // 2, run)
        for source in (0, lanes)
        for byte in range(run)
    ]
