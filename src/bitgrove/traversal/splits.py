"""A forest's tests, restated for columns of one precision.

Numbers are compared with `x >= threshold`. A membership test is restated with the same means: a
category is an interval of numbers, so a set is a function of the *bin* that a value falls in.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.forest import ALMOST_ZERO, Forest, Split
from bitgrove.forest.segments import positions, starts_of
from bitgrove.lazy import cached_property
from bitgrove.loops.types import F32, Type
from bitgrove.traversal.sets import SetColumn, dense_then_sparse
from bitgrove.traversal.shapes import Indices, Mask, distinct

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class ByteRanks:
    """Each group's distinct values in order, dealt into columns whose bins fit in a byte."""

    group: Indices  # of each column
    value: NDArray[Any]  # these three are for each distinct value
    column: Indices
    rank: Indices  # within its column
    of_item: Indices  # which distinct value each given item has


def rank_in_bytes(group: Indices, value: NDArray[Any]) -> ByteRanks:
    """NaN is last in its group."""
    values, overall = np.unique(value, return_inverse=True)
    count = max(1, len(values))
    pairs, of_item = np.unique(group * count + overall, return_inverse=True)
    groups = pairs // count
    rank = (np.arange(len(pairs)) - np.searchsorted(groups, groups)) % 255
    return ByteRanks(
        groups[rank == 0], values[pairs % count], np.cumsum(rank == 0) - 1, rank, of_item
    )


class Splits:
    def __init__(self, forest: Forest, input_type: Type) -> None:
        self.forest = forest
        # Floats widen exactly, so narrow input can meet thresholds that are narrowed to suit.
        self.column_type = F32 if input_type == F32 else Type.of(forest.feature_type)
        self.features = forest.used_features
        self.is_set: Mask = (forest.split >= Split.MEMBER) & (forest.left >= 0)
        self.is_cut: Mask = (forest.split < Split.MEMBER) & (forest.left >= 0)

    def slot(self, features: NDArray[np.int32]) -> Indices:
        """Where features are among a block's columns."""
        slots = np.zeros(self.forest.n_features, np.int64)
        slots[self.features] = np.arange(len(self.features))
        return slots[features]

    def cut_columns(self, nodes: Indices) -> tuple[Indices, Floats, Indices]:
        """The distinct ways in which numeric nodes read a feature.

        Gives each one's slot and the magnitude up to which it is missing, and each node's way.
        """
        ways = 2 * self.slot(self.forest.feature[nodes]) + self.forest.split[nodes]
        used = np.bincount(ways) > 0
        kept = np.flatnonzero(used)
        zero_band = np.where(kept % 2, ALMOST_ZERO, -1).astype(self.column_type.dtype)
        return kept // 2, zero_band, (np.cumsum(used) - 1)[ways]

    def thresholds(self, nodes: Indices) -> Floats:
        return self.round_up(self.forest.threshold[nodes])

    def round_up(self, values: Floats) -> Floats:
        """A column's value is at least one of these exactly when it is at least the original."""
        with np.errstate(over="ignore"):
            near: Floats = values.astype(self.column_type.dtype)
            return np.nextafter(near, np.inf, out=near, where=near < values)

    @cached_property
    def set_columns(self) -> list[SetColumn]:
        """The dense ones come first."""
        nodes = np.flatnonzero(self.is_set)
        ways = self.slot(self.forest.feature[nodes]) * len(Split) + self.forest.split[nodes]
        order = np.argsort(ways, kind="stable")
        kept, firsts = np.unique(ways[order], return_index=True)
        groups = zip(kept.tolist(), np.split(nodes[order], firsts[1:]), strict=False)
        return dense_then_sparse(
            [
                self._set_column(way // len(Split), Split(way % len(Split)), own)
                for way, own in groups
            ]
        )

    def _set_column(self, slot: int, split: Split, nodes: Indices) -> SetColumn:
        forest = self.forest
        both = 2 * forest.threshold[nodes].astype(np.int64) + forest.missing_right[nodes]
        tests, node_set = np.unique(both, return_inverse=True)
        sets, missing_right = np.divmod(tests, 2)
        sizes = forest.set_start[sets + 1] - forest.set_start[sets]
        members = forest.members[positions(forest.set_start[sets], sizes)]
        categories, category = np.unique(members, return_inverse=True)
        low, high = map(self.round_up, _interval(categories, split))
        possible = (low < high) | np.isnan(high)  # a column can hold no value of the others
        edges = distinct(np.concatenate([low[possible], high[possible], [-np.inf]])).astype(
            low.dtype
        )
        edges = edges[~np.isnan(edges)]
        listed = possible[category]
        bins = np.searchsorted(edges, low, "right").astype(np.int32)[category[listed]]
        start = starts_of(listed)[starts_of(sizes)]
        bins = np.insert(bins, start[:-1][missing_right == 1], 0)
        return SetColumn(slot, edges, nodes, node_set, start + starts_of(missing_right), bins)


def _interval(category: NDArray[np.float64], split: Split) -> tuple[Floats, Floats]:
    """The least value that counts as each category, and the least above that which does not."""
    with np.errstate(over="ignore"):
        after = np.where(category == np.inf, np.nan, np.nextafter(category, np.inf))
        if split is Split.MEMBER:
            return category, after
        low, high = category, np.maximum(category + 1, after)
        if split is Split.TRUNCATED_MEMBER:
            towards_zero = np.minimum(np.nextafter(category - 1, np.inf), category)
            low, high = (
                np.where(category > 0, low, towards_zero),
                np.where(category < 0, after, high),
            )
    whole = category == np.floor(category)
    return np.where(whole, low, category), np.where(whole, high, category)
