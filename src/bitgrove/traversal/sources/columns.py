"""Stages a table whose columns lie anywhere in memory, each with a type of its own.

A column is a sequence of *runs*, which cover its rows in order. A descriptor says where a run's
values are and how to read them, so a block may draw on any number of chunks, and one kernel
reads every frame.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Type
from bitgrove.traversal.parameters import Parameters, Tables, table
from bitgrove.traversal.sources import Source
from bitgrove.traversal.sources.spans import for_rows
from bitgrove.traversal.traversal import Layout, Staging

# A run's kind is a position in this list, which has the commonest first. BOOL means packed bits.
KINDS = (F64, F32, I64, I32, I8, U8, I16, U16, U32, U64, BOOL)


class DescriptorWord(IntEnum):
    """The words of a descriptor."""

    START = 0  # the run's first row
    STOP = 1
    KIND = 2
    VALUES = 3  # the address of the first value, or of the bitmap that holds it
    STRIDE = 4  # in bytes
    NULLS = 5  # the address of a mask or a bitmap, or 0 if there are no nulls
    NULL_STRIDE = 6  # of a mask, whose bytes are set for nulls; 0 for a bitmap, set for the rest
    FIRST_BIT = 7  # of both bitmaps
    MEANINGS = 8  # the address of a float64 for each code and then one for null, or 0
    N_CODES = 9


@dataclass(frozen=True)
class ColumnsSource(Source):
    """Takes the descriptors as `runs`, and `first_run`: each feature's first, and then the end."""

    def emit(self, block: Staging, first_row: Expr, rows: Expr) -> None:
        function = _stage(block.layout)
        block.tables.call(function, columns=block.columns, first_row=first_row, rows=rows)

    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        return {"features": table(features, I64)}


@cache
def _stage(layout: Layout) -> ir.Function:
    b = Builder("stage_columns")
    tables, columns = Parameters(b), b.array("columns", layout.column_type, writable=True)
    with b.loop(0, tables.scalar("n_columns"), name="slot") as slot:
        feature = tables.array("features", I64)[slot]
        column = columns.view(slot * layout.stride)
        tables.call(_stage_column(layout.column_type), column=column, feature=feature)
    return b.finish()


@cache
def _stage_column(type: Type) -> ir.Function:
    """Apart from the layout, so that every size of block shares its code."""
    b = Builder("stage_column")
    column, feature = b.array("column", type, writable=True), b.scalar("feature")
    first_row, rows = b.scalar("first_row"), b.scalar("rows")
    runs, first_run = b.array("runs", I64), b.array("first_run", I64)

    number = b.variable(_find_run(runs, first_run[feature], first_run[feature + 1], first_row))
    done, more = b.variable(b.const(0), "done"), b.variable(rows > 0, "more")
    with b.repeat_while(more):
        words, row = runs.view(number.value * len(DescriptorWord)), first_row + done.value
        count = (words[DescriptorWord.STOP] - row).min(rows - done.value)
        _Run(words, row - words[DescriptorWord.START], count, column.view(done.value)).stage()
        number.value += 1
        done.value += count
        more.value = done.value < rows
    return b.finish()


def _find_run(runs: Array, first: Expr, stop: Expr, row: Expr) -> Expr:
    """Bisects for the last run that starts at or before `row`."""
    b = runs.builder
    low, high = b.variable(first, "low"), b.variable(stop, "high")
    unsure = b.variable(stop - first > 1, "unsure")
    with b.repeat_while(unsure):
        middle = (low.value + high.value) >> 1
        begun = runs[middle * len(DescriptorWord) + DescriptorWord.START] <= row
        low.value = b.select(begun, middle, low.value)
        high.value = b.select(begun, high.value, middle)
        unsure.value = high.value - low.value > 1
    return low.value


class _Run:
    """Copies `count` rows of a run, after the first `skipped`, into `target`."""

    def __init__(self, words: Array, skipped: Expr, count: Expr, target: Array) -> None:
        self.b, self.words, self.count, self.target = words.builder, words, count, target
        self.skipped = skipped

    def stage(self) -> None:
        b, words = self.b, self.words
        null = b.variable(b.const(math.nan, self.target.type), "null")
        with b.when(words[DescriptorWord.MEANINGS] == 0):
            self._switch(KINDS, self._convert)
        with b.otherwise():
            meanings, n_codes = (
                b.attach("meanings", F64, words[DescriptorWord.MEANINGS]),
                words[DescriptorWord.N_CODES],
            )
            integers = [type for type in KINDS if type.is_integer]
            self._switch(integers, lambda type: self._decode(type, meanings, n_codes))
            null.value = meanings[n_codes].to(null.type)
        with b.when(words[DescriptorWord.NULLS] != 0):
            self._fill_nulls(null.value)

    def _switch(self, types: Sequence[Type], case: Callable[[Type], None]) -> None:
        if len(types) == 1:
            case(types[0])
            return
        with self.b.when(self.words[DescriptorWord.KIND] == KINDS.index(types[0])):
            case(types[0])
        with self.b.otherwise():
            self._switch(types[1:], case)

    def _strided(self, address: DescriptorWord, stride: DescriptorWord) -> tuple[Array, Expr]:
        step = self.words[stride]
        return self.b.attach("source", U8, self.words[address] + self.skipped * step), step

    def _bitmap(self, address: DescriptorWord) -> Callable[[Expr, int], Expr]:
        """A reader of bits, which touches only the bytes that hold those asked for."""
        bitmap = self.b.attach("bitmap", U8, self.words[address])
        first = self.words[DescriptorWord.FIRST_BIT] + self.skipped

        def bits(row: Expr, lanes: int) -> Expr:
            at = first + row
            word = bitmap[at >> 3].to(I64)
            if lanes == 1:
                return (word >> (at & 7)) & 1 != 0
            word |= bitmap[(at + (lanes - 1)) >> 3].to(I64) << 8
            return (word >> (at & 7)).to(U8).reinterpret(BOOL)

        return bits

    def _convert(self, type: Type) -> None:
        target = self.target
        if type.is_bool:
            bits = self._bitmap(DescriptorWord.VALUES)
            for_rows(self.count, lambda row, n: target.store(row, bits(row, n).to(target.type)))
            return
        values, stride = self._strided(DescriptorWord.VALUES, DescriptorWord.STRIDE)

        def copy(row: Expr, lanes: int) -> None:
            target[row] = values.load(row * stride, type.times(lanes)).to(target.type)

        for_rows(self.count, copy, dense=stride == type.size)

    def _decode(self, type: Type, meanings: Array, n_codes: Expr) -> None:
        """Any code outside the table, such as pandas' -1 or what lies under a null, reads null."""
        codes, stride = self._strided(DescriptorWord.VALUES, DescriptorWord.STRIDE)
        with self.b.loop(0, self.count, name="row") as row:
            code = codes.load(row * stride, type).to(I64).to(U64).min(n_codes.to(U64))
            self.target[row] = meanings[code.to(I64)].to(self.target.type)

    def _fill_nulls(self, null: Expr) -> None:
        b, target = self.b, self.target

        def keep(row: Expr, valid: Expr) -> None:
            staged = target.load(row, target.type.times(valid.type.lanes))
            target[row] = b.select(valid, staged, null)

        with b.when(self.words[DescriptorWord.NULL_STRIDE] == 0):
            bits = self._bitmap(DescriptorWord.NULLS)
            for_rows(self.count, lambda row, lanes: keep(row, bits(row, lanes)))
        with b.otherwise():
            mask, stride = self._strided(DescriptorWord.NULLS, DescriptorWord.NULL_STRIDE)
            for_rows(
                self.count,
                lambda row, lanes: keep(row, mask.load(row * stride, U8.times(lanes)) == 0),
                dense=stride == 1,
            )
