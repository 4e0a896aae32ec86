"""A traversal: a LoopIR function from a block's columns to its raw scores, and its tables.

It never owns the loop over blocks, so any kernel can host any strategy. The host allocates a
`Block`, stores feature `features[k]` of row `r` at `columns[k * stride + r]`, calls `score`, and
finds output `g` at `scores[g * stride + r]`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr, Operand
from bitgrove.loops.types import Type
from bitgrove.traversal.parameters import Parameters, Tables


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


@dataclass(frozen=True, eq=False)
class Traversal:
    layout: Layout
    function: ir.Function
    tables: Tables
    features: NDArray[np.int32]  # the ones that the trees use, ascending
    description: str

    def arguments(self, prefix: str = "") -> dict[str, Any]:
        """What to pass to a kernel that holds a `Block` with this prefix."""
        return {prefix + name: table for name, table in self.tables.items()}


class Block:
    """A traversal's buffers in the kernel being built. They last as long as the current scope."""

    def __init__(self, b: Builder, traversal: Traversal, prefix: str = "") -> None:
        self.function, self.layout = traversal.function, traversal.layout
        self.tables = Parameters(b, prefix)
        stride = self.layout.stride
        columns = self.size("n_columns") + 1  # one to spare, for a source to discard values into
        self.columns = b.scratch("columns", self.layout.column_type, columns * stride)
        self.scores = b.scratch("scores", self.layout.score_type, self.size("n_groups") * stride)

    def size(self, name: str) -> Expr:
        return self.tables.scalar(name)

    def score(
        self, rows: Expr, rounds: tuple[Expr, Expr] | None = None, has_margins: Operand = False
    ) -> None:
        """Scores the first `rows` rows, and leaves their columns undefined.

        `rounds` must lie within the forest's. With `has_margins`, sums start from what `scores`
        holds, in place of the forest's base.
        """
        first, stop = rounds or (0, self.size("n_rounds"))
        self.tables.call(
            self.function,
            columns=self.columns,
            rows=rows,
            scores=self.scores,
            first_round=first,
            stop_round=stop,
            has_margins=has_margins,
        )
