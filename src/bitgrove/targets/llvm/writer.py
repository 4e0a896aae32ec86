"""Writes the text of one LLVM function. Text is several times quicker than llvmlite's objects."""

import struct
from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from bitgrove.loops.types import BOOL, Type


class Reg(NamedTuple):
    """An LLVM register or constant. It prints with its type, as an operand does."""

    type: Type
    name: str

    def __str__(self) -> str:
        return f"{llvm_type(self.type)} {self.name}"


@cache
def llvm_type(type: Type) -> str:
    scalar = {4: "float", 8: "double"}[type.size] if type.is_float else f"i{type.bits}"
    return f"<{type.lanes} x {scalar}>" if type.is_vector else scalar


def mangled(type: Type) -> str:
    """A type as it appears in the name of an overloaded intrinsic."""
    scalar = f"{'f' if type.is_float else 'i'}{type.bits}"
    return f"v{type.lanes}{scalar}" if type.is_vector else scalar


def constant(type: Type, value: Any) -> Reg:
    """`value` is a Python number, or a list of one for each lane."""
    if not type.is_vector:
        return Reg(type, _literal(type, value))
    scalar = llvm_type(type.scalar)
    if not isinstance(value, list):
        return Reg(type, f"splat ({scalar} {_literal(type, value)})")
    return Reg(type, f"<{', '.join(f'{scalar} {_literal(type, lane)}' for lane in value)}>")


def _literal(type: Type, value: Any) -> str:
    return "0x" + struct.pack(">d", value).hex() if type.is_float else str(int(value))


class Writer:
    def __init__(self) -> None:
        self.lines = ["entry:"]
        self.starts = {"entry": 0}  # the line of each block's label
        self.globals: dict[str, None] = {}  # declarations that the function needs, in order
        self.block = "entry"
        self._numbers = count()

    def fresh(self, stem: str = "v") -> str:
        return f"{stem}{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.lines.append("  " + instruction)

    def name(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def let(self, type: Type, instruction: str) -> Reg:
        return Reg(type, self.name(instruction))

    def label(self, block: str) -> None:
        self.block, self.starts[block] = block, len(self.lines)
        self.lines.append(f"{block}:")

    def stack_slot(self, name: str) -> str:
        """A pointer to eight bytes of the stack, reserved once however often it is asked for."""
        if f"{name} =" not in self.lines[0]:
            self.lines[0] += f"\n  {name} = alloca i64"
        return name

    def declare(self, declaration: str) -> None:
        self.globals[declaration] = None

    def call(self, type: Type, function: str, *operands: Reg) -> Reg:
        types = ", ".join(llvm_type(operand.type) for operand in operands)
        self.declare(f"declare {llvm_type(type)} @{function}({types}) nounwind memory(none)")
        return self.let(
            type, f"call {llvm_type(type)} @{function}({', '.join(map(str, operands))})"
        )

    def intrinsic(self, name: str, *operands: Reg) -> Reg:
        """A generic intrinsic whose result has the type of its first operand."""
        type = operands[0].type
        return self.call(type, f"llvm.{name}.{mangled(type)}", *operands)

    def binary(self, instruction: str, a: Reg, b: Reg | float) -> Reg:
        return self.let(a.type, f"{instruction} {a}, {_like(a, b).name}")

    def compare(self, predicate: str, a: Reg, b: Reg | float) -> Reg:
        instruction = "fcmp" if a.type.is_float else "icmp"
        text = f"{instruction} {predicate} {a}, {_like(a, b).name}"
        return self.let(BOOL.times(a.type.lanes), text)

    def select(self, condition: Reg, a: Reg, b: Reg | float) -> Reg:
        return self.let(a.type, f"select {condition}, {a}, {_like(a, b)}")

    def convert(self, instruction: str, value: Reg, type: Type) -> Reg:
        if llvm_type(type) == llvm_type(value.type):
            return Reg(type, value.name)
        return self.let(type, f"{instruction} {value} to {llvm_type(type)}")

    def bitcast(self, value: Reg, scalar: Type) -> Reg:
        lanes = value.type.bits * value.type.lanes // scalar.bits
        return self.convert("bitcast", value, scalar.times(lanes))

    def resize(self, value: Reg, scalar: Type) -> Reg:
        """An integer or boolean as an integer of another width."""
        widen = "sext" if value.type.is_signed else "zext"
        instruction = "trunc" if scalar.bits < value.type.bits else widen
        return self.convert(instruction, value, scalar.times(value.type.lanes))

    def shuffle(self, a: Reg, b: Reg, lanes: Sequence[int]) -> Reg:
        mask = ", ".join(f"i32 {lane}" for lane in lanes)
        text = f"shufflevector {a}, {b}, <{len(lanes)} x i32> <{mask}>"
        return self.let(a.type.times(len(lanes)), text)

    def window(self, vector: Reg, start: int, lanes: int) -> Reg:
        """`lanes` lanes from `start` on, going round again at the end."""
        if (start, lanes) == (0, vector.type.lanes):
            return vector
        return self.shuffle(vector, vector, [(start + i) % vector.type.lanes for i in range(lanes)])

    def join(self, parts: Sequence[Reg]) -> Reg:
        """A power of two of vectors, end to end."""
        if len(parts) == 1:
            return parts[0]
        low, high = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        return self.shuffle(low, high, range(2 * low.type.lanes))

    def unpack(self, vector: Reg) -> list[Reg]:
        if not vector.type.is_vector:
            return [vector]
        scalar, lanes = vector.type.scalar, range(vector.type.lanes)
        return [self.let(scalar, f"extractelement {vector}, i32 {lane}") for lane in lanes]

    def pack(self, scalars: Sequence[Reg]) -> Reg:
        if len(scalars) == 1:
            return scalars[0]
        vector = Reg(scalars[0].type.times(len(scalars)), "poison")
        for lane, scalar in enumerate(scalars):
            vector = self.let(vector.type, f"insertelement {vector}, {scalar}, i32 {lane}")
        return vector

    def splat(self, scalar: Reg, lanes: int) -> Reg:
        type = scalar.type.times(lanes)
        first = self.let(type, f"insertelement {llvm_type(type)} poison, {scalar}, i32 0")
        return self.let(type, f"shufflevector {first}, {first}, <{lanes} x i32> zeroinitializer")


def _like(model: Reg, value: Reg | float) -> Reg:
    return value if isinstance(value, Reg) else constant(model.type, value)
