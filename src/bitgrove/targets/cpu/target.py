"""The CPU target: takes LoopIR through its passes to code that runs in this process."""

import hashlib
from collections import deque
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.dataflow.program import Program
from bitgrove.loops import ir
from bitgrove.loops.printer import call_order, fingerprint
from bitgrove.options import Options
from bitgrove.runtime import jit
from bitgrove.runtime.native import NativeFunction
from bitgrove.runtime.toolchain import LOCK, Module
from bitgrove.runtime.versions import code_version
from bitgrove.targets.cpu.codegen import emit_module, failures_of
from bitgrove.targets.cpu.cpus import find_cpu
from bitgrove.targets.cpu.fast_call import BuiltinCall
from bitgrove.targets.host import HostExecutable
from bitgrove.targets.passes import CPU_PASSES
from bitgrove.targets.target import Target

# Functions with equal text share their code, whichever model or kernel they came from. It is
# unloaded once nothing refers to it, which the most recent are spared.
_loaded: WeakValueDictionary[str, "_Linked"] = WeakValueDictionary()
_recent: deque["_Linked"] = deque(maxlen=4)


@dataclass(frozen=True, eq=False)
class _Linked(NativeFunction):
    keep_alive: tuple[object, ...]  # its library, and the functions that it calls
    code: jit.Code

    def __reduce__(self) -> tuple[object, ...]:
        """It comes back from the disk cache, with its addresses and nothing else."""
        return jit.Relinked, (self.code,)


class CpuTarget(Target):
    passes, listings = CPU_PASSES, ("llvm", "asm")

    def __init__(self, options: Options | None = None, triple: str | None = None) -> None:
        super().__init__(options)
        self.cpu = find_cpu(self.options.cpu, triple)
        if (gathers := self.options.gathers) is not None:
            self.cpu = replace(self.cpu, machine=replace(self.cpu.machine, gathers=gathers))
        self.machine = self.cpu.machine

    def __str__(self) -> str:
        return f"{self.cpu.name} ({self.machine.name}), {self.cpu.triple}"

    def require_support(self, schedule: Schedule) -> None:
        """It runs every node."""

    def executable(self, program: Program) -> HostExecutable:
        return HostExecutable(program, lambda function, tables: self.load(function).bind(tables))

    def fast_call(self, declined: object, threads: int) -> BuiltinCall:
        return BuiltinCall(declined, threads)

    def load(self, function: ir.Function) -> _Linked:
        """Running code for a function. Each of its callees is compiled, and shared, by itself."""
        key = self.key(function)
        if (native := _loaded.get(key)) is None:
            with LOCK:
                if (native := _loaded.get(key)) is None:
                    self.cpu.check_runs_here()
                    native = _loaded[key] = self._link(function, key)
                    _recent.append(native)
        return native

    def key(self, function: ir.Function) -> str:
        """Covers all that affects a function's code."""
        cpu, settings = self.cpu, sorted(self.settings.items())
        target = cpu.name, cpu.triple, cpu.level.llvm_cpu, cpu.level.extensions, self.machine
        recipe = fingerprint(function), target, settings, self.verifies, code_version()
        return hashlib.sha256(repr(recipe).encode()).hexdigest()

    def _link(self, function: ir.Function, key: str) -> _Linked:
        symbols, failures = symbols_of(function), failures_of(function)
        name = symbols.pop(function)
        callees = {symbol: self.load(callee) for callee, symbol in symbols.items()}
        imports = {symbol: callee.address for symbol, callee in callees.items()}

        def generate() -> Module:
            optimised = self.optimise(function)
            return emit_module([optimised], {**symbols, optimised: name}, self.cpu, failures)

        library = jit.link_cached(key, generate, [name, f"{name}.entry"], imports)
        address, entry = library.addresses
        code = jit.Code(
            key, name, (*((symbol, callee.code) for symbol, callee in callees.items()),)
        )
        return _Linked(
            function.params, failures, address, entry, (library, *callees.values()), code
        )

    def whole_module(self, function: ir.Function) -> Module:
        """The function and all that it calls, optimised, in one module."""
        symbols = symbols_of(function)
        optimised = {self.optimise(each): symbol for each, symbol in symbols.items()}
        return emit_module(list(optimised), symbols | optimised, self.cpu, failures_of(function))

    def units(self, function: ir.Function) -> list[ir.Function]:
        return call_order(function)

    def listing(self, function: ir.Function, name: str) -> str:
        module = self.whole_module(function)
        return module.text if name == "llvm" else module.assembly()


def symbols_of(function: ir.Function) -> dict[ir.Function, str]:
    """Numbered, so that none clashes with another or with the C library."""
    return {each: f"{_plain(each.name)}.{n}" for n, each in enumerate(call_order(function))}


def _plain(name: str) -> str:
    return "".join(c if c.isascii() and c.isalpha() else "_" for c in name)
