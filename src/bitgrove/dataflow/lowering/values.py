"""Writes the code for a streamed value at a point, each value once in each scope."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.lowering import short_lists
from bitgrove.dataflow.lowering.memory import Cursor, Memory, Point, place
from bitgrove.dataflow.lowering.nests import Nests, Run
from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.dataflow.lowering.stencils import shifted
from bitgrove.dataflow.recurrences import Carried, Item
from bitgrove.dataflow.registry import FUNCTIONS, Site, machine_type, out_of_range
from bitgrove.dataflow.schema import LABEL
from bitgrove.errors import OutOfRangeError
from bitgrove.loops import ir
from bitgrove.loops.handles import Expr, Variable
from bitgrove.loops.machine import Machine


class Values:
    def __init__(self, memory: Memory, schedule: Schedule, machine: Machine) -> None:
        self.b, self.memory, self.machine, self.schedule = memory.b, memory, machine, schedule
        in_memory = (node for node in schedule.graph.nodes if isinstance(node, g.Columns | Carried))
        self.stored = {*schedule.stored, *in_memory}  # whatever is loaded rather than computed
        self._need_items = _needing_items(schedule)

    @property
    def nests(self) -> Nests:
        return Nests(self.memory, self.schedule, self.hoist)

    def __call__(self, node: g.Node, point: Point) -> Expr:
        return self.many([node], point)[0]

    def many(self, nodes: Sequence[g.Node], point: Point) -> list[Expr]:
        def needed_here(node: g.Node) -> Sequence[g.Node]:
            if node in self.stored or self._key(node, point) in self.memory.known:
                return ()
            return _operands_at_the_same_point(node, point)

        order = g.walk(nodes, needed_here)
        for k, node in enumerate(order):
            if self._key(node, point) in self.memory.known:
                continue
            with self.b.at(line=node.line):
                if node in self.stored:
                    self.define(node, point, self.memory.load(node, point))
                elif isinstance(node, g.Reduce):
                    later = [
                        x for x in order[k:] if isinstance(x, g.Reduce) and x not in self.stored
                    ]
                    self._reduce(self._siblings(later, point), point)
                else:
                    self.define(node, point, self._compute(node, point))
        return [self._known(node, point) for node in nodes]

    def define(self, node: g.Node, point: Point, value: Expr) -> None:
        self.memory.known[self._key(node, point)] = value

    def hoist(self, nodes: Sequence[g.Node], point: Point) -> None:
        """Computes, before a loop opens, every part of the nodes that does not vary in it."""
        ready: list[g.Node] = []
        elsewhere: list[tuple[g.Node, Point]] = []

        def search(node: g.Node) -> Sequence[g.Node]:
            if all(axis in point for axis in node.axes) and node not in self._need_items:
                ready.append(node)
            elif node in self.stored:
                pass
            elif isinstance(node, g.Shift) and node.axis in point:
                elsewhere.append((node.operand, shifted(self.memory, node, point)[0]))
                return node.operands[1:]
            elif not isinstance(node, g.Shift) and (
                rebound := {*node.access.moved, *node.access.swept} & {*point}
            ):
                rest = {axis: cursor for axis, cursor in point.items() if axis not in rebound}
                elsewhere.extend((operand, rest) for operand in node.operands[:1])
                return node.operands[1:]
            else:
                return node.operands
            return ()

        g.walk(nodes, search)
        self.many(ready, point)
        for node, moved in elsewhere:
            self.hoist([node], moved)

    def store(self, axes: Axes, sources: Mapping[g.Node, g.Node], rows: Run) -> None:
        """Fills the memory of each key with its value, in one loop nest."""
        nodes = list(sources.values())

        def body(point: Point) -> None:
            for target, value in zip(sources, self.many(nodes, point), strict=True):
                self.memory.store(target, point, value)

        self.nests.run(axes, {}, nodes, body, rows)

    def identity(self, node: g.Reduce) -> Expr:
        return self.b.const(node.reducer.identity(node.dtype), machine_type(node.dtype))

    def combine(self, node: g.Reduce, so_far: Expr, value: Expr) -> Expr:
        return FUNCTIONS[node.reducer.step].emit(Site(node.dtype, node.line), so_far, value)

    def accumulate(
        self,
        nodes: Sequence[g.Reduce],
        totals: Sequence[Variable],
        point: Point,
        rows: tuple[Expr, Expr] | None = None,
    ) -> None:
        """Adds to each total in one loop nest. `rows` is the run to take of its first axis."""
        operands = [node.operand for node in nodes]
        axis, streamed = nodes[0].over[0], self.schedule.streamed(operands)

        def add(items: Sequence[Expr]) -> None:
            for node, total, item in zip(nodes, totals, items, strict=True):
                total.value = self.combine(node, total.value, item)

        items = partial(self.many, operands)
        if len(nodes[0].over) == 1 and short_lists.suits(self.machine, axis, streamed, self.stored):
            self.hoist(operands, point)
            vectors = short_lists.vectors_in_a_group(self.machine, axis, streamed)
            padding = [self.identity(node) for node in nodes]
            short_lists.in_groups(self.memory, axis, point, vectors, items, padding, add)
        else:
            axes = nodes[0].axes + nodes[0].over
            self.nests.run(axes, point, operands, lambda inner: add(items(inner)), rows)

    def _key(self, node: g.Node, point: Point) -> object:
        return node, place(node.axes, point)

    def _known(self, node: g.Node, point: Point) -> Expr:
        return self.memory.known[self._key(node, point)]  # type: ignore[no-any-return]

    def _siblings(self, pending: Sequence[g.Reduce], point: Point) -> list[g.Reduce]:
        """The first reduction, and those others that can share its loop."""
        first = pending[0]
        waiting = {x for x in pending if self._key(x, point) not in self.memory.known}
        return [
            x
            for x in pending
            if x in waiting
            and (x.axes, x.over) == (first.axes, first.over)
            and (x is first or not any(y in waiting and y.over == x.over for y in _below(x)))
        ]

    def _reduce(self, nodes: Sequence[g.Reduce], point: Point) -> None:
        totals = [self.b.variable(self.identity(node), node.reducer.name) for node in nodes]
        self.accumulate(nodes, totals, _only(nodes[0].axes, point))
        for node, total in zip(nodes, totals, strict=True):
            self.define(node, point, total.value)

    def _compute(self, node: g.Node, point: Point) -> Expr:
        b, memory = self.b, self.memory
        operands = [self._known(x, point) for x in _operands_at_the_same_point(node, point)]
        match node:
            case g.Constant(value=value):
                number = memory.codes[value] if node.dtype == LABEL else value
                return b.const(number, machine_type(node.dtype))
            case g.Table():
                return memory.table(node, point)
            case g.Input() | g.Each(operands=()):
                return memory.input(node, point)
            case g.Index(axis=axis):
                index = point[axis].at - point[axis].first
                return index + memory.first_row() if axis is memory.root else index
            case g.Size():
                first, stop = memory.bounds(node.axis, point)
                return stop - first
            case g.Map():
                for function, dtype, positions, line in node.steps:
                    with b.at(line=line):
                        arguments = (operands[k] for k in positions)
                        operands.append(function.emit(Site(dtype, line), *arguments))
                return operands[-1]
            case g.Recode() | g.Each():
                return memory.recoded(node, operands[0], point)
            case g.Shift():
                moved, inside = shifted(memory, node, point)
                value = self(node.operand, moved)
                return value if inside is None else b.select(inside, value, operands[0])
            case g.Gather():
                return self._gather(node, operands, _only(node.axes, point))
            case g.Stack():
                for slot, item in enumerate(operands[1:], 1):
                    operands[0] = b.select(point[node.axis].at == slot, item, operands[0])
        return operands[0]

    def _gather(self, node: g.Gather, indices: Sequence[Expr], point: Point) -> Expr:
        if not indices:
            return self(node.operand, point)
        b, axis = self.b, node.along[-len(indices)]
        first, stop = self.memory.bounds(axis, point)
        index = indices[0].to(first.type)
        if isinstance(node, Item):  # a list that has ended repeats its last step
            index = index.min(stop - first - 1)
        elif node.bounds != "trust":
            index = b.select(index < 0, index + (stop - first), index)

        def found() -> Expr:
            moved = {**point, axis: Cursor(first + index, first, stop)}
            return self._gather(node, indices[1:], moved)

        if node.bounds == "trust":
            return found()
        inside = (index >= 0) & (index < stop - first)
        if node.bounds == "zero":
            return self._or_zero(inside, found, node)
        b.check(inside, out_of_range(node.line, axis.name), OutOfRangeError)
        return found()

    def _or_zero(self, condition: Expr, value: Callable[[], Expr], node: g.Node) -> Expr:
        result = self.b.variable(self.b.const(0, machine_type(node.dtype)))
        with self.b.when(condition), self.memory.scope():
            result.value = value()
        return result.value


def _operands_at_the_same_point(node: g.Node, point: Point) -> Sequence[g.Node]:
    match node:
        case g.Reduce():
            return ()
        case g.Shift() | g.Gather():
            return node.operands[1:]
        case g.Stack() if isinstance(slot := point[node.axis].at.value, ir.Const):
            return [node.operands[slot.data]]
    return node.operands


def _needing_items(schedule: Schedule) -> set[g.Node]:
    """Values that raise for an empty list. They stay in its loop, so that `x - x.take(0)` works."""
    found: set[g.Node] = set()
    for node in schedule.graph.nodes:
        picks = (
            isinstance(node, g.Gather)
            and node.bounds == "raise"
            and any(axis.ragged for axis in node.along)
        )
        is_computed_here = node not in schedule.stored and not isinstance(node, g.Reduce)
        if is_computed_here and (picks or found.intersection(node.operands)):
            found.add(node)
    return found


def _below(node: g.Node) -> list[g.Reduce]:
    return [x for x in g.walk(node.operands) if isinstance(x, g.Reduce)]


def _only(axes: Axes, point: Point) -> dict[Axis, Cursor]:
    return {axis: point[axis] for axis in axes}
