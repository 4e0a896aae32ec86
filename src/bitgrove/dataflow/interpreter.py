"""Evaluates a graph one position at a time. It is the oracle for passes and for lowering."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.axes import Axes, Axis, without
from bitgrove.dataflow.list_rules import list_of
from bitgrove.dataflow.program import Binding, CallData, Part
from bitgrove.dataflow.recurrences import Carried, Loop, Step
from bitgrove.dataflow.registry import FUNCTIONS, ROWS_IN_A_TOTAL, Site, out_of_range
from bitgrove.dataflow.schema import CODE, LABEL, Storage
from bitgrove.errors import InputError, OutOfRangeError
from bitgrove.forest.evaluate import raw_scores
from bitgrove.forest.shapley import shapley_values

Point = Mapping[Axis, int]  # the position on each axis, from 0 in each list
State = list[dict[tuple[int, ...], Any]]  # each part of a loop's, by position
T = TypeVar("T")


def interpret(graph: g.Graph, call: CallData) -> list[NDArray[Any]]:
    """An array for each output, flat down to its innermost ragged axis.

    It cannot read a bound table, since only LoopIR says how one lies in memory.
    """
    codes = {label: code for code, label in enumerate(graph.labels)}
    interpreter, arrays = _Interpreter(call, codes), {}
    with np.errstate(all="ignore"):
        for node in sorted(graph.outputs, key=lambda node: not isinstance(node, lists.Lengths)):
            found = [interpreter.value(node, point) for point in interpreter.points(node.axes, {})]
            array = np.array(found, CODE if node.dtype == LABEL else node.dtype)
            arrays[node] = array.reshape(call.shape(node.axes))
            if isinstance(node, lists.Lengths):
                call.define(node.axis, arrays[node])
    return [arrays[node].copy() for node in graph.outputs]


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
            case lists.Listwise():
                return self.listwise(node, point)
            case lists.Scatter():
                return self.scatter(node, point)
            case Loop():
                states = self.once(node.identity, lambda: self.states(node))
                steps = point[node.axis] + 1 if node.axis else self.value(node.operand, point)
                return states[max(0, steps)][node.position][_place(node.state_axes, point)]
            case g.Broadcast() | g.Staged() | lists.Lengths():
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

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        if (key,) not in self.known:
            self.known[key,] = compute()
        return self.known[key,]  # type: ignore[no-any-return]

    def listwise(self, node: lists.Listwise, point: Point) -> Any:
        def make() -> Sequence[Any]:
            places = list(self.points((node.axis,), point))
            return list_of(node, *([self.value(x, at) for at in places] for x in node.operands))

        found: Any = self.once((node, _place(node.lists, point)), make)
        for axis in without(node.axes, node.lists):
            found = found[point[axis]]
        return node.dtype.type(found)

    def scatter(self, node: lists.Scatter, point: Point) -> Any:
        members = node.operands[1]
        places = self.once(
            (members, "by row"),
            lambda: {self.value(members, at): at for at in self.points(members.axes, {})},
        )
        return self.value(node.operand, {**point, **places[point[node.axes[0]]]})

    def states(self, loop: Loop) -> list[State]:
        """The whole state at the start, and after each step. Lists that have ended drop out."""

        def state(source: _Interpreter, parts: Sequence[g.Node], step: int) -> State:
            return [
                {
                    _place(x.axes, at): source.value(x, at)
                    for at in self.points(x.axes, {})
                    if step < max(0, self.value(loop.operand, at))
                }
                for x in parts
            ]

        counts = (self.value(loop.operand, at) for at in self.points(loop.operand.axes, {}))
        states = [state(self, loop.initial, -1)]
        for step in range(max(counts, default=0)):
            states.append(state(_Stepper(self, loop, step, states[-1]), loop.following, step))
        return states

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


class _Stepper(_Interpreter):
    """Evaluates a loop's body at one step."""

    def __init__(self, parent: _Interpreter, loop: Loop, step: int, state: State) -> None:
        super().__init__(parent.call, parent.codes, parent.caller, parent.site)
        self.parent, self.loop, self.step, self.state = parent, loop, step, state

    def compute(self, node: g.Node, point: Point) -> Any:
        if node not in self.loop.body:
            return self.parent.value(node, point)
        if isinstance(node, Carried):
            return self.state[node.position][_place(node.axes, point)]
        return np.int64(self.step) if isinstance(node, Step) else super().compute(node, point)


def _place(axes: Axes, point: Point) -> tuple[int, ...]:
    return tuple(point[axis] for axis in axes)
