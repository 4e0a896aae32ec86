"""The VLIW target: takes LoopIR through its passes to bundles, and runs them on the simulator."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from bitgrove.dataflow.program import Program
from bitgrove.lazy import collection_paused
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver, Setting
from bitgrove.loops.printer import print_function
from bitgrove.loops.rewrite import Substitution, clone
from bitgrove.loops.verifier import verify
from bitgrove.options import Options
from bitgrove.targets.host import Deferred, HostExecutable
from bitgrove.targets.passes import VLIW_PASSES
from bitgrove.targets.target import Target
from bitgrove.targets.vliw.arithmetic import is_wide
from bitgrove.targets.vliw.codegen import OutOfScratchError, VliwCode, generate
from bitgrove.targets.vliw.isa import MACHINE
from bitgrove.targets.vliw.layout import Arguments, MemoryLayout, Span, span_of
from bitgrove.targets.vliw.simulator import Simulator

# A program may be of any length, and a load slot is scarcer than a select.
DEFAULT_SETTINGS: Mapping[str, Setting] = {"unroll.budget": 300_000, "tree-level-cache.levels": 4}

_KEPT_PROGRAMS = 16  # for each function


class Generated(NamedTuple):
    program: VliwCode
    counters: Counter[str]  # by `PASS.COUNTER`


class _Specialised(NamedTuple):
    function: ir.Function
    compiled: Generated


class VliwTarget(Target):
    machine, passes, listings = MACHINE, VLIW_PASSES, ("asm",)

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        self._latest: dict[str, _Specialised] = {}  # by the text of the function that ran

    def executable(self, program: Program) -> HostExecutable:
        return HostExecutable(
            program, lambda function, tables: Deferred(self.load(function), tables)
        )

    def driver(self, defaults: Mapping[str, Setting] = DEFAULT_SETTINGS) -> Driver:
        return Driver(self.machine, {**defaults, **self.settings})

    def compile(self, function: ir.Function, spans: Mapping[str, Span] | None = None) -> Generated:
        """`spans` gives the sizes of the buffers that declare none."""
        layout = MemoryLayout(function.params, spans or {})
        try:
            return self._compile(function, layout, self.driver())
        except OutOfScratchError:
            if "unroll.budget" in self.settings:
                raise
        # Loops that stay loops keep their arrays in memory, not in scratch.
        return self._compile(
            function, layout, self.driver({**DEFAULT_SETTINGS, "unroll.budget": 0})
        )

    def _compile(self, function: ir.Function, layout: MemoryLayout, driver: Driver) -> Generated:
        with collection_paused():
            function = driver.run(VLIW_PASSES, function, verify=verify if self.verifies else None)
            return Generated(generate(function, layout), driver.counters)

    def load(self, function: ir.Function) -> Callable[[Arguments], Simulator]:
        """Runs a function, compiled once for each set of array lengths and 64-bit scalars.

        Fixing those gives loops their counts, and lets their counters take one word, not two.
        """
        text = print_function(function)
        buffers = [param.name for param in function.params if isinstance(param, ir.Buffer)]
        sizes = [p for p in function.params if p.name not in buffers and _is_wide_integer(p)]

        @lru_cache(maxsize=_KEPT_PROGRAMS)
        def prepare(spans: tuple[Span, ...], numbers: tuple[int, ...]) -> _Specialised:
            fixed = _fix(function, dict(zip(sizes, numbers, strict=True)))
            return _Specialised(fixed, self.compile(fixed, dict(zip(buffers, spans, strict=True))))

        def run(arguments: Arguments) -> Simulator:
            spans = tuple(span_of(arguments[name]) for name in buffers)
            self._latest[text] = latest = prepare(
                spans, tuple(int(arguments[p.name]) for p in sizes)
            )
            return latest.compiled.program.run(arguments)

        return run

    def units(self, function: ir.Function) -> list[ir.Function]:
        """A function that has run is shown with the sizes of its latest call."""
        latest = self._latest.get(print_function(function))
        return [latest.function if latest else function]

    def listing(self, function: ir.Function, name: str) -> str:
        latest = self._latest.get(print_function(function))
        return (latest.compiled if latest else self.compile(function)).program.to_json()


def _is_wide_integer(value: ir.Value) -> bool:
    return value.type.is_integer and is_wide(value.type) and not value.type.is_vector


def _fix(function: ir.Function, numbers: Mapping[ir.Value, int]) -> ir.Function:
    """The function with literals in place of some of its parameters."""
    renamed: Substitution = {param: ir.Const(param.type, n) for param, n in numbers.items()}
    params = tuple(param for param in function.params if param not in numbers)
    nodes = tuple(clone(node, renamed) for node in function.body.nodes)
    return ir.Function(function.name, ir.Region(params, nodes))
