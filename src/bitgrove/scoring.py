"""The program behind a model's methods: read a table, call the forest, apply the link."""

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis, slots
from bitgrove.dataflow.lowering.phases import lower_phase
from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.forest.link import Link
from bitgrove.loops import ir
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.passes import DATAFLOW_PASSES
from bitgrove.traversal.sources import Source
from bitgrove.traversal.traversal import Traversal


def scoring_graph(source: Source, link: Link) -> g.Graph:
    rows = (Axis("rows"),)
    axes = (*rows, slots(link.width)) if link.width > 1 else rows
    answers = g.Predict(link.dtype, axes, forest=None, link=link, rows=rows, source=source)
    return g.Graph("score", (answers,))


def scoring_function(
    compiler: CpuTarget, source: Source, traversal: Traversal, link: Link
) -> ir.Function:
    """Answers rows `start` to `stop` into `out`, from the trees of `first_round` to `stop_round`.

    With `has_margins`, sums start from `margins`, which has a row for each of the source's.
    The other parameters are the tables of the traversal and of the source.
    """
    graph = compiler.driver().run(DATAFLOW_PASSES, scoring_graph(source, link))
    schedule = Schedule(graph)
    (phase,) = schedule.phases
    return lower_phase(schedule, phase, compiler.machine, {graph.outputs[0]: traversal}).function
