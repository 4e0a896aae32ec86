"""The tables that the lanes kernel reads."""

import numpy as np

from bitgrove.forest.segments import starts_of
from bitgrove.loops.types import I8, I64, U32
from bitgrove.traversal.lanes.bins import Bins
from bitgrove.traversal.lanes.tops import Crossing, TopFormat
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.sets import bitset
from bitgrove.traversal.shapes import Indices
from bitgrove.traversal.strategy import ForestAnalysis
from bitgrove.traversal.walk.descent import blind_steps

_MOST_FLAG_BYTES = 8 << 20


class Tops:
    """The top of every tree, as far as its tests fit in `most_bins` columns and in the flags."""

    def __init__(
        self, analysis: ForestAnalysis, crossing: Crossing, depth: int, most_bins: int
    ) -> None:
        self.analysis, self.lanes = analysis, analysis.machine.vector_bytes
        shapes, splits = analysis.shapes, analysis.splits
        # Each listed test waits for the one before, so two vectors take turns if they fit.
        if crossing is Crossing.LISTED and analysis.machine.vector_registers > 16:
            self.lanes *= 1 + (len(shapes.roots) > self.lanes)
        self.n_trees = len(shapes.roots) + -len(shapes.roots) % self.lanes
        self._flag_bytes = self.n_trees * TopFormat(crossing, depth, True, self.lanes).flag_bytes
        self._set_columns = [] if crossing is Crossing.PADDED else self._sets_that_fit()
        self.format = TopFormat(crossing, depth, bool(self._set_columns), self.lanes)

        wanted = shapes.top(2**depth - 1) if crossing is Crossing.LISTED else shapes.depth < depth
        self.bins = Bins(analysis, np.flatnonzero(wanted & splits.is_cut), most_bins)
        self._testable = np.zeros(len(wanted), bool)
        self._testable[self.bins.nodes] = True
        for column in self._set_columns:
            self._testable[splits.set_columns[column].nodes] = True
        self._testable &= wanted
        self._levels = list(shapes.levels(self._testable))

        # How many steps a row is spared, if each test halves the rows.
        self.spared = sum(len(level) / 2**depth for depth, level in enumerate(self._levels))
        is_whole = sum(map(len, self._levels)) == np.count_nonzero(shapes.inner)
        self.walks = not (depth and is_whole) or analysis.linked.format.has_linear_leaves

    def _sets_that_fit(self) -> list[int]:
        rows = np.cumsum([column.n_bins for column in self.analysis.splits.set_columns])
        return np.flatnonzero(rows * self._flag_bytes <= _MOST_FLAG_BYTES).tolist()

    def tables(self) -> Tables:
        analysis, format = self.analysis, self.format
        nodes, marks, exits = (
            self._listed() if format.crossing is Crossing.LISTED else self._by_level()
        )
        # Spare trees and tests are filled with the last node, which is a leaf.
        spare = (0, self.n_trees - len(nodes)), (0, format.tests - nodes.shape[1])
        nodes = np.pad(nodes, spare, constant_values=len(self._testable) - 1)
        tests = np.dstack([self.bins.tests(nodes), np.pad(marks, spare)])[..., : format.fields]
        tables = {
            "tops": table(self._in_lanes(tests), I8),
            "exits": table(exits, U32),
            **self.bins.tables(),
            **self._flags(nodes),
            "blind_steps": blind_steps(analysis.shapes, exits),
        }
        if not self.walks:
            values = analysis.forest.leaf_values[analysis.shapes.leaf_number[exits]]
            tables["exit_values"] = table(values, analysis.score_type)
        return tables

    def _in_lanes(self, by_tree: Indices) -> Indices:
        each = int(np.prod(by_tree.shape[1:]))
        return by_tree.reshape(len(by_tree) // self.lanes, self.lanes, each).swapaxes(1, 2)

    def _by_level(self) -> tuple[Indices, Indices, Indices]:
        """Each tree's nodes in the order of its tests, their marks, and the nodes at its exits."""
        shapes, depth = self.analysis.shapes, self.format.depth
        nodes, exits = shapes.padded(np.arange(len(shapes.roots)), depth, self._testable)
        if self.format.crossing is Crossing.SYMMETRIC:
            nodes = nodes[:, 2 ** np.arange(depth) - 1]
        return nodes, np.zeros_like(nodes), exits

    def _listed(self) -> tuple[Indices, Indices, Indices]:
        shapes = self.analysis.shapes
        nodes = np.full((len(shapes.roots), self.format.tests), len(self._testable) - 1)
        marks, exits = np.zeros_like(nodes), nodes.copy()  # an unused mark may lead to any leaf
        exits[:, 0] = shapes.roots
        used, mark = np.zeros(len(nodes), np.int64), np.zeros(len(self._testable), np.int16)
        for level in self._levels:
            tree, left = shapes.tree[level], shapes.left(level)
            test = used[tree] + np.arange(len(level)) - np.searchsorted(tree, tree)
            used += np.bincount(tree, minlength=len(used))
            nodes[tree, test], marks[tree, test] = level, mark[level]
            mark[left], mark[left + 1] = mark[level], test + 1
            exits[tree, mark[left]], exits[tree, mark[left + 1]] = left, left + 1
        return nodes, marks, exits

    def _flags(self, nodes: Indices) -> Tables:
        """For each category of each column, a bit for every test that sends it right."""
        rows, format = [np.zeros((0, self._flag_bytes), np.uint8)], self.format
        places = np.arange(self._flag_bytes)
        byte_of = np.argsort(
            self._in_lanes(places.reshape(self.n_trees, format.flag_bytes)).ravel()
        )
        for column in (self.analysis.splits.set_columns[k] for k in self._set_columns):
            tree, test = np.nonzero(np.isin(nodes, column.nodes))
            sets = column.node_set[np.searchsorted(column.nodes, nodes[tree, test])]
            bits = 8 * byte_of[tree * format.flag_bytes + test // 8] + test % 8
            owner, bins = column.pairs(sets)
            bits = bins.astype(np.int64) * (8 * self._flag_bytes) + bits[owner]
            rows.append(bitset(column.n_bins * self._flag_bytes, bits).reshape(column.n_bins, -1))
        first_key = self.analysis.linked.first_set_key
        return {
            "n_flag_bytes": self._flag_bytes,
            "n_flag_columns": len(self._set_columns),
            "flag_key": table([first_key + column for column in self._set_columns], I64),
            "flag_row": table(starts_of([len(each) for each in rows[1:]]), I64),
            "flags": table(np.vstack(rows).view(np.int8), I8),
        }
