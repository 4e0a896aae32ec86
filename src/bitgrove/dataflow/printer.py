"""Prints a graph, one node to a line."""

from collections.abc import Sequence
from typing import Any

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import show
from bitgrove.dataflow.schema import LABEL, spell


def print_graph(graph: g.Graph) -> str:
    names = number(graph.nodes)
    lines = [f"graph {graph.name}:"]
    for node in graph.nodes:
        if not isinstance(node, g.Constant):
            text = _describe(node, [names[operand] for operand in node.operands])
            type = "str" if node.dtype == LABEL else node.dtype.name
            type = "" if isinstance(node, g.Import) else type
            lines.append(f"  {names[node]}: {type}{show(node.axes)} = {text}")
    lines.append(f"  return {', '.join(names[output] for output in graph.outputs)}")
    callees = (print_graph(node.body) for node in graph.nodes if isinstance(node, g.Import))
    return "\n\n".join(["\n".join(lines), *dict.fromkeys(callees)])


def number(nodes: Sequence[g.Node]) -> dict[g.Node, str]:
    computed = (node for node in nodes if not isinstance(node, g.Constant))
    names = {node: f"%{k}" for k, node in enumerate(computed)}
    return {n: _literal(n.value) if isinstance(n, g.Constant) else names[n] for n in nodes}


def _literal(value: Any) -> str:
    return repr(value) if isinstance(value, str) else str(value)


def _describe(node: g.Node, operands: list[str]) -> str:
    match node:
        case g.Input(plan=plan):
            return f"{'is_valid' if plan.validity else 'input'} {spell(plan.path)}"
        case g.Table():
            return f"table of {node.values.size}"
        case g.Recode():
            return f"recode {operands[0]}"
        case g.Map():
            return "map " + _steps(node.steps, operands)
        case g.Reduce():
            return f"{node.reducer} {operands[0]} over {show(node.over)}"
        case g.Each(instances=(first, *others)):
            return f"each of {len(others) + 1} like {_describe(first, operands)}"
        case g.Read():
            return f"read {len(node.columns)} of {node.width} columns"
        case g.Concat():
            values, conditions = operands[: node.n_values], operands[node.n_values :]
            return f"concat {', '.join(values)}" + f" requiring {', '.join(conditions)}" * bool(
                conditions
            )
        case g.Contributions():
            return f"contributions of {node.forest.n_trees} trees on {operands[0]}"
        case g.Score():
            return f"score {node.forest.n_trees} trees on {', '.join(operands)}"
        case g.Import():
            keys = ", ".join(f"{key}={x}" for key, x in zip(node.keys, operands, strict=True))
            return f"import {node.body.name}({keys})"
    details = [f"{name}={value}" for name, value in node.attributes.items()]
    return f"{type(node).__name__.lower()} {', '.join(operands + details)}"


def _steps(steps: Sequence[g.MapStep], operands: list[str]) -> str:
    names = operands + [f"t{k}" for k in range(len(steps))]
    calls = [f"{step.function}({', '.join(names[k] for k in step.operands)})" for step in steps]
    return "; ".join([*(f"t{k} = {call}" for k, call in enumerate(calls[:-1])), calls[-1]])
