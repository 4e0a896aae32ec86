"""Traces a model's steps as ordinary nodes: elementwise maps, and gathers from constant tables."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.dataflow.axes import Axes, counting
from bitgrove.dataflow.graph import BOOL, INDEX, Gather, Node, Table, constant, mapped
from bitgrove.dataflow.registry import FUNCTIONS, Primitive
from bitgrove.forest.hash_table import hash_table

Operand = Node | np.generic

_COMPARISONS = (np.equal, np.not_equal, np.greater, np.greater_equal, np.less, np.less_equal)
_DOUBLE = np.dtype(np.float64)
_NAN_BITS = np.float64(math.nan).view(np.int64)
# Whole keys index a table directly while it has no more entries than this, and four for each key.
_SPARE_ENTRIES = 1024


class GraphOperations:
    """The operations of `preprocessing/operations.py`, on nodes that have `axes`."""

    def __init__(self, axes: Axes = ()) -> None:
        self.axes = axes
        self.requirements: list[tuple[Node, str]] = []

    def apply(self, function: Callable[..., Any], *operands: Operand) -> Node:
        dtype = BOOL if function in _COMPARISONS else operands[0].dtype
        dtype = INDEX if function.__name__ == "bits" else dtype
        return self.map(FUNCTIONS[function.__name__], dtype, *operands)

    def where(self, condition: Operand, x: Operand, y: Operand) -> Node:
        return self.map(FUNCTIONS["where"], x.dtype, condition, x, y)

    def cast(self, x: Operand, dtype: DTypeLike) -> Node:
        if isinstance(x, Node) and x.dtype == dtype:
            return x
        return self.map(FUNCTIONS["cast"], np.dtype(dtype), x)

    def map(self, function: Primitive, dtype: np.dtype[Any], *operands: Operand) -> Node:
        nodes = [x if isinstance(x, Node) else constant(x, x.dtype) for x in operands]
        return mapped(function, dtype, self.axes, nodes)

    def take(self, table: NDArray[Any], position: Node) -> Node:
        return self._gather(table, self.cast(position, np.int32))

    def search(self, table: NDArray[Any], x: Node, side: str) -> Node:
        """Bisects with no branch. Each level has its own table, so the first ones stay in cache."""
        position: Operand = np.int32(0)
        if not len(table):
            return self.cast(position, np.int32)
        depth, precedes = len(table).bit_length(), np.less if side == "left" else np.less_equal
        padded = np.pad(table, (0, 2**depth - 1 - len(table)), "edge")
        for level in reversed(range(depth)):
            pivots = padded[2**level - 1 :: 2 ** (level + 1)].copy()
            pivot = self._gather(pivots, position) if isinstance(position, Node) else pivots[0]
            turn = self.cast(self.apply(precedes, pivot, x), np.int32)
            position = self.apply(np.add, self.apply(np.add, position, position), turn)
        found = self.apply(np.minimum, position, np.int32(len(table)))
        if table.dtype.kind != "f":
            return found
        place_of_nan = len(table) - (side == "left") * np.isnan(table).sum()
        return self._if_nan(x, np.int32(place_of_nan), found)

    def require(self, condition: Node, complaint: str) -> None:
        self.requirements.append((condition, complaint))

    def look_up(
        self, keys: NDArray[Any], values: NDArray[np.float64], default: float, x: Node
    ) -> Node:
        if keys.dtype.kind != "f":
            # Combined keys of all shapes then share the code of one search.
            found = self._hashed(keys, values, default, self._kept(x))
        elif _are_compact(keys[~np.isnan(keys)]):
            found = self._indexed(keys, values, default, x)
        else:
            # Adding zero leaves no negative zero, so that equal numbers have equal bits.
            key_bits = np.where(np.isnan(keys), _NAN_BITS, (keys + 0.0).view(np.int64))
            bits = self.map(FUNCTIONS["bits"], INDEX, self.apply(np.add, x, np.float64(0)))
            found = self._hashed(key_bits, values, default, self._if_nan(x, _NAN_BITS, bits))
        return self._kept(found)

    def _kept(self, x: Node) -> Node:
        return self.map(FUNCTIONS["keep"], x.dtype, x)

    def _indexed(
        self, keys: NDArray[np.float64], values: NDArray[np.float64], default: float, x: Node
    ) -> Node:
        """The table has entries for other numbers, for NaN, and then for each whole number."""
        numbers = keys[~np.isnan(keys)]
        low, high = numbers.min(), numbers.max()
        table = np.full(int(high - low) + 3, default, np.float64)
        table[np.where(np.isnan(keys), 1, keys - (low - 2)).astype(np.int64)] = values
        listed = self.apply(np.equal, x, self.apply(np.floor, x))
        for comparison, bound in ((np.greater_equal, low), (np.less_equal, high)):
            listed = self.apply(np.bitwise_and, listed, self.apply(comparison, x, bound))
        unlisted = self._if_nan(x, np.float64(1), np.float64(0))
        return self.take(table, self.where(listed, self.apply(np.subtract, x, low - 2), unlisted))

    def _hashed(
        self, keys: NDArray[np.int64], values: NDArray[np.float64], default: float, key: Node
    ) -> Node:
        table = hash_table(keys)
        # Empty slots repeat the first key and its value, which is right for whoever matches them.
        entries = np.maximum(table.entries, 0)
        slot_keys, slot_values = np.append(keys, 0)[entries], np.append(values, default)[entries]
        high = self.apply(np.right_shift, key, np.int64(32))
        high = self.apply(np.bitwise_and, high, np.int64(0xFFFFFFFF))
        folded = self.apply(np.bitwise_xor, key, high)
        found: Operand = np.int64(len(entries))
        for multiplier in table.multipliers:
            slot = self.apply(np.multiply, folded, multiplier)
            slot = self.apply(np.right_shift, slot, table.shift)
            slot = self.apply(np.bitwise_and, slot, table.mask)
            matches = self.apply(np.equal, self._gather(slot_keys, slot), key)
            found = self.where(matches, slot, found)
        return self._gather(np.append(slot_values, default), self.cast(found, INDEX))

    def _if_nan(self, x: Node, then: Operand, otherwise: Operand) -> Node:
        return self.where(self.apply(np.not_equal, x, x), then, otherwise)

    def _gather(self, values: NDArray[Any], index: Node) -> Node:
        along = (counting("entries", len(values)),)
        table = Table(values.dtype, along, values=values)
        return Gather(values.dtype, self.axes, (table, index), along=along, bounds="trust")


def _are_compact(keys: NDArray[np.float64]) -> bool:
    whole = len(keys) > 0 and bool(((keys == np.floor(keys)) & (np.abs(keys) < 2**52)).all())
    return whole and bool(np.ptp(keys) < _SPARE_ENTRIES + 4 * len(keys))
