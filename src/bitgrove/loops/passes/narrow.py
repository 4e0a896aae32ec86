"""Does integer arithmetic on bytes in the narrowest type that its range fits, for more lanes.

NumPy's rules widen small integers early. That is free in scalar code, but in vectors a sum of
bytes in 64 bits takes eight times the registers that it needs.
"""

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import Op
from bitgrove.loops.ranges import Ranges, whole, within
from bitgrove.loops.rewrite import Rewriter, Substitution, changed, loops
from bitgrove.loops.types import I8, I16, I32, U8, U16, Type

_ARITHMETIC = {Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR, Op.SELECT}
_COMPARISONS = {Op.EQ, Op.NE, Op.LT, Op.LE}


def narrow_integers(function: ir.Function, context: Context) -> ir.Function:
    chosen = {loop for loop in loops(function.body) if loop.wants_lanes and _reads_bytes(loop)}
    return _Narrower(chosen, context).run(function) if chosen else function


def _reads_bytes(loop: ir.For) -> bool:
    loaded = [node.result.type for node in loop.body.walk() if type(node) is ir.Load]
    return bool(loaded) and all(type.nbytes <= 2 for type in loaded)


class _Narrower(Rewriter):
    """Each wide result stays, as a cast of its narrow twin, until nothing needs it."""

    def __init__(self, chosen: set[ir.For], context: Context) -> None:
        super().__init__()
        self.chosen = chosen
        self.counters = context.counters
        self.ranges = Ranges()
        self.twins: Substitution = {}
        self.depth = 0  # of chosen loops

    def visit(self, node: ir.Node) -> None:
        if self.depth and isinstance(node, ir.Compute):
            self.ranges.learn(node)
            self.emit(self.cast(node) if node.op is Op.CAST else self.operation(node))
            return
        enters = node in self.chosen
        self.depth += enters
        self.emit(self.descend(node))
        self.depth -= enters

    def cast(self, node: ir.Compute) -> ir.Compute:
        source, wide = self.twins.get(node.operands[0], node.operands[0]), node.result.type
        widens = wide.is_integer and not source.type.is_float and source.type.size < wide.size
        if widens and within(self.ranges[node.operands[0]], whole(wide)):
            self.twins[node.result] = source
        return changed(node, operands=(source,))

    def operation(self, node: ir.Compute) -> ir.Compute:
        tests = node.operands[: node.op is Op.SELECT]
        data, wide = node.operands[len(tests) :], node.operands[-1].type
        if (
            node.op not in _ARITHMETIC | _COMPARISONS
            or not wide.is_integer
            or wide.is_vector
            or not all(value in self.twins or isinstance(value, ir.Const) for value in data)
        ):
            return node
        ranges = [self.ranges[value] for value in (*data, node.result)]
        fitting = (t for t in (U8, I8, U16, I16, I32) if all(within(r, whole(t)) for r in ranges))
        # Where the wide operation wraps, its range is the whole type and nothing fits.
        type = next(fitting, wide)
        if type.size >= wide.size:
            return node
        operands = (*tests, *(self.twin(value, type) for value in data))
        self.counters["operations_narrowed"] += 1
        if node.op in _COMPARISONS:
            return changed(node, operands=operands)
        twin = self.twins[node.result] = self.compute(node.op, type, *operands)
        return changed(node, operands=(twin,), op=Op.CAST)

    def twin(self, value: ir.Value, type: Type) -> ir.Value:
        if isinstance(value, ir.Const):
            return ir.Const(type, int(value.data))
        twin = self.twins[value]
        return twin if twin.type == type else self.compute(Op.CAST, type, twin)
