"""Stencil CSE: equal shifts, like any equal values, become one node."""

from collections.abc import Hashable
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

    def rule(node: g.Node) -> g.Node:
        """A diagonal neighbour is the same whichever of its two shifts was written first."""
        if isinstance(node, g.Shift) and isinstance(inner := node.operand, g.Shift):
            if _commute(node, inner) and node.axes.index(node.axis) < node.axes.index(inner.axis):
                first = rule(replace(node, operands=(inner.operand, node.operands[1])))
                return shared(replace(inner, operands=(first, inner.operands[1])))
        return shared(node)

    return g.rewrite(graph, rule)


def _commute(first: g.Shift, second: g.Shift) -> bool:
    rectangular = not any(axis.ragged for axis in first.axes)
    return rectangular and first.operands[1] is second.operands[1]
