"""A row's keys as bytes. A key's bin is the number of its column's limits that it exceeds."""

from functools import reduce
from operator import add

import numpy as np

from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.ops import Op
from bitgrove.loops.types import I8, I64, U16, U32
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.shapes import Indices
from bitgrove.traversal.splits import rank_in_bytes
from bitgrove.traversal.strategy import ForestAnalysis
from bitgrove.traversal.walk.steps import Walker

FAN = 16  # a bin is found in one or two comparisons with this many limits each
BIAS = 128  # bins and ranks are stored less this, as only signed bytes compare everywhere


def bin_row(walker: Walker, row: Expr, bins: Array) -> None:
    """First `FAN` columns at a time meet their limits, and then each with many meets `FAN` more."""
    work, b, tables, word = walker.work, walker.b, walker.tables, walker.word
    n_bins, limits = tables.scalar("n_bins"), tables.array("bin_limits", word)
    values, keys = b.scratch("values", work.columns.type, n_bins), b.scratch("keys", word, n_bins)

    def vector(array: Array, at: Expr) -> Expr:
        return array.load(at, array.type.times(FAN))

    with b.loop(0, n_bins, name="column", unroll=4) as column:
        values[column] = work.column(tables.array("bin_slot", U32)[column])[row]
    with b.loop(0, n_bins, FAN, name="first") as first:
        zero_band = vector(tables.array("bin_zero_band", values.type), first)
        key = walker.key_of(vector(values, first), zero_band)
        keys[first] = key = key + vector(tables.array("bin_missing_left", word), first)
        exceeded = ((key > vector(limits, (first + k) * FAN)).to(word) for k in range(FAN))
        bins[first] = (reduce(add, exceeded) - BIAS).to(I8)
    with b.loop(0, tables.scalar("n_fine_bins"), name="column") as column:
        coarse = bins[column].to(I64) + BIAS
        is_above = keys[column] > vector(limits, (n_bins + column * FAN + coarse) * FAN)
        fine = is_above.reinterpret(U16).to(I64).apply(Op.POPCOUNT)
        bins[column] = (coarse * FAN + fine - BIAS).to(I8)


class Bins:
    """Of the columns that some numeric `nodes` test, the `most` that rows are likeliest to meet."""

    def __init__(self, analysis: ForestAnalysis, nodes: Indices, most: int) -> None:
        self._linked, self._column_type = analysis.linked, analysis.splits.column_type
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
        """The limits of the first comparisons, a column in each lane, and then of the second."""
        ranks, linked, word = self._ranks, self._linked, self._linked.format.word
        limits = np.full((len(ranks.group), FAN * FAN), word.highest)
        limits[ranks.column, ranks.rank] = ranks.value
        columns = np.resize(self._columns, self.count + -self.count % FAN)
        fine, plain = np.split(limits[columns], [self.n_fine])
        first = np.vstack([fine[:, FAN - 1 :: FAN], plain[:, :FAN]]).reshape(-1, FAN, FAN)
        key, missing_left = np.divmod(ranks.group[columns], 2)
        return {
            "n_bins": len(columns),
            "n_fine_bins": self.n_fine,
            "bin_slot": table(linked.key_slot[key], U32),
            "bin_zero_band": table(linked.key_zero_band[key], self._column_type),
            "bin_missing_left": table(missing_left, word),
            "bin_limits": table(np.append(first.swapaxes(1, 2), fine), word),
        }
