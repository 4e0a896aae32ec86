"""Evaluates a graph one position at a time. It is the oracle for passes and for lowering."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, without
from bitgrove.dataflow.program import Binding, CallData, Part
from bitgrove.dataflow.registry import FUNCTIONS, ROWS_IN_A_TOTAL, Site, out_of_range
from bitgrove.dataflow.schema import CODE, LABEL, Storage
from bitgrove.errors import InputError, OutOfRangeError
from bitgrove.forest.evaluate import raw_scores
from bitgrove.forest.shapley import shapley_values

Point = Mapping[Axis, int]  # the position on each axis, from 0 in each list


def interpret(graph: g.Graph, call: CallData) -> list[NDArray[Any]]:
    """An array for each output, flat down to its innermost ragged axis.

    It cannot read a bound table, since only LoopIR says how one lies in memory.
    """
    codes = {label: code for code, label in enumerate(graph.labels)}
    interpreter, arrays = _Interpreter(call, codes), []
    with np.errstate(all="ignore"):
        for node in graph.outputs:
            found = [interpreter.value(node, point) for point in interpreter.points(node.axes, {})]
            array = np.array(found, CODE if node.dtype == LABEL else node.dtype)
            arrays.append(array.reshape(call.shape(node.axes)))
    return arrays


def apply_steps(steps: Sequence[g.MapStep], operands: Sequence[Any]) -> Any:
    values = list(operands)
    for function, dtype, positions, line in steps:
        values.append(function.evaluate(Site(dtype, line), *(values[k] for k in positions)))
    return values[-1]


class _Interpreter:
    def __init__(
        self,
        call: CallData,
        codes: Mapping[str, int],
        caller: "_Interpreter | None" = None,
        site: g.Import | None = None,
    ) -> None:
        self.call, self.codes, self.caller, self.site = call, codes, caller, site
        self.known: dict[tuple[Any, ...], Any] = {}
        self.callees: dict[g.Node, _Interpreter] = {}
        self.outer: Axes = (*caller.outer, *site.axes) if caller and site else ()

    def part(self, part: Part, subject: object) -> Any:
        return self.call.whole.argument(Binding(part, subject))

    def points(self, axes: Axes, point: Point) -> Iterator[Point]:
        if not axes:
            yield point
            return
        for k in range(self.length(axes[0], point)):
            yield from self.points(axes[1:], {**point, axes[0]: k})

    def length(self, axis: Axis, point: Point) -> int:
        if not axis.ragged:
            return self.call.extent(axis)
        offsets, parent = self.part(Part.OFFSETS, axis), self.position(axis.outer, point)
        return int(offsets[parent + 1] - offsets[parent])

    def position(self, axes: Axes, point: Point) -> int:
        flat = 0
        for axis in axes:
            if axis.ragged:
                offsets = self.part(Part.OFFSETS, axis)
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
                return CODE.type(self.codes[value]) if node.dtype == LABEL else value
            case g.Table():
                return g.label_codes(node, self.codes)[self.position(node.along, point)]
            case g.Input():
                return self.read(node, self.position(node.along, point))
            case g.Index():
                return np.int64(point[node.axis])
            case g.Size():
                return np.int64(self.length(node.axis, point))
            case g.Map():
                return apply_steps(node.steps, [self.value(x, point) for x in node.operands])
            case g.Broadcast() | g.Staged():
                if isinstance(node, g.Staged) and isinstance(node.operand, g.Concat):
                    self.require(node.operand, point)
                return self.value(node.operand, point)
            case g.Stack():
                return self.value(node.operands[point[node.axis]], point)
            case g.Recode():
                return self.part(Part.RECODING, node)[self.value(node.operand, point)]
            case g.Reduce():
                return self.reduce(node, point)
            case g.Shift():
                return self.shift(node, point)
            case g.Gather():
                return self.gather(node, point)
            case g.Each():
                instance = node.instances[point[node.axis]]
                return self.compute(g.with_operands(instance, node.operands), point)
            case g.Concat():
                return self.concatenate(node, point)
            case g.Score():
                return self.score(node, point)
            case g.Result(operands=(g.Import() as site,)):
                callee = self.callees.setdefault(
                    site, _Interpreter(self.call, self.codes, self, site)
                )
                return callee.value(site.body.outputs[node.position], point)
            case g.Parameter() if self.caller and self.site:
                return self.caller.value(self.site.operands[node.position], point)
        raise AssertionError(f"cannot interpret a {type(node).__name__}")

    def read(self, node: g.Input, position: int) -> Any:
        data, storage = self.part(Part.DATA, node), node.plan.scalar.storage
        if storage is Storage.REGISTER:
            return (CODE if node.dtype == LABEL else node.dtype).type(data)
        if storage is Storage.BITS:
            byte, bit = divmod(self.part(Part.FIRST_BIT, node) + position, 8)
            return np.bool_(data[byte] >> bit & 1)
        value = data.flat[position]
        if node.dtype != LABEL:
            return value
        codes = self.part(Part.CODES, node)
        return codes[value if 0 <= value < len(codes) else -1]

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

    def concatenate(self, node: g.Concat, point: Point) -> Any:
        for operand, places in node.parts[: node.n_values]:
            if (place := point[node.axes[-1]]) in places:
                return self.column(operand, node.rows, point, places.index(place))
        raise AssertionError("a column has no operand")

    def column(self, operand: g.Node, rows: Axes, point: Point, k: int) -> Any:
        return self.value(operand, {**point, **dict.fromkeys(without(operand.axes, rows), k)})

    def score(self, node: g.Score, point: Point) -> Any:
        forest, features, outputs = node.forest, node.operand, without(node.axes, node.rows)
        features = features.operand if isinstance(features, g.Staged) else features
        if isinstance(features, g.Concat):
            self.require(features, point)
        row = np.zeros(forest.n_features)
        columns = self.points(features.axes[-1:], point)
        row[forest.used_features] = [self.value(features, at) for at in columns]
        if isinstance(node, g.Contributions):
            values = shapley_values(node.explanation, row[None, forest.used_features])
            return values.flat[self.position(outputs, point)]
        rounds = range(*(self.value(x, point) for x in node.rounds)) if node.rounds else None
        margins = None
        if node.margins:
            margins = [self.value(node.margins, at) for at in self.points(outputs, point)]
        return raw_scores(forest, [row], rounds, margins)[0, self.position(outputs, point)]

    def require(self, node: g.Concat, point: Point) -> None:
        for condition, places in node.parts[node.n_values :]:
            for k, place in enumerate(places):
                if not self.column(condition, node.rows, point, k):
                    raise InputError(node.complaint(place))
