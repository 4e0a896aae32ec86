"""Joins an integer product, or a shift by a literal, with the sums that use it."""

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import Op
from bitgrove.loops.rewrite import Rewriter, changed, integer
from bitgrove.loops.uses import uses


def synthesise_multiply_adds(function: ir.Function, context: Context) -> ir.Function:
    return _Joiner(function, context).run(function)


class _Joiner(Rewriter):
    def __init__(self, function: ir.Function, context: Context) -> None:
        super().__init__()
        self.counters = context.counters
        # A product with any other use stays, so joining it would save nothing.
        self.kept = {value for value, user in uses(function.body) if not _is_sum(user)}
        self.factors: dict[ir.Value, tuple[ir.Value, ...]] = {}

    def visit(self, node: ir.Node) -> None:
        if type(node) is ir.Compute and node.result.type.is_integer:
            if _is_sum(node):
                node = self.join(node)
            elif node.result not in self.kept and (factors := _factors(node)):
                self.factors[node.result] = factors
        self.nodes.append(self.descend(node))

    def join(self, node: ir.Compute) -> ir.Compute:
        for product, addend in (node.operands, node.operands[::-1]):
            if product in self.factors:
                self.counters["multiply_adds_made"] += 1
                return changed(node, op=Op.MULADD, operands=(*self.factors[product], addend))
        return node


def _is_sum(node: ir.Node | None) -> bool:
    return type(node) is ir.Compute and node.op is Op.ADD


def _factors(node: ir.Compute) -> tuple[ir.Value, ...] | None:
    type = node.result.type
    if node.op is Op.SHL and (by := integer(node.operands[1])) is not None and 0 <= by < type.bits:
        return node.operands[0], ir.Const(type, 1 << by)
    return node.operands if node.op is Op.MUL else None
