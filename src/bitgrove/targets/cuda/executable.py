"""Runs a program on a GPU. If any argument is there, the results stay there, on its stream."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.program import CallData, Program, lies_along
from bitgrove.dataflow.schema import ITEM, spell
from bitgrove.loops import ir
from bitgrove.runtime.cuda import arrays
from bitgrove.runtime.cuda.arrays import DeviceView
from bitgrove.runtime.cuda.driver import LEGACY_STREAM, Device, current_device
from bitgrove.runtime.cuda.memory import Queue
from bitgrove.runtime.cuda.streaming import chunk_rows
from bitgrove.runtime.native import NativeFunction
from bitgrove.targets.cuda.chunks import DevicePhase
from bitgrove.targets.cuda.copying import Loader, copy_matrix


class DeviceExecutable:
    def __init__(
        self, program: Program, load: Loader, load_on_host: Callable[[ir.Function], NativeFunction]
    ) -> None:
        self.program, self.load = program, load
        self.phases = [DevicePhase(phase, load, load_on_host) for phase in program.phases]

    def run(self, call: CallData, threads: int, out: Any = None) -> Sequence[Any]:
        there = {
            spell(path[: path.index(ITEM)]): column
            for path, column in call.columns.items()
            if isinstance(column, DeviceView)
        }
        return self._on_device(call, there, out) if there else self._from_host(call, threads, out)

    def _on_device(
        self, call: CallData, there: dict[str, DeviceView], out: DeviceView | None
    ) -> list[Any]:
        like, device, outputs = (
            next(iter(there.values())),
            current_device(),
            self.program.graph.outputs,
        )
        with Queue.on(device, like.stream) as queue:
            for name, view in (there | ({"out": out} if out else {})).items():
                arrays.admit(queue, view, name)

            def result(node: g.Node) -> _DeviceOutput:
                array, view = arrays.allocate_like(like, queue, *self.program.layout(node, call))
                return _DeviceOutput(array, view, like, device, self.load)

            results = [] if out else [result(node) for node in outputs]
            buffers = {node: each.view for node, each in zip(outputs, results, strict=False)}
            if out and out.is_packed and not any(map(out.overlaps, there.values())):
                buffers[outputs[0]] = out
            for node in self.program.buffers:
                buffers[node] = buffers.get(node) or self._allocate(queue, node, call)
            for phase in self.phases:
                phase.run(queue, call.whole, buffers)
            if out and buffers[outputs[0]] is not out:
                copy_matrix(self.load, queue, buffers[outputs[0]].as_matrix(), out)
            # The passes may have found two outputs equal, but each is the caller's to change.
            for node, each in zip(outputs, results, strict=False):
                if (source := buffers[node]) is not each.view and (size := len(source.span)):
                    device.call(
                        "cuMemcpyDtoDAsync", each.view.address, source.address, size, queue.stream
                    )
        return results

    def _from_host(
        self, call: CallData, threads: int, out: NDArray[Any] | None
    ) -> list[NDArray[Any]]:
        program = self.program
        with Queue.on(current_device(), LEGACY_STREAM) as queue:
            steps = {
                root: rows for root in program.separable if (rows := self._chunk_rows(root, call))
            }
            buffers: dict[g.Node, Any] = {
                node: np.empty(*program.layout(node, call))
                if any(lies_along(node, root) for root in steps)
                else self._allocate(queue, node, call)
                for node in program.buffers
            }
            for phase in self.phases:
                if (root := phase.phase.root) in steps:
                    phase.stream(queue, call, buffers, steps[root], threads)
                else:
                    phase.run(queue, call.whole, buffers)
            results = [
                queue.download(x.address, x.shape, x.dtype) if isinstance(x, DeviceView) else x
                for x in map(buffers.__getitem__, program.graph.outputs)
            ]
        if out is not None:
            out[...] = results[0].reshape(out.shape)
        return results

    def _chunk_rows(self, root: Axis, call: CallData) -> int | None:
        """How many rows to send at once, if the axis is to be streamed."""
        phases = [each for each in self.phases if each.phase.root is root]
        if not phases or (size := call.bytes_along(root)) is None:
            return None
        nodes = [*self.program.buffers, *(x for each in phases for x in each.phase.temporaries)]
        size += sum(
            call.whole.count(x.axes) * x.dtype.itemsize for x in nodes if lies_along(x, root)
        )
        rows = chunk_rows(call.extent(root), size)
        return rows if rows < call.extent(root) or any(each.stagers for each in phases) else None

    def _allocate(self, queue: Queue, node: g.Node, call: CallData) -> DeviceView:
        shape, dtype = self.program.layout(node, call)
        return DeviceView.packed(queue.allocate(math.prod(shape) * dtype.itemsize), shape, dtype)


@dataclass(frozen=True)
class _DeviceOutput:
    array: Any
    view: DeviceView
    like: DeviceView  # the argument whose library and stream it follows
    device: Device
    load: Loader

    def download(self) -> NDArray[Any]:
        with Queue.on(self.device, self.like.stream) as queue:
            return queue.download(self.view.address, self.view.shape, self.view.dtype)

    def transposed(self, order: Sequence[int] = ()) -> Any:
        return arrays.transposed(self.array, order)

    def split(self, widths: Sequence[int]) -> list[Any]:
        parts, (rows, _) = [], self.view.shape
        with Queue.on(self.device, self.like.stream) as queue:
            for start, width in zip(accumulate((0, *widths)), widths, strict=False):
                array, view = arrays.allocate_like(self.like, queue, (rows, width), self.view.dtype)
                copy_matrix(self.load, queue, self.view.columns(start, width), view)
                parts.append(array)
        return parts
