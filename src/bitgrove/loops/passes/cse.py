"""Shares equal pure operations and views with the first of them that is in scope."""

from collections.abc import Hashable

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import COMMUTATIVE
from bitgrove.loops.rewrite import Rewriter


def share_subexpressions(function: ir.Function, context: Context) -> ir.Function:
    sharing = _Sharing()
    function = sharing.run(function)
    context.counters["values_shared"] += len(sharing.replacements)
    return function


class _Sharing(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.known: dict[Hashable, ir.Value] = {}

    def region(self, region: ir.Region) -> ir.Region:
        outer = len(self.known)
        region = super().region(region)
        while len(self.known) > outer:
            self.known.popitem()
        return region

    def visit(self, node: ir.Node) -> None:
        key = _key(node)
        if key is None:
            self.nodes.append(self.descend(node))
            return
        result = node.results[0]
        first = self.known.setdefault(key, result)
        if first is result:
            self.nodes.append(node)
        else:
            self.replacements[result] = first


def _key(node: ir.Node) -> Hashable | None:
    if type(node) is ir.Compute:
        result = node.results[0].type
        # Which NaN a float sum or product gives depends on the order of its operands.
        swaps = node.op in COMMUTATIVE and result.kind != "f"
        return node.op, result, frozenset(node.operands) if swaps else node.operands
    if type(node) is ir.Shuffle:
        return node.lanes, node.operands
    if type(node) is ir.View and isinstance(view := node.result, ir.Buffer):
        return node.operands, node.disjoint, view.type, view.read_only, view.extent
    return None
