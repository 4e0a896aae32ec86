"""Takes LoopIR through the pipeline to a program for the VLIW machine, and runs it there."""

import gc
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from bitgrove.errors import ArgumentTypeError
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver, Setting
from bitgrove.loops.printer import print_function
from bitgrove.loops.rewrite import Substitution, clone
from bitgrove.loops.verifier import verify
from bitgrove.options import Options, pass_settings
from bitgrove.targets.cpu.target import check_stage
from bitgrove.targets.passes import VLIW_PASSES, check_pass_settings
from bitgrove.targets.vliw.arithmetic import is_wide
from bitgrove.targets.vliw.codegen import OutOfScratchError, Program, generate
from bitgrove.targets.vliw.isa import MACHINE
from bitgrove.targets.vliw.layout import Arguments, Layout, Span, span_of
from bitgrove.targets.vliw.simulator import Simulator

# A program may be of any length, and a load slot is scarcer than a select.
DEFAULT_SETTINGS: Mapping[str, Setting] = {"unroll.budget": 300_000, "tree-level-cache.levels": 4}

_KEPT_PROGRAMS = 16  # for each function


class Compiled(NamedTuple):
    program: Program
    counters: Counter[str]  # by `PASS.COUNTER`


class _Specialised(NamedTuple):
    function: ir.Function
    compiled: Compiled


class VliwTarget:
    """The counterpart of `CpuTarget` for the simulated machine."""

    machine = MACHINE

    def __init__(self, options: Options | None = None) -> None:
        if not isinstance(options, Options | None):
            raise ArgumentTypeError(f"options must be a bitgrove.Options, not {options!r}")
        self.options = options or Options()
        self.settings = pass_settings(self.options)
        check_pass_settings(self.settings)
        self.verifies = bool(os.environ.get("BITGROVE_VERIFY"))
        self._latest: dict[str, _Specialised] = {}  # by the text of the function that ran

    def driver(self, defaults: Mapping[str, Setting] = DEFAULT_SETTINGS) -> Driver:
        return Driver(self.machine, {**defaults, **self.settings})

    def compile(self, function: ir.Function, spans: Mapping[str, Span] | None = None) -> Compiled:
        """`spans` gives the sizes of the buffers that declare none."""
        layout = Layout(function.params, spans or {})
        try:
            return self._compile(function, layout, self.driver())
        except OutOfScratchError:
            if "unroll.budget" in self.settings:
                raise
        # Loops that stay loops keep their arrays in memory, not in scratch.
        return self._compile(
            function, layout, self.driver({**DEFAULT_SETTINGS, "unroll.budget": 0})
        )

    def _compile(self, function: ir.Function, layout: Layout, driver: Driver) -> Compiled:
        with _collection_paused():
            function = driver.run(VLIW_PASSES, function, verify=verify if self.verifies else None)
            return Compiled(generate(function, layout), driver.counters)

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

    def explain(self, function: ir.Function, stage: str) -> str:
        """The text of "loops" or "asm", or of LoopIR after the pass named `stage`.

        A function that has run is shown with the sizes of its latest call.
        """
        ends = {each.name: end for end, each in enumerate(VLIW_PASSES, 1)}
        check_stage(stage, ["loops", *ends, "asm"])
        text = print_function(function)
        if stage == "loops":
            return text
        function, compiled = self._latest.get(text, (function, None))
        if stage == "asm":
            return (compiled or self.compile(function)).program.to_json()
        return print_function(self.driver().run(VLIW_PASSES[: ends[stage]], function))


def _is_wide_integer(value: ir.Value) -> bool:
    return value.type.is_integer and is_wide(value.type) and not value.type.is_vector


def _fix(function: ir.Function, numbers: Mapping[ir.Value, int]) -> ir.Function:
    """The function with literals in place of some of its parameters."""
    renamed: Substitution = {param: ir.Const(param.type, n) for param, n in numbers.items()}
    params = tuple(param for param in function.params if param not in numbers)
    nodes = tuple(clone(node, renamed) for node in function.body.nodes)
    return ir.Function(function.name, ir.Region(params, nodes))


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Python's collector would scan the growing heap of unrolled nodes again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
