"""Launches one phase: on data that is on the GPU, or on host data a chunk of rows at a time."""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.program import CallData, Partials, Phase, Piece, Routine
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL, machine_type
from bitgrove.loops import ir
from bitgrove.runtime.cuda.memory import Queue, aligned
from bitgrove.runtime.cuda.streaming import Transfer, stream_chunks
from bitgrove.runtime.native import NativeFunction
from bitgrove.runtime.threads import run_in_chunks
from bitgrove.targets.cuda.copying import Loader
from bitgrove.targets.cuda.launch import Launcher

_STAGED_ROWS = 512
_THREAD_VALUES = 1 << 17  # that are worth handing to another thread to stage

Buffers = Mapping[g.Node, Any]  # each a host array, a `DeviceView` or an address


class _Part(NamedTuple):
    """A piece with the arguments of each routine on the GPU, and with its part of each buffer."""

    piece: Piece
    arguments: list[dict[str, Any]]
    buffers: Buffers

    def host_arrays(self) -> dict[int, NDArray[Any]]:
        values = (value for each in self.arguments for value in each.values())
        return {id(value): value for value in values if isinstance(value, np.ndarray)}


class DevicePhase:
    def __init__(
        self, phase: Phase, load: Loader, load_on_host: Callable[[ir.Function], NativeFunction]
    ) -> None:
        self.phase = phase
        self.routines = [routine for routine in phase.routines if not routine.on_host]
        self.launchers = [Launcher(load(r.function), r.tables, r.block) for r in self.routines]
        self.stagers = {  # by the features that each writes
            routine.buffers["out"]: (routine, load_on_host(routine.function).bind(routine.tables))
            for routine in phase.routines
            if routine.on_host
        }

    def run(self, queue: Queue, piece: Piece, buffers: Buffers) -> None:
        self._launch(queue, piece, [each.arguments(piece) for each in self.routines], buffers)

    def stream(
        self, queue: Queue, call: CallData, buffers: Buffers, rows: int, threads: int
    ) -> None:
        """Of `buffers`, those along the phase's axis are on the host, and the rest on the GPU."""
        if any(isinstance(node, Partials) for node in self.phase.stores):
            rows += -rows % ROWS_IN_A_TOTAL  # a block of a total goes to one thread
        parts = self._parts(call, buffers, rows)
        first = list(islice(parts, 2))
        # What two chunks share is not cut, such as a table that the rows look values up in.
        one, other = (part.host_arrays() for part in first) if len(first) == 2 else ({}, {})
        shared = {key: queue.upload(array) for key, array in one.items() if key in other}
        queue.wait()  # the lanes have streams of their own
        stream_chunks(queue.device, (self._chunk(x, shared, threads) for x in chain(first, parts)))

    def _parts(self, call: CallData, buffers: Buffers, rows: int) -> Iterator[_Part]:
        assert self.phase.root is not None
        used = {node for routine in self.routines for node in routine.buffers.values()}
        own = {node: x for node, x in buffers.items() if node in used}
        rest = {node: x.reshape(-1) for node, x in own.items() if isinstance(x, np.ndarray)}
        for piece in call.chunks(self.phase.root, rows):
            for node in rest:
                own[node], rest[node] = np.split(rest[node], [piece.count(node.axes)])
            arguments = [
                {name: piece.argument(binding) for name, binding in routine.bindings.items()}
                for routine in self.routines
            ]
            yield _Part(piece, arguments, dict(own))

    def _chunk(self, part: _Part, shared: Mapping[int, int], threads: int) -> Transfer:
        """A chunk holds the arrays that are sent, and then the features that the host stages."""
        piece, on_host = (
            part.piece,
            {n: x for n, x in part.buffers.items() if isinstance(x, np.ndarray)},
        )
        answers = {node: x for node, x in on_host.items() if node in self.phase.stores}
        arrays = part.host_arrays() | {id(x): x for n, x in on_host.items() if n not in answers}
        sent = [array for key, array in arrays.items() if key not in shared]
        spans = [byte_bounds(array) if array.size else (0, 0) for array in sent]
        sizes = [*(high - low for low, high in spans), *(_bytes(x, piece) for x in self.stagers)]
        *places, size = accumulate(map(aligned, sizes), initial=0)
        staged = dict(zip(self.stagers, places[len(sent) :], strict=True))

        def fill(memory: NDArray[np.uint8]) -> None:
            for (low, high), at in zip(spans, places, strict=False):
                ctypes.memmove(memory.ctypes.data + at, low, high - low)
            for node, at in staged.items():
                self._stage(node, piece, memory[at:], threads)

        def compute(queue: Queue, address: int, answers_at: Sequence[int]) -> None:
            there = dict(shared)
            for array, (low, _), at in zip(sent, spans, places, strict=False):
                there[id(array)] = address + at + array.ctypes.data - low if array.size else 0
            arguments = [{k: there.get(id(x), x) for k, x in xs.items()} for xs in part.arguments]
            buffers = {node: there.get(id(x), x) for node, x in part.buffers.items()}
            buffers |= {node: address + at for node, at in staged.items()}
            self._launch(
                queue, piece, arguments, buffers | dict(zip(answers, answers_at, strict=True))
            )

        return Transfer(size, fill, compute, list(answers.values()))

    def _stage(self, node: g.Node, piece: Piece, memory: NDArray[np.uint8], threads: int) -> None:
        routine, frame = self.stagers[node]
        frame = frame.bind(routine.arguments(piece) | {"out": memory})
        grain = max(_STAGED_ROWS, _THREAD_VALUES // (piece.extent(node.axes[-1]) + 1))

        def work(start: int, stop: int) -> None:
            frame.bind({"start": start, "stop": stop}).run()

        run_in_chunks(work, piece.count(routine.axes), grain, threads)

    def _launch(
        self, queue: Queue, piece: Piece, arguments: Sequence[dict[str, Any]], buffers: Buffers
    ) -> None:
        unplaced = (node for node in self.phase.temporaries if node not in buffers)
        temporaries = {node: queue.allocate(_bytes(node, piece)) for node in unplaced}
        for routine, launcher, own in zip(self.routines, self.launchers, arguments, strict=True):
            _launch(queue, routine, launcher, piece, own, {**buffers, **temporaries})
        for address in temporaries.values():
            queue.free(address)


def _launch(
    queue: Queue,
    routine: Routine,
    launcher: Launcher,
    piece: Piece,
    arguments: dict[str, Any],
    buffers: Buffers,
) -> None:
    arguments = arguments | {name: buffers[node] for name, node in routine.buffers.items()}
    arguments |= dict.fromkeys(routine.resumes, 0) | {"tile_rows": 1}
    # The order of a total is fixed, so each of its blocks of rows goes to one thread.
    grain = ROWS_IN_A_TOTAL if routine.resumes else 1
    launcher.run(queue, arguments, piece.count(routine.axes), grain)


def _bytes(node: g.Node, piece: Piece) -> int:
    return piece.count(node.axes) * machine_type(node.dtype).size
