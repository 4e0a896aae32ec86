"""The shapes of a forest's trees, worked out a level at a time for all trees together."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.forest import Forest
from bitgrove.forest.segments import owners
from bitgrove.lazy import cached_property

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

MAX_SYMMETRIC_DEPTH = 16  # so that two bytes number the leaves


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Sorted. Plain `np.unique` would import `numpy.ma`, which a cached start cannot afford."""
    return np.unique(values, return_counts=True)[0]


class Shapes:
    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.roots = forest.tree_start[:-1]
        self.tree = owners(forest.tree_start)  # of each node
        self.inner: Mask = forest.left >= 0
        self.leaves: Indices = (np.diff(forest.tree_start) + 1) // 2  # in each tree

    def left(self, nodes: Indices) -> Indices:
        """The left children of inner nodes, numbered through the forest."""
        return np.asarray(self.roots[self.tree[nodes]] + self.forest.left[nodes])

    def first_of_level(self, nodes: Indices) -> Indices:
        """The first node at the depth of each of these, in trees that are full down to there."""
        return np.asarray(self.roots[self.tree[nodes]] + (1 << self.depth[nodes]) - 1)

    def levels(self, inner: Mask) -> Iterator[Indices]:
        """The nodes of each level that are `inner`, as are all their ancestors."""
        level = self.roots
        while len(level := level[inner[level]]):
            yield level
            level = (self.left(level)[:, None] + (0, 1)).ravel()

    @cached_property
    def depth(self) -> NDArray[np.int32]:
        """Of each node."""
        depth = np.zeros(len(self.inner), np.int32)
        for above, level in enumerate(self.levels(self.inner), 1):
            left = self.left(level)
            depth[left] = depth[left + 1] = above
        return depth

    @cached_property
    def height(self) -> NDArray[np.int32]:
        """Of each tree. Its last node is one of its deepest."""
        return self.depth[self.forest.tree_start[1:] - 1]

    @cached_property
    def leaf_number(self) -> NDArray[np.int32]:
        """For each leaf node, its row of the forest's leaf values."""
        return np.cumsum(~self.inner, dtype=np.int32) - 1

    def top(self, size: int) -> Mask:
        """The first `size` inner nodes of each tree, breadth first."""
        before = np.cumsum(self.inner, dtype=np.int32) - self.inner
        return np.asarray(self.inner & (before - before[self.roots][self.tree] < size))

    def padded(self, trees: Indices, depth: int, inner: Mask) -> tuple[Indices, Indices]:
        """Trees as complete arrays, in which the children of `i` are `2i + 1` and `2i + 2`.

        Gives the nodes above `depth`, and those at it. A node that is not `inner` stands for both
        of its own children, so its test does not matter.
        """
        levels = [self.roots[trees, None]]
        for _ in range(depth):
            nodes = levels[-1][:, :, None]
            below = np.where(inner[nodes], self.left(nodes) + np.arange(2), nodes)
            levels.append(below.reshape(len(trees), 2 * nodes.shape[1]))
        return np.hstack(levels)[:, : 2**depth - 1], levels[-1]
