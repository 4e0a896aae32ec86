"""The tables that `predicates.py` reads, and where each node finds its bitmap."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.segments import owners, positions, starts_of
from bitgrove.loops.types import I64, U8, U32
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.sets import SetColumn, bitset
from bitgrove.traversal.shapes import Indices, Mask
from bitgrove.traversal.sliced import predicates
from bitgrove.traversal.sliced.binning import Binner
from bitgrove.traversal.sliced.schedule import Bitmaps
from bitgrove.traversal.splits import Floats, Splits, rank_in_bytes

_MOST_COMPARES = 10  # thresholds of a feature that is not binned


class _Sets(NamedTuple):
    """The sets of a column that some nodes use."""

    column: SetColumn
    used: Indices

    @property
    def levels(self) -> int:
        return max(predicates.MIN_SET_LEVELS, len(self.column.edges).bit_length())

    @property
    def n_bitmaps(self) -> int:
        return len(self.used) + -len(self.used) % 8 * self.column.is_dense

    def answers(self) -> NDArray[np.uint8]:
        """For each eight sets, a byte for each bin."""
        test, bins = self.column.pairs(self.used)
        bits = 8 * ((test >> 3 << self.levels) + bins) + test % 8
        return bitset(self.n_bitmaps // 8 << self.levels, bits)


class Tests:
    """The distinct tests of some nodes. Cuts come first, then compares, then sets."""

    def __init__(self, splits: Splits, chosen: Mask) -> None:
        self.splits = splits
        self.of_node = np.zeros(len(chosen), np.int32)
        numeric = np.flatnonzero(chosen & splits.is_cut)
        few = self._on_feature_with_few_tests(numeric)
        self._number_cuts(numeric[~few])
        self._number_compares(numeric[few])
        self._number_sets(chosen)

    def _on_feature_with_few_tests(self, nodes: Indices) -> Mask:
        _, zero_band, way = self.splits.cut_columns(nodes)
        thresholds = self.splits.thresholds(nodes)
        ranks = rank_in_bytes(way, thresholds)
        few = np.bincount(ranks.group[ranks.column]) <= _MOST_COMPARES
        few[way[np.isnan(thresholds)]] = False  # one comparison cannot send only NaN right
        return np.asarray((few & (zero_band < 0))[way])

    def _number_compares(self, nodes: Indices) -> None:
        """Those that send a missing value left come first."""
        forest, slots = self.splits.forest, len(self.splits.features)
        way = forest.missing_right[nodes] * slots + self.splits.slot(forest.feature[nodes])
        ranks = rank_in_bytes(way, self.splits.thresholds(nodes))
        self.of_node[nodes] = self.n_cuts + ranks.of_item
        right, slot = np.divmod(ranks.group[ranks.column], max(slots, 1))
        self.n_compares = len(slot)
        self._compares = {
            "n_compares": self.n_compares,
            "n_missing_left": self.n_compares - int(right.sum()),
            "compare_slot": table(slot, I64),
            "compare_threshold": table(ranks.value, self.splits.column_type),
        }

    def _number_cuts(self, nodes: Indices) -> None:
        slots, zero_band, way = self.splits.cut_columns(nodes)
        ranks = rank_in_bytes(way, self.splits.thresholds(nodes))
        self._thresholds, self._counts = ranks.value, np.bincount(ranks.column)
        self._slots, self._zero_band = slots[ranks.group], zero_band[ranks.group]
        self.cut_levels = bit_length(self._counts)

        both = 2 * ranks.of_item + self.splits.forest.missing_right[nodes]
        cuts, self.of_node[nodes] = np.unique(both, return_inverse=True)
        self._column, rank = ranks.column[cuts // 2], ranks.rank[cuts // 2]
        self._low = predicates.LOW + rank % 16 + 1
        self._high = np.where(cuts % 2, predicates.HIGH_OR_MISSING, predicates.HIGH) + rank // 16
        self.n_cuts, self.n_cut_columns = len(cuts), len(ranks.group)

    def _number_sets(self, chosen: Mask) -> None:
        """The sets of a dense column come in eights."""
        self._dense: list[_Sets] = []
        self._sparse: list[_Sets] = []
        self.n_sets = self.n_sparse_sets = 0
        self.sparse_cycles = 0.0  # for a row whose categories are all equally likely
        for column in self.splits.set_columns:
            if not (own := chosen[column.nodes]).any():
                continue
            used, number = np.unique(column.node_set[own], return_inverse=True)
            self.of_node[column.nodes[own]] = self.n_cuts + self.n_compares + self.n_sets + number
            sets = _Sets(column, used)
            (self._dense if column.is_dense else self._sparse).append(sets)
            self.n_sets += sets.n_bitmaps
            if not column.is_dense:
                self.n_sparse_sets += sets.n_bitmaps
                listed = int(np.diff(column.start)[used].sum()) / column.n_bins
                self.sparse_cycles += 2 * sets.levels + 3 * listed

    def n_bitmaps(self, direct: bool) -> int:
        """With one to spare, which padding names if there is no test at all."""
        return self._first_compare(direct) + self.n_compares + self.n_sets + 1

    def _first_compare(self, direct: bool) -> int:
        return self.n_cut_columns * predicates.NIBBLE_BITMAPS + 1 if direct else self.n_cuts

    def bitmaps(self, nodes: Indices, direct: bool) -> Indices:
        """What each node reads, along a last axis: its bitmap, or its low and high nibbles'."""
        if not direct:
            return self.of_node[nodes, None].astype(np.int64)
        first = self._column.astype(np.int64) * predicates.NIBBLE_BITMAPS
        # Any other test is both its low nibble and the high one above: `p & any | p` is `p`.
        own = np.arange(self._first_compare(direct), self.n_bitmaps(direct))
        low, high = np.append(first + self._low, own), np.append(first + self._high, own - 1)
        return np.column_stack([low, high])[self.of_node[nodes]]

    def tables(self, direct: bool, bitmaps: Bitmaps) -> Tables:
        type = self.splits.column_type
        sets, n_dense = [*self._dense, *self._sparse], len(self._dense)
        set_levels = [each.levels for each in sets]
        thresholds = np.concatenate([self._thresholds, *(each.column.edges for each in sets)])
        counts = [*self._counts, *(len(each.column.edges) for each in sets)]
        levels = np.array([*self.cut_levels, *set_levels], int)
        trees, start = _search_trees(thresholds, np.array(counts, int), levels)
        in_bytes = levels <= predicates.byte_set_levels(bitmaps.machine)
        in_bytes[: self.n_cut_columns] = True
        in_bytes[self.n_cut_columns + n_dense :] = False
        Binner(bitmaps.machine, type, bitmaps.rows).arrange(
            trees, start[:-1][in_bytes], levels[in_bytes]
        )
        answers = [each.answers() for each in self._dense]
        set_start = (
            self._first_compare(direct)
            + self.n_compares
            + starts_of([each.n_bitmaps for each in sets])
        )
        return {
            "n_bitmaps": self.n_bitmaps(direct),
            "first_compare": self._first_compare(direct),
            **self._compares,
            "search_trees": table(trees, type),
            "n_cut_columns": self.n_cut_columns,
            "cut_slot": table(self._slots, I64),
            "cut_zero_band": table(self._zero_band, type),
            "cut_levels": table(self.cut_levels, I64),
            "cut_search_tree": table(start[: self.n_cut_columns], I64),
            "cut_start": table(
                np.searchsorted(self._column, np.arange(self.n_cut_columns + 1)), I64
            ),
            "cuts": table(np.column_stack([self._low, self._high]) * bitmaps.nbytes, U32),
            "n_set_columns": n_dense,
            "set_slot": table([each.column.slot for each in sets], I64),
            "set_levels": table(set_levels, I64),
            "set_search_tree": table(start[self.n_cut_columns :], I64),
            "set_start": table(set_start, I64),
            "set_answers_start": table(starts_of([len(each) for each in answers]), I64),
            "set_answers": table(np.concatenate([np.zeros(0, np.uint8), *answers]), U8),
            **self._sparse_tables(),
        }

    def _sparse_tables(self) -> Tables:
        """For each bin of each sparse column, a list of the column's tests that send it right."""
        if not self._sparse:
            return {}
        tests, sizes = [], []
        for column, used in self._sparse:
            test, bins = column.pairs(used)
            tests.append(test[np.argsort(bins, kind="stable")])
            sizes.append(np.bincount(bins, minlength=column.n_bins))
        return {
            "n_sparse_columns": len(self._sparse),
            "sparse_first_bin": table(starts_of([len(each) for each in sizes]), I64),
            "sparse_list_start": table(starts_of(np.concatenate(sizes)), U32),
            "sparse_tests": table(np.concatenate(tests), U32),
        }


def bit_length(counts: Indices) -> Indices:
    return np.asarray(np.frexp(counts)[1], np.int64)


def _search_trees(thresholds: Floats, counts: Indices, levels: Indices) -> tuple[Floats, Indices]:
    """Sorted runs as complete search trees, padded with NaN, and where each tree starts."""
    start = starts_of(1 << levels)
    tree = owners(starts_of(counts))
    in_order = positions(np.ones_like(counts), counts)
    height = bit_length(in_order & -in_order)
    trees = np.full(start[-1], np.nan, thresholds.dtype)
    trees[start[tree] + ((in_order + (1 << levels[tree])) >> height)] = thresholds
    return trees, start
