"""Axis planning: do work as far out as it can go, and nest loops as the data lies in memory."""

from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.lists import Listwise
from bitgrove.dataflow.recurrences import Loop
from bitgrove.dataflow.schema import Storage
from bitgrove.loops.driver import Context

_WITH_OWN_LOOPS = g.Score, g.Import, Listwise, Loop


def plan_axes(graph: g.Graph, context: Context) -> g.Graph:
    return _order_for_unit_stride(_move_outward(graph, context), context)


def _move_outward(graph: g.Graph, context: Context) -> g.Graph:
    """A map of values that are all repeated along some axis is computed once, and repeated."""

    def rule(node: g.Node) -> g.Node:
        if not isinstance(node, g.Map):
            return node
        sources = [g.unbroadcast(operand) for operand in node.operands]
        axes = tuple(axis for axis in node.axes if any(axis in x.axes for x in sources))
        # A step that can fail must not run for the parent of an empty list.
        if axes == node.axes or any(step.function.can_fail(step.dtype) for step in node.steps):
            return node
        context.counters["moved_outward"] += 1
        outer = replace(node, axes=axes, operands=tuple(g.broadcast(x, axes) for x in sources))
        return g.broadcast(outer, node.axes)

    return g.rewrite(graph, rule)


def _order_for_unit_stride(graph: g.Graph, context: Context) -> g.Graph:
    """Where all the grids in the input agree on their consecutive axis, it goes innermost."""
    nodes = graph.nodes
    grids = [node for node in nodes if isinstance(node, g.Input) and len(node.along) > 1]
    units = {_unit_axis(grid) for grid in grids}
    if len(units) != 1 or all(grid.along[-1] in units for grid in grids):
        return graph
    if None in units or any(isinstance(node, _WITH_OWN_LOOPS) for node in nodes):
        return graph
    if any(axis.ragged or axis.free or axis.origin for node in nodes for axis in node.axes):
        return graph

    def reordered(axes: Axes) -> Axes:
        return tuple(sorted(axes, key=lambda axis: axis in units))

    context.counters["reordered"] += 1
    return g.rewrite(graph, lambda node: replace(node, axes=reordered(node.axes)))


def _unit_axis(grid: g.Input) -> Axis | None:
    scalar = grid.plan.scalar
    if scalar.storage in (Storage.PACKED, Storage.BITS):
        return grid.along[-1]
    return None if scalar.unit is None else grid.along[scalar.unit]
