"""Schedules the lanes kernel."""

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.types import U8
from bitgrove.traversal.lanes.kernel import LanesSchedule, lanes_function
from bitgrove.traversal.lanes.tables import Tops
from bitgrove.traversal.parameters import Tables
from bitgrove.traversal.strategy import Strategy
from bitgrove.traversal.walk.strategy import STEP_CYCLES

_MAX_DEPTH = 7
_BLOCK_ROWS = 16


class Lanes(Strategy):
    name = "lanes"

    @cached_property
    def tops(self) -> Tops:
        subject = self.subject
        most_bins = subject.machine.table_limit(U8)
        deepest = min(_MAX_DEPTH, int(subject.shapes.height.max(initial=0))) if most_bins else 0
        depths = {0, min(4, deepest), min(6, deepest), deepest}
        candidates = [
            Tops(subject.shapes, subject.splits, subject.linked, d, most_bins) for d in depths
        ]
        return min(candidates, key=self._row_cycles)

    def _row_cycles(self, tops: Tops) -> float:
        subject, trees = self.subject, self.subject.forest.n_trees
        vectors = -(-trees // subject.machine.vector_bytes)
        crossing = vectors * (2 * 2**tops.depth + tops.depth * tops.n_bins / 16) + 14 * tops.n_bins
        walking = STEP_CYCLES * (max(0, subject.steps - tops.steps) + 2 * trees) * tops.walks
        adding = 3 * trees * subject.forest.leaf_width
        return crossing + walking + adding + 8 * subject.linked.n_keys

    def block_sizes(self) -> list[int]:
        return [_BLOCK_ROWS]

    def cycles(self, block_rows: int) -> tuple[float, float]:
        return 0, self._row_cycles(self.tops)

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        linked, tops, lanes = self.subject.linked, self.tops, self.subject.machine.vector_bytes
        bins = max(16, 1 << (tops.n_bins - 1).bit_length())
        layout = self.subject.layout(block_rows)
        schedule = LanesSchedule(layout, linked.format, lanes, tops.depth, bins, tops.walks)
        parts = [f"{tops.depth} levels in byte lanes, on {tops.n_bins} columns"] * (tops.depth > 0)
        parts += ["all trees walked together"] * tops.walks
        return (
            lanes_function(schedule),
            {**linked.tables, **tops.tables(lanes)},
            ", then ".join(parts),
        )
