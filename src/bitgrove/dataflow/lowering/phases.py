"""Writes one phase of a schedule as a LoopIR function of the rows from `start` to `stop`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.lowering.blocks import host_call, host_forest, host_table
from bitgrove.dataflow.lowering.memory import Home, Memory, Point, Supplier
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.schedule import Kind, Partials, Phase, Schedule, Stage
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL, machine_type
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Variable
from bitgrove.loops.machine import Machine
from bitgrove.traversal.traversal import Traversal


@dataclass(frozen=True, eq=False)
class Lowered:
    """A function, and where its arguments come from, apart from its rows and `tile_rows`."""

    function: ir.Function
    tables: Mapping[str, Any]  # the same in every call
    suppliers: Mapping[str, Supplier]
    homes: Mapping[str, g.Node]  # values that are kept whole
    resumes: Mapping[str, g.Node]  # the partial totals of a block that began in an earlier chunk


def lower_phase(
    schedule: Schedule, phase: Phase, machine: Machine, traversals: Mapping[g.Node, Traversal]
) -> Lowered:
    return _Writer(schedule, phase, machine, traversals).write()


class _Writer:
    def __init__(
        self,
        schedule: Schedule,
        phase: Phase,
        machine: Machine,
        traversals: Mapping[g.Node, Traversal],
    ) -> None:
        self.schedule, self.phase, self.traversals = schedule, phase, traversals
        self.b = Builder(schedule.graph.name)
        self.memory = Memory(self.b, phase.root)
        codes = {label: code for code, label in enumerate(schedule.graph.labels)}
        self.values = Values(self.memory, schedule, machine, codes)
        self.tables: dict[str, Any] = {}
        self.totals: dict[g.Node, Variable] = {}

    def write(self) -> Lowered:
        b, phase = self.b, self.phase
        rows = (b.scalar("start"), b.scalar("stop")) if phase.root else (b.const(0), b.const(1))
        whole = [node for node in self.schedule.touched(phase) if node in self.schedule.whole]
        homes = {f"out{k or ''}": node for k, node in enumerate(whole)}
        for name, node in homes.items():
            array = b.array(name, machine_type(node.dtype), writable=node in phase.nodes)
            self.memory.homes[node] = Home(array)
        partials = (node for node in phase.nodes if isinstance(node, Partials))
        resumes = {f"resume{k}": node for k, node in enumerate(partials)}
        if resumes:
            self._totalling(rows, resumes)
        else:
            self._tiles(rows)
        return Lowered(b.finish(), self.tables, self.memory.suppliers, homes, resumes)

    def _totalling(self, rows: Run, resumes: Mapping[str, Partials]) -> None:
        """Blocks are counted from the array's first row, whatever the chunks and threads."""
        b, earlier = self.b, self.memory.first_row()
        first, last = ((row + earlier) // ROWS_IN_A_TOTAL for row in (rows[0], rows[1] - 1))
        with b.loop(first, last + 1, name="block") as block, self.memory.scope():
            start = block * ROWS_IN_A_TOTAL - earlier
            for name, node in resumes.items():
                resumed = b.scalar(name, machine_type(node.dtype))
                initial = b.select(start < 0, resumed, self.values.identity(node.total))
                self.totals[node] = b.variable(initial, node.total.reducer.name)
            self._tiles((start.max(rows[0]), (start + ROWS_IN_A_TOTAL).min(rows[1])))
            for node in resumes.values():
                self.memory.homes[node].array[block] = self.totals[node].value

    def _tiles(self, rows: Run) -> None:
        if self.phase.root is None or len(self.phase.stages) == 1:
            self._stages(rows)
            return
        size = self.b.scalar("tile_rows")
        with self.b.loop(*rows, size, name="tile") as start, self.memory.scope():
            self._stages((start, (start + size).min(rows[1])))

    def _stages(self, rows: Run) -> None:
        for node in self.phase.nodes:
            if node not in self.schedule.whole:
                inner = node.axes[1:] if self.phase.root else node.axes
                start, stop = self.memory.span(inner, *rows)
                array = self.b.scratch("tile", machine_type(node.dtype), stop - start)
                self.memory.homes[node] = Home(array, start)
        for stage in self.phase.stages:
            with self.b.at(line=stage.nodes[0].line):
                self._stage(stage, rows)

    def _stage(self, stage: Stage, rows: Run) -> None:
        nodes = cast(Sequence[Any], stage.nodes)
        match stage.kind:
            case Kind.STORE:
                self._store(nodes, rows)
            case Kind.SWEEP:
                self._sweep(nodes[0], rows)
            case Kind.PARTIALS:
                totals = [self.totals[node] for node in nodes]
                self.values.accumulate([node.total for node in nodes], totals, {}, rows)
            case Kind.TOTAL:
                for node in nodes:
                    self._total(node)
            case Kind.CALL:
                host_call(self.values, nodes, rows)
            case Kind.FOREST:
                self._forest(nodes[0], rows)

    def _store(self, nodes: Sequence[g.Node], rows: Run) -> None:
        copies = [replace(node) for node in nodes]  # which are computed, where these are loaded

        def body(point: Point) -> None:
            for node, value in zip(nodes, self.values.many(copies, point), strict=True):
                self.memory.store(node, point, value)

        self.values.nests.run(nodes[0].axes, {}, copies, body, rows)

    def _sweep(self, node: g.Reduce, rows: Run) -> None:
        """Reads the operand in the order that it lies in, and keeps the totals in memory."""
        memory, values = self.memory, self.values

        def add(point: Point) -> None:
            total = values.combine(node, memory.load(node, point), values(node.operand, point))
            memory.store(node, point, total)

        values.nests.run(
            node.axes, {}, [], lambda at: memory.store(node, at, values.identity(node)), rows
        )
        reduced = iter(node.over)
        order = tuple(next(reduced) if axis in node.over else axis for axis in node.operand.axes)
        values.nests.run(order, {}, node.operands, add, rows, serial=node.over)

    def _total(self, node: g.Reduce) -> None:
        b, memory = self.b, self.memory
        partials = memory.homes[self.schedule.partials[node]].array
        total = b.variable(self.values.identity(node), node.reducer.name)
        blocks = (memory.extent(node.over[0]) + (ROWS_IN_A_TOTAL - 1)) // ROWS_IN_A_TOTAL
        with b.loop(0, blocks, name="block") as block:
            total.value = self.values.combine(node, total.value, partials[block])
        memory.store(node, {}, total.value)

    def _forest(self, node: g.Predict, rows: Run) -> None:
        traversal = self.traversals[node]
        if node.source:
            host_table(self.memory, node, traversal, rows)
            return
        prefix = f"forest{self.phase.nodes.index(node)}_"
        self.tables |= traversal.arguments(prefix)
        host_forest(self.values, node, traversal, prefix, rows)
