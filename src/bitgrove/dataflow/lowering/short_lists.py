"""Reduces ragged lists several items at a time.

A loop that takes one item a trip ends at a branch which the CPU guesses wrong for nearly every
list. Here a trip takes a whole group, padded with the reducer's identity, so most lists take one.
The items are still combined one by one, in order.
"""

from collections.abc import Callable, Iterable, Sequence

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.lowering.memory import Cursor, Memory, Point
from bitgrove.dataflow.schema import LABEL, Storage
from bitgrove.loops.handles import Expr
from bitgrove.loops.machine import Machine

GROUP = 8


def suits(machine: Machine, axis: Axis, streamed: Iterable[g.Node], stored: set[g.Node]) -> bool:
    """Whether all that varies along the axis is masked loads and cheap arithmetic."""

    def is_cheap(node: g.Node) -> bool:
        if node in stored or isinstance(node, g.Input):
            packed = not isinstance(node, g.Input) or node.plan.scalar.storage is Storage.PACKED
            return packed and node.dtype != LABEL and node.dtype.itemsize >= machine.masked_lane
        if isinstance(node, g.Map):
            return not any(s.function.costly or s.function.can_fail(s.dtype) for s in node.steps)
        return isinstance(node, g.Broadcast)

    return axis.ragged and all(is_cheap(node) for node in streamed if axis in node.axes)


def vectors_in_a_group(machine: Machine, axis: Axis, streamed: Iterable[g.Node]) -> int:
    sizes = (node.dtype.itemsize for node in streamed if axis in node.axes and node.dtype != g.BOOL)
    return max(1, GROUP * min(sizes, default=1) // machine.vector_bytes)


def in_groups(
    memory: Memory,
    axis: Axis,
    point: Point,
    vectors: int,
    items: Callable[[Point], Sequence[Expr]],
    padding: Sequence[Expr],
    combine: Callable[[Sequence[Expr]], None],
) -> None:
    b, (first, stop) = memory.b, memory.bounds(axis, point)
    groups = [b.scratch("group", each.type, GROUP) for each in padding]
    with b.at(axis=axis.name), b.loop(first, stop, GROUP, name="group") as start:
        left = stop - start
        with b.loop(0, GROUP, name="lane", parallel=True, vectorise=True, unroll=vectors) as lane:
            padded = [b.variable(each) for each in padding]
            with b.when(lane < left), memory.scope():
                found = items({**point, axis: Cursor(start + lane, first, stop)})
                for variable, item in zip(padded, found, strict=True):
                    variable.value = item
            for group, variable in zip(groups, padded, strict=True):
                group[lane] = variable.value
        for k in range(GROUP):
            combine([group[k] for group in groups])
