"""A kernel for one schema of its arguments, from its traced graph down to running code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.printer import print_graph
from bitgrove.dataflow.program import Backend, Program
from bitgrove.dataflow.verifier import verify_graph
from bitgrove.errors import OptionError
from bitgrove.inputs.call import Call
from bitgrove.language.tracing import Assemble, Outputs
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver
from bitgrove.loops.types import Type
from bitgrove.options import Options, pass_settings
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.passes import DATAFLOW_PASSES
from bitgrove.traversal.planner import Planner
from bitgrove.traversal.traversal import Traversal

TARGETS = ("cpu", "cuda", "auto", "vliw")


def compiler_for(target: str, options: Options | None) -> Any:
    """An object with `options`, `machine`, `load(function)` and `explain(function, stage)`.

    One for a target with memory of its own also has `arguments()` and `program(graph)`.
    """
    if target == "vliw":
        from bitgrove.targets.vliw.target import VliwTarget

        return VliwTarget(options)
    if target in ("cuda", "auto"):
        from bitgrove.cuda.program import KernelCompiler
        from bitgrove.targets.cuda.target import runs_on_gpu

        if runs_on_gpu(target, options):
            return KernelCompiler(options)
    return CpuTarget(options)


@dataclass(frozen=True)
class Deferred:
    """Gathers arguments as a `Frame` does, for code that takes them all at once."""

    code: Callable[[Mapping[str, Any]], Any]
    arguments: Mapping[str, Any]

    def bind(self, arguments: Mapping[str, Any]) -> "Deferred":
        return Deferred(self.code, {**self.arguments, **arguments})

    def run(self) -> None:
        self.code(self.arguments)


class Compiled:
    def __init__(self, traced: g.Graph, assemble: Assemble, compiler: Any) -> None:
        self.traced, self.assemble, self.compiler = traced, assemble, compiler
        verify = verify_graph if getattr(compiler, "verifies", False) else None
        self.graph = self.driver().run(DATAFLOW_PASSES, traced, verify=verify)
        self.program: Program
        if hasattr(compiler, "program"):
            self.program = compiler.program(self.graph)
        else:
            self.program = Program(self.graph, Backend(compiler.machine, self._load, self.choose))
        self._planners: dict[tuple[int, Type], Planner] = {}

    def driver(self) -> Driver:
        return Driver(self.compiler.machine, pass_settings(self.compiler.options))

    def run(self, call: Call, threads: int) -> Any:
        return self.assemble(call, Outputs(self.graph.outputs, self.program.run(call, threads)))

    def choose(self, node: g.Predict, rows: int) -> Traversal:
        assert node.forest is not None
        type, compiler = Type.of(node.operand.dtype), self.compiler
        with LOCK:
            if (key := (id(node.forest), type)) not in self._planners:
                self._planners[key] = Planner(node.forest, type, compiler.machine, compiler.options)
            return self._planners[key].for_rows(rows)

    def functions(self, call: Call | None = None) -> list[ir.Function]:
        """The LoopIR of each phase."""
        return [phase.lower(phase.traversals(call)).function for phase in self.program.phases]

    def is_row_wise(self, argument: str) -> bool:
        """Whether row i of every result depends on no other row of an argument, nor on i.

        A result with no axes, such as whether a maximum is null, must depend on no row at all.
        """
        roots = {output.axes[0] for output in self.graph.outputs if output.axes}
        if len(roots) != 1 or (root := roots.pop()) not in self.program.schedule.separable:
            return False
        is_its_own = all(axis.path and axis.path[0] == argument for axis in root.arrays)
        return is_its_own and not any(_sees_all_of(root, node) for node in self.graph.nodes)

    def explain(self, stage: str, call: Call | None) -> str:
        names = [each.name for each in DATAFLOW_PASSES]
        if stage == "schedule":
            return str(self.program.schedule)
        if stage == "html":
            from bitgrove.program.report import html_report

            chosen = [t for phase in self.program.phases for t in phase.traversals(call).values()]
            plan = "\n".join([str(self.program.schedule), *(t.description for t in chosen)])
            functions = self.functions(call)
            return html_report("A kernel, compiled", plan, self.traced, functions, self.compiler)
        if stage in ("trace", "dataflow"):
            return print_graph(self.traced if stage == "trace" else self.graph)
        if stage in names:
            passes = DATAFLOW_PASSES[: len(names) - names[::-1].index(stage)]
            return print_graph(self.driver().run(passes, self.traced))
        try:
            return "\n\n".join(self.compiler.explain(each, stage) for each in self.functions(call))
        except OptionError as error:
            earlier = ", ".join(dict.fromkeys(["trace", *names, "dataflow", "schedule", "html"]))
            raise OptionError(str(error).replace("use ", f"use {earlier}, ", 1)) from None

    def _load(self, function: ir.Function, tables: Mapping[str, Any]) -> Any:
        code = self.compiler.load(function)
        return code.bind(tables) if hasattr(code, "bind") else Deferred(code, tables)


def _sees_all_of(axis: Axis, node: g.Node) -> bool:
    match node:
        case g.Reduce():
            return axis in node.over
        case g.Index() | g.Size():
            return node.axis.source is axis
    return False
