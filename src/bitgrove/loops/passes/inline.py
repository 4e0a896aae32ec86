"""Replaces every call with its callee's body, for a target that has no stack."""

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.rewrite import Rewriter, clone


def inline_calls(function: ir.Function, context: Context) -> ir.Function:
    return _Inliner(context).run(function)


class _Inliner(Rewriter):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.counters = context.counters

    def visit(self, node: ir.Node) -> None:
        if not isinstance(node, ir.Call):
            self.emit(self.descend(node))
            return
        renamed = dict(zip(node.function.params, node.operands, strict=True))
        body = ir.Region((), tuple(clone(inner, renamed) for inner in node.function.body.nodes))
        for inner in body.walk():
            # What is read-only while the callee runs may be written between its calls.
            match inner:
                case ir.View(results=(ir.Buffer() as view,), operands=(ir.Buffer() as parent, _)):
                    view.read_only = parent.read_only
        self.inline(body)
        self.counters["calls_inlined"] += 1
