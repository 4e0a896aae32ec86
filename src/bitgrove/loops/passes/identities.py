"""Exact rewrites of one operation. None changes a bit of any result, so few concern floats."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Protocol

from bitgrove.loops import ir
from bitgrove.loops.ops import Op, evaluate
from bitgrove.loops.ranges import Ranges, whole, within
from bitgrove.loops.rewrite import integer
from bitgrove.loops.types import Type


class Facts(Protocol):
    """What an identity may ask, and how it builds its answer."""

    ranges: Ranges

    def made_by(self, value: ir.Value, op: Op) -> tuple[ir.Value, ...] | None: ...

    def compute(self, op: Op, type: Type, *operands: ir.Value | int) -> ir.Value: ...


def fold(node: ir.Compute) -> ir.Const | None:
    """The result of an operation on literals."""
    for operand in node.operands:
        if type(operand) is not ir.Const:
            return None
    return _evaluate(node.op, node.results[0].type, *node.operands)


@lru_cache(maxsize=4096)
def _evaluate(op: Op, type: Type, *operands: ir.Const) -> ir.Const:
    return ir.Const(type, evaluate(op, type, *(operand.data for operand in operands)))


def _ones(type: Type) -> int:
    return -1 if type.is_signed else type.highest


def _exponent(value: ir.Value) -> int | None:
    """The k of a literal 2**k."""
    number = integer(value)
    return number.bit_length() - 1 if number and number > 0 and number.bit_count() == 1 else None


def _gather_literals(facts: Facts, op: Op, a: ir.Value, b: ir.Value) -> ir.Value | None:
    """(x op c) op d is x op (c op d)."""
    if type(b) is ir.Const and (inner := facts.made_by(a, op)) and type(inner[1]) is ir.Const:
        return facts.compute(op, a.type, inner[0], _evaluate(op, a.type, inner[1], b))
    return None


def _add(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    return a if integer(b) == 0 else _gather_literals(facts, Op.ADD, a, b)


def _subtract(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    if a is b:
        return ir.Const(type, 0)
    if isinstance(b, ir.Const):
        return facts.compute(Op.ADD, type, a, _evaluate(Op.NEG, type, b))
    if (addends := facts.made_by(a, Op.ADD)) and b in addends:
        return addends[addends[0] is b]
    return None


def _multiply(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    if (shift := _exponent(b)) is not None:
        return facts.compute(Op.SHL, type, a, shift)
    return _gather_literals(facts, Op.MUL, a, b)


def _floor_divide(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    shift = _exponent(b)
    return None if shift is None else facts.compute(Op.SHR, type, a, shift)


def _modulo(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    if within(facts.ranges[a], (0, facts.ranges[b][0] - 1)):
        return a
    shift = _exponent(b)
    return None if shift is None else facts.compute(Op.AND, type, a, (1 << shift) - 1)


def _and(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    mask = integer(b)
    if mask is None:
        return a if a is b else None
    keeps_all = mask & (mask + 1) == 0 and within(facts.ranges[a], (0, mask))
    return a if keeps_all or mask == _ones(type) else _gather_literals(facts, Op.AND, a, b)


def _or(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    return a if a is b or integer(b) == 0 else _gather_literals(facts, Op.OR, a, b)


def _xor(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    if a is b:
        return ir.Const(type, 0)
    return a if integer(b) == 0 else _gather_literals(facts, Op.XOR, a, b)


def _not(facts: Facts, type: Type, a: ir.Value) -> ir.Value | None:
    inner = facts.made_by(a, Op.NOT)
    return inner[0] if inner else None


def _shift(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    return a if integer(b) == 0 else None


def _ordered(facts: Facts, a: ir.Value, b: ir.Value) -> tuple[ir.Value | None, ir.Value | None]:
    """The lesser and the greater, if they are known."""
    if a is b or facts.ranges[a][1] <= facts.ranges[b][0]:
        return a, b
    return (b, a) if facts.ranges[b][1] <= facts.ranges[a][0] else (None, None)


def _equal(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    return ir.Const(type, True) if a is b else None


def _unequal(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    if integer(b) == 0 and (source := facts.made_by(a, Op.CAST)) and source[0].type.is_bool:
        return source[0]
    return ir.Const(type, False) if a is b else None


def _select(facts: Facts, type: Type, test: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value | None:
    if a == b:
        return a
    if (known := integer(test)) is not None:
        return a if known else b
    if negated := facts.made_by(test, Op.NOT):
        return facts.compute(Op.SELECT, type, negated[0], b, a)
    if integer(a) == 1 and integer(b) == 0 and test.type.lanes == type.lanes:
        return facts.compute(Op.CAST, type, test)
    return None


def _cast(facts: Facts, type: Type, a: ir.Value) -> ir.Value | None:
    if a.type == type:
        return a
    source = facts.made_by(a, Op.CAST)
    if source is None or a.type.is_float or source[0].type.is_float:
        return None
    is_lossless = within(facts.ranges[source[0]], whole(a.type))
    return facts.compute(Op.CAST, type, source[0]) if is_lossless else None


def _bitcast(facts: Facts, type: Type, a: ir.Value) -> ir.Value | None:
    if a.type == type:
        return a
    source = facts.made_by(a, Op.BITCAST)
    return facts.compute(Op.BITCAST, type, source[0]) if source else None


def _extract(facts: Facts, type: Type, vector: ir.Value, lane: ir.Value) -> ir.Value | None:
    if repeated := facts.made_by(vector, Op.SPLAT):
        return repeated[0]
    packed, position = facts.made_by(vector, Op.PACK), integer(lane)
    return (
        packed[position]
        if packed and position is not None and 0 <= position < len(packed)
        else None
    )


def _divide(facts: Facts, type: Type, a: ir.Value, b: ir.Value) -> ir.Value | None:
    """A power of two has an exact reciprocal, unless it is so extreme that this overflows."""
    divisor = b.number if isinstance(b, ir.Const) else None
    if not divisor or abs(math.frexp(divisor)[0]) != 0.5 or abs(math.frexp(divisor)[1]) > 100:
        return None
    return facts.compute(Op.MUL, type, a, ir.Const(type, 1 / divisor))


Identity = Callable[..., ir.Value | None]

FOR_FLOATS: dict[Op, Identity] = {
    Op.SELECT: _select,
    Op.CAST: _cast,
    Op.BITCAST: _bitcast,
    Op.EXTRACT: _extract,
    Op.DIV: _divide,
}
FOR_INTEGERS: dict[Op, Identity] = FOR_FLOATS | {  # and for booleans
    Op.ADD: _add,
    Op.SUB: _subtract,
    Op.MUL: _multiply,
    Op.FLOORDIV: _floor_divide,
    Op.MOD: _modulo,
    Op.AND: _and,
    Op.OR: _or,
    Op.XOR: _xor,
    Op.NOT: _not,
    Op.SHL: _shift,
    Op.SHR: _shift,
    Op.MIN: lambda facts, _, a, b: _ordered(facts, a, b)[0],
    Op.MAX: lambda facts, _, a, b: _ordered(facts, a, b)[1],
    Op.EQ: _equal,
    Op.LE: _equal,
    Op.NE: _unequal,
    Op.LT: lambda _, type, a, b: ir.Const(type, False) if a is b else None,
}
