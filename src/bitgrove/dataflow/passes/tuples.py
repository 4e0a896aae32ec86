"""Tuple canonicalisation."""

from dataclasses import replace
from functools import reduce

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import without
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.loops.driver import Context


def canonicalise_tuples(graph: g.Graph, context: Context) -> g.Graph:
    """Subscripts and folds take a tuple's items directly, and constant tuples become tables."""

    def rule(node: g.Node) -> g.Node:
        match node:
            case g.Gather(operands=(g.Stack() as stack, g.Constant(value=slot))) if node.along == (
                stack.axis,
            ) and -len(stack.operands) <= slot < len(stack.operands):
                context.counters["slots_dropped"] += len(stack.operands) - 1
                return g.broadcast(stack.operands[slot], node.axes)
            case g.Reduce(operands=(g.Stack() as stack,)) if node.over == (stack.axis,):
                context.counters["folds"] += 1
                return _fold(node, stack)
            case g.Map(operands=(g.Stack() as stack,)):  # such as the widening before a sum
                axes = without(node.axes, [stack.axis])
                items = (
                    replace(node, axes=axes, operands=(g.broadcast(x, axes),))
                    for x in stack.operands
                )
                return replace(stack, dtype=node.dtype, operands=tuple(items))
        return node

    def tabulate(node: g.Node) -> g.Node:
        items = [item.value for item in node.operands if isinstance(item, g.Constant)]
        if isinstance(node, g.Stack) and len(items) == len(node.operands):
            context.counters["tables"] += 1
            table = g.Table(
                node.dtype, (node.axis,), values=np.array(items, node.dtype), along=(node.axis,)
            )
            return g.broadcast(table, node.axes)
        return node

    return _drop_unused_results(g.rewrite(g.rewrite(graph, rule), tabulate), context)


def _fold(node: g.Reduce, stack: g.Stack) -> g.Node:
    step = FUNCTIONS[node.reducer.step]
    items = list(stack.operands)
    if node.dtype.kind == "f" and step.name == "add":  # a sum of negative zeros is positive
        items.insert(0, g.zero(node.dtype))
    folded = reduce(lambda x, y: g.mapped(step, node.dtype, node.axes, (x, y), node.line), items)
    return g.broadcast(folded, node.axes)


def _drop_unused_results(graph: g.Graph, context: Context) -> g.Graph:
    """Each result of a called fragment takes a buffer."""
    wanted = {
        site.body: sorted({user.position for user in results if isinstance(user, g.Result)})
        for site, results in g.users(graph).items()
        if isinstance(site, g.Import)
    }
    kept: dict[g.Node, list[int]] = {}

    def rule(node: g.Node) -> g.Node:
        if isinstance(node, g.Import):
            body, positions = node.body, wanted[node.body]
            context.counters["slots_dropped"] += len(body.outputs) - len(positions)
            node = replace(
                node, body=replace(body, outputs=tuple(body.outputs[k] for k in positions))
            )
            kept[node] = positions
        elif isinstance(node, g.Result):
            node = replace(node, position=kept[node.operand].index(node.position))
        return node

    return g.rewrite(graph, rule)
