"""Schedules the sliced kernel for a forest."""

import numpy as np

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.types import U8
from bitgrove.traversal.parameters import Tables
from bitgrove.traversal.shapes import Indices, Mask
from bitgrove.traversal.sliced.kernel import sliced_function
from bitgrove.traversal.sliced.leaf_tables import leaf_tables
from bitgrove.traversal.sliced.lookup import Lookup
from bitgrove.traversal.sliced.schedule import (
    MAX_BLOCK_ROWS,
    MAX_LEAVES,
    Bitmaps,
    Form,
    LeafTables,
    Numbering,
    SlicedSchedule,
)
from bitgrove.traversal.sliced.tree_tables import ANY_SHAPE_COST, SlicedTrees
from bitgrove.traversal.strategy import ForestAnalysis, Strategy, rows_that_fit

_MOST_BITMAP_BYTES = 4 << 20
_BITMAP_REACH = 1 << 31  # of the 32-bit offsets by which nodes name their bitmaps
_LOOKUP_CYCLES = 0.7  # of a leaf in memory


class Slicing:
    """How best to slice the nodes of a forest that are `inner`."""

    def __init__(self, analysis: ForestAnalysis, inner: Mask, most_planes: int = 16) -> None:
        self.analysis, self.machine = analysis, analysis.machine
        self.trees = SlicedTrees(analysis.shapes, analysis.splits, inner, most_planes)
        self.tests = self.trees.tests

    def is_direct(self, rows: int) -> bool:
        """A test's own bitmap pays if it stays near, or if several nodes share its fetch."""
        each, shared = self.tests.n_bitmaps(False), self.tests.n_bitmaps(True)
        is_reused = len(self.trees.nodes) > 2 * each
        room = _MOST_BITMAP_BYTES if is_reused else self.machine.l2_bytes
        return each * rows // 8 > room and shared < each

    def bitmap_bytes_per_row(self, rows: int) -> float:
        return self.tests.n_bitmaps(self.is_direct(rows)) / 8

    def fits(self, rows: int) -> bool:
        return self.bitmap_bytes_per_row(rows) * rows <= _BITMAP_REACH

    def lookup(self, rows: int) -> Lookup:
        return Lookup.on(self.machine, self.analysis.score_type, rows)

    @cached_property
    def register_leaves(self) -> int:
        """The size of table that makes looking up all trees' leaves cheapest."""
        lookup, entries = self.lookup(MAX_BLOCK_ROWS), 1 << self.trees.planes
        limit = min(256, self.machine.table_limit(U8 if lookup.by_bytes else lookup.value))
        sizes = [0, *(n for n in (16, 32, 64, 128, 256) if n <= limit)]
        return min(sizes, key=lambda size: self._leaf_cycles(size, entries))

    def _leaf_cycles(self, size: int, entries: Indices) -> float:
        lookup = self.lookup(MAX_BLOCK_ROWS)
        shuffles = (
            size / 16 + lookup.value.size / 2 if lookup.by_bytes else size * lookup.value.size / 64
        )
        in_registers = (shuffles / 2 + 0.5) * lookup.value.size / lookup.lanes
        return float(np.where(entries <= size, in_registers, _LOOKUP_CYCLES).sum())

    def numbering(self, rows: int) -> Numbering:
        trees, forms = self.trees, tuple(f for f in Form if f in self.trees.form)
        return Numbering(
            Bitmaps(self.machine, rows, self.lookup(rows)),
            direct=self.is_direct(rows),
            has_dense_sets=self.tests.n_sets > self.tests.n_sparse_sets,
            has_sparse_sets=self.tests.n_sparse_sets > 0,
            forms=forms,
            complete_depth=trees.complete_depth if Form.COMPLETE in forms else 0,
            planes=max(3, int(trees.planes.max(initial=0))),
        )

    def cycles(self, rows: int) -> tuple[float, float]:
        """Up to the leaf numbers."""
        trees, tests, machine = self.trees, self.tests, self.machine
        is_direct, column_bytes = self.is_direct(rows), self.analysis.splits.column_type.size
        weights = np.where(trees.form == Form.ANY_SHAPE, ANY_SHAPE_COST, 1)
        nodes = float((np.diff(trees.node_start) * weights).sum())
        selects = nodes * (1 + is_direct / 2) + 1.5 * tests.n_bitmaps(is_direct)
        selects += 25 * len(weights) + 60 * tests.n_cut_columns
        words = max(1, rows / 8 / machine.vector_bytes)
        misses = self._beyond_l2(tests.n_bitmaps(is_direct) * rows / 8)
        per_block = selects * (0.8 + 0.9 * words + 1.5 * misses)

        searches = int((tests.cut_levels + 2).sum()) * column_bytes
        dense_sets = tests.n_sets - tests.n_sparse_sets
        testing = (3 * searches + 2 * dense_sets + 3 * tests.n_compares) / machine.vector_bytes
        staging = (
            self.analysis.row_bytes / 8 * (1 + self._beyond_l2(rows * self.analysis.row_bytes))
        )
        return per_block, testing + tests.sparse_cycles + staging

    def _beyond_l2(self, bytes: float) -> float:
        """The share of a buffer that is not in its half of that cache."""
        return max(0, 1 - self.machine.l2_bytes / 2 / max(bytes, 1))

    def leaf_cycles(self) -> float:
        return (
            self._leaf_cycles(self.register_leaves, 1 << self.trees.planes)
            * self.analysis.forest.leaf_width
        )

    def describe(self, numbering: Numbering) -> str:
        counts = {form: len(self.trees.of_form(form)) for form in numbering.forms}
        names = {
            Form.ANY_SHAPE: "of any shape",
            Form.COMPLETE: f"padded to depth {numbering.complete_depth}",
            Form.SYMMETRIC: "symmetric",
        }
        forms = ", ".join(f"{count:,} {names[form]}" for form, count in counts.items())
        tests = self.tests.n_cuts + self.tests.n_compares + self.tests.n_sets
        kept = "made by their nodes from nibble bitmaps" if numbering.direct else "a bitmap each"
        return f"trees: {forms}; {tests:,} tests, {kept}"


class Sliced(Strategy):
    name = "sliced"

    @cached_property
    def slicing(self) -> Slicing:
        return Slicing(self.analysis, self.analysis.shapes.inner)

    def obstacle(self) -> str | None:
        shapes = self.analysis.shapes
        if self.analysis.forest.linear:
            return "its leaves are linear"
        large = shapes.leaves > MAX_LEAVES
        may_be_symmetric = (shapes.leaves == 1 << shapes.height.clip(0, 30))[large].all()
        if large.any() and not (
            may_be_symmetric and (self.slicing.trees.form[large] == Form.SYMMETRIC).all()
        ):
            return f"a tree has more than {MAX_LEAVES:,} leaves"
        return None

    def block_sizes(self) -> list[int]:
        row_bytes = self.analysis.row_bytes + self.slicing.bitmap_bytes_per_row(512)
        most = rows_that_fit(row_bytes, 512)
        return sorted({min(most, 8 * self.analysis.machine.vector_bytes), most})

    def nearest_block_size(self, rows: int) -> int:
        return min(rows, MAX_BLOCK_ROWS)

    def fits(self, block_rows: int) -> bool:
        return self.slicing.fits(block_rows)

    def cycles(self, block_rows: int) -> tuple[float, float]:
        per_block, per_row = self.slicing.cycles(block_rows)
        return per_block, per_row + self.slicing.leaf_cycles()

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        slicing, trees = self.slicing, self.slicing.trees
        numbering, small = slicing.numbering(block_rows), slicing.register_leaves
        kinds = LeafTables(small, bool(((1 << trees.planes) > small).any()))
        schedule = SlicedSchedule(self.analysis.layout(block_rows), numbering, kinds)
        tables = {**trees.node_tables(numbering), **leaf_tables(trees, schedule)}
        leaves = f"up to {small} leaves looked up in registers" if small else "leaves in memory"
        return sliced_function(schedule), tables, f"{slicing.describe(numbering)}; {leaves}"
