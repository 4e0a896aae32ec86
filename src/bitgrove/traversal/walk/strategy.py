"""Schedules the walk, and the hybrid of a sliced top and a walked bottom."""

import numpy as np

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.types import U32
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.prices import Steps
from bitgrove.traversal.sliced.schedule import Numbering
from bitgrove.traversal.sliced.strategy import Slicing
from bitgrove.traversal.strategy import ForestAnalysis, Strategy, rows_that_fit
from bitgrove.traversal.walk.descent import blind_steps
from bitgrove.traversal.walk.kernel import (
    TOP_EXITS,
    PaddedTop,
    WalkSchedule,
    top_tables,
    walk_function,
)

_SCALAR_TOP = PaddedTop(4, in_lanes=False)
_LEAST_PERMUTED_LEVELS = 3  # fewer are as quick by selects
_SLICED_ROWS = 512
_WARMING_SHARE = 8  # with this part of a block, most of the nodes that a row meets are in the cache


class _Descending(Strategy):
    """Crosses each tree's top in some way, and follows links from there."""

    def row_bytes(self) -> float:
        splits = self.analysis.splits
        return self.analysis.row_bytes + len(splits.features) * 8

    def block_sizes(self) -> list[int]:
        """A tree is worth fetching into the cache for about as many rows as it has leaves."""
        leaves = int(self.analysis.shapes.leaves.max(initial=1))
        return [rows_that_fit(self.row_bytes(), max(_SLICED_ROWS, 1 << leaves.bit_length()))]

    def _schedule(self, block_rows: int, top: PaddedTop | Numbering) -> WalkSchedule:
        analysis, gathers_from = self.analysis, None
        if analysis.machine.gathers:
            gathers_from = 0 if analysis.gathers_cold_nodes else block_rows // _WARMING_SHARE
        return WalkSchedule(analysis.layout(block_rows), analysis.linked.format, top, gathers_from)

    def _walking(self, nodes: float) -> tuple[Steps, Steps]:
        """A block is in one tree at a time, and each level of it waits for its first node."""
        analysis, trees = self.analysis, self.analysis.forest.n_trees
        misses = analysis.misses(analysis.linked.words.nbytes)
        return {"walk wait": (nodes + 2 * trees) * (1 + misses)}, {
            "staged byte": analysis.row_bytes,
            "walk key": analysis.linked.n_keys,
            "walk step": nodes * analysis.step_weight,
            "walk tree": trees,
            "walk miss": nodes * analysis.misses(analysis.linked.words.nbytes / 16),
        }


class Walk(_Descending):
    name = "walk"

    def __init__(self, analysis: ForestAnalysis, cached_levels: int | None = None) -> None:
        """Without `cached_levels`, the cheapest number is chosen."""
        super().__init__(analysis)
        self.cached_levels = cached_levels

    @cached_property
    def top(self) -> PaddedTop:
        most = self.analysis.machine.table_limit(self.analysis.linked.format.word).bit_length()
        permuted = [PaddedTop(n, in_lanes=True) for n in range(_LEAST_PERMUTED_LEVELS, most + 1)]
        if self.cached_levels is not None:
            return next((top for top in permuted if top.levels == self.cached_levels), _SCALAR_TOP)
        tops = [_SCALAR_TOP, *permuted]
        return min(tops, key=lambda top: self.analysis.price(self._steps_below(top)[1]))

    def steps(self, block_rows: int) -> tuple[Steps, Steps]:
        return self._steps_below(self.top)

    def _steps_below(self, top: PaddedTop) -> tuple[Steps, Steps]:
        analysis, trees = self.analysis, self.analysis.forest.n_trees
        per_block, per_row = self._walking(max(0, analysis.path_nodes - top.levels * trees))
        levels = top.levels * trees * analysis.step_weight
        if not top.in_lanes:
            return per_block, per_row | {"padded step": levels}
        lanes = analysis.machine.vector_bytes // analysis.linked.format.word.size
        permutes = sum(max(1, 2**level / lanes) for level in range(top.levels)) * trees / lanes
        return per_block, per_row | {"cached step": levels, "cached permute": permutes}

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        analysis, linked, top = self.analysis, self.analysis.linked, self.top
        tables = {**linked.tables, **top_tables(analysis.shapes, linked, top.levels)}
        line = f"{top.levels} padded levels{' in registers' * top.in_lanes}, then links"
        return walk_function(self._schedule(block_rows, top)), tables, line


class Hybrid(_Descending):
    name = "hybrid"

    @cached_property
    def slicing(self) -> Slicing:
        return Slicing(self.analysis, self.analysis.shapes.top(TOP_EXITS - 1), most_planes=8)

    def row_bytes(self) -> float:
        return super().row_bytes() + self.analysis.forest.n_trees

    def fits(self, block_rows: int) -> bool:
        return self.slicing.fits(min(block_rows, _SLICED_ROWS))

    def steps(self, block_rows: int) -> tuple[Steps, Steps]:
        sliced_rows = min(block_rows, _SLICED_ROWS)
        saved = float(np.log2(self.slicing.trees.size + 1).sum())
        per_block, per_row = self._walking(max(0, self.analysis.path_nodes - saved))
        top_per_block, top_per_row = self.slicing.steps(sliced_rows)
        share = 1 / sliced_rows - 1 / block_rows  # of a further top, for each row
        further = {kind: count * share for kind, count in top_per_block.items()}
        return per_block | top_per_block, per_row | top_per_row | further

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        linked, trees = self.analysis.linked, self.slicing.trees
        top = self.slicing.numbering(min(block_rows, _SLICED_ROWS))
        exits = trees.exits(np.full(len(trees.size), TOP_EXITS))
        one_by_one = trees.node_tables(top, batch=np.arange(len(trees.size)))
        tables = {**linked.tables, **one_by_one, "exits": table(exits, U32)}
        tables["blind_steps"] = blind_steps(self.analysis.shapes, exits)
        line = f"tops of up to {TOP_EXITS - 1} nodes sliced; {self.slicing.describe(top)}"
        return walk_function(self._schedule(block_rows, top)), tables, line
