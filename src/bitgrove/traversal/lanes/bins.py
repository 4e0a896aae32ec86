"""A row's keys as bytes. A key's bin is the number of its column's limits that it exceeds."""

import numpy as np

from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.types import I8, I64, U16, U32
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shapes import Indices
from bitgrove.traversal.splits import rank_in_bytes
from bitgrove.traversal.strategy import ForestAnalysis
from bitgrove.traversal.sums import Work

FAN = 16  # a bin is found in one or two comparisons with this many limits each
BIAS = 128  # bins and ranks are stored less this, as only signed bytes compare everywhere


def bin_keys(work: Work, keys: Array, bins: Array) -> None:
    b, tables, n_fine = work.b, work.tables, work.tables.scalar("n_fine_bins")
    limits = tables.array("bin_limits", keys.type)

    def exceeded(column: Expr, first: Expr) -> Expr:
        source = tables.array("bin_source", U32)[column]
        key = keys[source >> 1] + (source & 1).to(keys.type)
        mask = key > limits.load(first * FAN, keys.type.times(FAN))
        return mask.reinterpret(U16).to(I64).apply(Op.POPCOUNT)

    with b.loop(0, tables.scalar("n_bins"), name="column") as column:
        bins[column] = (exceeded(column, column) - BIAS).to(I8)
    with b.loop(0, n_fine, name="column") as column:
        coarse = bins[column].to(I64) + BIAS
        fine = exceeded(column, tables.scalar("n_bins") + column * FAN + coarse)
        bins[column] = (coarse * FAN + fine - BIAS).to(I8)


class Bins:
    """Of the columns that some numeric `nodes` test, the `most` that rows are likeliest to meet."""

    def __init__(self, analysis: ForestAnalysis, nodes: Indices, most: int) -> None:
        self._word = analysis.linked.format.word
        limit, link = analysis.linked.words[nodes].T
        source = link.astype(np.int64) & (1 << analysis.linked.child_shift) - 1
        self._ranks = ranks = rank_in_bytes(source, limit)
        column = ranks.column[ranks.of_item]
        visits = np.bincount(column, 0.5 ** analysis.shapes.depth[nodes], len(ranks.group))
        chosen = np.argsort(-visits, kind="stable")[:most]
        # Those that need a second comparison come first.
        is_fine = np.bincount(ranks.column)[chosen] > FAN
        self._columns = np.concatenate([chosen[is_fine], chosen[~is_fine]])
        self.count, self.n_fine = len(chosen), int(is_fine.sum())

        bin_of = np.full(len(visits), -1)
        bin_of[self._columns] = np.arange(self.count)
        kept = bin_of[column] >= 0
        self.nodes = nodes[kept]
        self._tests = np.column_stack([bin_of[column], ranks.rank[ranks.of_item] - BIAS])[kept]

    def tests(self, nodes: Indices) -> Indices:
        """A bin column and a rank along a last axis. A node that has no bin never goes right."""
        at = np.searchsorted(self.nodes, nodes)
        has_bin = np.append(self.nodes, -1)[at] == nodes
        return np.vstack([self._tests, [0, BIAS - 1]])[np.where(has_bin, at, -1)]

    def tables(self) -> Tables:
        """The limits of each column's first comparison, and then those of the second ones."""
        ranks = self._ranks
        limits = np.full((len(ranks.group), FAN * FAN), self._word.highest)
        limits[ranks.column, ranks.rank] = ranks.value
        fine, plain = np.split(limits[self._columns], [self.n_fine])
        parts = fine[:, FAN - 1 :: FAN], plain[:, :FAN], fine.reshape(-1, FAN)
        return {
            "n_bins": self.count,
            "n_fine_bins": self.n_fine,
            "bin_source": table(ranks.group[self._columns], U32),
            "bin_limits": table(np.vstack(parts), self._word),
        }
