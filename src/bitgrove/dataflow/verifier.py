"""Checks that a graph is well formed: each node's axes and type agree with its operands'."""

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.axes import show, without
from bitgrove.dataflow.recurrences import Loop
from bitgrove.loops.verifier import MalformedError


def verify_graph(graph: g.Graph) -> None:
    for node in graph.nodes:
        axes = node.axes
        nested = all(axes[:k] == axis.outer for k, axis in enumerate(axes) if axis.ragged)
        if not (nested and len(set(axes)) == len(axes) and _agrees(node)):
            raise MalformedError(
                f"in {graph.name}: ill-formed {type(node).__name__}{show(axes)} from {node.line}"
            )
        if isinstance(node, g.Import):
            verify_graph(node.body)


def _agrees(node: g.Node) -> bool:
    axes, operands = set(node.axes), [set(operand.axes) for operand in node.operands]
    keeps_type = bool(operands) and node.operand.dtype == node.dtype
    match node:
        case g.Map():
            return all(each == axes for each in operands) and node.steps[-1].dtype == node.dtype
        case g.Broadcast():
            return keeps_type and operands[0] <= axes
        case g.Reduce():
            return (
                keeps_type and operands[0] == axes | set(node.over) and axes.isdisjoint(node.over)
            )
        case g.Shift():
            return keeps_type and operands == [axes, set()] and node.axis in axes
        case g.Gather():
            kept = without(node.operand.axes, node.along)
            return keeps_type and axes.issuperset(kept) and all(x <= axes for x in operands[1:])
        case g.Stack():
            typed = all(operand.dtype == node.dtype for operand in node.operands)
            fits = all(each <= axes - {node.axis} for each in operands)
            return typed and fits and len(operands) == node.axis.size
        case g.Concat():
            rows, values = node.rows, node.parts[: node.n_values]
            filled = sorted(place for _, places in values for place in places)
            sizes = ((x.axes[-1].size if x.axes != rows else 1, len(at)) for x, at in node.parts)
            return (
                all(x.axes[: len(rows)] == rows for x in node.operands)
                and all(x.dtype == node.dtype for x, _ in values)
                and all(size == count for size, count in sizes)
                and filled == list(range(node.axes[-1].size or 0))
            )
        case g.Each():
            return len(node.instances) == node.axis.size and node.axes[-1] is node.axis
        case g.Score():
            width = node.operand.axes[-1].size
            return node.axes[: len(node.rows)] == node.rows and width == len(
                node.forest.used_features
            )
        case lists.Lengths():
            expected = node.axis.outer if node.axis.ragged else ()
            return (
                keeps_type and node.dtype == g.INDEX and node.operand.axes == node.axes == expected
            )
        case lists.Listwise():
            alike = all(x.axes == node.operand.axes for x in node.operands)
            return alike and node.axis in operands[0] and axes > set(node.lists)
        case lists.Scatter():
            return keeps_type and node.operand.axes == (*node.operands[1].axes, *node.axes[1:])
        case Loop():
            own = node.initial[node.position]
            pairs = zip(node.initial, node.following, strict=True)
            is_stable = all((x.dtype, x.axes) == (y.dtype, y.axes) for x, y in pairs)
            return is_stable and (own.dtype, own.axes) == (node.dtype, node.state_axes)
        case g.Input() | g.Table():
            return axes == set(node.along)
    return True
