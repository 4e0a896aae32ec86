"""Carried values that lanes may accumulate separately. Float sums and products never are."""

from functools import reduce

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.rewrite import Rewriter
from bitgrove.loops.types import BOOL, I64

_IDEMPOTENT = (Op.MIN, Op.MAX, Op.AND, Op.OR)
_IDENTITY = {Op.ADD: 0, Op.XOR: 0, Op.MUL: 1}


def reduction_of(body: ir.Region, position: int) -> Op | None:
    """The one operation that updates a carried value, if nothing else looks at the value."""
    partial, ops = {body.params[position + 1]}, set[Op]()
    if not _follow(body, partial, ops) or len(ops) > 1:
        return None
    if [at for at, value in enumerate(body.yields) if value in partial] != [position]:
        return None
    type = body.yields[position].type
    op = ops.pop() if ops else Op.OR if type.is_bool else Op.MAX
    return op if op in _IDEMPOTENT or (op in _IDENTITY and not type.is_float) else None


def _follow(region: ir.Region, partial: set[ir.Value], ops: set[Op]) -> bool:
    """Extends `partial`, the values that hold the running total, and tells if all is well."""
    for node in region.nodes:
        held = [value in partial for value in node.operands]
        if isinstance(node, ir.If | ir.For):
            steering = len(held) - len(node.results) if isinstance(node, ir.For) else 1
            if any(held[:steering]):
                return False
            carried = zip(node.regions[0].params[1:], held[steering:], strict=True)
            partial.update(param for param, holds in carried if holds)
            if not all(_follow(inner, partial, ops) for inner in node.regions):
                return False
            first, *other = ([v in partial for v in inner.yields] for inner in node.regions)
            if first != (other[0] if other else held[steering:]):
                return False
            partial.update(v for v, holds in zip(node.results, first, strict=True) if holds)
        elif any(held):
            if not isinstance(node, ir.Compute):
                return False
            if held == [True, False] and node.op is Op.SUB:
                ops.add(Op.ADD)
            elif held in ([True, False], [False, True]):
                ops.add(node.op)
            elif node.op is not Op.SELECT or held != [False, True, True]:
                return False
            partial.add(node.result)
    return True


def spread(out: Rewriter, op: Op, initial: ir.Value, lanes: int) -> ir.Value:
    """What each lane's accumulator starts from."""
    type = initial.type.times(lanes)
    if op in _IDENTITY:
        return ir.Const(type, _IDENTITY[op])
    return out.compute(Op.SPLAT, type, initial)


def combine_lanes(out: Rewriter, op: Op, initial: ir.Value, parts: list[ir.Value]) -> ir.Value:
    vector = reduce(lambda a, b: out.compute(op, a.type, a, b), parts)
    type, width = vector.type, vector.type.lanes
    while width > 1:
        width //= 2
        swapped, lanes = ir.Value(type), tuple(lane ^ width for lane in range(type.lanes))
        out.emit(ir.Shuffle((swapped,), (vector, vector), lanes=lanes, origin=out.origin))
        vector = out.compute(op, type, vector, swapped)
    total = out.compute(Op.EXTRACT, type.scalar, vector, ir.Const(I64, 0))
    return out.compute(op, type.scalar, initial, total) if op in _IDENTITY else total


def is_ambiguous(out: Rewriter, extreme: ir.Value) -> ir.Value:
    """Which zero or which NaN is a float minimum or maximum depends on the order of the items.

    The scalar loop then starts again from the beginning, so the answer is the same on any CPU.
    """
    magnitude = out.compute(Op.ABS, extreme.type, extreme)
    return out.compute(Op.NOT, BOOL, out.compute(Op.LT, BOOL, ir.Const(extreme.type, 0), magnitude))
