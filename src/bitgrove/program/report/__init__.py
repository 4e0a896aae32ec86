"""One self-contained HTML page on how a program is compiled."""

from collections.abc import Callable, Sequence
from typing import Any

from bitgrove.dataflow.graph import Graph as Graph
from bitgrove.dataflow.printer import print_graph
from bitgrove.errors import UnsupportedError as UnsupportedError
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver, Pass
from bitgrove.loops.printer import call_order as call_order
from bitgrove.loops.printer import print_alone
from bitgrove.program.compiled import Compiled
from bitgrove.program.report.page import History, render
from bitgrove.targets.cpu.target import CpuTarget as CpuTarget
from bitgrove.targets.passes import CPU_PASSES as CPU_PASSES
from bitgrove.targets.passes import DATAFLOW_PASSES

_HEADINGS = {"llvm": "LLVM", "asm": "Assembly", "ptx": "PTX"}


def html_report(title: str, plan: str, compiled: Compiled, functions: Sequence[ir.Function]) -> str:
    """Runs the passes afresh on the graph, and on `functions` and all that they call."""
    target = compiled.target
    units = dict.fromkeys(each for function in functions for each in target.units(function)[::-1])
    histories = [
        _history("dataflow", compiled.driver(), DATAFLOW_PASSES, compiled.traced, print_graph),
        *(_history(f.name, target.driver(), target.passes, f, print_alone) for f in units),
    ]
    listings = {
        _HEADINGS[name]: "\n".join(target.listing(function, name) for function in functions)
        for name in target.listings
    }
    return render(title, str(target), plan, histories, listings)


def _history(
    name: str, driver: Driver, passes: Sequence[Pass[Any]], program: Any, dump: Callable[[Any], str]
) -> History:
    driver.run(passes, program, dump=dump)
    return History(name, dump(program), driver.reports)
