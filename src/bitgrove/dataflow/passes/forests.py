"""Passes on the nodes that score forests."""

from collections.abc import Hashable
from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.passes.stencils import share_stencils
from bitgrove.dataflow.schema import LABEL
from bitgrove.loops.driver import Context


def share_forests(graph: g.Graph, context: Context) -> g.Graph:
    """Methods of one model on the same features take their scores from one traversal."""
    forests = [node.forest for node in graph.nodes if isinstance(node, g.Score)]
    if len(set(forests)) == len(forests):
        return graph
    shared = share_equal_values(graph, context)
    context.counters["shared"] += len(forests) - sum(isinstance(x, g.Score) for x in shared.nodes)
    return shared


def share_equal_values(graph: g.Graph, context: Context) -> g.Graph:
    tables: dict[Hashable, g.Node] = {}

    def intern(node: g.Node) -> g.Node:
        """Each method and member has built its steps' tables anew."""
        if not isinstance(node, g.Table) or node.dtype == LABEL:
            return node
        return tables.setdefault((node.dtype, node.axes, node.values.tobytes()), node)

    return share_stencils(g.rewrite(graph, intern), Context(context.machine))


def stage_features(graph: g.Graph, context: Context) -> g.Graph:
    """A block of threads reads its rows together, so they must lie in the device's memory."""

    def rule(node: g.Node) -> g.Node:
        if not isinstance(node, g.Score):
            return node
        features, *others = node.operands
        if isinstance(features, g.Read) and features.source.is_on_device:
            return node
        context.counters["staged"] += 1
        return replace(
            node, operands=(g.Staged(features.dtype, features.axes, (features,)), *others)
        )

    return g.rewrite(graph, rule) if context.machine.thread_blocks else graph
