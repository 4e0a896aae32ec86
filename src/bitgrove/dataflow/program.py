"""Runs an optimised graph: allocates its results, and calls each phase on threads."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.lowering.phases import Lowered, lower_phase
from bitgrove.dataflow.lowering.schedule import Kind, Partials, Phase, Schedule, sources
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL
from bitgrove.dataflow.schema import LABEL
from bitgrove.inputs.call import Call, Piece
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.loops import ir
from bitgrove.loops.machine import Machine
from bitgrove.runtime.threads import run_in_chunks
from bitgrove.runtime.toolchain import LOCK
from bitgrove.traversal.traversal import Traversal

_TILE = 4096  # positions of the largest value stored, so that a tile stays in the cache
_GRAIN = 1 << 16  # positions that are worth a call of their own


class Backend(NamedTuple):
    machine: Machine
    # Compiles a function and binds the arguments that never change, giving the like of a `Frame`.
    load: Callable[[ir.Function, Mapping[str, Any]], Any]
    choose: Callable[[g.Predict, int], Traversal]  # for a number of rows


class Program:
    def __init__(self, graph: g.Graph, backend: Backend) -> None:
        self.graph, self.schedule = graph, Schedule(graph)
        self.phases = [_Runner(self.schedule, each, backend) for each in self.schedule.phases]
        self._labels, self._separable = graph.labels, self.schedule.separable
        self._text = [n for n in graph.nodes if isinstance(n, g.Input) and n.dtype == LABEL]

    def open(self, arguments: Arguments) -> Call:
        """Checks the lengths, and numbers the strings."""
        call = Call(arguments, self.graph.merged, self._labels, self._separable)
        for node in self._text:
            for piece in call.pieces(node.along[0] if node.along else None):
                piece.column(node)
        return call

    def run(self, call: Call, threads: int) -> list[NDArray[Any]]:
        """An array for each output, as `Call.allocate` lays it out."""
        whole = {
            node: np.empty(-(-call.extent(node.axes[0]) // ROWS_IN_A_TOTAL), node.dtype)
            if isinstance(node, Partials)
            else call.allocate(node)
            for node in self.schedule.whole
        }
        for phase in self.phases:
            phase.run(call, whole, threads)
        return [whole[node] for node in self.graph.outputs]


class _Runner:
    """One phase, with a kernel for each choice of traversals that it has met."""

    def __init__(self, schedule: Schedule, phase: Phase, backend: Backend) -> None:
        self.schedule, self.phase, self.backend = schedule, phase, backend
        self.forests = [node for node in phase.nodes if isinstance(node, g.Predict)]
        self.sweeps = any(stage.kind is Kind.SWEEP for stage in phase.stages)
        self.stored = {
            node.rows if isinstance(node, g.Predict) else node.axes for node in phase.nodes
        }
        streamed = schedule.streamed(x for node in phase.nodes for x in sources(node))
        self.looped = self.stored | {node.axes for node in streamed if phase.root in node.axes}
        self._kernels: dict[tuple[Traversal, ...], tuple[Lowered, Any]] = {}

    def traversals(self, call: Call | None) -> dict[g.Node, Traversal]:
        """Without data, those for a large batch."""
        return {
            node: self.backend.choose(node, math.prod(call.shape(node.rows)) if call else 1 << 20)
            for node in self.forests
        }

    def lower(self, traversals: Mapping[g.Node, Traversal]) -> Lowered:
        return lower_phase(self.schedule, self.phase, self.backend.machine, traversals)

    def kernel(self, traversals: Mapping[g.Node, Traversal]) -> tuple[Lowered, Any]:
        key = tuple(traversals.values())
        if key not in self._kernels:
            with LOCK:
                if key not in self._kernels:
                    lowered = self.lower(traversals)
                    self._kernels[key] = (
                        lowered,
                        self.backend.load(lowered.function, lowered.tables),
                    )
        return self._kernels[key]

    def run(self, call: Call, whole: Mapping[g.Node, NDArray[Any]], threads: int) -> None:
        traversals, root = self.traversals(call), self.phase.root
        lowered, frame = self.kernel(traversals)
        positions = self._tile_positions(traversals)
        rest = {name: whole[node].reshape(-1) for name, node in lowered.homes.items()}
        for piece in call.pieces(root):
            arguments = {name: supply(piece) for name, supply in lowered.suppliers.items()} | rest
            if root is None:
                frame.bind(arguments).run()
                return
            block, lead = divmod(piece.first_row, ROWS_IN_A_TOTAL)
            for name, node in lowered.resumes.items():
                arguments[name] = whole[node][block] if lead else 0
            arguments["tile_rows"] = tile = self._rows_for(piece, self.stored, positions)
            if lowered.resumes:
                grain = ROWS_IN_A_TOTAL
            else:
                grain, lead = self._grain(piece, tile), 0
            _spread(frame.bind(arguments), piece.extent(root), lead, grain, threads)
            for name, node in lowered.homes.items() if piece.root else ():
                if node.axes[:1] == (root,) and not isinstance(node, Partials):
                    rest[name] = rest[name][piece.count(node.axes) :]

    def _tile_positions(self, traversals: Mapping[g.Node, Traversal]) -> int:
        """A ragged tile aims just short of whole blocks, so that few spill into one more."""
        positions = max([_TILE, *(each.layout.block_rows for each in traversals.values())])
        is_ragged = any(axis.ragged for node in self.forests for axis in node.rows)
        return positions - positions // 24 if is_ragged else positions

    def _grain(self, piece: Piece, tile: int) -> int:
        if self.forests or self.sweeps:
            return tile
        return self._rows_for(piece, self.looped, _GRAIN)

    def _rows_for(self, piece: Piece, stacks: set[Axes], positions: int) -> int:
        """About how many rows have this many positions on the largest stack of axes."""
        assert self.phase.root is not None
        rows = piece.extent(self.phase.root)
        return max(1, positions * rows // max(1, rows, *map(piece.count, stacks)))


def _spread(frame: Any, rows: int, lead: int, grain: int, threads: int) -> None:
    """Cuts at multiples of `grain`, counted from `lead` rows before the first."""

    def work(start: int, stop: int) -> None:
        frame.bind({"start": max(start - lead, 0), "stop": stop - lead}).run()

    if rows:
        run_in_chunks(work, rows + lead, grain, threads)
