"""Finds values' bins by bisection, several vectors side by side.

A column's thresholds are a complete search tree whose level `l` starts at entry `2**l`. The turns
taken so far are both the bin's leading bits and the place in the next level.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops.handles import Array, Expr, Variable
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import Type
from bitgrove.traversal.shapes import Indices
from bitgrove.traversal.sliced.lookup import Lookup

BYTE_LEVELS = 8


class Binner:
    """Upper levels are permuted by a word for each value, and lower ones gathered.

    Where bytes permute better than words, those that outgrow a register are permuted by bytes.
    """

    def __init__(self, machine: Machine, type: Type, rows: int) -> None:
        self.lookup = Lookup.on(machine, type, rows)
        by_bytes = self.lookup.by_bytes and machine.byte_table >= 1 << BYTE_LEVELS - 1
        entries = machine.vector_bytes // type.size if by_bytes else machine.table_limit(type)
        self.word_levels = max(1, entries.bit_length())
        self.byte_levels = range(self.word_levels, BYTE_LEVELS if by_bytes else 0)
        # Each level waits for the last. A search holds two registers, and tables need as many.
        searches = 0 if by_bytes else machine.vector_registers // 4
        self.rows = min(rows, max(self.lookup.lanes, searches * self.lookup.vector.lanes))

    def arrange(self, trees: NDArray[Any], starts: Indices, levels: Indices) -> None:
        """Lays out some of `trees` as `bytes` reads them."""
        for level in self.byte_levels:
            at = starts[levels > level, None] + np.arange(1 << level, 2 << level)
            trees[at] = self.lookup.arrange(trees[at])

    def words(self, tree: Array, levels: Expr, values: list[Expr]) -> list[Expr]:
        bins = self._upper_levels(tree, levels, values)
        with tree.builder.loop(self.word_levels, levels, name="level") as level:
            _step(bins, values, tree.view(1 << level).load)
        return [bin.value for bin in bins]

    def bytes(self, tree: Array, levels: Expr, values: list[Expr]) -> Expr:
        """For a tree of at most `BYTE_LEVELS`. The bins come in the order of `self.lookup`."""
        b, lookup = tree.builder, self.lookup
        if not self.byte_levels:
            return lookup.narrow(self.words(tree, levels, values))
        upper = self._upper_levels(tree, levels, values)
        bins = b.variable(lookup.narrow([bin.value for bin in upper]), "bins")
        for level in self.byte_levels:
            with b.when(levels > level):
                thresholds = lookup.in_registers(tree.view(1 << level), 1 << level, bins.value)
                right = lookup.narrow([x >= t for x, t in zip(values, thresholds, strict=True)])
                bins.value = bins.value + bins.value - right
        return bins.value

    def side_by_side(
        self, tree: Array, levels: Expr, values: list[Expr]
    ) -> list[tuple[int, list[Expr], Expr]]:
        """`bytes`, for `self.rows` values: each vector's first row, its values and its bins."""
        if self.rows == self.lookup.lanes:
            return [(0, values, self.bytes(tree, levels, values))]
        words, each = self.words(tree, levels, values), self.lookup.value.size
        return [
            (
                at * values[0].type.lanes,
                values[at : at + each],
                self.lookup.narrow(words[at : at + each]),
            )
            for at in range(0, len(values), each)
        ]

    def _upper_levels(self, tree: Array, levels: Expr, values: list[Expr]) -> list[Variable]:
        b, word = tree.builder, Type("i", tree.type.size, values[0].type.lanes)
        bins = [b.variable((x >= tree[1]).to(word), "bin") for x in values]
        for level in range(1, self.word_levels):
            with b.when(levels > level):
                _step(bins, values, tree.load(1 << level, tree.type.times(1 << level)).permute)
        return bins


def _step(bins: list[Variable], values: list[Expr], thresholds: Callable[[Expr], Expr]) -> None:
    for bin, x in zip(bins, values, strict=True):
        bin.value = bin.value + bin.value + (x >= thresholds(bin.value)).to(bin.type)
