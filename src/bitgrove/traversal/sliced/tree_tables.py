"""The tables that `nodes.py` and `kernel.py` read: each tree's form, its nodes and its leaves."""

import numpy as np

from bitgrove.forest.segments import positions, starts_of
from bitgrove.lazy import cached_property
from bitgrove.loops.types import I64, U8, U16, U32
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shapes import Indices, Mask, Shapes
from bitgrove.traversal.sliced.nodes import span_unit
from bitgrove.traversal.sliced.predicate_tables import Tests, bit_length
from bitgrove.traversal.sliced.schedule import Form, SlicedSchedule
from bitgrove.traversal.splits import Splits

_MAX_COMPLETE_DEPTH = 8
_MAX_SYMMETRIC_DEPTH = 16
# A node of a tree of any shape costs about this many of a complete one.
ANY_SHAPE_COST = 2.0


class SlicedTrees:
    """The trees of a forest, cut off below the nodes that are `inner`."""

    def __init__(self, shapes: Shapes, splits: Splits, inner: Mask) -> None:
        self.shapes, self.inner = shapes, inner
        self.tests = Tests(splits, inner)
        self.nodes = np.flatnonzero(inner)
        tree, trees = shapes.tree[self.nodes], len(shapes.roots)
        self.size = np.bincount(tree, minlength=trees)
        self.height = np.zeros(trees, np.int64)
        self.height[tree] = shapes.depth[self.nodes] + 1  # the last node is among the deepest

        symmetric = self._symmetric()
        self.complete_depth = self._best_complete_depth(~symmetric)
        complete = self._saving(self.complete_depth) > 0
        self.form = np.select(
            [symmetric, complete], [Form.SYMMETRIC, Form.COMPLETE], Form.ANY_SHAPE
        )
        by_form = [bit_length(self.size), np.full(trees, self.complete_depth), self.height]
        self.planes: Indices = np.choose(self.form, by_form)
        by_form = [self.size, np.full(trees, 2**self.complete_depth - 1), self.height]
        self.node_start = starts_of(np.choose(self.form, by_form))

    def _symmetric(self) -> Mask:
        shapes, test = self.shapes, self.tests.of_node
        height = np.minimum(self.height, _MAX_SYMMETRIC_DEPTH)
        symmetric: Mask = self.size == (1 << height) - 1
        symmetric &= height == self.height
        nodes = self.nodes[symmetric[shapes.tree[self.nodes]]]
        first_of_level = shapes.roots[shapes.tree[nodes]] + (1 << shapes.depth[nodes]) - 1
        symmetric[shapes.tree[nodes[test[nodes] != test[first_of_level]]]] = False
        # A few small trees that happen to be symmetric are not worth code of their own.
        return symmetric & (self.size[symmetric].sum() > self.size.sum() / 4)

    def _saving(self, depth: int) -> Indices:
        """What each tree gains, in nodes, from being padded to `depth`."""
        return np.where(self.height <= depth, ANY_SHAPE_COST * self.size + 8 - 2**depth, 0)

    def _best_complete_depth(self, candidates: Mask) -> int:
        depths = range(2, _MAX_COMPLETE_DEPTH + 1)
        return max(depths, key=lambda depth: self._saving(depth)[candidates].clip(0).sum())

    def of_form(self, form: Form) -> Indices:
        return np.flatnonzero(self.form == form)

    def node_tables(self, schedule: SlicedSchedule) -> Tables:
        shapes, start, size = self.shapes, self.node_start, schedule.bitmaps.nbytes
        nodes, spans = np.zeros(start[-1], np.int64), np.zeros((start[-1], 3), np.int64)

        trees = self.of_form(Form.ANY_SHAPE)
        at = positions(start[trees], self.size[trees])
        nodes[at] = self.nodes[self.form[shapes.tree[self.nodes]] == Form.ANY_SHAPE]
        first, count = self._leaf_ranges
        middle = first[shapes.left(nodes[at]) + 1]
        spans[at] = np.column_stack([first[nodes[at]], middle, first[nodes[at]] + count[nodes[at]]])

        trees = self.of_form(Form.COMPLETE)
        above, _ = shapes.padded(trees, self.complete_depth, self.inner)
        nodes[start[trees, None] + np.arange(above.shape[1])] = above

        trees = self.of_form(Form.SYMMETRIC)
        height = self.height[trees]
        level = np.repeat(height, height) - 1 - positions(np.zeros_like(height), height)
        nodes[positions(start[trees], height)] = (
            np.repeat(shapes.roots[trees], height) + (1 << level) - 1
        )
        return {
            "tree_form": table(self.form, U8),
            "node_start": table(start, I64),
            "node_tests": table(self.tests.bitmaps(nodes, schedule.direct) * size, U32),
            "node_spans": table(spans * span_unit(size), U16),
            "most_leaves": 1 + int(self.size[self.form == Form.ANY_SHAPE].max(initial=0)),
            **self.tests.tables(schedule.direct, schedule.bitmaps),
        }

    @cached_property
    def _leaf_ranges(self) -> tuple[Indices, Indices]:
        """Counting leaves left to right: the first under each node, and how many there are."""
        levels = [(level, self.shapes.left(level)) for level in self.shapes.levels(self.inner)]
        first, count = np.zeros(len(self.inner), np.int64), np.ones(len(self.inner), np.int64)
        for level, left in reversed(levels):
            count[level] = count[left] + count[left + 1]
        for level, left in levels:
            first[left], first[left + 1] = first[level], first[level] + count[left]
        return first, count

    def exits(self, entries: Indices) -> Indices:
        """The node that each leaf number stands for, in `entries` places for each tree."""
        shapes, start = self.shapes, starts_of(entries)
        exits = np.repeat(shapes.forest.tree_start[1:] - 1, entries)  # any leaf, for unused numbers

        left = shapes.left(self.nodes)
        ends = np.concatenate([shapes.roots, left, left + 1])
        ends = ends[~self.inner[ends] & (self.form[shapes.tree[ends]] != Form.COMPLETE)]
        tree, number = shapes.tree[ends], self._leaf_ranges[0][ends]
        is_gray = self.form[tree] == Form.ANY_SHAPE
        exits[start[tree] + (number ^ (number >> 1) * is_gray)] = ends

        trees = self.of_form(Form.COMPLETE)
        _, below = shapes.padded(trees, self.complete_depth, self.inner)
        exits[start[trees, None] + np.arange(below.shape[1])] = below
        return exits

    def leaf_tables(self, schedule: SlicedSchedule) -> Tables:
        """A tree has a table for each output of its leaves, end to end."""
        forest, small = self.shapes.forest, schedule.register_leaves
        entries = np.maximum(1 << self.planes, small)
        values = forest.leaf_values[self.shapes.leaf_number[self.exits(entries)]]
        start, width = starts_of(entries) * forest.leaf_width, forest.leaf_width
        leaves = np.empty(values.size, values.dtype)
        for output in range(width):
            leaves[positions(start[:-1] + output * entries, entries)] = values[:, output]
        if small:
            at = positions(start[:-1][entries == small], entries[entries == small] * width)
            leaves[at] = schedule.bitmaps.lookup.arrange(leaves[at].reshape(-1, small)).ravel()
        return {
            "leaf_start": table(start, I64),
            "leaf_entries": table(entries, I64),
            "leaves": table(leaves, schedule.layout.score_type),
        }
