"""From a block's columns to a bitmap for each test, of the rows that go right.

A value's bin is the number of its column's thresholds at or below it, so 0 for a missing one. A
numeric test is then `bin > rank`, which is one select among three *nibble bitmaps*: those of the
rows whose low nibble, or high nibble, is at least some value.
"""

from collections.abc import Callable
from functools import cache

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I64, U8, U32, Type
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.sliced.bits import between, each_word, planes_of
from bitgrove.traversal.sliced.schedule import Bitmaps
from bitgrove.traversal.traversal import Layout
from bitgrove.traversal.vectors import concatenate

MIN_SET_LEVELS = 4
# A column's nibble bitmaps come in three runs, each for "at least 0" to "at least 16".
LOW, HIGH, HIGH_OR_MISSING, NIBBLE_BITMAPS = 0, 17, 34, 51


def combine_nibbles(nibbles: Array, low: Expr, high: Expr, type: Type, bitmaps: Bitmaps) -> Expr:
    """The rows whose high nibble is greater, or is equal while their low nibble is enough."""
    above = nibbles.view(bitmaps.nbytes)
    return between(nibbles.load(low, type), nibbles.load(high, type), above.load(high, type))


class _Columns:
    """What both kinds of test share: their parameters, and binning."""

    def __init__(self, kind: str, layout: Layout, bitmaps: Bitmaps) -> None:
        self.b = b = Builder(f"{kind}_predicates")
        self.layout, self.bitmaps, self.tables = layout, bitmaps, Parameters(b)
        self.columns, self.rows = b.array("columns", layout.column_type), b.scalar("rows")
        self.predicates = b.array("predicates", U8, writable=True)
        self.bins = b.scratch("bins", U8, bitmaps.rows)
        self.kind = kind

    def field(self, name: str, column: Expr) -> Expr:
        return self.tables.array(f"{self.kind}_{name}", I64)[column]

    def values(self, column: Expr) -> Array:
        return self.columns.view(self.field("slot", column) * self.layout.stride, name="values")

    def search_tree(self, column: Expr) -> Array:
        trees = self.tables.array("search_trees", self.layout.column_type)
        return trees.view(self.field("search_tree", column), name="search_tree")

    def load_values(self, values: Array, row: Expr) -> list[Expr]:
        """Enough vectors to fill one of bytes."""
        lanes = self.bitmaps.bytes.lanes
        vector = values.type.filling(lanes)
        return [values.view(row).load(at, vector) for at in range(0, lanes, vector.lanes)]

    def search(self, tree: Array, levels: Expr, values: list[Expr]) -> list[Expr]:
        """Bins by bisection, the vectors side by side. Level `l` of `tree` starts at `2**l`."""
        b, index = self.b, Type("i", tree.type.size, values[0].type.lanes)
        bins = [b.variable(b.const(0, index), "bin") for _ in values]

        def step(thresholds: Callable[[Expr], Expr]) -> None:
            for x, bin in zip(values, bins, strict=True):
                bin.value = bin.value + bin.value + (x >= thresholds(bin.value)).to(index)

        def from_level(level: int) -> None:
            if 1 << level > self.bitmaps.machine.table_limit(tree.type):
                with b.loop(level, levels, name="level") as deep:
                    step(tree.view(1 << deep).load)
                return
            with b.when(levels > level):
                step(tree.load(1 << level, tree.type.times(1 << level)).permute)
                from_level(level + 1)

        step(lambda _: tree[1])
        from_level(1)
        return [bin.value for bin in bins]

    def as_bytes(self, vectors: list[Expr]) -> Expr:
        bytes = concatenate(vectors).to(U8)
        return self.b.shuffle(bytes, bytes, self.bitmaps.lookup.order)


@cache
def cut_predicates(layout: Layout, bitmaps: Bitmaps, direct: bool) -> ir.Function:
    """Stores the bitmaps of the numeric tests, or if `direct` only the nibble bitmaps."""
    c = _Columns("cut", layout, bitmaps)
    b, size = c.b, bitmaps.nbytes
    missing = b.scratch("missing", U8, bitmaps.rows)
    own_nibbles = b.scratch("nibbles", U8, NIBBLE_BITMAPS * size)
    with b.loop(0, c.tables.scalar("n_cut_columns"), name="column") as column:
        _bin_numbers(c, column, missing)
        nibbles = c.predicates.view(column * (NIBBLE_BITMAPS * size)) if direct else own_nibbles
        with each_word(b, bitmaps) as word:
            _store_nibbles(
                nibbles.view(word),
                planes_of(c.bins, word, bitmaps),
                _flags(missing, word, bitmaps),
                size,
            )
        if not direct:
            cuts = c.tables.array("cuts", U32)
            with b.loop(c.field("start", column), c.field("start", column + 1), name="cut") as cut:
                low, high = cuts[2 * cut], cuts[2 * cut + 1]
                c.predicates[cut * size] = combine_nibbles(
                    nibbles, low, high, bitmaps.whole, bitmaps
                )
    return b.finish()


def _bin_numbers(c: _Columns, column: Expr, missing: Array) -> None:
    b, values, tree, levels = (
        c.b,
        c.values(column),
        c.search_tree(column),
        c.field("levels", column),
    )
    zero_band = c.tables.array("cut_zero_band", values.type)[column]
    with b.loop(0, c.rows, c.bitmaps.bytes.lanes, name="row") as row:
        xs = c.load_values(values, row)
        present = [abs(x) > zero_band for x in xs]
        is_present = c.as_bytes([-each.to(Type("i", values.type.size)) for each in present])
        c.bins[row] = c.as_bytes(c.search(tree, levels, xs)) & is_present
        missing[row] = ~is_present


def _flags(bytes: Array, word: Expr, bitmaps: Bitmaps) -> Expr:
    """Any one of the planes of bytes that are all ones or all zeros."""
    first, type = bytes.view(8 * word), bitmaps.word
    bits = [first.load(type.nbytes * i, type) & 0x01010101 << i for i in range(8)]
    for bit in bits[1:]:
        bits[0] |= bit
    return bits[0]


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


@cache
def set_predicates(layout: Layout, bitmaps: Bitmaps) -> ir.Function:
    """Stores the bitmaps of the membership tests.

    A bin looks up a byte that answers eight tests at once, so the bytes' planes are the bitmaps.
    """
    c = _Columns("set", layout, bitmaps)
    b, lanes, size = c.b, bitmaps.bytes.lanes, bitmaps.nbytes
    answers, wide_bins = (
        b.scratch("answers", U8, bitmaps.rows),
        b.scratch("wide_bins", U32, bitmaps.rows),
    )
    with b.loop(0, c.tables.scalar("n_set_columns"), name="column") as column:
        values, tree, levels = c.values(column), c.search_tree(column), c.field("levels", column)
        with b.loop(0, c.rows, lanes, name="row") as row:
            bins = c.search(tree, levels, c.load_values(values, row))
            c.bins[row] = c.as_bytes(bins)
            for position, vector in enumerate(bins):
                wide_bins[row + position * vector.type.lanes] = vector.to(U32)
        first = c.field("start", column)
        with b.loop(first, c.field("start", column + 1), 8, name="test") as test:
            table = c.tables.array("set_answers", U8).view(
                c.field("answers_start", column) + (test - first >> 3 << levels)
            )
            _answer(c, table, levels, wide_bins, answers)
            with each_word(b, bitmaps) as word:
                for bit, plane in enumerate(planes_of(answers, word, bitmaps)):
                    c.predicates[(test + bit) * size + word] = plane
    return b.finish()


def _answer(c: _Columns, table: Array, levels: Expr, wide_bins: Array, answers: Array) -> None:
    b, bytes = c.b, c.bitmaps.bytes
    most_levels = c.bitmaps.machine.table_limit(U8).bit_length() - 1
    for count in range(MIN_SET_LEVELS, most_levels + 1):
        with b.when(levels == count), b.loop(0, c.rows, bytes.lanes, name="row") as row:
            answers[row] = table.load(0, U8.times(1 << count)).permute(c.bins.load(row, bytes))
    with b.when(levels > most_levels), b.loop(0, c.rows, bytes.lanes, name="row") as row:
        for byte, offset in enumerate(c.bitmaps.lookup.order):
            answers[row + byte] = table[wide_bins[row + offset]]
