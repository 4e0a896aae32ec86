"""Turns a stack of axes into nested loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.lowering.memory import Cursor, Memory, Point
from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.dataflow.lowering.stencils import Reach, reach
from bitgrove.dataflow.schema import Storage
from bitgrove.loops.handles import Expr

Body = Callable[[Point], None]
Run = tuple[Expr, Expr]  # a start and a stop

_UNROLLED_SLOTS = 32
_UNROLLED_STORED_SLOTS = 2  # with no inner loop, the loop over rows vectorises


class Nests:
    def __init__(
        self, memory: Memory, schedule: Schedule, hoist: Callable[[Sequence[g.Node], Point], None]
    ) -> None:
        self.b, self.memory, self.schedule, self.hoist = memory.b, memory, schedule, hoist

    def run(
        self,
        axes: Axes,
        point: Point,
        nodes: Sequence[g.Node],
        body: Body,
        rows: Run | None = None,
        *,
        serial: Sequence[Axis] = (),
    ) -> None:
        """Runs `body`, which evaluates `nodes`, at every position of the axes that `point` lacks.

        `rows` is the run to take of the phase's own axis. Iterations on a `serial` axis touch the
        same memory.
        """
        depth = next((k for k, axis in enumerate(axes) if axis not in point), None)
        if depth is None:
            body(point)
            return
        axis, memory = axes[depth], self.memory
        self.hoist(nodes, point)

        def inside(inner: Point) -> None:
            self.run(axes, inner, nodes, body, rows, serial=serial)

        is_root = rows is not None and axis is memory.root
        run = rows if rows and is_root else memory.bounds(axis, point)
        flat = 1 if serial else self.flat_depth(axes, depth, nodes)
        if flat > 1:
            if depth and not axis.ragged:
                parent = memory.position(axes[:depth], point)
                run = memory.span((axis,), parent, parent + 1)
            together = axes[depth : depth + flat]
            self.flat_loop(together, point, memory.span(together[1:], *run), inside)
        elif axis.slot_depth and axis.in_code and not is_root and self._unrolls(axis, nodes):
            for slot in range(axis.size or 0):
                inside({**point, axis: Cursor(self.b.const(slot), *run)})
        elif all(each in point or each.slot_depth for each in axes[depth + 1 :]):
            self.innermost(axis, point, nodes, run, inside, parallel=axis not in serial)
        else:
            self._loop(axis, point, run, inside, parallel=axis not in serial)

    def each_list(
        self, axes: Axes, point: Point, body: Body, rows: Run, parallel: bool = False
    ) -> None:
        """One plain loop for each axis, around a body that has loops of its own."""
        if not axes:
            with self.memory.scope():
                body(point)
            return
        axis, inner = axes[0], axes[1:]
        run = rows if axis is self.memory.root else self.memory.bounds(axis, point)
        self._loop(
            axis,
            point,
            run,
            lambda at: self.each_list(inner, at, body, rows, parallel),
            parallel=parallel,
        )

    def _unrolls(self, slots: Axis, nodes: Sequence[g.Node]) -> bool:
        """Slots that lie in memory, as a forest's outputs do, gain only code from unrolling."""
        along = [node for node in self.schedule.streamed(nodes) if slots in node.axes]
        in_memory = not self.schedule.stored.isdisjoint(along) and not any(
            isinstance(node, g.Stack) and node.axis is slots for node in along
        )
        return (slots.size or 0) <= (_UNROLLED_STORED_SLOTS if in_memory else _UNROLLED_SLOTS)

    def flat_depth(self, axes: Axes, depth: int, nodes: Sequence[g.Node]) -> int:
        """How many axes from `depth` on can be one loop, since nothing tells their lists apart."""
        streamed = self.schedule.streamed(nodes)
        for end in range(len(axes), depth + 1, -1):
            together = set(axes[depth:end])
            if all(self._ignores_lists(node, axes[:end], together) for node in streamed):
                return end - depth
        return 1

    def _ignores_lists(self, node: g.Node, prefix: Axes, together: set[Axis]) -> bool:
        if together.isdisjoint(node.axes):
            return True
        if node.axes[: len(prefix)] != prefix:
            return False
        if node in self.schedule.stored:
            return True
        if isinstance(node, g.Each) and node.axis in prefix:
            return False
        match node.instances[0] if isinstance(node, g.Each) else node:
            case g.Input() as leaf:
                packed = leaf.plan.scalar.storage in (Storage.PACKED, Storage.BITS)
                return packed and leaf.along == leaf.axes
            case g.Table() as table:
                return table.along == table.axes
        return set(prefix).isdisjoint((*node.access.moved, *node.access.counted))

    def flat_loop(self, axes: Axes, point: Point, run: Run, body: Body) -> None:
        with (
            self.b.at(axis=axes[-1].name),
            self.b.loop(*run, name="flat", parallel=True) as at,
            self.memory.scope(),
        ):
            body({**point, **dict.fromkeys(axes, Cursor(at, *run, flat=True))})

    def innermost(
        self,
        axis: Axis,
        point: Point,
        nodes: Sequence[g.Node],
        run: Run,
        body: Body,
        parallel: bool = True,
    ) -> None:
        """A loop with none inside it. A stencil's interior gets its own, without edge checks."""
        streamed = self.schedule.streamed(nodes)
        varying = {node for node in streamed if axis in node.axes} - self.schedule.stored
        room = {a: r for a, r in reach(streamed, varying).items() if a is axis or a in point}
        if not room or any(isinstance(node, g.Reduce) for node in varying):
            self._loop(axis, point, run, body, parallel=parallel)
            return
        start, stop = self._interior(axis, point, run, room)
        self._loop(axis, point, (run[0], start), body, vectorise=False)
        with self.b.when(start < stop), self.memory.scope():
            inner = {a: _with_room(cursor, room.get(a)) for a, cursor in point.items()}
            self.hoist(nodes, inner)
            self._loop(axis, inner, (start, stop), body, room.get(axis), parallel=parallel)
        self._loop(axis, point, (stop, run[1]), body, vectorise=False)

    def _interior(self, axis: Axis, point: Point, run: Run, room: Reach) -> Run:
        first, last = self.memory.bounds(axis, point)
        before, after = room.get(axis, (0, 0))
        start = run[0].max(first + before).min(run[1])
        stop = run[1].min(last - after).max(start)
        for outer, (before, after) in room.items():
            if outer is not axis:
                cursor = point[outer]
                fits = (cursor.at - before >= cursor.first) & (cursor.at + after < cursor.stop)
                stop = self.b.select(fits, stop, start)
        return start, stop

    def _loop(
        self,
        axis: Axis,
        point: Point,
        run: Run,
        body: Body,
        room: tuple[int, int] | None = None,
        parallel: bool = False,
        vectorise: bool | None = None,
    ) -> None:
        bounds = self.memory.bounds(axis, point)
        with (
            self.b.at(axis=axis.name),
            self.b.loop(*run, parallel=parallel, vectorise=vectorise) as at,
            self.memory.scope(),
        ):
            body({**point, axis: _with_room(Cursor(at, *bounds), room)})


def _with_room(cursor: Cursor, room: tuple[int, int] | None) -> Cursor:
    return replace(cursor, room=room, centre=cursor.at, distance=0) if room else cursor
