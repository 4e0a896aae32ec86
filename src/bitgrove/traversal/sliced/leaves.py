"""From the number of each row's leaf to its scores.

A few rows' sums stay in registers while each tree of a batch in turn adds its leaves to them.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr, Variable
from bitgrove.loops.types import I64, U8, U32, Type
from bitgrove.traversal.sliced.schedule import Bitmaps, LeafTables

BATCH_TREES = 16
# Scalar sums that are added to side by side, to hide the delay of an addition.
_CHAINS = 16


@keep_recent
def add_leaves(bitmaps: Bitmaps, number: Type, kinds: LeafTables) -> ir.Function:
    """Adds `count` trees, from place `first` of the batches. Outputs' `sums` are `stride` apart."""
    b, lookup = Builder("add_leaves"), bitmaps.lookup
    start, count = b.array("leaf_start", I64).view(b.scalar("first")), b.scalar("count")
    numbers, sums = b.array("numbers", number), b.array("sums", lookup.value, writable=True)
    rows, stride, n_leaves = b.scalar("rows"), b.scalar("stride"), b.scalar("n_leaves")
    all_leaves = b.array("leaves", lookup.value)
    from_memory = _Adder.by_gathers if lookup.gathers else _Adder.by_loads
    is_small = start[1] - start[0] == kinds.in_registers
    with b.loop(0, b.scalar("leaf_width"), name="output") as output:
        leaves = all_leaves.view(output * n_leaves)
        with b.loop(0, rows, lookup.lanes, name="row") as row:
            own = numbers.view(row), sums.view(output * stride + row)
            adder = _Adder(b, bitmaps, count, start, leaves, *own)
            if kinds.in_registers:
                with b.when(is_small):
                    adder.by_permutes(kinds.in_registers)
            if kinds.in_memory:
                with b.when(~is_small):
                    from_memory(adder)
    return b.finish()


@dataclass(frozen=True)
class _Adder:
    """For as many rows as a vector has bytes."""

    b: Builder
    bitmaps: Bitmaps
    count: Expr
    start: Array  # of each tree's leaves
    leaves: Array
    numbers: Array
    sums: Array

    @contextmanager
    def each_tree(
        self, rows: Sequence[int], type: Type
    ) -> Iterator[tuple[list[Variable], Array, Array]]:
        """The sums at `rows`, which are stored back at the end; a tree's leaves; its numbers."""
        totals = [self.b.variable(self.sums.load(row, type), "total") for row in rows]
        with self.b.loop(0, self.count, name="tree") as tree:
            leaves = self.leaves.view(self.start[tree])
            yield totals, leaves, self.numbers.view(tree * self.bitmaps.rows)
        for row, total in zip(rows, totals, strict=True):
            self.sums[row] = total.value

    def by_permutes(self, entries: int) -> None:
        lookup = self.bitmaps.lookup
        rows = range(0, lookup.lanes, lookup.vector.lanes)
        with self.each_tree(rows, lookup.vector) as (totals, leaves, numbers):
            indices = numbers.load(0, numbers.type.times(lookup.lanes)).to(U8)
            found = lookup.in_registers(leaves, entries, indices)
            for total, values in zip(totals, found, strict=True):
                total.value += values

    def by_gathers(self) -> None:
        lookup = self.bitmaps.lookup
        rows = range(0, lookup.lanes, lookup.vector.lanes)
        with self.each_tree(rows, lookup.vector) as (totals, leaves, numbers):
            indices = numbers.load(0, numbers.type.times(lookup.lanes))
            for total, row in zip(totals, rows, strict=True):
                own = self.b.shuffle(indices, indices, lookup.positions[row : row + rows.step])
                total.value += leaves[own.to(U32)]

    def by_loads(self) -> None:
        """Loads are what limits this, so each brings two numbers."""
        lookup, number = self.bitmaps.lookup, self.numbers.type
        for first in range(0, lookup.lanes, _CHAINS):
            rows = lookup.order[first : first + _CHAINS]
            with self.each_tree(rows, lookup.value) as (totals, leaves, numbers):
                for at in range(0, len(rows), 2):
                    pair = numbers.load(first + at, Type("u", 2 * number.size)).to(U32)
                    totals[at].value += leaves[pair & number.highest]
                    totals[at + 1].value += leaves[pair >> number.bits]
