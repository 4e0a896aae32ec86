"""Evaluates a graph one position at a time. It is the oracle for passes and for lowering."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, without
from bitgrove.dataflow.registry import FUNCTIONS, ROWS_IN_A_TOTAL, Site, out_of_range
from bitgrove.dataflow.schema import CODE, LABEL, Storage
from bitgrove.errors import OutOfRangeError
from bitgrove.forest.evaluate import raw_scores
from bitgrove.inputs.call import Call

Point = Mapping[Axis, int]  # the position on each axis, from 0 in each list


def interpret(graph: g.Graph, call: Call) -> list[NDArray[Any]]:
    """An array for each output, as `Call.allocate` lays it out."""
    for node in graph.nodes:
        if isinstance(node, g.Input):
            call.whole.column(node)
    interpreter, arrays = _Interpreter(call), [call.allocate(node) for node in graph.outputs]
    with np.errstate(all="ignore"):
        for node, array in zip(graph.outputs, arrays, strict=True):
            for k, point in enumerate(interpreter.points(node.axes, {})):
                array.flat[k] = interpreter.value(node, point)
    return arrays


def apply_steps(steps: Sequence[g.Step], operands: Sequence[Any]) -> Any:
    values = list(operands)
    for function, dtype, positions, line in steps:
        values.append(function.evaluate(Site(dtype, line), *(values[k] for k in positions)))
    return values[-1]


class _Interpreter:
    def __init__(
        self, call: Call, caller: "_Interpreter | None" = None, site: g.Import | None = None
    ) -> None:
        self.call, self.caller, self.site = call, caller, site
        self.known: dict[tuple[Any, ...], Any] = {}
        self.callees: dict[g.Node, _Interpreter] = {}
        self.outer: Axes = (*caller.outer, *site.axes) if caller and site else ()

    def points(self, axes: Axes, point: Point) -> Iterator[Point]:
        if not axes:
            yield point
            return
        for k in range(self.length(axes[0], point)):
            yield from self.points(axes[1:], {**point, axes[0]: k})

    def length(self, axis: Axis, point: Point) -> int:
        if not axis.ragged:
            return self.call.extent(axis)
        offsets, parent = self.call.whole.offsets(axis), self.position(axis.outer, point)
        return int(offsets[parent + 1] - offsets[parent])

    def position(self, axes: Axes, point: Point) -> int:
        flat = 0
        for axis in axes:
            if axis.ragged:
                offsets = self.call.whole.offsets(axis)
                flat = int(offsets[flat] - offsets[0]) + point[axis]
            else:
                flat = flat * self.call.extent(axis) + point[axis]
        return flat

    def value(self, node: g.Node, point: Point) -> Any:
        key = (node, *(point.get(axis) for axis in (*self.outer, *node.axes)))
        if key not in self.known:
            self.known[key] = self.compute(node, point)
        return self.known[key]

    def compute(self, node: g.Node, point: Point) -> Any:
        match node:
            case g.Constant(value=value):
                return CODE.type(self.call.vocabulary.code(value)) if node.dtype == LABEL else value
            case g.Table():
                return self.call.table(node).flat[self.position(node.along, point)]
            case g.Input():
                return self.read(node, self.position(node.along, point))
            case g.Index():
                return np.int64(point[node.axis])
            case g.Size():
                return np.int64(self.length(node.axis, point))
            case g.Map():
                return apply_steps(node.steps, [self.value(x, point) for x in node.operands])
            case g.Broadcast():
                return self.value(node.operand, point)
            case g.Stack():
                return self.value(node.operands[point[node.axis]], point)
            case g.Recode():
                return self.call.recoding(node)[self.value(node.operand, point)]
            case g.Reduce():
                return self.reduce(node, point)
            case g.Shift():
                return self.shift(node, point)
            case g.Gather():
                return self.gather(node, point)
            case g.Predict():
                return self.predict(node, point)
            case g.Result(operands=(g.Import() as site,)):
                callee = self.callees.setdefault(site, _Interpreter(self.call, self, site))
                return callee.value(site.body.outputs[node.position], point)
            case g.Parameter() if self.caller and self.site:
                return self.caller.value(self.site.operands[node.position], point)
        raise AssertionError(f"cannot interpret a {type(node).__name__}")

    def read(self, node: g.Input, position: int) -> Any:
        column, storage = self.call.whole.column(node), node.plan.scalar.storage
        if storage is Storage.REGISTER:
            return (CODE if node.dtype == LABEL else node.dtype).type(column.data)
        if storage is Storage.BITS:
            byte, bit = divmod(column.first_bit + position, 8)
            return np.bool_(column.data[byte] >> bit & 1)
        value = column.data.flat[position]
        if column.codes is None:
            return value
        return column.codes[value if 0 <= value < len(column.codes) else -1]

    def reduce(self, node: g.Reduce, point: Point) -> Any:
        step, site = FUNCTIONS[node.reducer.step], Site(node.dtype, node.line)

        def total(values: Iterator[Any]) -> Any:
            identity = node.dtype.type(node.reducer.identity(node.dtype))
            return reduce(lambda so_far, x: step.evaluate(site, so_far, x), values, identity)

        def block(at: Point) -> int:
            return 0 if node.axes else at[node.over[0]] // ROWS_IN_A_TOTAL

        blocks = groupby(self.points(node.over, point), block)
        totals = (total(self.value(node.operand, at) for at in each) for _, each in blocks)
        return total(totals)

    def shift(self, node: g.Shift, point: Point) -> Any:
        source, fill = node.operands
        k, length = point[node.axis] - node.offset, self.length(node.axis, point)
        k = {"fill": k, "clamp": min(max(k, 0), length - 1), "wrap": k % length}[node.mode]
        moved = {**point, node.axis: k}
        inside = all(0 <= moved[axis] < self.length(axis, moved) for axis in node.axes)
        return self.value(source if inside else fill, moved)

    def gather(self, node: g.Gather, point: Point) -> Any:
        moved = dict(point)
        for axis, index in zip(node.along, node.operands[1:], strict=True):
            k, length = int(self.value(index, point)), self.length(axis, moved)
            if not -length <= k < length:
                if node.bounds == "zero":
                    return self.value(g.zero(node.dtype), point)
                raise OutOfRangeError(out_of_range(node.line, axis.name))
            moved[axis] = k % length
        return self.value(node.operand, moved)

    def predict(self, node: g.Predict, point: Point) -> Any:
        if node.columns:
            row = [self.value(node.operand, at) for at in self.points((node.columns,), point)]
        else:
            row = [self.value(feature, point) for feature in node.operands]
        assert node.forest is not None
        answer = node.link.apply(raw_scores(node.forest, [row]))[0]
        return answer[self.position(without(node.axes, node.rows), point)]
