"""A kernel for one schema of its arguments, from its traced graph down to running code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bitgrove.compiler import Compiler
from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.call import Call
from bitgrove.dataflow.printer import print_graph
from bitgrove.dataflow.program import Program
from bitgrove.dataflow.verifier import verify_graph
from bitgrove.errors import OptionError
from bitgrove.language.tracing import Assemble, Outputs
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver
from bitgrove.loops.types import Type
from bitgrove.options import Options, pass_settings
from bitgrove.pipeline import DATAFLOW_PASSES
from bitgrove.runtime.nested.segment import top_level
from bitgrove.targets.llvm.toolchain import LOCK
from bitgrove.traversal.planner import Planner
from bitgrove.traversal.traversal import Traversal

TARGETS = ("cpu", "vliw")


def compiler_for(target: str, options: Options | None) -> Any:
    """An object with `options`, `machine`, `load(function)` and `explain(function, stage)`."""
    if target == "vliw":
        from bitgrove.vliw import VliwCompiler

        return VliwCompiler(options)
    return Compiler(options)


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
        self.program = Program(self.graph, self._load, self.choose)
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
        """Whether row i of every result depends on no other row of an argument, nor on i."""

        def is_its(axis: Axis) -> bool:
            return any(each.path and top_level(each.path)[0] == argument for each in axis.arrays)

        roots = {output.axes[0] if output.axes else None for output in self.graph.outputs}
        root = roots.pop()
        if roots or root not in self.program.schedule.separable or not (root and is_its(root)):
            return False
        others = [axis for axis in root.arrays if not (axis.path and axis.path[0] == argument)]
        return not others and not any(
            root in getattr(node, "over", ())
            or getattr(node, "axis", None) is root
            or any(axis.source is root is not axis for axis in node.axes)
            for node in self.graph.nodes
        )

    def explain(self, stage: str, call: Call | None) -> str:
        names = [each.name for each in DATAFLOW_PASSES]
        if stage == "schedule":
            return str(self.program.schedule)
        if stage in ("trace", "dataflow"):
            return print_graph(self.traced if stage == "trace" else self.graph)
        if stage in names:
            passes = DATAFLOW_PASSES[: len(names) - names[::-1].index(stage)]
            return print_graph(self.driver().run(passes, self.traced))
        try:
            return "\n\n".join(self.compiler.explain(each, stage) for each in self.functions(call))
        except OptionError as error:
            earlier = ", ".join(dict.fromkeys(["trace", *names, "dataflow", "schedule"]))
            raise OptionError(str(error).replace("use ", f"use {earlier}, ", 1)) from None

    def _load(self, function: ir.Function, tables: Mapping[str, Any]) -> Any:
        code = self.compiler.load(function)
        return code.bind(tables) if hasattr(code, "bind") else Deferred(code, tables)
