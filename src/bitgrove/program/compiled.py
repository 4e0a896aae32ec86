"""A traced graph on one target: optimised once, and lowered for each choice of traversals."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.lowering.phases import lower
from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.dataflow.program import Program
from bitgrove.dataflow.verifier import verify_graph
from bitgrove.inputs.call import BoundCall, Signature
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.inputs.tables import BoundTable
from bitgrove.lazy import collection_paused
from bitgrove.loops.driver import Driver
from bitgrove.program.results import Assembler
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.passes import DATAFLOW_PASSES
from bitgrove.targets.target import Executable, Target
from bitgrove.traversal.planner import Choice

Count = Callable[[Axes], int]  # of the positions on some axes

# A block that is partly filled costs as much as a whole one, so at first every size may differ.
_SMALL = 2048
_BATCH_SIZES = *range(1, _SMALL), *range(_SMALL, 1 << 15, 31), *(1 << k for k in range(15, 31))


class Compiled:
    def __init__(self, traced: g.Graph, target: Target) -> None:
        self.traced, self.target = traced, target
        verify = verify_graph if target.verifies else None
        self.graph = self.driver().run(DATAFLOW_PASSES, traced, verify=verify)
        self.schedule = Schedule(self.graph)
        target.require_support(self.schedule)
        self.signature = Signature.of(self.graph, self.schedule.separable)
        self.planners = {
            node: target.planner_of(node) for node in self.graph.nodes if isinstance(node, g.Score)
        }
        self._executables: dict[tuple[Choice, ...], Executable] = {}

    def driver(self) -> Driver:
        return Driver(self.target.machine, self.target.settings)

    def open(self, arguments: Arguments, table: BoundTable | None = None) -> BoundCall:
        return BoundCall(self.signature, arguments, table)

    def run(self, call: BoundCall, threads: int) -> Any:
        return self.assemble(call, self.executable(call).run(call, threads))

    def assemble(self, call: BoundCall, buffers: Sequence[Any]) -> Any:
        return Assembler(self.graph, call, buffers).build(self.graph.assembly)

    def executable(self, call: BoundCall) -> Executable:
        return self._executable(self.plans(counts_of(call)))

    def prepare_every_size(self, call: BoundCall) -> None:
        """Loads the programs for calls that are like this one, but for their number of rows."""
        count = counts_of(call)
        sizes = {node.rows: (count(node.rows), count(node.rows[:1])) for node in self.planners}

        def scaled(rows: int, axes: Axes) -> int:
            positions, own_rows = sizes[axes]
            return -(-positions * rows // max(own_rows, 1)) if axes else 1

        for plans in dict.fromkeys(self.plans(partial(scaled, rows)) for rows in _BATCH_SIZES):
            self._executable(plans)

    def sizes_planned_like(self, rows: int) -> list[int]:
        """Of a model's small tables, those that take the same program."""
        plans = {n: self.plans(partial(lambda n, _: n, n)) for n in (*range(1, _SMALL), rows)}
        return [n for n, own in plans.items() if own == plans[rows]]

    def _executable(self, plans: tuple[Choice, ...]) -> Executable:
        if plans not in self._executables:
            # The lock lets threads that start together build the tables once.
            with LOCK, collection_paused():
                if plans not in self._executables:
                    self._executables[plans] = self.target.executable(self.lower(plans))
        return self._executables[plans]

    def plans(self, count: Count) -> tuple[Choice, ...]:
        return tuple(planner.plan(count(node.rows)) for node, planner in self.planners.items())

    def lower(self, plans: Sequence[Choice]) -> Program:
        chosen = {node: plan.traversal for node, plan in zip(self.planners, plans, strict=True)}
        return lower(self.schedule, self.target.machine, chosen)

    def is_row_wise(self, argument: str) -> bool:
        """Whether row i of every result depends on no other row of an argument, nor on i.

        A result with no axes, such as whether a maximum is null, must depend on no row at all.
        """
        roots = {output.axes[0] for output in self.graph.outputs if output.axes}
        if len(roots) != 1 or (root := roots.pop()) not in self.schedule.separable:
            return False
        is_its_own = all(axis.path and axis.path[0] == argument for axis in root.arrays)
        seen = (x for node in self.graph.nodes for x in (*node.access.swept, *node.access.counted))
        return is_its_own and all(axis.source is not root for axis in seen)


def counts_of(call: BoundCall) -> Count:
    return partial(_count, call)


def _count(call: BoundCall, axes: Axes) -> int:
    """A computed axis is taken to have as many positions as those that it is made from."""
    for depth in reversed(range(len(axes))):
        if axes[depth].source.computed:
            inner = (x.size or 1 for x in axes[depth + 1 :])
            return _count(call, axes[depth].source.origin) * math.prod(inner)
    return math.prod(call.shape(axes))


def new_arguments(target: Target) -> Arguments:
    if not target.has_own_memory:
        return Arguments()
    from bitgrove.inputs.device import DeviceArguments

    return DeviceArguments()
