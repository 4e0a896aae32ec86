"""Schedules the sliced kernel for a forest."""

import numpy as np

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.loops.machine import CACHE_LINE
from bitgrove.loops.types import U8
from bitgrove.options import MIN_BLOCK_ROWS
from bitgrove.traversal.parameters import Tables
from bitgrove.traversal.prices import Steps
from bitgrove.traversal.shapes import Mask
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
from bitgrove.traversal.sliced.tree_tables import SlicedTrees
from bitgrove.traversal.strategy import ForestAnalysis, Strategy, rows_that_fit
from bitgrove.traversal.vectors import SEGMENT

_MOST_BITMAP_BYTES = 4 << 20
_BITMAP_REACH = 1 << 31  # of the 32-bit offsets by which nodes name their bitmaps
_PREFETCHED_ROWS = 256  # smaller bitmaps share cache lines, and are near enough


class Slicing:
    """How best to slice the nodes of a forest that are `inner`."""

    def __init__(self, analysis: ForestAnalysis, inner: Mask, most_planes: int = 16) -> None:
        self.analysis, self.machine = analysis, analysis.machine
        self.trees = SlicedTrees(analysis, inner, most_planes)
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

    def lookup(self, rows: int, entries: int) -> Lookup:
        plain = Lookup.on(self.machine, self.analysis.score_type, rows)
        return plain.for_table(self.machine, entries)

    @cached_property
    def register_leaves(self) -> int:
        """The size of table that makes looking up all trees' leaves cheapest."""
        sizes = [n for n in (16, 32, 64, 128, 256) if self.permutes(n)]
        return min([0, *sizes], key=lambda size: self.analysis.price(self.leaf_steps(size)))

    def permutes(self, entries: int) -> int:
        """For each vector of values; 0 if the table is too large."""
        machine, lookup = self.machine, self.lookup(MAX_BLOCK_ROWS, entries)
        if machine.narrowest_permute:
            return max(1, entries * lookup.plane // (2 * machine.vector_bytes))
        fits = entries <= machine.table_limit(U8 if lookup.by_bytes else lookup.value)
        return fits * (entries // SEGMENT)

    def leaf_steps(self, size: int) -> Steps:
        """For each row, if tables of up to `size` leaves are looked up in registers."""
        lookup, width = self.lookup(MAX_BLOCK_ROWS, size), self.analysis.forest.leaf_width
        small = int(np.count_nonzero(1 << self.trees.planes <= size))
        zips = (lookup.value.size // lookup.plane).bit_length() - 1
        vectors = small * width * lookup.value.size / lookup.lanes
        return {
            "leaf shuffle": vectors * (1.5 * self.permutes(size) + zips) if size else 0,
            "leaf load": (len(self.trees.planes) - small) * width,
        }

    def numbering(self, rows: int) -> Numbering:
        trees, forms = self.trees, tuple(f for f in Form if f in self.trees.form)
        return Numbering(
            Bitmaps(self.machine, rows, self.lookup(rows, self.register_leaves)),
            direct=self.is_direct(rows),
            prefetches=rows >= _PREFETCHED_ROWS
            and self.bitmap_bytes_per_row(rows) * rows > self.machine.l2_bytes,
            has_dense_sets=self.tests.n_sets > self.tests.n_sparse_sets,
            has_sparse_sets=self.tests.n_sparse_sets > 0,
            forms=forms,
            complete_depth=trees.complete_depth if Form.COMPLETE in forms else 0,
            planes=max(3, int(trees.planes.max(initial=0))),
        )

    def steps(self, rows: int) -> tuple[Steps, Steps]:
        """Up to the leaf numbers: for each block, and for each row."""
        trees, tests, machine = self.trees, self.tests, self.machine
        is_direct, column_bytes = self.is_direct(rows), self.analysis.splits.column_type.size
        sizes, n_bitmaps = trees.n_nodes, tests.n_bitmaps(is_direct)
        nodes, any_shape = int(sizes.sum()), int(sizes[trees.form == Form.ANY_SHAPE].sum())
        words = max(1, rows / 8 / machine.vector_bytes)
        fetches = nodes * (1 + 2 * is_direct) + n_bitmaps
        # Planes that are masks become leaf numbers without being transposed.
        is_mask = Bitmaps(machine, rows, self.lookup(rows, 0)).is_mask
        per_block = {
            "sliced test": nodes + n_bitmaps,
            "masked tree" if is_mask else "sliced tree": len(sizes) * words,
            "sliced node": (nodes - any_shape) * words,
            "sliced node of any shape": any_shape * words,
            # LLVM moves a tile of bitmaps that are narrower than any vector into scalar registers.
            "scalar bitmap": int(sizes[trees.form == Form.COMPLETE].sum()) * (rows < 8 * SEGMENT),
            "nibble select": (nodes if is_direct else tests.n_cuts) * words,
            "nibble column": tests.n_cut_columns * words,
            "bitmap bytes": (fetches + 3 * any_shape) * rows / 512,
            "bitmap miss": fetches * max(1, rows / 512) * self._beyond_l2(n_bitmaps * rows / 8),
        }
        searches = int((tests.cut_levels + 2).sum()) * column_bytes
        dense_sets, row_bytes = tests.n_sets - tests.n_sparse_sets, self.analysis.row_bytes
        return per_block, {
            "bisection": searches / machine.vector_bytes,
            "compare": (dense_sets / 2 + tests.n_compares * column_bytes) / machine.vector_bytes,
            "sparse set": tests.sparse_cycles,
            "staged byte": row_bytes * (1 + self._beyond_l2(rows * row_bytes)),
        }

    def _beyond_l2(self, bytes: float) -> float:
        """The share of a buffer that is not in its half of that cache."""
        return max(0, 1 - self.machine.l2_bytes / 2 / max(bytes, 1))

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
        least = max(MIN_BLOCK_ROWS, self.analysis.machine.vector_bytes)
        return [rows for rows in (32, 64, 128, 256, 512) if min(least, most) <= rows <= most]

    def nearest_block_size(self, rows: int) -> int:
        return min(rows, MAX_BLOCK_ROWS)

    def fits(self, block_rows: int) -> bool:
        return self.slicing.fits(block_rows)

    def steps(self, block_rows: int) -> tuple[Steps, Steps]:
        per_block, per_row = self.slicing.steps(block_rows)
        forest, size = self.analysis.forest, self.analysis.score_type.size
        lines = np.minimum((size << self.slicing.trees.planes) / CACHE_LINE, block_rows)
        per_block["leaf line"] = float(lines.sum()) * forest.leaf_width
        return per_block, per_row | self.slicing.leaf_steps(self.slicing.register_leaves)

    def vector_rows(self, block_rows: int) -> int:
        return min(block_rows, self.analysis.machine.vector_bytes)

    def build(self, block_rows: int) -> tuple[ir.Function, Tables, str]:
        slicing, trees = self.slicing, self.slicing.trees
        numbering, small = slicing.numbering(block_rows), slicing.register_leaves
        kinds = LeafTables(small, bool(((1 << trees.planes) > small).any()))
        schedule = SlicedSchedule(self.analysis.layout(block_rows), numbering, kinds)
        tables, batch = leaf_tables(trees, schedule)
        tables = {**tables, **trees.node_tables(numbering, batch)}
        leaves = f"up to {small} leaves looked up in registers" if small else "leaves in memory"
        return sliced_function(schedule), tables, f"{slicing.describe(numbering)}; {leaves}"
