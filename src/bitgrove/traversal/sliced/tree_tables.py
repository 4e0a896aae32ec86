"""The tables that `nodes.py` reads: each tree's form and its nodes."""

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.segments import positions, starts_of
from bitgrove.lazy import cached_property
from bitgrove.loops.types import I64, U16, U32
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shapes import MAX_SYMMETRIC_DEPTH, Indices, Mask
from bitgrove.traversal.sliced.bunches import Bunches
from bitgrove.traversal.sliced.nodes import LOOKAHEAD, span_unit
from bitgrove.traversal.sliced.predicate_tables import Tests, bit_length
from bitgrove.traversal.sliced.schedule import TILE_LEVELS, Form, Numbering, tiers_of
from bitgrove.traversal.strategy import ForestAnalysis

_MAX_COMPLETE_DEPTH = 12
# A node of a tree of any shape costs about this many of a complete one.
ANY_SHAPE_COST = 2
_SPARE_NODES = LOOKAHEAD + MAX_SYMMETRIC_DEPTH  # that are read past the last
_BUNCH_BYTES = 8 << 10  # of its leaves' bitmaps, which should stay in L1


def tests_of(analysis: ForestAnalysis, inner: Mask) -> Tests:
    """A hybrid's tops are often the whole trees, and then it shares these."""
    if (key := (Tests, np.packbits(inner).tobytes())) not in analysis.shared:
        analysis.shared[key] = Tests(analysis.splits, inner)
    tests: Tests = analysis.shared[key]
    return tests


class SlicedTrees:
    """The trees of a forest, cut off below the nodes that are `inner`."""

    def __init__(self, analysis: ForestAnalysis, inner: Mask, most_planes: int) -> None:
        self.shapes = shapes = analysis.shapes
        self.inner, self.machine = inner, analysis.machine
        self.tests = tests_of(analysis, inner)
        self.nodes = np.flatnonzero(inner)
        tree, trees = shapes.tree[self.nodes], len(shapes.roots)
        self.size = np.bincount(tree, minlength=trees)
        self.height = np.zeros(trees, np.int64)
        self.height[tree] = shapes.depth[self.nodes] + 1  # the last node is among the deepest

        levels = _MAX_COMPLETE_DEPTH + 1
        places = tree.astype(np.int64) * levels + shapes.depth[self.nodes].clip(0, levels - 1)
        self._width = np.bincount(places, minlength=trees * levels).reshape(trees, levels)

        symmetric = self._symmetric()
        depths = range(2, min(most_planes, _MAX_COMPLETE_DEPTH) + 1)
        self.complete_depth = max(depths, key=lambda d: self._saving(d)[~symmetric].clip(0).sum())
        complete = self._saving(self.complete_depth) > 0
        self.form = np.select(
            [symmetric, complete], [Form.SYMMETRIC, Form.COMPLETE], Form.ANY_SHAPE
        )
        by_form = [bit_length(self.size), np.full(trees, self.complete_depth), self.height]
        self.planes: Indices = np.choose(self.form, by_form)
        by_form = [self.size, self._padded_size(self.complete_depth), self.height]
        self.n_nodes: Indices = np.choose(self.form, by_form)

    def _symmetric(self) -> Mask:
        shapes, test = self.shapes, self.tests.of_node
        height = np.minimum(self.height, MAX_SYMMETRIC_DEPTH)
        symmetric: Mask = self.size == (1 << height) - 1
        symmetric &= height == self.height
        nodes = self.nodes[symmetric[shapes.tree[self.nodes]]]
        first_of_level = shapes.first_of_level(nodes)
        symmetric[shapes.tree[nodes[test[nodes] != test[first_of_level]]]] = False
        # A few small trees that happen to be symmetric are not worth code of their own.
        return symmetric & bool(self.size[symmetric].sum() > self.size.sum() / 4)

    def _tiles(self, depth: int) -> Indices:
        """Trees x tiers: how many tiles there are below the top one, if padded to `depth`."""
        return self._width[:, tiers_of(depth, self.machine)[0] : depth : TILE_LEVELS]

    def _padded_size(self, depth: int) -> Indices:
        below = self._tiles(depth).sum(axis=1) * (2**TILE_LEVELS - 1)
        return np.asarray(2 ** tiers_of(depth, self.machine)[0] - 1 + below)

    def _saving(self, depth: int) -> Indices:
        """What each tree gains, in nodes, from being padded to `depth`. Its leaves cost too."""
        cost = self._padded_size(depth) + 2**depth / 8
        return np.where(self.height <= depth, ANY_SHAPE_COST * self.size + 8 - cost, 0)

    def of_form(self, form: Form) -> Indices:
        return np.flatnonzero(self.form == form)

    def node_tables(self, numbering: Numbering, batch: Indices) -> Tables:
        """`batch` is the same for trees that are numbered together."""
        size, is_any_shape = numbering.bitmaps.nbytes, self.form == Form.ANY_SHAPE
        trees, room = np.flatnonzero(is_any_shape), _BUNCH_BYTES // size
        bunches = Bunches(self.shapes, *self._any_shape_nodes(), trees, batch, room)
        complete_nodes, tile_roots = self._complete_nodes()
        nodes = np.concatenate([bunches.nodes, complete_nodes, self._symmetric_nodes()])
        others = np.concatenate([self.of_form(Form.COMPLETE), self.of_form(Form.SYMMETRIC)])
        start = bunches.first_entry.copy()
        start[others] = len(bunches.nodes) + starts_of(self.n_nodes[others])[:-1]
        tests = self.tests.bitmaps(nodes, numbering.direct) * size
        tiles = self._tiles(self.complete_depth) * (self.form == Form.COMPLETE)[:, None]
        return {
            "tree_form": table(self.form, I64),
            # Of its entries in `beyond` for a tree of any shape, and of its nodes for any other.
            "tree_start": table(start, I64),
            "tree_size": table(np.where(is_any_shape, bunches.entries, self.n_nodes), I64),
            "tree_bunch": table(bunches.of_tree, I64),
            "bunch_start": table(bunches.start, I64),
            "node_tests": table(np.pad(tests, ((0, _SPARE_NODES), (0, 0))), U32),
            "node_spans": table(bunches.spans * span_unit(size), U16),
            "most_leaves": bunches.most_entries,
            "tier_start": table(starts_of(tiles.ravel()), I64),
            "tile_root": table(tile_roots * size, U32),
            **self.tests.tables(numbering.direct, numbering.bitmaps),
        }

    def _any_shape_nodes(self) -> tuple[Indices, Indices]:
        """With their spans."""
        shapes = self.shapes
        nodes = self.nodes[self.form[shapes.tree[self.nodes]] == Form.ANY_SHAPE]
        first, count = self._leaf_ranges
        middle = first[shapes.left(nodes) + 1]
        return nodes, np.column_stack([first[nodes], middle, first[nodes] + count[nodes]])

    def _complete_nodes(self) -> tuple[Indices, Indices]:
        """A tile at a time, and the root of each tile below the top. See `nodes.py`."""
        depth, trees = self.complete_depth, self.of_form(Form.COMPLETE)
        above, _ = self.shapes.padded(trees, depth, self.inner)
        top = tiers_of(depth, self.machine)[0]
        tiers = [np.arange(1 << level, 2 << level) for level in range(top, depth, TILE_LEVELS)]
        roots = np.concatenate([np.empty(0, int), *tiers])
        members = [
            (roots << level) + at for level in range(TILE_LEVELS) for at in range(1 << level)
        ]
        in_tiles = np.concatenate([np.arange(1, 1 << top), np.column_stack(members).ravel()])
        exists = self.inner[above[:, roots - 1]]
        kept = np.hstack([np.ones((len(trees), 2**top - 1), bool), exists.repeat(len(members), 1)])
        return above[:, in_tiles - 1][kept], roots[np.nonzero(exists)[1]]

    def _symmetric_nodes(self) -> Indices:
        """One of each level, the deepest first."""
        trees = self.of_form(Form.SYMMETRIC)
        height = self.height[trees]
        level = np.repeat(height, height) - 1 - positions(np.zeros_like(height), height)
        return np.asarray(np.repeat(self.shapes.roots[trees], height) + (1 << level) - 1)

    @cached_property
    def _leaf_ranges(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Counting leaves left to right: the first under each node, and how many there are."""
        levels = [(level, self.shapes.left(level)) for level in self.shapes.levels(self.inner)]
        first, count = np.zeros(len(self.inner), np.int32), np.ones(len(self.inner), np.int32)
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
