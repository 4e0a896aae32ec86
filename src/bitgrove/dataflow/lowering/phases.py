"""Lowers a schedule to a program, one phase at a time."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.lists import Listwise
from bitgrove.dataflow.lowering.routines import RoutineWriter, reads_host_table
from bitgrove.dataflow.lowering.schedule import (
    Schedule,
    ScheduledPhase,
    Stage,
    StageKind,
    is_tiled,
    rows_of,
    sources,
)
from bitgrove.dataflow.program import Phase, Program, Workload
from bitgrove.dataflow.recurrences import Loop
from bitgrove.loops.machine import Machine
from bitgrove.traversal.traversal import Traversal

_TILE = 4096  # positions of the largest value stored, so that a tile stays in the cache
_STAGED_ROWS = 512  # in a block of columns, where no forest decides

Traversals = Mapping[g.Score, Traversal]


def lower(schedule: Schedule, machine: Machine, traversals: Traversals) -> Program:
    phases = tuple(_phase(schedule, each, machine, traversals) for each in schedule.phases)
    return Program(schedule.graph, phases, tuple(schedule.whole), schedule.separable)


def _phase(
    schedule: Schedule, phase: ScheduledPhase, machine: Machine, traversals: Traversals
) -> Phase:
    parts = _launches(phase) if machine.thread_blocks else [phase]
    temporaries = tuple(x for x in phase.nodes if len(parts) > 1 and x not in schedule.whole)
    routines = []
    for part in parts:
        buffers = [x for x in schedule.touched(part) if x in schedule.whole or x in temporaries]
        routines.append(RoutineWriter(schedule, part, buffers, machine, traversals).write())
    workload = _workload(schedule, phase, traversals)
    return Phase(phase.root, tuple(routines), tuple(phase.nodes), temporaries, workload)


def _launches(phase: ScheduledPhase) -> list[ScheduledPhase]:
    """Threads take a row each, except that they score blocks together, and cannot read the host."""

    def apart(stage: Stage) -> Stage | None:
        is_on_host = stage.kind is StageKind.FEATURES and reads_host_table(stage.nodes[0])
        return stage if is_on_host or stage.kind is StageKind.FOREST else None

    return [replace(phase, stages=tuple(stages)) for _, stages in groupby(phase.stages, apart)]


def _workload(schedule: Schedule, phase: ScheduledPhase, traversals: Traversals) -> Workload:
    nodes = schedule.stored_by(phase)
    forests = {node: traversals[node] for node in nodes if isinstance(node, g.Score)}
    stored = {rows_of(node) for node in nodes}
    # A loop scores a tile's rows once for each step, so its steps must not shrink the tile.
    listed = Listwise if forests else Listwise | Loop
    stored |= {x.axes for x in nodes if isinstance(x, listed) and is_tiled(x)}
    streamed = schedule.streamed(x for node in phase.nodes for x in sources(node))
    looped = stored | {_rows(node.axes) for node in streamed if phase.root in node.axes}
    positions = _TILE
    if forests or any(isinstance(node, g.Staged) for node in phase.nodes):
        # Tiles must be whole blocks, however many outputs and columns each row has.
        block = max((each.layout.block_rows for each in forests.values()), default=_STAGED_ROWS)
        widths = (x.size or 1 for n in phase.nodes if not isinstance(n, Loop) for x in n.axes[1:])
        positions = block * max(1, _TILE // (block * max(widths, default=1)))
        stored = set(map(_rows, stored))
        if any(axis.ragged for node in forests for axis in node.rows):
            positions -= positions // 24  # just short, so that few tiles spill into one more block
    costs = tuple((node.rows, traversal.cost) for node, traversal in forests.items())
    columns = sum(node.axes[-1].size or 0 for node in streamed if isinstance(node, g.Concat))
    sweeps = any(stage.kind is StageKind.SWEEP for stage in phase.stages)
    sweeps |= any(isinstance(x, Loop) and (x.axis is None or bool(forests)) for x in nodes)
    return Workload(positions, frozenset(stored), frozenset(looped), costs, columns, sweeps)


def _rows(axes: Axes) -> Axes:
    """Without the axes of a model's columns and outputs, and of tuples."""
    return axes[:1] + tuple(axis for axis in axes[1:] if axis.in_code and not axis.slot_depth)
