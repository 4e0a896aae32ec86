"""Carries literals forward through integer sums and products, and applies them as late as it can.

Each value is kept as `scale * core + offset`. So `(x + c) + (x << 5)` is `33 * x + c`, and a heap
index is carried as its turns alone, with the first node of its level as the offset. That offset
costs nothing in an address, since the base takes it up.
"""

from math import gcd
from typing import NamedTuple

from bitgrove.loops import ir
from bitgrove.loops.driver import Context
from bitgrove.loops.ops import Op
from bitgrove.loops.ranges import Ranges, within
from bitgrove.loops.rewrite import Rewriter, definitions, integer
from bitgrove.loops.types import Type
from bitgrove.loops.uses import uses


class _Affine(NamedTuple):
    core: ir.Value | None
    scale: int = 1
    offset: int = 0

    def times(self, factor: int, plus: int = 0) -> "_Affine":
        return _Affine(self.core, self.scale * factor, self.offset * factor + plus)


def reassociate(function: ir.Function, context: Context) -> ir.Function:
    return _Reassociator(function, context).run(function)


class _Reassociator(Rewriter):
    def __init__(self, function: ir.Function, context: Context) -> None:
        super().__init__()
        self.counters = context.counters
        self.ranges = Ranges.of(function)
        self.definitions = definitions(function.body)
        # These are computed whatever happens, so looking through them would only add work.
        self.needed = {value for value, user in uses(function.body) if _needs(user, value)}
        self.forms: dict[ir.Value, _Affine] = {}

    def visit(self, node: ir.Node) -> None:
        original = self.definitions[node.result] if isinstance(node, ir.Compute) else None
        form = self.combine(original) if isinstance(original, ir.Compute) else None
        if form is None:
            self.nodes.append(self.descend(node))
            return
        type = node.result.type
        form = _Affine(form.core, _signed(form.scale, type), _signed(form.offset, type))
        self.replacements[node.result] = self.evaluate(form, type)
        if node.result not in self.needed:
            self.forms[node.result] = form
            self.counters["values_deferred"] += 1

    def form(self, value: ir.Value) -> _Affine:
        if (number := integer(value)) is not None:
            return _Affine(None, 0, number)
        return self.forms.get(value) or _Affine(self.current(value))

    def combine(self, node: ir.Compute) -> _Affine | None:
        type, operands = node.result.type, node.operands
        if not type.is_integer:
            return None
        if node.op in (Op.ADD, Op.SUB):
            a, b = map(self.form, operands)
            return self.add(a, b.times(1 if node.op is Op.ADD else -1), type)
        if (factor := _factor(node)) is not None:
            return self.form(operands[0]).times(factor)
        if operands[0].type.is_bool and operands[0].type.lanes == type.lanes:
            arms = (1, 0) if node.op is Op.CAST else map(integer, operands[1:])
            match tuple(arms):
                case (int(if_true), int(if_false)):
                    return self.flag(operands[0], type).times(if_true - if_false, if_false)
        return None

    def flag(self, test: ir.Value, type: Type) -> _Affine:
        """A test as 0 or 1, which is at hand already if it tests a single bit."""
        match self.definitions.get(test):
            case ir.Compute(op=Op.EQ | Op.NE as op, operands=(bit, other)) if (
                bit.type == type and within(self.ranges[bit], (0, 1)) and integer(other) in (0, 1)
            ):
                is_set = (op is Op.EQ) == (integer(other) == 1)
                return self.form(bit) if is_set else self.form(bit).times(-1, 1)
        return _Affine(self.compute(Op.CAST, type, self.current(test)))

    def add(self, a: _Affine, b: _Affine, type: Type) -> _Affine:
        offset = a.offset + b.offset
        if not a.scale or not b.scale or a.core == b.core:
            return _Affine(a.core if a.scale else b.core, a.scale + b.scale, offset)
        # The smaller scale is factored out, so that one multiply-add usually makes the new core.
        large, small = sorted((a, b), key=lambda form: (-abs(form.scale), form.scale))
        scale = gcd(a.scale, b.scale) * (1 if small.scale > 0 else -1)
        rest = self.evaluate(_Affine(small.core, small.scale // scale), type)
        subtracts = large.scale == -scale
        scaled = self.evaluate(_Affine(large.core, 1 if subtracts else large.scale // scale), type)
        return _Affine(
            self.compute(Op.SUB if subtracts else Op.ADD, type, rest, scaled), scale, offset
        )

    def evaluate(self, form: _Affine, type: Type) -> ir.Value:
        value, scale, offset = form
        if value is None or not scale:
            return ir.Const(type, offset)
        if scale == -1:
            return self.compute(Op.SUB, type, offset, value)
        if scale != 1:
            value = self.compute(Op.MUL, type, value, scale)
        return self.compute(Op.ADD, type, value, offset) if offset else value


def _signed(number: int, type: Type) -> int:
    half = 1 << type.bits - 1
    return (number + half) % (2 * half) - half


def _factor(node: ir.Compute) -> int | None:
    """The literal by which an operation multiplies its first operand."""
    by = integer(node.operands[-1])
    if node.op is Op.SHL:
        return 1 << by if by is not None and 0 <= by < node.result.type.bits else None
    return -1 if node.op is Op.NEG else by if node.op is Op.MUL else None


def _needs(user: ir.Node | None, value: ir.Value) -> bool:
    if isinstance(user, ir.Access):
        return value in user.operands[2:]
    return type(user) is not ir.Compute or not (
        user.op in (Op.ADD, Op.SUB) or _factor(user) is not None
    )
