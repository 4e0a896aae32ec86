"""Stencil CSE: equal shifts, like any equal values, become one node."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.loops.driver import Context


def share_stencils(graph: g.Graph, context: Context) -> g.Graph:
    seen: dict[Hashable, g.Node] = {}

    def shared(node: g.Node) -> g.Node:
        first = seen.setdefault(node.key, node)
        if first is not node:
            context.counters["shifts_shared" if isinstance(node, g.Shift) else "values_shared"] += 1
        return first

    return g.rewrite(graph, lambda node: _in_order(node, shared))


def _in_order(node: g.Node, shared: Callable[[g.Node], g.Node]) -> g.Node:
    """A diagonal neighbour is the same whichever of its two shifts was written first."""
    match node:
        case g.Shift(operands=(g.Shift() as inner, fill)) if _belongs_before(node, inner):
            first = _in_order(replace(node, operands=(inner.operand, fill)), shared)
            return shared(replace(inner, operands=(first, fill)))
    return shared(node)


def _belongs_before(second: g.Shift, first: g.Shift) -> bool:
    """Shifts of rectangular axes with one fill commute, and outer axes go first."""
    axes = first.axes
    commute = first.operands[1] is second.operands[1] and not any(axis.ragged for axis in axes)
    return commute and axes.index(second.axis) < axes.index(first.axis)
