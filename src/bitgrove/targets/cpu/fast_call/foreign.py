"""Functions that C calls and that call C, written with the IR builder.

They add two nodes to LoopIR. No pass knows those, so the functions are emitted as they are
written. Their scratch is on the stack, and a pointer is an integer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.machine import CACHE_LINE
from bitgrove.loops.types import I64, Type
from bitgrove.runtime.toolchain import Module
from bitgrove.targets.cpu.cpus import host_cpu
from bitgrove.targets.llvm.emitter import Emitter
from bitgrove.targets.llvm.writer import Reg, llvm_type


@dataclass(frozen=True, eq=False, kw_only=True)
class Invoke(ir.Node):
    """Calls the C function `symbol`; without one, that whose address is the first operand."""

    symbol: str = ""


@dataclass(frozen=True, eq=False)
class Return(ir.Node):
    """Leaves the function, which gives one word."""


class ForeignBuilder(Builder):
    def invoke(self, callee: str | Expr, *arguments: Operand, result: Type = I64) -> Expr:
        """The result of a function that has none is arbitrary."""
        symbol, address = (callee, ()) if isinstance(callee, str) else ("", (callee,))
        operands = tuple(self.operand(each, I64) for each in (*address, *arguments))
        self.add(Invoke((value := ir.Value(result),), operands, symbol=symbol))
        return Expr(self, value)

    def leave(self, result: Operand) -> None:
        self.add(Return((), (self.operand(result, I64),)))

    def require(self, condition: Expr) -> None:
        """Gives 0 unless the condition holds."""
        with self.when(~condition):
            self.leave(0)

    def words(self, address: Expr, type: Type = I64) -> Array:
        return self.attach("words", type, address, writable=True)

    def stack(self, size: int) -> Expr:
        """The address of some bytes. Only a function's outermost block may ask for them."""
        self.add(ir.Alloc((address := ir.Value(I64),), (self.operand(size, I64),)))
        return Expr(self, address)


def foreign_module(functions: Sequence[ir.Function]) -> Module:
    emitters = [_ForeignEmitter({each.name for each in functions}) for _ in functions]
    bodies = [emitter.function(each) for emitter, each in zip(emitters, functions, strict=True)]
    declarations = {line: None for emitter in emitters for line in emitter.w.globals}
    host = host_cpu()
    return Module("\n".join([*bodies, *declarations, ""]), host.triple, host.level.llvm_cpu)


class _ForeignEmitter(Emitter):
    def __init__(self, defined: set[str]) -> None:
        super().__init__()
        self.defined = defined

    def function(self, function: ir.Function) -> str:
        self.regs.update({p: Reg(p.type, f"%{p.name}.in") for p in function.params})
        params = ", ".join(map(self.operand, function.params))
        self.region(function.body)
        head = f"define i64 @{function.name}({params}) nounwind {{"
        return "\n".join([head, *self.w.lines, "  ret i64 0", "}\n"])

    def node(self, node: ir.Node) -> Sequence[Reg]:
        if isinstance(node, Invoke):
            return [self.invoke(node)]
        if isinstance(node, Return):
            self.w.do(f"ret {self.reg(node.operands[0])}")
            self.w.label(self.w.fresh("unreached"))
            return []
        return super().node(node)

    def invoke(self, node: Invoke) -> Reg:
        w, arguments, result = self.w, [*map(self.reg, node.operands)], llvm_type(node.result.type)
        callee = f"@{node.symbol}" if node.symbol else w.name(f"inttoptr {arguments.pop(0)} to ptr")
        if node.symbol and node.symbol not in self.defined:
            types = ", ".join(llvm_type(each.type) for each in arguments)
            w.declare(f"declare {result} {callee}({types}) nounwind")
        return w.let(node.result.type, f"call {result} {callee}({', '.join(map(str, arguments))})")

    def allocate(self, node: ir.Alloc) -> str:
        pointer = self.w.name(f"alloca i8, {self.reg(node.operands[0])}, align {CACHE_LINE}")
        return self.w.name(f"ptrtoint ptr {pointer} to i64")

    def call(self, node: ir.Call) -> None:
        raise TypeError("a foreign function has no arena to hand on; use `invoke`")

    def fail(self, failure: ir.Failure) -> None:
        self.w.do("ret i64 0")

    def prefetch(self, pointer: str, far: bool) -> None:
        pass
