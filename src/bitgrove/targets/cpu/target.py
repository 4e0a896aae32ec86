"""Takes LoopIR through the pipeline to running code, and shows it at any stage on the way."""

import hashlib
import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

import bitgrove
from bitgrove.errors import ArgumentTypeError, OptionError
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver
from bitgrove.loops.printer import call_order, print_alone, print_function
from bitgrove.loops.verifier import verify
from bitgrove.options import Options, pass_settings
from bitgrove.runtime import jit
from bitgrove.runtime.native import NativeFunction
from bitgrove.runtime.toolchain import LOCK, Module
from bitgrove.targets.cpu.codegen import emit_module, failures_of
from bitgrove.targets.cpu.cpus import find_cpu
from bitgrove.targets.passes import CPU_PASSES, check_pass_settings

STAGES = ("loops", *(each.name for each in CPU_PASSES), "llvm", "asm")

# Functions with equal text share their code, whichever model or kernel they came from. It is
# unloaded once nothing refers to it, which the most recent are spared.
_loaded: WeakValueDictionary[str, NativeFunction] = WeakValueDictionary()
_recent: deque[NativeFunction] = deque(maxlen=4)
_fingerprints: WeakKeyDictionary[ir.Function, str] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class _Linked(NativeFunction):
    keep_alive: tuple[object, ...]  # its library, and the functions that it calls


class CpuTarget:
    """Compiles for one CPU with one set of options."""

    def __init__(self, options: Options | None = None, triple: str | None = None) -> None:
        if not isinstance(options, Options | None):
            raise ArgumentTypeError(f"options must be a bitgrove.Options, not {options!r}")
        self.options = options or Options()
        self.settings = pass_settings(self.options)
        check_pass_settings(self.settings)
        self.cpu = find_cpu(self.options.cpu, triple)
        if self.options.gathers is not None:
            self.cpu = replace(
                self.cpu, machine=replace(self.cpu.machine, gathers=self.options.gathers)
            )
        self.machine = self.cpu.machine
        self.verifies = bool(os.environ.get("BITGROVE_VERIFY"))

    def driver(self) -> Driver:
        return Driver(self.machine, self.settings)

    def optimise(self, function: ir.Function) -> ir.Function:
        return self.driver().run(CPU_PASSES, function, verify=verify if self.verifies else None)

    def load(self, function: ir.Function) -> NativeFunction:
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
        recipe = fingerprint(function), target, settings, self.verifies, _SOURCE, _libraries()
        return hashlib.sha256(repr(recipe).encode()).hexdigest()

    def _link(self, function: ir.Function, key: str) -> NativeFunction:
        symbols, failures = _symbols(function), failures_of(function)
        name = symbols.pop(function)
        callees = {symbol: self.load(callee) for callee, symbol in symbols.items()}
        imports = {symbol: callee.address for symbol, callee in callees.items()}

        def generate() -> Module:
            optimised = self.optimise(function)
            return emit_module([optimised], {**symbols, optimised: name}, self.cpu, failures)

        library = jit.link_cached(key, generate, [name, f"{name}.entry"], imports)
        address, entry = library.addresses
        return _Linked(function.params, failures, address, entry, (library, *callees.values()))

    def whole_module(self, function: ir.Function) -> Module:
        """The function and all that it calls, optimised, in one module."""
        symbols = _symbols(function)
        optimised = {self.optimise(each): symbol for each, symbol in symbols.items()}
        return emit_module(list(optimised), symbols | optimised, self.cpu, failures_of(function))

    def explain(self, function: ir.Function, stage: str) -> str:
        """The text of "loops", "llvm" or "asm", or of LoopIR after the pass named `stage`."""
        if stage == "loops":
            return print_function(function)
        if stage in ("llvm", "asm"):
            module = self.whole_module(function)
            return module.text if stage == "llvm" else module.assembly()
        check_stage(stage, STAGES)
        names = [each.name for each in CPU_PASSES]
        passes = CPU_PASSES[: len(names) - names[::-1].index(stage)]
        return "\n\n".join(print_alone(self.driver().run(passes, f)) for f in call_order(function))


def check_stage(stage: object, stages: Sequence[str]) -> None:
    if not isinstance(stage, str) or stage not in stages:
        raise OptionError(f"unknown stage {stage!r}; use {', '.join(dict.fromkeys(stages))}")


def fingerprint(function: ir.Function) -> str:
    if function not in _fingerprints:
        calls = (node.function for node in function.body.walk() if isinstance(node, ir.Call))
        text = "\n".join([print_alone(function), *map(fingerprint, calls)])
        _fingerprints[function] = hashlib.sha256(text.encode()).hexdigest()
    return _fingerprints[function]


def _symbols(function: ir.Function) -> dict[ir.Function, str]:
    """Numbered, so that none clashes with another or with the C library."""
    return {each: f"{_plain(each.name)}.{n}" for n, each in enumerate(call_order(function))}


def _plain(name: str) -> str:
    return "".join(c if c.isascii() and c.isalpha() else "_" for c in name)


@cache
def _libraries() -> tuple[str | None, ...]:
    """Their versions. Constants are folded by NumPy and the C library."""
    versions: list[str | None] = [jit.version(), np.__version__]
    with suppress(AttributeError, ValueError, OSError):
        versions.append(os.confstr("CS_GNU_LIBC_VERSION"))
    return tuple(versions)


def _source_digest(package: Path) -> str:
    """Of all that lies between LoopIR and object code. If that cannot be read, it matches none."""
    files = sorted(package.rglob("*.py"))
    try:
        return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
    except OSError:
        return os.urandom(32).hex()


# Read now: an upgrade while the process runs must not label old code as new.
_SOURCE = _source_digest(Path(bitgrove.__file__).parent)
