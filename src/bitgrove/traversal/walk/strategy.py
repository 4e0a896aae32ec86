"""Schedules the walk, and the hybrid of a sliced top and a walked bottom."""

import numpy as np

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.types import U32
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.sliced.strategy import Slicing
from bitgrove.traversal.strategy import Strategy, rows_that_fit
from bitgrove.traversal.walk.kernel import TOP_EXITS, WalkSchedule, top_tables, walk_function

_PADDED_LEVELS = 4
_SLICED_ROWS = 512


class Walk(Strategy):
    name = "walk"

    def row_bytes(self) -> float:
        splits = self.analysis.splits
        return self.analysis.row_bytes + len(splits.features) * 8

    def block_sizes(self) -> list[int]:
        """A tree is worth fetching into the cache for about as many rows as it has leaves."""
        leaves = int(self.analysis.shapes.leaves.max(initial=1))
        return [rows_that_fit(self.row_bytes(), max(_SLICED_ROWS, 1 << leaves.bit_length()))]

    @cached_property
    def _step_cycles(self) -> float:
        """A block of rows is in one tree at a time, but a few rows find none of it cached."""
        return self.analysis.step_cycles(self.analysis.linked.words.nbytes / 16) + 1

    def cycles(self, block_rows: int) -> tuple[float, float]:
        """For each block, every level of every tree waits for its first node."""
        steps = self.analysis.steps + 2 * self.analysis.forest.n_trees
        return 25 * steps, self._step_cycles * steps + 3 * len(self.analysis.splits.features)

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        analysis, linked = self.analysis, self.analysis.linked
        schedule = WalkSchedule(
            analysis.layout(block_rows), linked.format, _PADDED_LEVELS, analysis.machine.gathers
        )
        tables = {**linked.tables, **top_tables(analysis.shapes, linked, _PADDED_LEVELS)}
        return walk_function(schedule), tables, f"{_PADDED_LEVELS} padded levels, then links"


class Hybrid(Walk):
    name = "hybrid"

    @cached_property
    def slicing(self) -> Slicing:
        return Slicing(self.analysis, self.analysis.shapes.top(TOP_EXITS - 1), most_planes=8)

    def row_bytes(self) -> float:
        return super().row_bytes() + self.analysis.forest.n_trees

    def fits(self, block_rows: int) -> bool:
        return self.slicing.fits(min(block_rows, _SLICED_ROWS))

    def cycles(self, block_rows: int) -> tuple[float, float]:
        sliced_rows = min(block_rows, _SLICED_ROWS)
        per_block, per_row = super().cycles(block_rows)
        top_per_block, top_per_row = self.slicing.cycles(sliced_rows)
        saved = min(self.analysis.steps, float(np.log2(self.slicing.trees.size + 1).sum()))
        per_row += top_per_row + top_per_block * (1 / sliced_rows - 1 / block_rows)
        return per_block + top_per_block, per_row - self._step_cycles * saved

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        layout, linked, trees = (
            self.analysis.layout(block_rows),
            self.analysis.linked,
            self.slicing.trees,
        )
        top = self.slicing.numbering(min(block_rows, _SLICED_ROWS))
        exits = table(trees.exits(np.full(len(trees.size), TOP_EXITS)), U32)
        tables = {**linked.tables, **trees.node_tables(top), "exits": exits}
        function = walk_function(
            WalkSchedule(layout, linked.format, top, self.analysis.machine.gathers)
        )
        return (
            function,
            tables,
            f"tops of up to {TOP_EXITS - 1} nodes sliced; {self.slicing.describe(top)}",
        )
