"""Schedules the lanes kernel."""

from collections.abc import Iterator

import numpy as np

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.machine import CACHE_LINE
from bitgrove.loops.types import U8
from bitgrove.traversal.lanes.kernel import LanesSchedule, Outputs, lanes_function
from bitgrove.traversal.lanes.tables import Tops
from bitgrove.traversal.lanes.tops import Crossing
from bitgrove.traversal.parameters import Tables
from bitgrove.traversal.prices import Steps
from bitgrove.traversal.shapes import MAX_SYMMETRIC_DEPTH
from bitgrove.traversal.strategy import Strategy
from bitgrove.traversal.vectors import SEGMENT

_MOST_PADDED_DEPTH = 8
_FEWEST_TURNS = 4  # of an output within a vector of trees, for a register to pay
_BLOCK_ROWS, _MOST_BLOCK_ROWS = 16, 64


class Lanes(Strategy):
    name = "lanes"

    @cached_property
    def tops(self) -> Tops:
        most_bins = min(256, 2 * self.analysis.machine.table_limit(U8))
        candidates = (Tops(self.analysis, *way, most_bins) for way in self._ways(most_bins))
        return min(candidates, key=lambda tops: self.analysis.price(self._steps_of_one_row(tops)))

    @cached_property
    def outputs(self) -> Outputs:
        forest = self.analysis.forest
        if forest.n_groups == 1:
            return Outputs.ONE
        in_turn = np.array_equal(forest.tree_group, np.arange(forest.n_trees) % forest.n_groups)
        are_few = forest.n_groups * _FEWEST_TURNS <= self.analysis.machine.vector_bytes
        return Outputs.IN_TURN if in_turn and are_few and forest.leaf_width == 1 else Outputs.ANY

    def _ways(self, most_bins: int) -> Iterator[tuple[Crossing, int]]:
        shapes = self.analysis.shapes
        height = int(shapes.height.max(initial=0)) if most_bins else 0
        if 0 < height <= MAX_SYMMETRIC_DEPTH and self._is_symmetric(height):
            yield Crossing.SYMMETRIC, height
            return
        deepest = height if height <= _MOST_PADDED_DEPTH else _MOST_PADDED_DEPTH - 1
        for depth in sorted({0, min(5, height), deepest}):
            yield Crossing.PADDED, depth
        bits = int(shapes.leaves.max(initial=1) - 1).bit_length()
        if height and (bits < height or self.analysis.splits.set_columns):
            yield Crossing.LISTED, max(3, bits) if bits <= 8 else 5

    def _is_symmetric(self, height: int) -> bool:
        """And mostly of full height, since the others are padded to it."""
        shapes, linked = self.analysis.shapes, self.analysis.linked
        if (shapes.leaves != 1 << shapes.height).any() or 8 * shapes.leaves.mean() < 1 << height:
            return False
        nodes = np.flatnonzero(shapes.inner)
        limit, link = (linked.words[nodes] ^ linked.words[shapes.first_of_level(nodes)]).T
        return not (limit.any() or (link & (1 << linked.child_shift) - 1).any())

    def _steps_of_one_row(self, tops: Tops) -> Steps:
        per_block, per_row = self._steps(tops)
        return per_block | per_row

    def _steps(self, tops: Tops) -> tuple[Steps, Steps]:
        analysis, format, machine = self.analysis, tops.format, self.analysis.machine
        forest, vectors = analysis.forest, tops.n_trees / machine.vector_bytes
        reach = 2 * machine.vector_bytes if machine.narrowest_permute == 1 else SEGMENT
        permutes = format.depth if format.crossing is Crossing.PADDED else format.tests
        selects = format.tests * (format.fields + format.has_sets) * bool(format.depth)
        nodes = (max(0, analysis.path_nodes - tops.spared) + 2 * forest.n_trees) * tops.walks
        leaf_bytes = (forest.n_trees << format.depth) * forest.leaf_width * analysis.score_type.size
        per_block = {
            "lane table line": selects * tops.n_trees / CACHE_LINE,
            "lane sum": forest.n_trees * (forest.n_groups == 1),
        }
        return per_block, {
            "staged byte": analysis.row_bytes,
            "lane key": analysis.linked.n_keys if tops.walks else len(analysis.splits.set_columns),
            "lane bin": tops.bins.count + tops.bins.n_fine,
            "lane select": selects * vectors,
            "lane permute": permutes * vectors * max(1, _table_size(tops) / reach),
            "lane leaf": forest.n_trees * forest.leaf_width * (1 + (self.outputs is Outputs.ANY)),
            "lane descent": nodes * analysis.step_weight,
            "lane miss": nodes * analysis.misses(analysis.linked.words.nbytes)
            + forest.n_trees * analysis.misses(2 * leaf_bytes),
        }

    def block_sizes(self) -> list[int]:
        return [_BLOCK_ROWS]

    def nearest_block_size(self, rows: int) -> int:
        return min(rows, _MOST_BLOCK_ROWS)

    def steps(self, block_rows: int) -> tuple[Steps, Steps]:
        return self._steps(self.tops)

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        analysis, linked, tops = self.analysis, self.analysis.linked, self.tops
        layout, format = analysis.layout(block_rows), tops.format
        schedule = LanesSchedule(
            layout,
            analysis.machine,
            linked.format,
            format,
            _table_size(tops),
            tops.walks,
            tops.walks and analysis.gathers_cold_nodes,
            self.outputs,
        )
        crossed = (
            f"tops with up to {1 << format.depth:,} exits, {format.crossing.value}, "
            f"in byte lanes on {tops.bins.count} columns"
        )
        parts = [crossed] * (format.depth > 0) + ["all trees walked together"] * tops.walks
        return lanes_function(schedule), {**linked.tables, **tops.tables()}, ", then ".join(parts)


def _table_size(tops: Tops) -> int:
    return max(16, 1 << (tops.bins.count - 1).bit_length())
