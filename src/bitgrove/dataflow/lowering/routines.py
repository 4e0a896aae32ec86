"""Writes stages of one phase as a LoopIR function of the rows from `start` to `stop`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.lowering.calls import lower_call
from bitgrove.dataflow.lowering.forests import lower_features, lower_forest
from bitgrove.dataflow.lowering.groups import lower_scatter
from bitgrove.dataflow.lowering.lists import lower_lists
from bitgrove.dataflow.lowering.memory import Cursor, Home, Memory, Point
from bitgrove.dataflow.lowering.nests import Run
from bitgrove.dataflow.lowering.recurrences import lower_loop
from bitgrove.dataflow.lowering.schedule import Schedule, ScheduledPhase, Stage, StageKind, rows_of
from bitgrove.dataflow.lowering.values import Values
from bitgrove.dataflow.program import Binding, Part, Partials, Routine
from bitgrove.dataflow.recurrences import Loop
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL, machine_type
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr, Variable
from bitgrove.loops.machine import Machine
from bitgrove.loops.types import I64
from bitgrove.traversal.traversal import Traversal

_HOST_BLOCK_ROWS = 512  # of columns that the host stages
_COLUMN_GAP = 16  # so that the columns of a tile do not fight over the same cache sets


class RoutineWriter:
    """`phase` has the stages to write. The values in `buffers` are its arguments, not scratch."""

    def __init__(
        self,
        schedule: Schedule,
        phase: ScheduledPhase,
        buffers: Sequence[g.Node],
        machine: Machine,
        traversals: Mapping[Any, Traversal],
    ) -> None:
        self.schedule, self.phase, self.traversals = schedule, phase, traversals
        self.buffers = {f"out{k or ''}": node for k, node in enumerate(buffers)}
        self.b = Builder(schedule.graph.name)
        codes = {label: code for code, label in enumerate(schedule.graph.labels)}
        self.memory = Memory(self.b, codes, phase.root)
        self.values = Values(self.memory, schedule, machine)
        self.totals: dict[g.Node, Variable] = {}
        first = phase.nodes[0]
        self.is_device = machine.thread_blocks
        self.on_host = self.is_device and isinstance(first, g.Staged) and reads_host_table(first)
        self.scores_alone = machine.thread_blocks and isinstance(first, g.Score)

    def write(self) -> Routine:
        b, memory, nodes, root = self.b, self.memory, self.phase.nodes, self.phase.root
        has_rows = root is not None or self.scores_alone
        rows = (b.scalar("start"), b.scalar("stop")) if has_rows else (b.const(0), b.const(1))
        for name, node in self.buffers.items():
            array = b.array(name, machine_type(node.dtype), writable=node in nodes)
            count = Binding(Part.COUNT, rows_of(node))
            stride = memory.bound("count", count, I64) if isinstance(node, g.Staged) else None
            memory.homes[node] = Home(array, stride=stride)
        partials = (node for node in nodes if isinstance(node, Partials))
        if resumes := {f"resume{k}": node for k, node in enumerate(partials)}:
            self._totalling(rows, resumes)
        else:
            self._tiles(rows)
        axes = (root,) if root else ()
        routine = Routine(b.finish(), axes, memory.tables, memory.bindings, self.buffers, resumes)
        if self.scores_alone:
            return replace(routine, axes=rows_of(nodes[0]), block=self.traversals[nodes[0]].shape)
        return replace(routine, on_host=self.on_host)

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
        first, *others = self.phase.stages
        if self.phase.root is None or not (others or first.kind is StageKind.LOOP):
            self._stages(rows)
            return
        size = self.b.scalar("tile_rows")
        with self.b.loop(*rows, size, name="tile") as start, self.memory.scope():
            self._stages((start, (start + size).min(rows[1])))

    def _stages(self, rows: Run) -> None:
        for node in self.phase.nodes:
            if node not in self.buffers.values():
                self.memory.homes[node] = self._tile(node, rows)
        for stage in self.phase.stages:
            with self.b.at(line=stage.nodes[0].line):
                self._stage(stage, rows)

    def _stages_within(self, loop: Loop, rows: Run) -> None:
        for stage in self.schedule.stages_within(loop):
            self.memory.homes |= {node: self._tile(node, rows) for node in stage.nodes}
            with self.b.at(line=stage.nodes[0].line), self.memory.scope():
                self._stage(stage, rows)

    def _tile(self, node: g.Node, rows: Run) -> Home:
        if not isinstance(node, g.Staged):
            return self.memory.tile("tile", node, rows)
        axes, type = rows_of(node), node.dtype
        start, stop = self.memory.span(axes[1:], *self.memory.run_of(axes, rows))
        stride = stop - start + (0 if self.is_device else _COLUMN_GAP)
        size = stride * self.memory.extent(node.axes[-1])
        return Home(self.b.scratch("tile", machine_type(type), size), start, stride)

    def _stage(self, stage: Stage, rows: Run) -> None:
        nodes = cast(Sequence[Any], stage.nodes)
        own_rows = rows if self.scores_alone else self.memory.run_of(rows_of(nodes[0]), rows)
        match stage.kind:
            case StageKind.STORE:  # the copies are computed, where the nodes would be loaded
                self.values.store(nodes[0].axes, {node: replace(node) for node in nodes}, rows)
            case StageKind.LISTS:
                lower_lists(self.values, nodes[0], rows)
            case StageKind.SCATTER:
                lower_scatter(self.values, nodes, rows)
            case StageKind.LOOP:
                lower_loop(self.values, nodes, rows, self._stages_within)
            case StageKind.SWEEP:
                self._sweep(nodes[0], rows)
            case StageKind.PARTIALS:
                totals = [self.totals[node] for node in nodes]
                self.values.accumulate([node.total for node in nodes], totals, {}, rows)
            case StageKind.TOTAL:
                for node in nodes:
                    self._total(node)
            case StageKind.CALL:
                lower_call(self.values, nodes, own_rows)
            case StageKind.FEATURES:
                is_thread = self.is_device and not self.on_host
                lower_features(
                    self.values, nodes[0], 1 if is_thread else _HOST_BLOCK_ROWS, own_rows
                )
            case StageKind.FOREST:
                prefix = f"forest{self.schedule.stored_by(self.phase).index(nodes[0])}_"
                lower_forest(self.values, nodes[0], self.traversals[nodes[0]], prefix, own_rows)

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
        total = b.variable(self.values.identity(node), node.reducer.name)
        blocks = (memory.extent(node.over[0]) + (ROWS_IN_A_TOTAL - 1)) // ROWS_IN_A_TOTAL
        with b.loop(0, blocks, name="block") as block:
            total.value = self.values.combine(node, total.value, self._partial(node, block))
        memory.store(node, {}, total.value)

    def _partial(self, node: g.Reduce, block: Expr) -> Expr:
        """An earlier phase has stored it, unless it changes at each step of a loop."""
        memory, axis = self.memory, node.over[0]
        if node in self.schedule.partials:
            return memory.homes[self.schedule.partials[node]].array[block]
        total, bounds = self.b.variable(self.values.identity(node)), memory.bounds(axis, {})

        def add(point: Point) -> None:
            total.value = self.values.combine(node, total.value, self.values(node.operand, point))

        start = block * ROWS_IN_A_TOTAL
        with self.b.loop(start, (start + ROWS_IN_A_TOTAL).min(bounds[1])) as at, memory.scope():
            self.values.nests.run(node.over, {axis: Cursor(at, *bounds)}, node.operands, add)
        return total.value


def reads_host_table(node: g.Node) -> bool:
    read = g.within_stage(node.operands)
    return any(isinstance(x, g.Read) and not x.source.is_on_device for x in read)
