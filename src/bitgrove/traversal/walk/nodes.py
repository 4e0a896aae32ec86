"""Linked nodes, and the integer keys that they test.

A row's values become *keys*: integers in the same order as the floats, with the highest integer
for a missing value. A node is two words:

    limit   a key goes right if it is greater; in a leaf, the leaf's number; for a membership
            test, where its bitset starts, or the number of its set if that is hashed
    link    distance to the left child | which key | whether a missing value goes left

Adding that last bit to a key wraps a missing one round to the lowest integer, so one comparison
serves both directions. Key 0 is always the lowest integer, and a leaf's link is 0: it tests key 0
and stays where it is.

The key of a membership test is a bin. Sets that are too sparse for bitsets share a hash table,
which holds `set << 32 | bin` for each bin that goes right.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.hash_table import fold, hash_table
from bitgrove.forest.segments import starts_of
from bitgrove.loops.types import F64, I32, I64, U32, Type
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.sets import SetColumn, bitset
from bitgrove.traversal.shapes import Shapes
from bitgrove.traversal.splits import Floats, Splits

# With more keys, their places in a batch of rows could overflow a word of 32 bits.
_MOST_NARROW_KEYS = 1 << 22


@dataclass(frozen=True)
class NodeFormat:
    word: Type
    has_sets: bool
    has_hashed_sets: bool
    has_linear_leaves: bool
    has_vector_leaves: bool

    @property
    def number(self) -> Type:
        """The float whose order a key keeps."""
        return Type("f", self.word.size)


class LinkedNodes:
    def __init__(self, shapes: Shapes, splits: Splits) -> None:
        forest = shapes.forest
        cuts = np.flatnonzero(splits.is_cut)
        slots, zero_band, way = splits.cut_columns(cuts)
        self.first_set_key = 1 + len(slots)
        self.n_keys = self.first_set_key + len(splits.set_columns)
        self.child_shift = 1 + (self.n_keys - 1).bit_length()

        distance = (
            shapes.roots[shapes.tree] + forest.left - np.arange(len(forest.left))
        ) * shapes.inner
        fits = int(distance.max(initial=0)).bit_length() + self.child_shift < 32
        fits &= self.n_keys <= _MOST_NARROW_KEYS
        word = Type("i", splits.column_type.size) if fits else I64
        hashed = [column for column in splits.set_columns if not column.is_dense]
        self.format = NodeFormat(
            word,
            bool(splits.set_columns),
            bool(hashed),
            forest.linear is not None,
            forest.leaf_width > 1,
        )

        self.words = table(np.broadcast_to(0, (len(distance), 2)), word).reshape(-1, 2)
        limit, link = self.words.T
        limit[:], link[:] = shapes.leaf_number, distance << self.child_shift
        del distance  # as large as the nodes
        missing_left = ~forest.missing_right[cuts]
        limit[cuts] = _limits(splits.thresholds(cuts), self.format) + missing_left
        link[cuts] |= (1 + way) << 1 | missing_left
        first_bit = first_set = 0
        for key, column in enumerate(splits.set_columns, self.first_set_key):
            link[column.nodes] |= key << 1
            if column.is_dense:
                limit[column.nodes] = first_bit + column.node_set * column.n_bins
                first_bit += column.n_sets * column.n_bins
            else:
                limit[column.nodes] = first_set + column.node_set
                first_set += column.n_sets

        self.key_slot = table([0, *slots, *(column.slot for column in splits.set_columns)], I64)
        self.key_zero_band = table([-1, *zero_band], splits.column_type)
        self.tables: Tables = {
            "nodes": self.words.reshape(-1),
            "n_keys": self.n_keys,
            "first_set_key": self.first_set_key,
            "child_shift": self.child_shift,
            "key_slot": self.key_slot,
            "key_zero_band": self.key_zero_band,
            "leaf_values": np.ascontiguousarray(forest.leaf_values),
            **_set_tables(splits),
            **_hash_tables(hashed, self.n_keys - len(hashed)),
            **_linear_tables(splits),
        }


def _limits(thresholds: Floats, format: NodeFormat) -> NDArray[Any]:
    """The greatest key that is below each threshold."""
    numbers = np.where(thresholds == 0, -0.0, thresholds).astype(format.number.dtype)
    never = np.isnan(numbers)
    numbers[never] = np.inf
    bits = numbers.view(format.word.dtype)
    return np.asarray(np.where(bits < 0, bits ^ format.word.highest, bits) - ~never)


def _set_tables(splits: Splits) -> Tables:
    columns = splits.set_columns
    bits, first_bit = [np.zeros(0, np.int64)], 0
    for column in (each for each in columns if each.is_dense):
        owner, bins = column.pairs()
        bits.append(first_bit + owner * column.n_bins + bins)
        first_bit += column.n_sets * column.n_bins
    words = bitset(4 * (first_bit // 32 + 1), np.concatenate(bits)).view("<u4")
    return {
        "set_bits": table(words, U32),
        "edge_start": table(starts_of([len(column.edges) for column in columns]), I64),
        "edges": table(np.concatenate([[], *(c.edges for c in columns)]), splits.column_type),
    }


def _hash_tables(columns: list[SetColumn], first_key: int) -> Tables:
    if not columns:
        return {}
    sizes = np.concatenate([np.diff(column.start) for column in columns])
    pairs = np.repeat(np.arange(len(sizes)) << 32, sizes)
    pairs |= np.concatenate([column.bins for column in columns])
    hashed = hash_table(fold(pairs))  # folding twice changes nothing, so a search needs no fold
    return {
        "first_hashed_key": first_key,
        "hashed_pairs": table(np.append(pairs, -1)[hashed.entries], I64),
        "hash_shift": int(hashed.shift),
        **{f"hash_multiplier_{k}": int(each) for k, each in enumerate(hashed.multipliers)},
    }


def _linear_tables(splits: Splits) -> Tables:
    if (linear := splits.forest.linear) is None:
        return {}
    return {
        "linear_constant": table(linear.constant, F64),
        "term_start": table(linear.term_start, I64),
        "term_slot": table(splits.slot(linear.feature), I32),
        "term_coefficient": table(linear.coefficient, F64),
    }
