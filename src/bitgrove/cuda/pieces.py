"""Streams a phase of a kernel over host arrays, a run of its outer rows at a time."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.lowering.phases import Lowered
from bitgrove.dataflow.lowering.schedule import Partials, Phase, Schedule
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL
from bitgrove.dataflow.schema import ITEM, Path, Storage
from bitgrove.inputs.call import Call, Piece
from bitgrove.inputs.nested.segment import ColumnBuffer, Segment, top_level
from bitgrove.runtime.cuda.memory import Queue, aligned
from bitgrove.runtime.cuda.streaming import Chunk, chunk_rows, stream_chunks
from bitgrove.targets.cuda.launch import Launcher


def lies_along(node: g.Node, roots: Mapping[Axis, int]) -> bool:
    return bool(node.axes) and node.axes[0] in roots and not isinstance(node, Partials)


def rows_in_a_piece(schedule: Schedule, call: Call) -> dict[Axis, int]:
    """For each outer axis that has more than one chunk of data, and can be cut."""
    steps = {}
    for root in schedule.separable:
        rows, paths = call.extent(root), _paths(root)
        if len(paths) < len(root.arrays) or any(ITEM in path for path in paths):
            continue  # it is not the outermost axis of arguments alone
        columns = (x for path, x in call.arguments.columns.items() if top_level(path) in paths)
        homes = (node for node in schedule.whole if lies_along(node, {root: rows}))
        size = sum(getattr(column, "nbytes", 0) for column in columns)
        size += sum(call.whole.count(node.axes) * node.dtype.itemsize for node in homes)
        if (step := chunk_rows(rows, size)) < rows:
            steps[root] = step
    return steps


def _paths(root: Axis) -> list[Path]:
    return [each.path for each in root.arrays if each.path]


class _PackedPiece(Piece):
    """Closes the gaps in its columns: a few rows of a Fortran array span nearly all of it."""

    def column(self, node: g.Input) -> ColumnBuffer:
        column = super().column(node)
        has_gaps = node.plan.scalar.storage in (Storage.STRIDED, Storage.BYTEWISE)
        if has_gaps and self._holding(node.along) is self:
            column = replace(column, data=np.ascontiguousarray(column.data))
            self._columns[node.plan] = column
        return column


class StreamedPhase:
    """Of `homes`, the values along the phase's axis are on the host, and the others on the GPU."""

    def __init__(
        self, phase: Phase, lowered: Lowered, launcher: Launcher, homes: Mapping[g.Node, Any]
    ) -> None:
        self.phase, self.lowered, self.launcher, self.homes = phase, lowered, launcher, homes

    def run(self, queue: Queue, call: Call, step: int) -> None:
        if self.lowered.resumes:  # a block of a total goes to one thread, so none may be cut
            step += -step % ROWS_IN_A_TOTAL
        pieces = self._pieces(call, step)
        first = list(islice(pieces, 2))
        # What two pieces share is not cut, such as a table that the rows look values up in.
        one, other = first[0][1], first[-1][1]
        shared = {
            name: (array, queue.upload(array))
            for name, array in one.items()
            if isinstance(array, np.ndarray) and array is other[name]
            if name in self.lowered.suppliers
        }
        queue.wait()  # the lanes have streams of their own
        stream_chunks(queue.device, (self._chunk(*each, shared) for each in chain(first, pieces)))

    def _pieces(self, call: Call, step: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """The number of rows in each, and its arguments."""
        root, lowered = self.phase.root, self.lowered
        assert root is not None
        rest = {name: self.homes[node] for name, node in lowered.homes.items()}
        for start in range(0, rows := call.extent(root), step):
            segment = Segment(call.arguments, _paths(root), start, min(start + step, rows))
            piece = _PackedPiece(call, segment, root)
            arguments = {name: supply(piece) for name, supply in lowered.suppliers.items()} | rest
            for name, node in lowered.homes.items():
                if isinstance(rest[name], np.ndarray):
                    flat = rest[name].reshape(-1)
                    arguments[name], rest[name] = np.split(flat, [piece.count(node.axes)])
            yield piece.extent(root), arguments

    def _chunk(
        self, rows: int, arguments: dict[str, Any], shared: Mapping[str, tuple[Any, int]]
    ) -> Chunk:
        for name, (array, address) in shared.items():
            if arguments[name] is array:
                arguments[name] = address
        sent = {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}
        written = (name for name, node in self.lowered.homes.items() if node in self.phase.nodes)
        answers = {name: sent.pop(name) for name in written if name in sent}
        spans = [byte_bounds(array) if array.size else (0, 0) for array in sent.values()]
        *places, size = accumulate((aligned(high - low) for low, high in spans), initial=0)

        def fill(memory: NDArray[np.uint8]) -> None:
            for (low, high), at in zip(spans, places, strict=True):
                ctypes.memmove(memory.ctypes.data + at, low, high - low)

        def compute(queue: Queue, address: int, answers_at: Sequence[int]) -> None:
            there = dict(zip(answers, answers_at, strict=True))
            for (name, array), (low, _), at in zip(sent.items(), spans, places, strict=True):
                there[name] = address + at + array.ctypes.data - low if array.size else 0
            launch(queue, self.lowered, self.launcher, arguments | there, rows)

        return Chunk(size, fill, compute, list(answers.values()))


def launch(
    queue: Queue, lowered: Lowered, launcher: Launcher, arguments: dict[str, Any], rows: int
) -> None:
    arguments = arguments | dict.fromkeys(lowered.resumes, 0) | {"tile_rows": 1}
    # The order of a total is fixed, so each of its blocks of rows goes to one thread.
    launcher.run(queue, arguments, rows, ROWS_IN_A_TOTAL if lowered.resumes else 1)
