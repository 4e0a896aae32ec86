"""Moves a point as a shift asks. Inside a stencil's interior that is one addition."""

from collections.abc import Iterable
from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.lowering.memory import Cursor, Memory, Point
from bitgrove.loops.handles import Expr

Reach = dict[Axis, tuple[int, int]]  # how many places are read before and after a point


def reach(nodes: Iterable[g.Node], streamed: set[g.Node]) -> Reach:
    """Of all the `streamed` nodes among `nodes`, which come each after its operands."""
    found: dict[g.Node, Reach] = {}
    for node in nodes:
        if node in streamed:
            own = found[node] = _widest(found.get(operand, {}) for operand in node.operands)
            if isinstance(node, g.Shift):
                before, after = own.get(node.axis, (0, 0))
                own[node.axis] = before + max(node.offset, 0), after + max(-node.offset, 0)
    return _widest(found.values())


def _widest(reaches: Iterable[Reach]) -> Reach:
    widest: Reach = {}
    for each in reaches:
        for axis, (before, after) in each.items():
            known = widest.get(axis, (0, 0))
            widest[axis] = max(before, known[0]), max(after, known[1])
    return widest


def shifted(memory: Memory, node: g.Shift, point: Point) -> tuple[Point, Expr | None]:
    """A point that is always safe to read, and whether it is the right one, unless it must be."""
    cursor, inside = _step(memory, point[node.axis], -node.offset, node.mode)
    moved = {axis: point[axis] for axis in node.axes if axis in point} | {node.axis: cursor}
    for axis in node.axes:
        if axis.ragged and node.axis in axis.outer and axis in point:
            moved[axis], exists = _follow(memory, point[axis], *memory.bounds(axis, moved))
            inside = exists if inside is None else inside & exists
    return moved, inside


def _step(memory: Memory, cursor: Cursor, by: int, mode: str) -> tuple[Cursor, Expr | None]:
    first, stop, distance = cursor.first, cursor.stop, cursor.distance + by
    if (centre := cursor.centre) is not None and -cursor.room[0] <= distance <= cursor.room[1]:
        at = memory.once((centre.value, distance), lambda: centre + distance)
        return replace(cursor, at=at, distance=distance), None

    def checked() -> tuple[Cursor, Expr | None]:
        at = cursor.at + by
        inside = at < stop if by > 0 else at >= first
        if mode == "wrap" and abs(by) == 1:
            return Cursor(
                memory.b.select(inside, at, first if by > 0 else stop - 1), first, stop
            ), None
        if mode == "wrap":
            return Cursor(first + (at - first) % (stop - first), first, stop), None
        nearest = at.min(stop - 1) if by > 0 else at.max(first)
        return Cursor(nearest, first, stop), inside if mode == "fill" else None

    return memory.once((cursor.at.value, stop.value, by, mode), checked)


def _follow(memory: Memory, cursor: Cursor, first: Expr, stop: Expr) -> tuple[Cursor, Expr]:
    """The same place in another list. If that list is too short, the cursor stays where it is."""

    def follow() -> tuple[Cursor, Expr]:
        at = first + (cursor.at - cursor.first)
        exists = at < stop
        pairs = (at, cursor.at), (first, cursor.first), (stop, cursor.stop)
        at, new_first, new_stop = (memory.b.select(exists, *pair) for pair in pairs)
        return Cursor(at, new_first, new_stop), exists

    return memory.once((cursor.at.value, first.value, stop.value), follow)
