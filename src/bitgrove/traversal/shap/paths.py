"""What each node of an explained forest knows about the path that leads to it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.evaluate import leaves, turns
from bitgrove.forest.explanation import Explanation
from bitgrove.lazy import cached_property
from bitgrove.traversal.shapes import Indices, Shapes

Floats = NDArray[np.float64]


def gauss(points: int) -> tuple[Floats, Floats]:
    """Points and weights on [0, 1] that are exact for paths of up to `2 * points` players."""
    t, weights = np.polynomial.legendre.leggauss(points)
    return (t + 1) / 2, weights / 2


class Repeats(NamedTuple):
    """For each inner node, about the earlier tests of its own player."""

    entry: Indices  # the child by which the path left the latest of them, or -1
    chance: Floats  # the product of the shares taken at all of them


class Background(NamedTuple):
    turns: NDArray[np.bool_]  # tests x background rows, of whether they go right
    test: Indices  # of each node


class Paths:
    def __init__(self, explanation: Explanation, test: NDArray[np.int32] | None = None) -> None:
        """Nodes that make the same test have the same number in `test`, if that is given."""
        self.explanation, self.shapes = explanation, (shapes := Shapes(explanation.narrow_forest))
        self._test = np.arange(len(shapes.inner)) if test is None else test
        self.levels = list(shapes.levels(shapes.inner))
        self.nodes = nodes = np.flatnonzero(shapes.inner)
        self.player = np.full(len(shapes.inner), -1)
        self.player[nodes] = explanation.players[shapes.forest.feature[nodes]]
        self.parent = np.full(len(shapes.inner), -1)
        self.parent[shapes.left(nodes)] = self.parent[shapes.left(nodes) + 1] = nodes

    @cached_property
    def share(self) -> Floats:
        """Each node's part of its parent's cover. An empty node is split evenly."""
        shapes, covers = self.shapes, self.shapes.forest.leaf_cover
        cover, share = np.zeros(len(shapes.inner)), np.ones(len(shapes.inner))
        if self.explanation.background is None and covers is not None:
            cover[~shapes.inner] = covers
        for level in reversed(self.levels):
            children = shapes.left(level)[:, None] + (0, 1)
            cover[level] = cover[children].sum(axis=1)
            whole = cover[level, None]
            share[children] = np.where(whole > 0, cover[children], 0.5) / (whole + (whole == 0))
        return share

    @cached_property
    def repeats(self) -> Repeats:
        entry, chance = np.full(len(self.parent), -1), np.ones(len(self.parent))
        nodes = child = self.nodes
        while len(nodes):
            above = self.parent[child]
            is_same = (above >= 0) & (self.player[above] == self.player[nodes])
            entry[nodes[is_same]] = child[is_same]
            goes_on = (above >= 0) & ~is_same
            nodes, child = nodes[goes_on], above[goes_on]
        for level in self.levels:
            repeated = level[entry[level] >= 0]
            chance[repeated] = chance[self.parent[entry[repeated]]] * self.share[entry[repeated]]
        return Repeats(entry, chance)

    @cached_property
    def most_players(self) -> Indices:
        """For each tree, on any one of its paths."""
        count, most = np.zeros(len(self.parent), np.int64), np.zeros_like(self.shapes.leaves)
        for depth, level in enumerate(self.levels):
            count[level] = (count[self.parent[level]] if depth else 0) + (
                self.repeats.entry[level] < 0
            )
        np.maximum.at(most, self.shapes.tree, count)
        return most

    @cached_property
    def background(self) -> Background:
        assert self.explanation.background is not None
        test, row, nodes = self._test, np.zeros(len(self._test), np.int64), self.nodes
        _, first, row[nodes] = np.unique(test[nodes], return_index=True, return_inverse=True)
        return Background(turns(self.shapes.forest, nodes[first], self.explanation.background), row)

    def bias(self) -> Floats:
        """Each output's mean when no player is known."""
        shapes, forest, background = self.shapes, self.shapes.forest, self.explanation.background
        if background is None:
            reach = self.share.copy()
            for level in self.levels[1:]:
                reach[shapes.left(level)[:, None] + (0, 1)] *= reach[level, None]
            chance = reach[~shapes.inner]
        else:
            reached = leaves(forest, background).ravel()
            chance = np.bincount(reached, minlength=len(forest.leaf_values)) / len(background)
        group = forest.tree_group[shapes.tree[~shapes.inner], None] + np.arange(forest.leaf_width)
        parts = chance[:, None] * forest.leaf_values
        sums = np.bincount(group.ravel(), parts.ravel(), forest.n_groups)
        return self.explanation.bias_for(sums.astype(np.float64))
