"""Looks up a vector of byte indices, one for each row, in a small table of wider values.

A table may be split into *planes*: a table for each byte, or each two or four bytes, of its values.
Narrower entries let one permute serve more rows, and the parts are then zipped together again.

The cheap ways to widen bytes do not keep them in order. So instead of shuffling for every tree,
a block's bytes are stored in the order that widening undoes: byte `i` belongs to row `order[i]`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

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
    plane: int  # the bytes of a value that each plane holds
    gathers: bool

    @staticmethod
    def on(machine: Machine, value: Type, rows: int) -> "Lookup":
        """Of whole values, or of bytes on a machine where those permute best."""
        by_bytes = machine.table_limit(U8) > 2 * machine.table_limit(U32)
        plane = 1 if by_bytes else value.size
        return Lookup(value, min(machine.vector_bytes, rows), plane, machine.gathers)

    def for_table(self, machine: Machine, entries: int) -> "Lookup":
        """With the widest planes of which one permute reaches all `entries`."""
        if not machine.narrowest_permute or not entries:
            return self
        plane = max(machine.narrowest_permute, 2 * machine.vector_bytes // entries)
        return replace(self, plane=min(plane, self.value.size))

    @property
    def by_bytes(self) -> bool:
        return self.plane == 1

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
        size, plane = self.value.size, self.plane
        positions = []
        for first in range(plane):
            bytes = [byte - byte % plane + first for byte in range(self.lanes)]
            zipped = self._zip([bytes] * (size // plane), lambda a, b, at: [(a + b)[i] for i in at])
            positions += [byte for vector in zipped for byte in vector[::size]]
        return positions

    def arrange(self, tables: NDArray[Any]) -> NDArray[Any]:
        """Tables, one in each row, as `in_registers` reads them."""
        parts = tables.view(f"u{self.plane}").reshape(*tables.shape, self.value.size // self.plane)
        return parts.swapaxes(1, 2).ravel().view(tables.dtype).reshape(tables.shape)

    def in_registers(self, table: Array, entries: int, indices: Expr) -> list[Expr]:
        """The values of `lanes` rows, in order."""
        b, part = table.builder, Type("u", self.plane)
        starts = range(0, entries * self.value.size // self.plane, entries)
        planes = [table.view(0, part).load(start, part.times(entries)) for start in starts]
        values = []
        for byte in range(self.plane):
            own = indices.reinterpret(part) >> 8 * byte
            values += self._zip([x.permute(own).reinterpret(U8) for x in planes], b.shuffle)
        return [vector.reinterpret(self.value) for vector in values]

    def _zip(self, planes: list[V], shuffle: Callable[[V, V, list[int]], V]) -> list[V]:
        """Vectors of the first parts of some values, of their second parts..., as whole values."""
        if len(planes) == 1:
            return planes
        half = len(planes) // 2
        low, high = self._zip(planes[:half], shuffle), self._zip(planes[half:], shuffle)
        return [
            shuffle(a, b, _interleaving(self.lanes, half * self.plane, start))
            for a, b in zip(low, high, strict=True)
            for start in (0, SEGMENT // 2)
        ]

    def narrow(self, vectors: Sequence[Expr]) -> Expr:
        """The reverse of widening, for words below 256, or for masks, which give 0 or 255.

        Only for the lookups that `on` gives.
        """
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


def _interleaving(lanes: int, run: int, start: int) -> list[int]:
    """Takes runs of bytes in turn from two vectors, from one half of each segment."""
    return [
        source + segment + first + byte
        for segment in range(0, lanes, SEGMENT)
        for first in range(start, start + SEGMENT // 2, run)
        for source in (0, lanes)
        for byte in range(run)
    ]
