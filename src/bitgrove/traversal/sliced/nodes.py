"""From the bitmaps of a tree's tests to the number of each row's leaf."""

from collections.abc import Sequence
from functools import reduce
from operator import xor

from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.ops import Op
from bitgrove.loops.types import I64, U8, U16, U32, Type
from bitgrove.traversal.sliced.bits import between, each_word, store_as_bytes
from bitgrove.traversal.sliced.predicates import combine_nibbles
from bitgrove.traversal.sliced.schedule import Form, SlicedSchedule
from bitgrove.traversal.sums import Work


def span_unit(bitmap_bytes: int) -> int:
    """Spans count leaves in eighths, which an address can scale up to a bitmap at no cost."""
    return min(8, bitmap_bytes)


class Slicer:
    def __init__(self, work: Work, schedule: SlicedSchedule, predicates: Array) -> None:
        self.b, self.tables, self.schedule = work.b, work.tables, schedule
        self.bitmaps, self.predicates = schedule.bitmaps, predicates
        size = self.bitmaps.nbytes
        self.planes = self.b.scratch("planes", U8, schedule.planes * size)
        if Form.ANY_SHAPE in schedule.forms:
            self.beyond = self.b.scratch(
                "beyond", U8, (self.tables.scalar("most_leaves") + 8) * size
            )
            self.beyond[0] = self.b.const(-1, self.bitmaps.whole)

    def number_leaves(self, tree: Expr, numbers: Sequence[Array]) -> None:
        """Stores the low byte of each row's leaf number, and the high one if there is any."""
        start = self.tables.array("node_start", I64)
        first, count = start[tree], start[tree + 1] - start[tree]
        self.tests = self.tables.array("node_tests", U32).view(first * (1 + self.schedule.direct))
        form = self.tables.array("tree_form", U8)[tree]
        for each in self.schedule.forms:
            with self.b.when(form == int(each)):
                match each:
                    case Form.ANY_SHAPE:
                        self._any_shape(first, count, numbers)
                    case Form.COMPLETE:
                        self._complete(numbers)
                    case Form.SYMMETRIC:
                        self._symmetric(count, numbers)

    def _goes_right(self, node: Operand, predicates: Array, type: Type) -> Expr:
        if not self.schedule.direct:
            return predicates.load(self.tests[node], type)
        low, high = self.tests[2 * node], self.tests[2 * node + 1]
        return combine_nibbles(predicates, low, high, type, self.bitmaps)

    def _symmetric(self, depth: Expr, numbers: Sequence[Array]) -> None:
        """Each level has one test, so the tests are the planes."""
        b, size = self.b, self.bitmaps.nbytes
        with b.loop(0, depth, name="level") as level:
            self.planes[level * size] = self._goes_right(level, self.predicates, self.bitmaps.whole)
        with b.loop(depth, self.schedule.planes, name="level") as level:
            self.planes[level * size] = b.const(0, self.bitmaps.whole)
        self._store_planes(numbers)

    def _complete(self, numbers: Sequence[Array]) -> None:
        """A level's plane is the rows that go right there. Unrolled, it all stays in registers."""
        depth, type = self.schedule.complete_depth, self.bitmaps.word
        with each_word(self.b, self.bitmaps) as word:
            predicates = self.predicates.view(word)
            planes = [self.b.const(0, type)] * depth

            def visit(node: int, plane: int, here: Expr) -> None:
                right = here & self._goes_right(node, predicates, type)
                planes[plane] |= right
                if plane:
                    visit(2 * node + 1, plane - 1, here ^ right)
                    visit(2 * node + 2, plane - 1, right)

            def choose(node: int, level: int, plane: int) -> Expr:
                """With a bit select, the planes above pick a level's test in half the time."""
                if level == plane:
                    return self._goes_right(node, predicates, type)
                left, right = (choose(2 * node + child, level - 1, plane) for child in (1, 2))
                return left ^ (left ^ right) & planes[level]

            if self.bitmaps.machine.ternary_logic:
                for plane in reversed(range(depth)):
                    planes[plane] = choose(0, depth - 1, plane)
            else:
                visit(0, depth - 1, self.b.const(-1, type))
            _store_numbers(planes, numbers, word)

    def _any_shape(self, first: Expr, count: Expr, numbers: Sequence[Array]) -> None:
        """With leaves numbered left to right, `beyond[i]` is the rows whose leaf is `i` or later.

        A node that splits leaves `[start, stop)` at `middle` is then one select, and XOR-ing each
        `beyond[i]` into plane `ctz(i)` gives the leaf number in Gray code.
        """
        b, size, whole = self.b, self.bitmaps.nbytes, self.bitmaps.whole
        scale = size // span_unit(size)
        spans = self.tables.array("node_spans", U16).view(3 * first)
        with b.loop(count + 1, ((count + 1) | 7) + 1, name="leaf") as leaf:
            self.beyond[leaf * size] = b.const(0, whole)
        with b.loop(0, count, name="node", unroll=2) as node:
            start, middle, stop = (spans[3 * node + i].to(I64) * scale for i in range(3))
            right = self._goes_right(node, self.predicates, whole)
            self.beyond[middle] = between(
                right, self.beyond.load(start, whole), self.beyond.load(stop, whole)
            )
        self._gray_planes(count + 1)
        self._store_planes(numbers)

    def _gray_planes(self, leaves: Expr) -> None:
        b, size, whole = self.b, self.bitmaps.nbytes, self.bitmaps.whole
        for plane in range(3, self.schedule.planes):
            self.planes[plane * size] = b.const(0, whole)
        with b.loop(8, leaves, 8, name="leaf") as leaf:
            at = leaf.apply(Op.TRAILING_ZEROS) * size
            self.planes[at] = self.planes.load(at, whole) ^ self.beyond.load(leaf * size, whole)
        low_planes = [b.variable(b.const(0, whole), "plane") for _ in range(3)]
        with b.loop(0, leaves * size, 8 * size, name="eight") as eight:
            for plane, variable in enumerate(low_planes):
                members = range(1 << plane, 8, 2 << plane)
                loaded = [self.beyond.view(eight).load(i * size, whole) for i in members]
                variable.value ^= reduce(xor, loaded)
        for plane, variable in enumerate(low_planes):
            self.planes[plane * size] = variable.value

    def _store_planes(self, numbers: Sequence[Array]) -> None:
        with each_word(self.b, self.bitmaps) as word:
            offsets = range(0, self.schedule.planes * self.bitmaps.nbytes, self.bitmaps.nbytes)
            planes = [self.planes.view(word).load(at, self.bitmaps.word) for at in offsets]
            _store_numbers(planes, numbers, word)


def _store_numbers(planes: list[Expr], numbers: Sequence[Array], word: Expr) -> None:
    zero = word.builder.const(0, planes[0].type)
    for byte, bytes in enumerate(numbers):
        store_as_bytes(planes[8 * byte : 8 * byte + 8] or [zero], bytes, word)
