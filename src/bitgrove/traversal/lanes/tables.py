"""The tables that the lanes kernel reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.segments import starts_of
from bitgrove.loops.types import I8, I64, U32, Type
from bitgrove.traversal.lanes.kernel import BIAS, FAN
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shapes import Shapes, distinct
from bitgrove.traversal.splits import Splits, rank_in_bytes
from bitgrove.traversal.walk.nodes import LinkedNodes


class Tops:
    """The top `depth` levels of every tree, as far as their tests fit in `most_bins` columns."""

    def __init__(
        self, shapes: Shapes, splits: Splits, linked: LinkedNodes, depth: int, most_bins: int
    ) -> None:
        self.shapes, self.linked, self.depth = shapes, linked, depth
        trees = np.arange(len(shapes.roots))
        nodes = distinct(shapes.padded(trees, depth, splits.is_cut)[0])
        nodes = nodes[splits.is_cut[nodes]]
        limit, link = linked.words[nodes].T
        self._ranks = rank_in_bytes(link.astype(np.int64) & (1 << linked.child_shift) - 1, limit)
        column = self._ranks.column[self._ranks.of_item]

        # The columns that rows are likeliest to meet get the bins.
        visits = np.bincount(column, 0.5 ** shapes.depth[nodes], len(self._ranks.group))
        self._columns = np.argsort(-visits, kind="stable")[:most_bins]
        self.n_bins = len(self._columns)
        bin_of = np.full(len(visits), -1)
        bin_of[self._columns] = np.arange(self.n_bins)
        binned = np.zeros(len(shapes.inner), bool)
        binned[nodes] = bin_of[column] >= 0

        above, self.exits = shapes.padded(trees, depth, binned)
        tests = np.column_stack([bin_of[column], self._ranks.rank[self._ranks.of_item] - BIAS])
        self._tests = np.vstack([tests, [0, 0]])[
            np.where(binned[above], np.searchsorted(nodes, above), -1)
        ]
        self.steps = float(shapes.depth[self.exits].mean(axis=1).sum())  # that a row is spared
        self.walks = bool(shapes.inner[self.exits].any()) or linked.format.has_linear_leaves

    def tables(self, lanes: int) -> Tables:
        forest = self.shapes.forest
        tests = np.pad(self._tests, ((0, -len(self._tests) % lanes), (0, 1), (0, 0)))
        tables = {
            "tops": table(tests.reshape(-1, lanes, 2 << self.depth).swapaxes(1, 2), I8),
            "n_bins": self.n_bins,
            "bin_source": table(self._ranks.group[self._columns], U32),
            "bin_limits": table(self._limits(), self.linked.format.word),
            "exits": table(self.exits, U32),
        }
        if not self.walks:
            values = forest.leaf_values[self.shapes.leaf_number[self.exits]]
            tables["exit_values"] = table(values, Type.of(forest.score_type))
        group = (forest.tree_group[:, None] + np.arange(forest.leaf_width)).ravel()
        trees = np.argsort(group, kind="stable") // forest.leaf_width
        tables["addend_tree"] = table(np.append(trees, 0), U32)  # the end of the last list is read
        tables["addend_start"] = table(
            starts_of(np.bincount(group, minlength=forest.n_groups)), I64
        )
        return tables

    def _limits(self) -> NDArray[Any]:
        """For each bin column, the last limit of each run of `FAN`, and then all of them."""
        ranks = self._ranks
        limits = np.full((len(ranks.group), FAN * FAN), self.linked.format.word.highest)
        limits[ranks.column, ranks.rank] = ranks.value
        limits = limits[self._columns]
        return np.hstack([limits[:, FAN - 1 :: FAN], limits])
