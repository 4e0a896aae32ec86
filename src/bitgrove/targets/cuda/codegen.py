"""A LoopIR kernel as an LLVM module for NVPTX.

Every parameter of the entry is 64 bits wide. A kernel that can fail takes one more, the address
of a word in which it leaves the number of its failure, counted from 1.
"""

from collections.abc import Sequence

from bitgrove.errors import UnsupportedError
from bitgrove.loops import ir, threads
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import I32, I64, U32, U64, Type
from bitgrove.runtime.cuda.driver import OLDEST_CARD
from bitgrove.runtime.toolchain import Module
from bitgrove.targets.llvm.emitter import Emitter
from bitgrove.targets.llvm.writer import Reg, llvm_type

MACHINE = Machine("cuda", vector_bytes=4, vector_registers=255, thread_blocks=True, attaches=False)
ENTRY = "bitgrove_kernel"
STATUS = "status"
_MAX_PARAMETERS = 4096 // 8
_REGISTERS = {
    threads.THREAD: "tid",
    threads.THREADS: "ntid",
    threads.BLOCK: "ctaid",
    threads.BLOCKS: "nctaid",
}


def passed_parameters(kernel: ir.Function) -> list[ir.Value]:
    """Those that a launch must supply, in order. The passes leave many tables unused."""
    nodes = list(kernel.body.walk())
    used = {value for node in nodes for value in node.operands}
    used |= {value for node in nodes for region in node.regions for value in region.yields}
    params = [p for p in kernel.params if p in used and p.name not in threads.SUPPLIED]
    if any(isinstance(node, ir.Check | ir.Assume) for node in nodes):
        params.append(ir.Buffer(U32, STATUS))
    if len(params) > _MAX_PARAMETERS:
        raise UnsupportedError(
            f"this kernel needs {len(params)} arrays and numbers, and CUDA passes {_MAX_PARAMETERS}"
        )
    return params


def emit_module(kernel: ir.Function, failures: Sequence[ir.Failure]) -> Module:
    text = _GpuEmitter(failures).kernel(kernel)
    return Module(text, "nvptx64-nvidia-cuda", "sm_{}{}".format(*OLDEST_CARD), "+ptx70")


class _GpuEmitter(Emitter):
    """Pointers are generic, but each is cast from its own space, and LLVM follows the casts."""

    def __init__(self, failures: Sequence[ir.Failure]) -> None:
        super().__init__()
        self.failures = failures
        self.alignment = 1  # of the access being written

    def kernel(self, function: ir.Function) -> str:
        w, passed = self.w, passed_parameters(function)
        for slot, param in enumerate(passed):
            self.regs[param] = self.parameter(param, Reg(U64, f"%slot{slot}"))
        self.status = self.regs[passed[-1]].name if self.failures else ""
        for param in function.params:
            if param.name in _REGISTERS:
                index = w.call(U32, f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[param.name]}.x")
                self.regs[param] = w.resize(index, I64)
            elif param.name == threads.SHARED:
                w.declare("@shared = external addrspace(3) global [0 x i8], align 16")
                pointer = w.name("addrspacecast ptr addrspace(3) @shared to ptr")
                self.regs[param] = Reg(param.type, pointer)
        self.region(function.body)
        slots = ", ".join(f"i64 %slot{slot}" for slot in range(len(passed)))
        head = f"define ptx_kernel void @{ENTRY}({slots}) convergent nounwind {{"
        return "\n".join([head, *w.lines, "  ret void", "}", *w.globals, ""])

    def parameter(self, param: ir.Value, slot: Reg) -> Reg:
        if isinstance(param, ir.Buffer):
            pointer = self.w.name(f"inttoptr {slot} to ptr addrspace(1)")
            return Reg(param.type, self.w.name(f"addrspacecast ptr addrspace(1) {pointer} to ptr"))
        if param.type.is_float:
            return self.w.bitcast(self.w.resize(slot, Type("u", param.type.size)), param.type)
        return self.w.resize(slot, param.type)

    def node(self, node: ir.Node) -> Sequence[Reg]:
        w = self.w
        match node:
            case ir.Barrier():
                w.declare("declare void @llvm.nvvm.barrier0()")
                w.do("call void @llvm.nvvm.barrier0()")
                return []
            case ir.Ballot():
                w.declare("declare i32 @llvm.nvvm.vote.ballot.sync(i32, i1)")
                vote = f"call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, {self.reg(node.operands[0])})"
                return [w.let(U32, vote)]
            case ir.Access():
                # A buffer is aligned for its own elements. Anything wider is moved in parts.
                self.alignment = node.buffer.type.size
        return super().node(node)

    def read(self, type: Type, pointer: str) -> Reg:
        alignment = min(self.alignment, type.size)
        return self.w.let(type, f"load {llvm_type(type)}, ptr {pointer}, align {alignment}")

    def write(self, value: Reg, pointer: str) -> None:
        self.w.do(f"store {value}, ptr {pointer}, align {min(self.alignment, value.type.size)}")

    def prefetch(self, pointer: str, far: bool) -> None:
        """Other warps hide a load's delay."""

    def fail(self, failure: ir.Failure) -> None:
        """The highest number stays, so the error does not depend on the order of the threads."""
        number = self.failures.index(failure) + 1
        self.w.let(I32, f"atomicrmw umax ptr {self.status}, i32 {number} monotonic")
        self.w.do("ret void")

    def allocate(self, node: ir.Alloc) -> str:
        raise AssertionError("place-in-arena leaves no allocation")

    def call(self, node: ir.Call) -> None:
        raise AssertionError("inline leaves no call")
