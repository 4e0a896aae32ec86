"""From a block's columns to a bitmap for each test, of the rows that go right.

A value's bin is the number of its column's thresholds at or below it, so 0 for a missing one. A
numeric test is then `bin > rank`, which is one select among three *nibble bitmaps*: those of the
rows whose low nibble, or high nibble, is at least some value.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import I64, U8, U32, Type
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.sliced.binning import Binner
from bitgrove.traversal.sliced.bits import between, bit_of, bitmap_of, each_word, planes_of
from bitgrove.traversal.sliced.schedule import Bitmaps
from bitgrove.traversal.traversal import Layout

MIN_SET_LEVELS = 4
# A column's nibble bitmaps come in three runs, each for "at least 0" to "at least 16".
LOW, HIGH, HIGH_OR_MISSING, NIBBLE_BITMAPS = 0, 17, 34, 51


def combine_nibbles(nibbles: Array, low: Expr, high: Expr, type: Type, bitmaps: Bitmaps) -> Expr:
    """The rows whose high nibble is greater, or is equal while their low nibble is enough."""
    above = nibbles.view(bitmaps.nbytes)
    return between(nibbles.load(low, type), nibbles.load(high, type), above.load(high, type))


class _Kernel:
    """A function that stores the bitmaps of one kind of test."""

    def __init__(self, kind: str, layout: Layout, bitmaps: Bitmaps, name: str = "") -> None:
        self.b = b = Builder(name or f"{kind}_predicates")
        self.kind, self.stride, self.bitmaps, self.tables = (
            kind,
            layout.stride,
            bitmaps,
            Parameters(b),
        )
        self.columns, self.rows = b.array("columns", layout.column_type), b.scalar("rows")
        self.predicates = b.array("predicates", U8, writable=True)
        self.binner = Binner(bitmaps.machine, layout.column_type, bitmaps.rows)

    def field(self, name: str, column: Expr) -> Expr:
        return self.tables.array(f"{self.kind}_{name}", I64)[column]

    def search_tree(self, column: Expr) -> Array:
        trees = self.tables.array("search_trees", self.columns.type)
        return trees.view(self.field("search_tree", column), name="search_tree")

    def bytes(self, name: str) -> Array:
        return self.b.scratch(name, U8, self.bitmaps.rows)

    @contextmanager
    def each_vector(self, column: Expr, rows: int = 0) -> Iterator[tuple[Expr, list[Expr]]]:
        """A row, and vectors of `rows` values from there on: by default, one vector's of bytes."""
        values = self.columns.view(self.field("slot", column) * self.stride, name="values")
        lanes, vector = rows or self.bitmaps.bytes.lanes, self.binner.lookup.vector
        with self.b.loop(0, self.rows, lanes, name="row") as row:
            yield row, [values.view(row).load(at, vector) for at in range(0, lanes, vector.lanes)]

    def in_block_order(self, bytes: Expr) -> Expr:
        return self.binner.lookup.reorder(bytes, self.bitmaps.lookup)


@keep_recent
def compare_predicates(layout: Layout, bitmaps: Bitmaps) -> ir.Function:
    """The tests of a feature that has only a few are cheaper to make one by one."""
    k = _Kernel("compare", layout, bitmaps)
    b, flags = k.b, k.bytes("flags")
    first, thresholds = (
        k.tables.scalar("first_compare"),
        k.tables.array("compare_threshold", layout.column_type),
    )
    bounds = k.tables.scalar("n_missing_left"), k.tables.scalar("n_compares")
    for missing_right, start, stop in ((False, 0, bounds[0]), (True, *bounds)):
        with b.loop(start, stop, name="test") as test:
            threshold = thresholds[test]
            with k.each_vector(test) as (row, values):
                right = [~(x < threshold) if missing_right else x >= threshold for x in values]
                flags[row] = k.in_block_order(k.binner.lookup.narrow(right))
            with each_word(b, bitmaps) as word:
                k.predicates[(first + test) * bitmaps.nbytes + word] = bitmap_of(
                    flags, word, bitmaps
                )
    return b.finish()


@keep_recent
def cut_predicates(layout: Layout, bitmaps: Bitmaps, direct: bool) -> ir.Function:
    """Stores the bitmaps of the other numeric tests, or if `direct` only the nibble bitmaps."""
    k = _Kernel("cut", layout, bitmaps)
    b, size, bins, missing = k.b, bitmaps.nbytes, k.bytes("bins"), k.bytes("missing")
    own_nibbles = b.scratch("nibbles", U8, NIBBLE_BITMAPS * size)
    with b.loop(0, k.tables.scalar("n_cut_columns"), name="column") as column:
        tree, levels = k.search_tree(column), k.field("levels", column)
        zero_band = k.tables.array("cut_zero_band", tree.type)[column]
        with k.each_vector(column, k.binner.rows) as (first, values):
            for row, own, found in k.binner.side_by_side(tree, levels, values):
                present = k.binner.lookup.narrow([abs(x) > zero_band for x in own])
                bins[first + row] = k.in_block_order(found & present)
                missing[first + row] = k.in_block_order(~present)

        nibbles = k.predicates.view(column * (NIBBLE_BITMAPS * size)) if direct else own_nibbles
        with each_word(b, bitmaps) as word:
            planes, absent = planes_of(bins, word, bitmaps), bitmap_of(missing, word, bitmaps)
            _store_nibbles(nibbles.view(word), planes, absent, size)
        if not direct:
            cuts = k.tables.array("cuts", U32)
            bounds = k.field("start", column), k.field("start", column + 1)
            with b.loop(*bounds, name="cut", unroll=4) as cut:
                low, high = cuts[2 * cut], cuts[2 * cut + 1]
                k.predicates[cut * size] = combine_nibbles(
                    nibbles, low, high, bitmaps.whole, bitmaps
                )
    return b.finish()


def _store_nibbles(nibbles: Array, planes: list[Expr], missing: Expr, size: int) -> None:
    for value, rows in enumerate(_at_least(planes[:4])):
        nibbles[(LOW + value) * size] = rows
    for value, rows in enumerate(_at_least(planes[4:])):
        nibbles[(HIGH + value) * size] = rows
        nibbles[(HIGH_OR_MISSING + value) * size] = rows | missing


def _at_least(planes: list[Expr]) -> list[Expr]:
    """For each value from 0 to `2**len(planes)`, the rows whose number is that or more."""
    b, type = planes[0].builder, planes[0].type
    inner: list[Expr] = []
    for plane in planes:
        inner = [*(plane | rest for rest in inner), plane, *(plane & rest for rest in inner)]
    return [b.const(-1, type), *inner, b.const(0, type)]


@keep_recent
def set_predicates(layout: Layout, bitmaps: Bitmaps) -> ir.Function:
    """Stores the bitmaps of the dense membership tests.

    A bin looks up a byte that answers eight tests at once, so the bytes' planes are the bitmaps.
    """
    k = _Kernel("set", layout, bitmaps)
    b, bins, answers = k.b, k.bytes("bins"), k.bytes("answers")
    wide_bins = b.scratch("wide_bins", U32, bitmaps.rows)
    with b.loop(0, k.tables.scalar("n_set_columns"), name="column") as column:
        tree, levels = k.search_tree(column), k.field("levels", column)
        with k.each_vector(column) as (row, values):
            with b.when(levels <= byte_set_levels(bitmaps.machine)):
                bins[row] = k.in_block_order(k.binner.bytes(tree, levels, values))
            with b.otherwise():
                for i, vector in enumerate(k.binner.words(tree, levels, values)):
                    wide_bins[row + i * vector.type.lanes] = vector.to(U32)
        first = k.field("start", column)
        tables = k.tables.array("set_answers", U8).view(k.field("answers_start", column))
        with b.loop(first, k.field("start", column + 1), 8, name="test") as test:
            _answer(k, tables.view(test - first >> 3 << levels), levels, bins, wide_bins, answers)
            with each_word(b, bitmaps) as word:
                for bit, plane in enumerate(planes_of(answers, word, bitmaps)):
                    k.predicates[(test + bit) * bitmaps.nbytes + word] = plane
    return b.finish()


@keep_recent
def sparse_set_predicates(layout: Layout, bitmaps: Bitmaps) -> ir.Function:
    """Stores the bitmaps of the membership tests that are too sparse for tables of answers.

    A bin lists the tests that send it right, and each row sets its bit in just their bitmaps.
    """
    k = _Kernel("set", layout, bitmaps, name="sparse_set_predicates")
    b, lanes, first_column = k.b, bitmaps.bytes.lanes, k.tables.scalar("n_set_columns")
    found, bins = b.scratch("found", U32, lanes), b.scratch("bins", U32, bitmaps.rows)
    tests = k.tables.array("sparse_tests", U32)
    with b.loop(0, k.tables.scalar("n_sparse_columns"), name="sparse") as sparse:
        column = first_column + sparse
        tree, levels = k.search_tree(column), k.field("levels", column)
        with k.each_vector(column) as (row, values):
            for i, vector in enumerate(k.binner.words(tree, levels, values)):
                found[i * vector.type.lanes] = vector.to(U32)
            for i, offset in enumerate(bitmaps.lookup.order):
                bins[row + i] = found[offset]
        first = k.field("start", column)
        own = k.predicates.view(first * bitmaps.nbytes)
        with b.loop(0, k.field("start", column + 1) - first, name="test") as test:
            own[test * bitmaps.nbytes] = b.const(0, bitmaps.whole)
        first_bin = k.tables.array("sparse_first_bin", I64)[sparse]
        start = k.tables.array("sparse_list_start", U32).view(first_bin)
        with b.loop(0, k.rows + (lanes - 1) & -lanes, name="place") as place:
            bin, (byte, bit) = bins[place].to(I64), bit_of(place, bitmaps)
            with b.loop(start[bin].to(I64), start[bin + 1].to(I64), name="entry") as entry:
                own[tests[entry].to(I64) * bitmaps.nbytes + byte] |= bit
    return b.finish()


def byte_set_levels(machine: Machine) -> int:
    """Bins of this many bits or fewer find their answers by a permute."""
    return machine.table_limit(U8).bit_length() - 1


def _answer(
    k: _Kernel, table: Array, levels: Expr, bins: Array, wide_bins: Array, answers: Array
) -> None:
    b, bytes, most = k.b, k.bitmaps.bytes, byte_set_levels(k.bitmaps.machine)
    for count in range(MIN_SET_LEVELS, most + 1):
        with b.when(levels == count), b.loop(0, k.rows, bytes.lanes, name="row") as row:
            answers[row] = table.load(0, U8.times(1 << count)).permute(bins.load(row, bytes))
    with b.when(levels > most), b.loop(0, k.rows, bytes.lanes, name="row") as row:
        for byte, offset in enumerate(k.bitmaps.lookup.order):
            answers[row + byte] = table[wide_bins[row + offset]]
