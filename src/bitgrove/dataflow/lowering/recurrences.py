"""The stage that runs a loop, with its state in registers if it can, and otherwise in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.lowering.memory import Cursor, Point
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.recurrences import Carried, Item, Loop, Step
from bitgrove.loops.handles import Expr

RunStages = Callable[[Loop, Run], None]  # writes the stages of a loop's body


def lower_loop(values: Values, loops: Sequence[Loop], rows: Run, run_stages: RunStages) -> None:
    """`loops` are the parts of one state that are wanted."""
    if all(map(values.schedule.fits_registers, loops)):
        each = partial(_in_registers, values, loops)
        values.nests.each_list(loops[0].state_axes, {}, each, rows, parallel=True)
    else:
        _Lockstep(values, loops, rows).run(run_stages)


def _in_registers(values: Values, loops: Sequence[Loop], point: Point) -> None:
    """One position of the state takes all its steps."""
    b, memory, loop, axis = values.b, values.memory, loops[0], loops[0].axis
    values.hoist(loop.invariants, point)
    state = [b.variable(x, "state") for x in values.many(loop.initial, point)]
    first, stop = memory.bounds(axis, point) if axis else (b.const(0), values(loop.operand, point))
    with b.loop(first, stop, name="step") as at, memory.scope():
        here = {**point, axis: Cursor(at, first, stop)} if axis else point
        for node in loop.own:
            if isinstance(node, Carried):
                values.define(node, point, state[node.position].value)
            elif isinstance(node, Step):
                values.define(node, point, at - first)
            elif isinstance(node, Item) and set(node.axes) <= set(point):  # needs no bounds
                values.define(node, point, values(node.operand, here))
        for variable, value in zip(state, values.many(loop.following, point), strict=True):
            variable.value = value
        for node in loops if axis else ():
            memory.store(node, here, state[node.position].value)
    for node in () if axis else loops:
        memory.store(node, point, state[node.position].value)


class _Lockstep:
    """All positions take each step together, so the body may have stages, such as a forest's."""

    def __init__(self, values: Values, loops: Sequence[Loop], rows: Run) -> None:
        self.values, self.b, self.memory = values, values.b, values.memory
        self.loops, self.loop, self.rows = loops, loops[0], rows
        self.state, self.next = self._places(), self._places()

    def run(self, run_stages: RunStages) -> None:
        b, memory, loop = self.b, self.memory, self.loop
        self._assign(self.state, loop.initial)
        with b.loop(0, self._steps(), name="step") as step, memory.scope():
            for node in loop.own:
                if isinstance(node, Carried):
                    memory.homes[node] = memory.homes[self.state[node.position]]
                elif isinstance(node, Step):
                    self.values.define(node, {}, step)
            run_stages(loop, self.rows)
            self._assign(self.next, loop.following)
            if loop.axis:
                self._copy({x: self.next[x.position] for x in self.loops}, step)
            self._copy(dict(zip(self.state, self.next, strict=True)), step + 1)
        if not loop.axis:
            self._copy({x: self.state[x.position] for x in self.loops})

    def _places(self) -> list[g.Node]:
        """A node with memory of its own for each part of the state."""
        places = [g.Node(x.dtype, x.axes) for x in self.loop.initial]
        self.memory.homes |= {x: self.memory.tile("state", x, self.rows) for x in places}
        return places

    def _steps(self) -> Expr:
        """As many as the longest list has items."""
        count, most = self.loop.operand, self.b.variable(self.b.const(0), "steps")

        def widen(point: Point) -> None:
            most.value = most.value.max(self.values(count, point))

        with self.memory.scope():
            self.values.nests.run(count.axes, {}, [count], widen, self.rows, serial=count.axes)
        return most.value

    def _assign(self, places: Sequence[g.Node], nodes: Sequence[g.Node]) -> None:
        for axes, sources in _by_axes(dict(zip(places, nodes, strict=True))):
            with self.memory.scope():
                self.values.store(axes, sources, self.rows)

    def _copy(self, sources: Mapping[g.Node, g.Node], step: Expr | None = None) -> None:
        """In a scan, only for the lists that have an item at `step`."""
        memory, axis = self.memory, self.loop.axis

        def put(pairs: Mapping[g.Node, g.Node], point: Point) -> None:
            for target, source in pairs.items():
                memory.store(target, point, memory.load(source, point))

        def put_in_list(pairs: Mapping[g.Node, g.Node], point: Point) -> None:
            assert axis is not None and step is not None
            first, stop = memory.bounds(axis, point)
            with self.b.when(step < stop - first), memory.scope():
                put(pairs, {**point, axis: Cursor(first + step, first, stop)})

        for axes, pairs in _by_axes(sources):
            body = partial(put_in_list if axis else put, pairs)
            self.values.nests.each_list(axes, {}, body, self.rows, parallel=True)


def _by_axes(sources: Mapping[g.Node, g.Node]) -> Iterable[tuple[Axes, dict[g.Node, g.Node]]]:
    alike: dict[Axes, dict[g.Node, g.Node]] = defaultdict(dict)
    for target, source in sources.items():
        alike[source.axes][target] = source
    return alike.items()
