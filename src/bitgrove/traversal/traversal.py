"""A traversal: a LoopIR function from a block's columns to its raw scores, and its tables.

It never owns the loop over blocks, so any kernel can host any strategy. The host allocates a
`Block`, stores the k-th feature that the trees use, of row `r`, at `columns[k * stride + r]`, calls
`score`, and finds output `g` at `scores[g * stride + r]`.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.threads import BlockShape
from bitgrove.loops.types import Type
from bitgrove.traversal.parameters import Parameters, Tables

Load = Callable[[Expr, Expr], Expr]  # a value, by its row in the block and its column

# Handing work to another thread costs about this many cycles.
_THREAD_CYCLES = 400_000
# Ctrl-C is only noticed between calls to a kernel.
_INTERRUPT_CYCLES = 500_000_000
_EVEN_ROWS = 512


@dataclass(frozen=True)
class Layout:
    """The shape of a block, which is all that code may depend on: sizes come from tables."""

    block_rows: int
    column_type: Type
    score_type: Type

    @property
    def stride(self) -> int:
        """A little more than a power of two, or columns would fight over the same cache sets."""
        return self.block_rows + 16 if self.block_rows >= 64 else self.block_rows


def threads_worth(cycles: float, most: int) -> int:
    return max(1, min(most, int(cycles / _THREAD_CYCLES)))


class Cost(NamedTuple):
    """A traversal's estimated cycles, and how its rows are best shared among threads."""

    block_rows: int = 1
    per_block: float = 0
    per_row: float = 0
    vector_rows: int = 1  # rows are paid for in multiples of this

    def cycles(self, rows: int) -> float:
        paid_rows = rows + -rows % self.vector_rows
        return -(-rows // self.block_rows) * self.per_block + paid_rows * self.per_row

    def threads(self, rows: int, most: int) -> int:
        return threads_worth(self.cycles(rows), most)

    def grain(self, rows: int, threads: int) -> int:
        """The fewest rows to hand out at once: whole blocks, unless so few would share unevenly."""
        if rows * self.per_row < _THREAD_CYCLES:
            return rows
        if self.block_rows <= _EVEN_ROWS:
            return self.block_rows
        most = min(self.block_rows, int(_INTERRUPT_CYCLES / (1 + self.per_row)) + 1)
        parts = threads * -(-rows // (threads * most))
        return -(-rows // (parts * _EVEN_ROWS)) * _EVEN_ROWS


@dataclass(frozen=True, eq=False)
class Traversal:
    layout: Layout
    function: ir.Function
    tables: Tables
    description: str
    cost: Cost = field(default_factory=Cost)
    shape: BlockShape = field(default_factory=BlockShape)  # on a machine with blocks of threads

    def block(self, tables: Parameters) -> "Block":
        return Block(tables, self)


class Staging:
    """Room for a block of rows, column by column. `tables` has their number as `n_columns`."""

    def __init__(self, tables: Parameters, layout: Layout, n_columns: Expr) -> None:
        self.tables, self.layout = tables, layout
        size = (n_columns + 1) * layout.stride  # one to spare, for a source to discard values into
        self.columns = tables.b.scratch("columns", layout.column_type, size)

    def with_tables(self, tables: Parameters) -> Self:
        """The same columns, for a source that has tables of its own."""
        other = copy.copy(self)
        other.tables = tables
        return other

    def fill(self, rows: Expr, load: Load, along_rows: Expr | None = None) -> None:
        """Stores `load(row, slot)` in every place. `along_rows` says if a row's values adjoin."""
        b = self.tables.b
        with (
            b.loop(0, self.tables.scalar("n_columns"), name="slot") as slot,
            b.loop(0, rows) as row,
        ):
            self.columns[slot * self.layout.stride + row] = load(row, slot).to(self.columns.type)


class Block(Staging):
    """A traversal's buffers in the kernel being built. They last as long as the current scope."""

    def __init__(self, tables: Parameters, traversal: Traversal) -> None:
        super().__init__(tables, layout := traversal.layout, tables.scalar("n_columns"))
        self.function, size = traversal.function, tables.scalar("n_groups") * layout.stride
        self.scores = tables.b.scratch("scores", layout.score_type, size)

    def own_rows(self, rows: Expr) -> tuple[Operand, Expr]:
        """Those of the first `rows` whose scores this thread may touch."""
        return 0, rows

    def score(self, rows: Expr, rounds: Sequence[Expr] = (), has_margins: bool = False) -> None:
        """Scores the first `rows` rows, and leaves their columns undefined.

        `rounds` must lie within the forest's. With `has_margins`, sums start from what `scores`
        holds, in place of the forest's base.
        """
        self._call(rounds, has_margins, columns=self.columns, rows=rows, scores=self.scores)

    def _call(self, rounds: Sequence[Expr], has_margins: bool, **given: Operand | Array) -> None:
        first, stop = rounds or (0, self.tables.scalar("n_rounds"))
        self.tables.call(
            self.function, first_round=first, stop_round=stop, has_margins=has_margins, **given
        )
