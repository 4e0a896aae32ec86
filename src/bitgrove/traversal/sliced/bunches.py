"""Lists the nodes of trees of any shape, a bunch of trees at a time. See `nodes.py`."""

import numpy as np

from bitgrove.forest.segments import positions, starts_of
from bitgrove.traversal.shapes import Indices, Shapes
from bitgrove.traversal.sliced.nodes import EVERYBODY, NOBODY


class Bunches:
    """Each holds trees of one batch, and about `room` leaves. Its nodes come in order of depth.

    A tree has whole eights of entries in `beyond`, and extra nodes empty those past its leaves.
    """

    def __init__(
        self,
        shapes: Shapes,
        nodes: Indices,
        spans: Indices,
        trees: Indices,
        batch: Indices,
        room: int,
    ) -> None:
        """`spans` count within each node's tree. `batch` is of each tree of the forest."""
        trees = trees[np.argsort(batch[trees], kind="stable")]
        leaves = 1 + np.bincount(shapes.tree[nodes], minlength=len(batch))
        self.entries = leaves + -leaves % 8

        before, batch = starts_of(self.entries[trees])[:-1], batch[trees]
        is_first = np.diff(batch, prepend=-1) != 0
        in_batch = before - before[is_first][np.cumsum(is_first) - 1]
        is_first |= np.diff(in_batch // room, prepend=0) != 0
        self.of_tree, self.first_entry = np.zeros((2, len(leaves)), np.int64)
        self.of_tree[trees] = np.cumsum(is_first) - 1
        # No tree uses the entry of its leaf 0, so the first may share it with a constant.
        self.first_entry[trees] = NOBODY + before - before[is_first][self.of_tree[trees]]
        self.most_entries = int((self.first_entry + self.entries)[trees].max(initial=0))

        tree = shapes.tree[nodes]
        ends = [spans == 0, spans == leaves[tree, None]]
        spans = np.select(ends, [EVERYBODY, NOBODY], spans + self.first_entry[tree, None])
        spare = (self.entries - leaves)[trees]
        extra = np.full((spare.sum(), 3), NOBODY)
        extra[:, 1] = positions((self.first_entry + leaves)[trees], spare)
        nodes = np.concatenate([nodes, shapes.roots[trees].repeat(spare)])

        bunch, depth = self.of_tree[shapes.tree[nodes]], shapes.depth[nodes]
        order = np.argsort(bunch << 32 | depth, kind="stable")
        self.nodes, self.spans = nodes[order], np.vstack([spans, extra])[order]
        self.start = starts_of(np.bincount(bunch))
