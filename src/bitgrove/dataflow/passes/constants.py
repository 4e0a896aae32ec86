"""Constant folding and dead-value removal. Only rewrites that keep every bit are made."""

from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.interpreter import apply_steps
from bitgrove.errors import Error
from bitgrove.loops.driver import Context


def fold_constants(graph: g.Graph, context: Context) -> g.Graph:
    def rule(node: g.Node) -> g.Node:
        simpler = _simpler(node)
        if simpler is None:
            return node
        context.counters["folded"] += 1
        return g.broadcast(simpler, node.axes)

    folded = g.rewrite(graph, rule)
    context.counters["removed"] += max(0, len(graph.nodes) - len(folded.nodes))
    return folded


def _known(node: g.Node) -> Any:
    source = g.unbroadcast(node)
    return source.value if isinstance(source, g.Constant) else None


def _simpler(node: g.Node) -> g.Node | None:
    match node:
        case g.Size(axis=axis) if axis.source.size is not None:
            return g.constant(axis.source.size, node.dtype)
        case g.Shift(offset=0):
            return node.operand
        case g.Map():
            values = [_known(operand) for operand in node.operands]
            if all(value is not None for value in values):
                return _evaluated(node, values)
            return _by_identity(node, values)
    return None


def _evaluated(node: g.Map, values: list[Any]) -> g.Node | None:
    try:
        with np.errstate(all="ignore"):
            return g.constant(apply_steps(node.steps, values), node.dtype)
    except Error:  # it is raised at the call, if the value is ever needed
        return None


def _by_identity(node: g.Map, values: list[Any]) -> g.Node | None:
    name, operands, exact = node.function, node.operands, node.dtype.kind != "f"
    if name == "where":
        if values[0] is not None:
            return operands[1 if values[0] else 2]
        return operands[1] if operands[1] is operands[2] else None
    if name == "divide" and values[1] == 1:
        return operands[0]
    if name == "subtract" and values[1] == 0 and not np.signbit(values[1]):
        return operands[0]
    if name not in ("add", "multiply", "bitwise_and", "bitwise_or"):
        return None
    for other, fixed, value in zip(operands, reversed(operands), reversed(values), strict=True):
        if value is None:
            continue
        if name == "multiply" and value == 1:
            return other
        if exact and value == 0:
            return other if name in ("add", "bitwise_or") else fixed
        if node.dtype == g.BOOL:
            return other if name == "bitwise_and" else fixed
    return None
