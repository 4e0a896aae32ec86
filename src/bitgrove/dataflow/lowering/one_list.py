"""One list of a stage that works on whole lists."""

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.lowering.memory import Cursor, Point
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.registry import machine_type
from bitgrove.loops.handles import Array, Expr


class OneList:
    """The list at `point`. Its items are counted from 0, as are those of the list it makes."""

    def __init__(self, values: Values, node: lists.Listwise, point: Point) -> None:
        self.values, self.b, self.node, self.point = values, values.b, node, point
        self.bounds = values.memory.bounds(node.axis, point)
        self.count = self.bounds[1] - self.bounds[0]
        values.hoist(node.operands, point)

    def item(self, node: g.Node, k: Expr) -> Expr:
        cursor = Cursor(self.bounds[0] + k, *self.bounds)
        return self.values(node, {**self.point, self.node.axis: cursor})

    def copies(self, margin: int = 0) -> list[Array]:
        """The operands' items, in scratch, with `margin` zeros before the first."""
        operands, axis = self.node.operands, self.node.axis
        size = self.count + margin
        arrays = [self.b.scratch("items", machine_type(x.dtype), size) for x in operands]
        if margin:
            with self.b.loop(0, margin, parallel=True) as k:
                for array in arrays:
                    array[k] = 0
            arrays = [array.view(margin) for array in arrays]

        def put(point: Point) -> None:
            for array, value in zip(arrays, self.values.many(operands, point), strict=True):
                array[point[axis].at - self.bounds[0]] = value

        self.values.nests.innermost(axis, self.point, operands, self.bounds, put)
        return arrays

    def room(self, available: Expr) -> Expr:
        """The length of the list to make."""
        first, stop = self.values.memory.bounds(self.node.onto, self.point)
        self.b.check(stop - first <= available, f"{self.node.line}: a list is too short")
        return stop - first

    def store(self, k: Expr, value: Expr) -> None:
        memory, onto = self.values.memory, self.node.onto
        first, stop = memory.bounds(onto, self.point)
        memory.store(self.node, {**self.point, onto: Cursor(first + k, first, stop)}, value)

    def store_all(self, source: Array, count: Expr) -> None:
        with self.b.loop(0, count, parallel=True) as k, self.values.memory.scope():
            self.store(k, source[k])
