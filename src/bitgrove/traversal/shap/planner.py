"""Chooses how a forest is explained: which trees have tiles, and how many rows go together."""

from dataclasses import dataclass

import numpy as np

from bitgrove.forest.explanation import Explanation
from bitgrove.lazy import cached_property
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import U16, Type
from bitgrove.options import MIN_BLOCK_ROWS
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shap.kernel import (
    ShapSchedule,
    shap_function,
    spread_tables,
    sums_in_a_group,
)
from bitgrove.traversal.shap.paths import Floats, Paths
from bitgrove.traversal.shap.soft import SoftSchedule
from bitgrove.traversal.shap.soft_tables import SoftTrees
from bitgrove.traversal.shap.tiles import ENTRIES, TILE_TESTS, Tiles
from bitgrove.traversal.sliced.bits import bit_numbers
from bitgrove.traversal.sliced.lookup import Lookup
from bitgrove.traversal.sliced.schedule import Bitmaps, Form, Numbering
from bitgrove.traversal.sliced.tree_tables import SlicedTrees
from bitgrove.traversal.strategy import BLOCK_BYTES, ForestAnalysis
from bitgrove.traversal.sums import common_tables
from bitgrove.traversal.traversal import Cost, Layout, Traversal
from bitgrove.traversal.walk.nodes import NodeFormat

_SOFT_ROWS, _TILED_ROWS = 128, 512  # sums stay in L1; a term's table is worth its fetch
_LEAST_LANES, _MOST_LANES = 8, 32  # so that a mask is one to four bytes
# Estimated cycles: of a soft node's point, and for each 32 bytes of its rows.
_POINT, _POINT_BYTES = 1.5, 1.5


class _Division:
    """The trees that have tiles, and the others."""

    def __init__(self, paths: Paths, sliced: SlicedTrees, has_tiles: bool) -> None:
        explanation, height = paths.explanation, paths.shapes.height
        is_symmetric = sliced.form == Form.SYMMETRIC
        tiled = (height > 0) & (height <= TILE_TESTS) & (has_tiles and not explanation.has_pairs)
        if explanation.background is None:  # and so the soft kernel runs only once
            tiled &= is_symmetric
        soft = (height > 0) & ~tiled
        self.tiles = Tiles(paths, tiled, is_symmetric) if tiled.any() else None
        self.soft = SoftTrees(paths, soft) if soft.any() else None

    @cached_property
    def tile_values(self) -> Floats:
        assert self.tiles
        return self.tiles.values()


@dataclass(frozen=True, eq=False)
class _Plan:
    planner: "ShapPlanner"
    trees: _Division
    block_rows: int
    lanes: int  # of the soft kernel

    @cached_property
    def cost(self) -> Cost:
        planner, soft, tiles = self.planner, self.trees.soft, self.trees.tiles
        per_row = planner.row_bytes / 4
        per_block = 0.0 if self.lanes == 1 else 4 * planner.sliced.tests.n_bitmaps(False)
        if soft:
            vectors = max(1, self.lanes * planner.type.size / 32)
            per_row += soft.work() * (_POINT + _POINT_BYTES * vectors) / self.lanes
        if tiles:
            per_block += 20 * tiles.n_tiles + 10 * tiles.n_terms
            per_row += tiles.n_terms * planner.type.size * 3 / planner.machine.vector_bytes
        return Cost(self.block_rows, per_block, per_row, self.lanes)

    @cached_property
    def traversal(self) -> Traversal:
        planner, soft, tiles = self.planner, self.trees.soft, self.trees.tiles
        analysis, tests = planner.analysis, planner.sliced.tests
        layout = Layout(self.block_rows, analysis.splits.column_type, planner.type)
        tables, schedule = dict(planner.tables), None
        way: Numbering | NodeFormat
        if self.lanes == 1:
            way, turns = analysis.linked.format, np.arange(len(tests.of_node))
            tables |= analysis.linked.tables
        else:
            way = self._numbering()
            turns = tests.of_node.astype(np.int64) * way.bitmaps.nbytes
            tables |= tests.tables(False, way.bitmaps)
            tables["row_bits"] = table(bit_numbers(way.bitmaps), U16)
            if tiles:
                tables |= tiles.tables(way.bitmaps, turns, self.trees.tile_values)
        if soft:
            schedule = SoftSchedule(soft.game, planner.type.times(self.lanes), soft.kernels)
            tables |= soft.tables(schedule, turns[soft.nodes])
        function = shap_function(ShapSchedule(layout, way, schedule, tiles is not None))
        return Traversal(layout, function, tables, str(self), self.cost)

    def _numbering(self) -> Numbering:
        machine, tests = self.planner.machine, self.planner.sliced.tests
        lookup = Lookup.on(machine, self.planner.type, self.block_rows).for_table(machine, ENTRIES)
        return Numbering(
            Bitmaps(machine, self.block_rows, lookup),
            direct=False,
            prefetches=False,
            has_dense_sets=tests.n_sets > tests.n_sparse_sets,
            has_sparse_sets=tests.n_sparse_sets > 0,
            forms=(),
            complete_depth=0,
            planes=TILE_TESTS,
        )

    def __str__(self) -> str:
        parts, soft, tiles = (
            [f"blocks of {self.block_rows} rows"],
            self.trees.soft,
            self.trees.tiles,
        )
        if soft:
            parts.append(f"{len(soft.trees):,} soft trees, on {self.lanes} rows at once")
        if tiles:
            parts.append(f"{tiles.n_tiles:,} tiles with {tiles.n_terms:,} terms")
        return f"contributions in {'; '.join(parts)}"


class ShapPlanner:
    def __init__(self, explanation: Explanation, input_type: Type, machine: Machine) -> None:
        self.explanation, self.machine, self.type = explanation, machine, Type.of(explanation.dtype)
        self.analysis = analysis = ForestAnalysis(explanation.narrow_forest, input_type, machine)
        self.sliced = SlicedTrees(analysis, analysis.shapes.inner, most_planes=TILE_TESTS)
        self.paths = Paths(explanation, self.sliced.tests.of_node)
        values = explanation.size + explanation.forest.n_groups * sums_in_a_group(explanation)
        self.row_bytes = analysis.row_bytes + values * self.type.size
        self.plans = [_Plan(self, _Division(self.paths, self.sliced, has_tiles=False), 1, 1)]
        if not machine.thread_blocks and machine.attaches:
            self.plans += self._block_plans()

    def _block_plans(self) -> list[_Plan]:
        machine, trees = self.machine, _Division(self.paths, self.sliced, has_tiles=True)
        row_bytes = self.row_bytes + self.sliced.tests.n_bitmaps(False) / 8
        least = max(MIN_BLOCK_ROWS, machine.vector_bytes)
        sizes = [
            rows
            for rows in (least, _TILED_ROWS if trees.tiles else _SOFT_ROWS)
            if rows * row_bytes <= BLOCK_BYTES
        ]
        lanes = [_LEAST_LANES]
        if trees.soft:  # whose points may take two fifths of the registers
            room = 0.4 * machine.vector_registers * machine.vector_bytes / max(trees.soft.kernels)
            lanes += [n for n in (16, _MOST_LANES) if n * self.type.size <= room]
        return [_Plan(self, trees, rows, n) for rows in sizes for n in lanes]

    @cached_property
    def tables(self) -> Tables:
        """The scores start from the bias, which is each output's last value."""
        explanation, analysis = self.explanation, self.analysis
        start = np.zeros(explanation.shape).reshape(explanation.shape[0], -1)
        start[:, -1] = self.paths.bias()
        return {
            **common_tables(analysis.forest, analysis.splits),
            **spread_tables(explanation),
            "n_groups": explanation.size,
            "base": table(start, self.type),
            "is_adjusted": False,
            "bias": table([], self.type),
        }

    def plan(self, rows: int) -> _Plan:
        return min(self.plans, key=lambda plan: plan.cost.cycles(max(rows, 1)))

    def explain(self, rows: int, most_threads: int) -> str:
        return str(self.plan(rows))
