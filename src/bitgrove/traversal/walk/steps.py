"""Going down linked nodes, as scalar code for one row in one tree. `nodes.py` has the format."""

from collections.abc import Callable

from bitgrove.forest.forest import ALMOST_ZERO
from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.types import F64, I32, I64, U32, U64, Type
from bitgrove.traversal.parameters import Parameters
from bitgrove.traversal.sums import Work
from bitgrove.traversal.walk.nodes import NodeFormat


class Stepper:
    def __init__(self, tables: Parameters, format: NodeFormat) -> None:
        self.b, self.tables, self.format = tables.b, tables, format
        self.word = format.word
        self.nodes = self.tables.array("nodes", self.word)
        self.n_keys = self.tables.scalar("n_keys")
        self.child_shift = self.tables.scalar("child_shift", self.word) & (self.word.bits - 1)
        self.key_mask = (1 << self.child_shift) - 1

    def goes_right(self, limit: Expr, link: Expr, keys: Array, row_keys: Operand) -> Expr:
        """1 or 0, for the row whose keys start at `row_keys`."""
        which = _unsigned(link & self.key_mask) >> 1
        key = keys[which + row_keys]
        right = (key + (link & 1) > limit).to(U32)
        if not self.format.has_sets:
            return right
        is_set = which >= self.tables.scalar("first_set_key").to(which.type)
        if self.format.has_hashed_sets:
            is_hashed = which >= self.tables.scalar("first_hashed_key").to(which.type)
            # Other nodes all search for one pair, which stays in the cache.
            pair = (limit.to(I64) << 32 | key.to(I64)) & -is_hashed.to(I64)
            right = self.b.select(is_hashed, self._is_in_hash_table(pair).to(U32), right)
            is_set &= ~is_hashed
        bit = (limit + key).to(U32) & -is_set.to(U32)
        is_member = self.tables.array("set_bits", U32)[bit >> 5] >> (bit & 31) & 1
        return self.b.select(is_set, is_member, right)

    def _is_in_hash_table(self, pair: Expr) -> Expr:
        pairs, shift = self.tables.array("hashed_pairs", I64), self.tables.scalar("hash_shift")
        hashes = (pair * self.tables.scalar(f"hash_multiplier_{k}") for k in range(2))
        first, second = (pairs[(each.to(U64) >> shift.to(U64)).to(I64)] for each in hashes)
        return (first == pair) | (second == pair)

    def step(self, node: Expr, keys: Array, row_keys: Operand) -> tuple[Expr, Expr, Expr]:
        """The next node, and this one's two words."""
        limit, link = self.nodes[2 * node], self.nodes.view(1)[2 * node]
        distance = (link >> self.child_shift).to(U32)
        return node + distance + self.goes_right(limit, link, keys, row_keys), limit, link


class Walker(Stepper):
    """Also makes the keys of a block's rows, and finds what its leaves add."""

    def __init__(self, work: Work, format: NodeFormat) -> None:
        super().__init__(work.tables, format)
        self.work = work

    def make_keys(self, keys: Array, first_row: Operand, rows: Operand) -> None:
        """Each row's keys lie together, `n_keys` apart."""
        b, tables = self.b, self.tables
        with b.loop(0, rows, name="row") as row:
            keys[row * self.n_keys] = self.word.lowest
        with b.loop(1, tables.scalar("first_set_key"), name="key") as key:
            zero_band = tables.array("key_zero_band", self.work.layout.column_type)[key]
            self._fill(keys, key, first_row, rows, lambda x: self.key_of(x, zero_band))
        self.make_set_keys(keys, first_row, rows)

    def make_set_keys(self, keys: Array, first_row: Operand, rows: Operand) -> None:
        if self.format.has_sets:
            first = self.tables.scalar("first_set_key")
            with self.b.loop(first, self.n_keys, name="key") as key:
                self._fill(keys, key, first_row, rows, lambda x: self._bin(x, key - first))

    def _fill(
        self, keys: Array, key: Expr, first: Operand, rows: Operand, convert: Callable[[Expr], Expr]
    ) -> None:
        column = self.work.column(self.tables.array("key_slot", I64)[key])
        with self.b.loop(0, rows, name="row") as row:
            keys[row * self.n_keys + key] = convert(column[row + first]).to(self.word)

    def key_of(self, x: Expr, zero_band: Expr) -> Expr:
        bits = x.to(self.format.number).reinterpret(self.word)
        ordered = bits ^ (bits >> self.word.bits - 1 & self.word.highest)
        return self.b.select(abs(x) > zero_band, ordered, self.word.highest)

    def _bin(self, x: Expr, column: Expr) -> Expr:
        """The number of the column's edges at or below `x`, by bisection."""
        b, start = self.b, self.tables.array("edge_start", I64)
        edges = self.tables.array("edges", x.type).view(start[column])
        low, size = b.variable(b.const(0), "low"), b.variable(start[column + 1] - start[column])
        unsettled = b.variable(size.value > 1)
        with b.repeat_while(unsettled):
            half = size.value >> 1
            low.value += half * (x >= edges[low.value + half]).to(I64)
            size.value -= half
            unsettled.value = size.value > 1
        return low.value + (x >= edges[low.value]).to(I64)

    def leaf_width(self) -> Operand:
        return self.tables.scalar("leaf_width") if self.format.has_vector_leaves else 1

    def leaf_value(self, leaf: Expr, output: Expr, row: Expr) -> Expr:
        values = self.tables.array("leaf_values", self.work.layout.score_type)
        value = values.view(output)[leaf.to(I64) * self.leaf_width()]
        return (
            self._linear_value(leaf.to(I64), row, value) if self.format.has_linear_leaves else value
        )

    def _linear_value(self, leaf: Expr, row: Expr, plain: Expr) -> Expr:
        b, tables = self.b, self.tables
        start = tables.array("term_start", I64)
        total = b.variable(tables.array("linear_constant", F64)[leaf], "total")
        any_missing = b.variable(leaf < 0, "any_missing")
        with b.loop(start[leaf], start[leaf + 1], name="term") as term:
            x = self.work.column(tables.array("term_slot", I32)[term])[row].to(F64)
            any_missing.value |= x.is_nan()
            x = b.select(abs(x) <= ALMOST_ZERO, 0.0, x)
            total.value += tables.array("term_coefficient", F64)[term] * x
        return b.select(any_missing.value, plain, total.value.to(plain.type))


def _unsigned(word: Expr) -> Expr:
    return word.to(Type("u", word.type.size))
