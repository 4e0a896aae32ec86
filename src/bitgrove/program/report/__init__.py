"""One self-contained HTML page on how a program is compiled."""

from collections.abc import Callable, Sequence
from typing import Any

from bitgrove.dataflow.graph import Graph
from bitgrove.dataflow.printer import print_graph
from bitgrove.errors import UnsupportedError
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver, Pass
from bitgrove.loops.printer import call_order, print_alone
from bitgrove.program.report.page import History, render
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.passes import CPU_PASSES, DATAFLOW_PASSES


def html_report(
    title: str, plan: str, traced: Graph, functions: Sequence[ir.Function], compiler: object
) -> str:
    """Runs the passes afresh on the graph, and on `functions` and all that they call."""
    if not isinstance(compiler, CpuTarget):
        raise UnsupportedError("the HTML report is for the CPU target; ask for one stage as text")
    reached = dict.fromkeys(each for function in functions for each in call_order(function)[::-1])
    histories = [
        _history("dataflow", compiler.driver(), DATAFLOW_PASSES, traced, print_graph),
        *(_history(f.name, compiler.driver(), CPU_PASSES, f, print_alone) for f in reached),
    ]
    modules = [compiler.whole_module(function) for function in functions]
    listings = {
        "LLVM": "\n".join(module.text for module in modules),
        "Assembly": "\n".join(module.assembly() for module in modules),
    }
    target = f"{compiler.cpu.name} ({compiler.machine.name}), {compiler.cpu.triple}"
    return render(title, target, plan, histories, listings)


def _history(
    name: str, driver: Driver, passes: Sequence[Pass[Any]], program: Any, dump: Callable[[Any], str]
) -> History:
    driver.run(passes, program, dump=dump)
    return History(name, dump(program), driver.reports)
