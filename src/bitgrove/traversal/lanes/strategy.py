"""Schedules the lanes kernel."""

from collections.abc import Iterator

import numpy as np

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.types import U8
from bitgrove.traversal.lanes.kernel import LanesSchedule, lanes_function
from bitgrove.traversal.lanes.tables import Tops
from bitgrove.traversal.lanes.tops import Crossing
from bitgrove.traversal.parameters import Tables
from bitgrove.traversal.shapes import MAX_SYMMETRIC_DEPTH
from bitgrove.traversal.strategy import Strategy

_MOST_PADDED_DEPTH = 8
_BLOCK_ROWS = 16


class Lanes(Strategy):
    name = "lanes"

    @cached_property
    def tops(self) -> Tops:
        most_bins = min(256, 2 * self.analysis.machine.table_limit(U8))
        candidates = (Tops(self.analysis, *way, most_bins) for way in self._ways(most_bins))
        return min(candidates, key=self._row_cycles)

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
            yield Crossing.LISTED, max(3, bits) if bits <= 7 else 5

    def _is_symmetric(self, height: int) -> bool:
        """And mostly of full height, since the others are padded to it."""
        shapes, linked = self.analysis.shapes, self.analysis.linked
        if (shapes.leaves != 1 << shapes.height).any() or 8 * shapes.leaves.mean() < 1 << height:
            return False
        nodes = np.flatnonzero(shapes.inner)
        limit, link = (linked.words[nodes] ^ linked.words[shapes.first_of_level(nodes)]).T
        return not (limit.any() or (link & (1 << linked.child_shift) - 1).any())

    def _row_cycles(self, tops: Tops) -> float:
        analysis, trees, format = self.analysis, self.analysis.forest.n_trees, tops.format
        permute = 0.5 + _table_size(tops) / 16
        if format.crossing is Crossing.PADDED:
            vector = 2 * format.tests + format.depth * permute
        else:
            vector = format.tests * (permute + 1.5 + format.has_sets)
        crossing = vector * tops.n_trees / tops.lanes + 7 * (tops.bins.count + tops.bins.n_fine)
        steps = max(0, analysis.steps - tops.steps) + 2.5 * trees
        walking = analysis.step_cycles(analysis.linked.words.nbytes) * steps * tops.walks
        adding = 3 * trees * analysis.forest.leaf_width
        return float(crossing + walking + adding + 8 * analysis.linked.n_keys)

    def block_sizes(self) -> list[int]:
        return [_BLOCK_ROWS]

    def cycles(self, block_rows: int) -> tuple[float, float]:
        return 0, self._row_cycles(self.tops)

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        analysis, linked, tops = self.analysis, self.analysis.linked, self.tops
        layout, format = analysis.layout(block_rows), tops.format
        schedule = LanesSchedule(
            layout, analysis.machine, linked.format, format, _table_size(tops), tops.walks
        )
        crossed = (
            f"tops with up to {1 << format.depth:,} exits, {format.crossing.value}, "
            f"in byte lanes on {tops.bins.count} columns"
        )
        parts = [crossed] * (format.depth > 0) + ["all trees walked together"] * tops.walks
        return lanes_function(schedule), {**linked.tables, **tops.tables()}, ", then ".join(parts)


def _table_size(tops: Tops) -> int:
    return max(16, 1 << (tops.bins.count - 1).bit_length())
