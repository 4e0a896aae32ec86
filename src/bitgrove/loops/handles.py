"""What the builder hands out: values, buffers and variables with Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from bitgrove.loops import ir
from bitgrove.loops.ops import Op
from bitgrove.loops.types import BOOL, I64, Type

if TYPE_CHECKING:
    from bitgrove.loops.builder import Builder


def _operator(op: Op, identity: int | None = None) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        if isinstance(other, int) and other == identity and self.type.is_integer:
            return self
        return self.builder.apply(op, self, other)

    return method


def _reflected(op: Op) -> Callable[[Expr, Operand], Expr]:
    return lambda self, other: self.builder.apply(op, other, self)


class Expr:
    """A value. Operands must have one type, except that literals and scalars adapt."""

    __slots__ = ("builder", "value")

    def __init__(self, builder: Builder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    @property
    def type(self) -> Type:
        return self.value.type

    __add__ = __radd__ = _operator(Op.ADD, identity=0)
    __mul__ = __rmul__ = _operator(Op.MUL, identity=1)
    __and__ = __rand__ = _operator(Op.AND)
    __or__ = __ror__ = _operator(Op.OR)
    __xor__ = __rxor__ = _operator(Op.XOR)
    __sub__, __rsub__ = _operator(Op.SUB, identity=0), _reflected(Op.SUB)
    __truediv__, __rtruediv__ = _operator(Op.DIV), _reflected(Op.DIV)
    __floordiv__, __rfloordiv__ = _operator(Op.FLOORDIV, identity=1), _reflected(Op.FLOORDIV)
    __mod__, __rmod__ = _operator(Op.MOD), _reflected(Op.MOD)
    __lshift__, __rlshift__ = _operator(Op.SHL, identity=0), _reflected(Op.SHL)
    __rshift__, __rrshift__ = _operator(Op.SHR, identity=0), _reflected(Op.SHR)
    __lt__, __gt__ = _operator(Op.LT), _reflected(Op.LT)
    __le__, __ge__ = _operator(Op.LE), _reflected(Op.LE)

    def __eq__(self, other: Operand) -> Expr:  # type: ignore[override]
        return self.builder.apply(Op.EQ, self, other)

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return self.builder.apply(Op.NE, self, other)

    def __neg__(self) -> Expr:
        return self.apply(Op.NEG)

    def __abs__(self) -> Expr:
        return self.apply(Op.ABS)

    def __invert__(self) -> Expr:
        return self.apply(Op.NOT)

    def __bool__(self) -> bool:
        raise TypeError("a LoopIR value is only known at run time; use `when` or `select`")

    def apply(self, op: Op, *others: Operand) -> Expr:
        return self.builder.apply(op, self, *others)

    def min(self, other: Operand) -> Expr:
        return self.apply(Op.MIN, other)

    def max(self, other: Operand) -> Expr:
        return self.apply(Op.MAX, other)

    def is_nan(self) -> Expr:
        return self != self

    def to(self, type: Type) -> Expr:
        """Converts each lane to the scalar type of `type`."""
        type = type.times(self.type.lanes)
        return self if type == self.type else self.builder.compute(Op.CAST, type, self)

    def reinterpret(self, type: Type) -> Expr:
        """The same bits, in as many lanes of the scalar type of `type` as they fill."""
        type = type.times(self.type.bits * self.type.lanes // type.bits)
        return self if type == self.type else self.builder.compute(Op.BITCAST, type, self)

    def splat(self, lanes: int) -> Expr:
        if self.type.lanes == lanes:
            return self
        if isinstance(self.value, ir.Const):
            return self.builder.const(self.value.data, self.type.times(lanes))
        return self.builder.compute(Op.SPLAT, self.type.times(lanes), self)

    def lane(self, lane: Operand) -> Expr:
        index = Expr(self.builder, self.builder.operand(lane, I64))
        return self.builder.compute(Op.EXTRACT, self.type.scalar, self, index)

    def permute(self, indices: Expr) -> Expr:
        """Looks each of `indices` up among this vector's lanes."""
        return self.builder.compute(Op.PERMUTE, self.type.times(indices.type.lanes), self, indices)

    def compress(self, mask: Expr) -> Expr:
        return self.builder.compute(Op.COMPRESS, self.type, self, mask)

    def any(self) -> Expr:
        return self.builder.compute(Op.ANY, BOOL, self) if self.type.is_vector else self

    def named(self, name: str) -> Expr:
        """Gives the value a name to be printed by."""
        self.value.name = self.value.name or name
        return self


Operand = Expr | bool | int | float


class Array:
    """A buffer. `array[i]` is one element, or a gather where `i` is a vector."""

    __slots__ = ("buffer", "builder")

    def __init__(self, builder: Builder, buffer: ir.Buffer) -> None:
        self.builder = builder
        self.buffer = buffer

    @property
    def type(self) -> Type:
        return self.buffer.type

    def __getitem__(self, index: Operand) -> Expr:
        return self.load(index)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self.store(index, value)

    def load(self, index: Operand, type: Type | None = None, mask: Expr | None = None) -> Expr:
        """Reads a `type`, such as a vector of elements, that starts at element `index`."""
        at = self.builder.operand(index, I64)
        result = ir.Value(type or self.type.times(at.type.lanes))
        masks = () if mask is None else (mask.value,)
        self.builder.add(ir.Load((result,), (self.buffer, at, *masks)))
        return Expr(self.builder, result)

    def store(self, index: Operand, value: Operand, mask: Expr | None = None) -> None:
        at = self.builder.operand(index, I64)
        stored = self.builder.operand(value, self.type.times(at.type.lanes))
        masks = () if mask is None else (mask.value,)
        self.builder.add(ir.Store((), (self.buffer, at, stored, *masks)))

    def prefetch(self, index: Operand, far: bool = False) -> None:
        self.builder.add(ir.Prefetch((), (self.buffer, self.builder.operand(index, I64)), far=far))

    def view(
        self,
        offset: Operand,
        type: Type | None = None,
        *,
        name: str = "",
        extent: int | None = None,
        read_only: bool = False,
        disjoint: bool = False,
    ) -> Array:
        """The memory from element `offset` on."""
        parent = self.buffer
        view = ir.Buffer(
            type or parent.type, name or parent.name, read_only or parent.read_only, extent
        )
        operands = parent, self.builder.operand(offset, I64)
        self.builder.add(ir.View((view,), operands, disjoint=disjoint))
        return Array(self.builder, view)


class Variable:
    """A name whose `value` may be set again, in loops and branches too."""

    __slots__ = ("builder", "name", "type")

    def __init__(self, builder: Builder, type: Type, name: str) -> None:
        self.builder = builder
        self.type = type
        self.name = name

    @property
    def value(self) -> Expr:
        return Expr(self.builder, self.builder.read(self))

    @value.setter
    def value(self, value: Operand) -> None:
        self.builder.write(self, self.builder.operand(value, self.type))
