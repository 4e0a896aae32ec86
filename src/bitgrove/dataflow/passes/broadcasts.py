"""Broadcast simplification."""

from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.loops.driver import Context


def simplify_broadcasts(graph: g.Graph, context: Context) -> g.Graph:
    def rule(node: g.Node) -> g.Node:
        match node:
            case g.Broadcast(operands=(source,)) if source.axes == node.axes:
                context.counters["aligned"] += 1
                return source
            case g.Broadcast(operands=(g.Broadcast() as inner,)):
                context.counters["collapsed"] += 1
                return g.broadcast(inner.operand, node.axes)
            case g.Gather(operands=(g.Broadcast() as table, *_), bounds="trust") if not (
                set(node.along) & set(table.operand.axes)
            ):
                context.counters["collapsed"] += 1
                return g.broadcast(table.operand, node.axes)
            case g.Shift(operands=(g.Broadcast(operands=(g.Constant() as same,)), fill)) if (
                fill.key == same.key or (node.mode != "fill" and not _has_ragged_inside(node))
            ):
                context.counters["constants"] += 1
                return node.operand
            case g.Broadcast(operands=(g.Constant(),)):
                # One node for each constant and axes, so that users of it compare equal.
                key = node.operand.key, node.axes
                context.counters["constants"] += key in shared
                return shared.setdefault(key, replace(node, line=""))
        return node

    shared: dict[object, g.Node] = {}
    return g.rewrite(graph, rule)


def _has_ragged_inside(node: g.Shift) -> bool:
    return any(node.axis in axis.outer for axis in node.axes if axis.ragged)
