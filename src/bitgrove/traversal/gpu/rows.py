"""The rows of one thread: their keys, their descents along links, and their sums."""

from collections.abc import Sequence

from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.types import BOOL, I64, U32, Type
from bitgrove.traversal.walk.steps import Walker


class Strided(Array):
    """Elements that lie apart, so that the same element of neighbouring threads lies together."""

    def __init__(self, array: Array, stride: Operand) -> None:
        super().__init__(array.builder, array.buffer)
        self.stride = stride

    def load(self, index: Operand, type: Type | None = None, mask: Expr | None = None) -> Expr:
        return super().load(index * self.stride, type, mask)

    def store(self, index: Operand, value: Operand, mask: Expr | None = None) -> None:
        super().store(index * self.stride, value, mask)


class Row:
    """Row `number` of the walker's work. A forest's only sum stays in a register until `finish`."""

    def __init__(self, walker: Walker, number: Expr, keys: Array, has_one_sum: bool) -> None:
        self.walker, self.number, self.keys = walker, number, keys
        walker.make_keys(keys, number, 1)
        self._sum = walker.b.variable(walker.work.scores[number], "sum") if has_one_sum else None

    def goes_right(self, limit: Expr, link: Expr) -> Expr:
        return self.walker.goes_right(limit, link, self.keys, 0)

    def add(self, tree: Expr, leaf: Expr) -> None:
        walker, b, row = self.walker, self.walker.b, self.number
        if self._sum is not None:
            self._sum.value += walker.leaf_value(leaf, b.const(0), row)
            return
        group = walker.tables.array("tree_group", I64)[tree]
        with b.loop(0, walker.leaf_width(), name="output") as output:
            walker.work.sums(group + output)[row] += walker.leaf_value(leaf, output, row)

    def finish(self) -> None:
        if self._sum is not None:
            self.walker.work.scores[self.number] = self._sum.value


def descend(rows: Sequence[Row], nodes: Sequence[Expr], as_a_warp: bool) -> list[Expr]:
    """The leaf below each row's node. A leaf leads to itself, so a warp need never part."""
    walker = rows[0].walker
    b = walker.b
    at = [b.variable(node, "node") for node in nodes]
    leaves = [b.variable(b.const(0, U32), "leaf") for _ in rows]
    going = b.variable(b.const(True, BOOL), "going")
    with b.repeat_while(going):
        moved = b.const(False, BOOL)
        for row, node, leaf in zip(rows, at, leaves, strict=True):
            node.value, limit, link = walker.step(node.value, row.keys, 0)
            leaf.value, moved = limit.to(U32), moved | (link != 0)
        going.value = b.ballot(moved) != 0 if as_a_warp else moved
    return [leaf.value for leaf in leaves]
