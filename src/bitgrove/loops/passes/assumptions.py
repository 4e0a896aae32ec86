"""Drops the checks of assumptions, for a target that takes the program's word for them."""

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import Rewriter


def trust_assumptions(function: ir.Function, context: Context) -> ir.Function:
    return _Truster(context).run(function)


class _Truster(Rewriter):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.counters = context.counters

    def visit(self, node: ir.Node) -> None:
        # The range of a 64-bit value may be all that lets a narrower machine hold it.
        if type(node) is ir.Assume and node.result.type.bits < 64:
            self.replace(node.results, node.operands)
            self.counters["checks_removed"] += 1
        else:
            self.nodes.append(self.descend(node))
