"""LoopIR functions as LLVM modules for a CPU.

A function takes its parameters and then the two ends of its free arena, and returns a status:
0, the number of a failure counted from 1, or minus the bytes by which the arena fell short. Its
entry, `NAME.entry(slots, arena, arena_end)`, reads the parameters from an array of 8-byte slots.
"""

from collections.abc import Container, Mapping, Sequence

from bitgrove.loops import ir
from bitgrove.loops.ops import WINDOWS_C_NAMES, Op
from bitgrove.loops.types import BOOL, I32, I64, Type
from bitgrove.runtime.toolchain import Module
from bitgrove.targets.cpu import permute
from bitgrove.targets.cpu.cpus import AVX2, Cpu
from bitgrove.targets.llvm.emitter import Emitter
from bitgrove.targets.llvm.writer import Reg, constant, llvm_type, mangled

ALIGNMENT = 64  # of the arena, and so of all scratch
_TOO_MANY_BYTES = 1 << 60  # for any arena; sizes stop here, so none wraps round to a small one

Symbols = Mapping[ir.Function, str]


def emit_module(
    functions: Sequence[ir.Function], symbols: Symbols, cpu: Cpu, failures: Sequence[ir.Failure]
) -> Module:
    """Defines `functions`, and declares the others in `symbols`. Statuses count in `failures`."""
    defined = {symbols[function] for function in functions}
    emitters = [_CpuEmitter(cpu, symbols, failures, defined) for _ in functions]
    bodies = [emitter.function(each) for emitter, each in zip(emitters, functions, strict=True)]
    declarations = {line: None for emitter in emitters for line in emitter.w.globals}
    attributes = f'attributes #0 = {{ nounwind "tune-cpu"="{cpu.name}" }}'
    entry = _entry(functions[-1], symbols[functions[-1]])
    text = "\n".join([*bodies, entry, *declarations, attributes, ""])
    if "windows" in cpu.triple:
        for standard, exported in WINDOWS_C_NAMES.items():
            text = text.replace(f"@{standard}(", f"@{exported}(")
    gathers = "+fast-gather" if cpu.level is AVX2 and cpu.machine.gathers else ""
    return Module(text, cpu.triple, cpu.level.llvm_cpu, cpu.level.extensions or gathers)


def failures_of(function: ir.Function) -> list[ir.Failure]:
    """All that can fail in a function or its callees, in a fixed order."""
    found: dict[ir.Failure, None] = {}
    for node in function.body.walk():
        if isinstance(node, ir.Check | ir.Assume):
            found[node.failure] = None
        elif isinstance(node, ir.Call):
            found |= dict.fromkeys(failures_of(node.function))
    return list(found)


def _parameter_type(param: ir.Value) -> str:
    return "ptr" if isinstance(param, ir.Buffer) else llvm_type(param.type)


def _entry(function: ir.Function, symbol: str) -> str:
    lines, arguments = [], []
    for slot, param in enumerate(function.params):
        lines.append(f"  %slot{slot} = getelementptr i64, ptr %slots, i64 {slot}")
        lines.append(f"  %value{slot} = load {_parameter_type(param)}, ptr %slot{slot}")
        arguments.append(f"{_parameter_type(param)} %value{slot}")
    call = f"call i64 @{symbol}({', '.join([*arguments, 'ptr %arena', 'ptr %end'])})"
    head = f"define i64 @{symbol}.entry(ptr %slots, ptr %arena, ptr %end) #0 {{"
    return "\n".join([head, *lines, f"  %status = {call}", "  ret i64 %status", "}\n"])


class _CpuEmitter(Emitter):
    def __init__(
        self,
        cpu: Cpu,
        symbols: Symbols,
        failures: Sequence[ir.Failure],
        defined: Container[str],
    ) -> None:
        super().__init__()
        self.cpu, self.symbols, self.failures, self.defined = cpu, symbols, failures, defined
        self.free = "%arena"
        self.tables: dict[ir.Value, ir.Load] = {}  # vectors that can be read from memory again

    def function(self, function: ir.Function) -> str:
        self.regs.update({p: Reg(p.type, f'%"{p.name}.in"') for p in function.params})
        params = [*map(self.operand, function.params), "ptr %arena", "ptr %end"]
        self.region(function.body)
        head = f"define i64 @{self.symbols[function]}({', '.join(params)}) #0 {{"
        return "\n".join([head, *self.w.lines, "  ret i64 0", "}\n"])

    def region(self, region: ir.Region) -> list[Reg]:
        free = self.free
        results = super().region(region)
        self.free = free
        return results

    def allocate(self, node: ir.Alloc) -> str:
        w, start = self.w, self.free
        item_size = node.result.type.size
        count = w.resize(self.reg(node.operands[0]), I64)
        count = w.intrinsic("smin", count, constant(I64, _TOO_MANY_BYTES // item_size))
        size = w.binary("mul", count, item_size)
        size = w.binary("and", w.binary("add", size, ALIGNMENT - 1), -ALIGNMENT)
        self.free = w.name(f"getelementptr i8, ptr {start}, {size}")
        end, free = (w.let(I64, f"ptrtoint ptr {p} to i64") for p in ("%end", self.free))
        spare = w.binary("sub", end, free)
        fine = self.unless(w.compare("sge", spare, 0))
        w.do(f"ret {spare}")
        w.label(fine)
        return start

    def call(self, node: ir.Call) -> None:
        w, callee, symbol = self.w, node.function, self.symbols[node.function]
        if symbol not in self.defined:
            types = ", ".join([*map(_parameter_type, callee.params), "ptr", "ptr"])
            w.declare(f"declare i64 @{symbol}({types}) nounwind")
        arguments = [*map(self.operand, node.operands), f"ptr {self.free}", "ptr %end"]
        status = theirs = w.let(I64, f"call i64 @{symbol}({', '.join(arguments)})")
        fine = self.unless(w.compare("eq", status, 0))
        if symbol not in self.defined:  # it counts in its own failures
            for number, failure in enumerate(failures_of(callee), 1):
                ours = constant(I64, self.failures.index(failure) + 1)
                status = w.select(w.compare("eq", theirs, number), ours, status)
        w.do(f"ret {status}")
        w.label(fine)

    def fail(self, failure: ir.Failure) -> None:
        self.w.do(f"ret i64 {self.failures.index(failure) + 1}")

    def prefetch(self, pointer: str, far: bool) -> None:
        self.w.declare("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.w.do(
            f"call void @llvm.prefetch.p0(ptr {pointer}, i32 0, i32 {2 if far else 3}, i32 1)"
        )

    def compute(self, node: ir.Compute, args: Sequence[Reg]) -> Reg:
        if node.op is Op.PERMUTE:
            table = node.operands[0]
            if how := permute.choose(self.cpu.level, table.type, node.result.type.lanes):
                pieces = self.pieces(table, how.entry)
                return permute.permute(self.w, how, table.type, pieces, args[1])
        type = node.result.type
        if (
            node.op is Op.COMPRESS
            and self.cpu.machine.compress
            and type.nbytes == 64
            and type.size >= 4
        ):
            name = f"llvm.x86.avx512.mask.compress.{mangled(type)}"
            return self.w.call(type, name, args[0], constant(type, 0), args[1])
        return super().compute(node, args)

    def pieces(self, table: ir.Value, entry: Type) -> permute.Pieces:
        """A read-only table's pieces are loaded where they are used, which costs no shuffle."""
        w, entries = self.w, table.type.nbytes // entry.size
        if table not in self.tables:
            whole = w.bitcast(self.reg(table), entry)
            return lambda start, count: w.window(whole, start, count)
        load = self.tables[table]
        first = Reg(entry, self.address(self.reg(load.buffer), self.reg(load.index)))

        def piece(start: int, count: int) -> Reg:
            pointer = self.address(first, constant(I64, start % entries))
            return w.window(self.read(entry.times(min(count, entries)), pointer), 0, count)

        return piece

    def load(self, node: ir.Load) -> Reg:
        if node.buffer.read_only and node.mask is None and not node.index.type.is_vector:
            self.tables[node.result] = node
        return super().load(node)

    def load_lanes(self, node: ir.Load, type: Type) -> Reg:
        if not self.has_instruction(node, type, self.cpu.machine.gathers):
            return super().load_lanes(node, type)
        name, types, place, mask = self.masked_access(node, type, "load", "gather")
        result = llvm_type(type)
        self.w.declare(f"declare {result} @{name}({types}, {result})")
        return self.w.let(type, f"call {result} @{name}({place}, {mask}, {constant(type, 0)})")

    def store_lanes(self, node: ir.Store, value: Reg) -> None:
        if not self.has_instruction(node, value.type, self.cpu.machine.vector_bytes == 64):
            return super().store_lanes(node, value)
        name, types, place, mask = self.masked_access(node, value.type, "store", "scatter")
        self.w.declare(f"declare void @{name}({llvm_type(value.type)}, {types})")
        return self.w.do(f"call void @{name}({value}, {place}, {mask})")

    def has_instruction(self, node: ir.Access, type: Type, indexed: bool) -> bool:
        if node.index.type.is_vector:
            return indexed and type.size >= 4
        return type.is_vector and type.size >= self.cpu.machine.masked_lane

    def masked_access(
        self, node: ir.Load | ir.Store, type: Type, consecutive: str, indexed: str
    ) -> tuple[str, str, str, Reg]:
        """The intrinsic's name, and the types and values of its pointer, alignment and mask."""
        mask_type = BOOL.times(type.lanes)
        mask = constant(mask_type, True) if node.mask is None else self.reg(node.mask)
        pointer = self.address(self.reg(node.buffer), self.reg(node.index))
        if node.index.type.is_vector:
            name, pointers = f"{indexed}.{mangled(type)}.v{type.lanes}p0", f"<{type.lanes} x ptr>"
        else:
            name, pointers = f"{consecutive}.{mangled(type)}.p0", "ptr"
        types = f"{pointers}, i32, {llvm_type(mask_type)}"
        return f"llvm.masked.{name}", types, f"{pointers} {pointer}, {constant(I32, 1)}", mask
