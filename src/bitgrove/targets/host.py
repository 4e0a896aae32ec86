"""Runs a program in the process's own memory: each phase in pieces, and each piece on threads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.lists import Lengths
from bitgrove.dataflow.program import CallData, Phase, Piece, Program, lies_along
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL
from bitgrove.loops import ir
from bitgrove.runtime.threads import run_in_chunks

_GRAIN = 1 << 16  # positions that are worth a call of their own


class Bindable(Protocol):
    """Code with some of its arguments."""

    def bind(self, arguments: Mapping[str, Any]) -> Self: ...

    def run(self) -> None: ...


@dataclass(frozen=True)
class Deferred:
    """Gathers the arguments of code that takes them all at once, as a simulator does."""

    code: Callable[[Mapping[str, Any]], Any]
    arguments: Mapping[str, Any]

    def bind(self, arguments: Mapping[str, Any]) -> "Deferred":
        return Deferred(self.code, {**self.arguments, **arguments})

    def run(self) -> None:
        self.code(self.arguments)


class HostExecutable:
    def __init__(
        self, program: Program, load: Callable[[ir.Function, Mapping[str, Any]], Bindable]
    ) -> None:
        self.program = program
        routines = (routine for phase in program.phases for routine in phase.routines)
        self.frames = [load(routine.function, routine.tables) for routine in routines]

    def run(self, call: CallData, threads: int, out: Any = None) -> list[NDArray[Any]]:
        program, outputs = self.program, self.program.graph.outputs
        is_direct = out is not None and out.flags.c_contiguous and out.flags.aligned
        buffers = {outputs[0]: np.asarray(out)} if is_direct else {}
        for phase, frame in zip(program.phases, self.frames, strict=True):
            # A buffer's size may be what an earlier phase has found.
            for node in phase.routines[0].buffers.values():
                if node not in buffers:
                    buffers[node] = np.empty(*program.layout(node, call))
            _run_phase(phase, frame, call, buffers, threads)
            for node in phase.stores:
                if isinstance(node, Lengths):
                    call.define(node.axis, buffers[node])
        if out is not None and not is_direct:
            out[...] = buffers[outputs[0]].reshape(out.shape)
        return [buffers[node] for node in outputs]


def _run_phase(
    phase: Phase,
    frame: Bindable,
    call: CallData,
    buffers: Mapping[g.Node, NDArray[Any]],
    threads: int,
) -> None:
    (routine,), root = phase.routines, phase.root
    rest = {name: buffers[node].reshape(-1) for name, node in routine.buffers.items()}
    for piece in call.pieces(root):
        arguments = routine.arguments(piece) | rest
        if root is None:
            frame.bind(arguments).run()
            return
        rows, (block, lead) = piece.extent(root), divmod(piece.first_row, ROWS_IN_A_TOTAL)
        for name, node in routine.resumes.items():
            arguments[name] = buffers[node][block] if lead else 0
        arguments["tile_rows"] = tile = tile_rows(phase, piece)
        if routine.resumes:
            _spread(frame.bind(arguments), rows, lead, ROWS_IN_A_TOTAL, threads)
        else:
            _spread(frame.bind(arguments), rows, 0, *_shares(phase, piece, tile, threads))
        if piece.first_row + rows < call.extent(root):
            for name, node in routine.buffers.items():
                if lies_along(node, root):
                    rest[name] = rest[name][piece.count(node.axes) :]


def tile_rows(phase: Phase, piece: Piece) -> int:
    return _rows_for(phase, piece, phase.workload.stored, phase.workload.tile_positions)


def _shares(phase: Phase, piece: Piece, tile: int, threads: int) -> tuple[int, int]:
    """The fewest rows to hand to a thread at once, and the number of threads worth waking."""
    workload, alone = phase.workload, (phase.root,)
    if not (workload.forests or workload.sweeps):
        return _rows_for(phase, piece, workload.looped, _GRAIN), threads
    if workload.sweeps or workload.looped != {alone}:  # so the forests' costs are not the whole
        return tile, threads
    rows = piece.count(workload.forests[0][0])
    cost = max((cost for _, cost in workload.forests), key=lambda cost: cost.per_row)
    threads = cost.threads(rows * len(workload.forests), threads)
    return cost.grain(rows, threads), threads


def _rows_for(phase: Phase, piece: Piece, stacks: frozenset[Axes], positions: int) -> int:
    """About how many rows have this many positions on the largest stack of axes."""
    assert phase.root is not None
    rows = piece.extent(phase.root)
    return max(1, positions * rows // max(1, rows, *map(piece.count, stacks)))


def _spread(frame: Bindable, rows: int, lead: int, grain: int, threads: int) -> None:
    """Cuts at multiples of `grain`, counted from `lead` rows before the first."""

    def work(start: int, stop: int) -> None:
        frame.bind({"start": max(start - lead, 0), "stop": stop - lead}).run()

    if rows:
        run_in_chunks(work, rows + lead, grain, threads)
