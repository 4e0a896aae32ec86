"""Runs a dataflow program on a GPU: each phase is a launch, with a thread for each outer row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.cuda import pieces
from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.lowering.schedule import Partials
from bitgrove.dataflow.program import Backend, Program
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL, machine_type
from bitgrove.dataflow.schema import ITEM, Array, Path, Scalar, Schema, Storage, spell
from bitgrove.inputs.call import Call
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.loops import ir
from bitgrove.loops.types import Type
from bitgrove.runtime.cuda import arrays
from bitgrove.runtime.cuda.arrays import DeviceView
from bitgrove.runtime.cuda.driver import LEGACY_STREAM, Device, current_device
from bitgrove.runtime.cuda.memory import Queue
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.cuda.launch import Launcher
from bitgrove.targets.cuda.target import CudaTarget
from bitgrove.traversal.gpu.plain import plain_traversal
from bitgrove.traversal.strategy import ForestAnalysis
from bitgrove.traversal.traversal import Traversal


class KernelCompiler(CudaTarget):
    """What `@bitgrove.kernel` asks of a target that has memory of its own."""

    def arguments(self) -> Arguments:
        return _Arguments()

    def program(self, graph: g.Graph) -> Program:
        traversals: dict[tuple[int, Type], Traversal] = {}

        def choose(node: g.Predict, rows: int) -> Traversal:
            assert node.forest is not None
            type = Type.of(node.operand.dtype)
            with LOCK:
                if (key := (id(node.forest), type)) not in traversals:
                    traversals[key] = plain_traversal(
                        ForestAnalysis(node.forest, type, self.machine)
                    )
                return traversals[key]

        def load(function: ir.Function, tables: Mapping[str, Any]) -> Launcher:
            return Launcher(self.load(function), tables)

        return _Program(graph, Backend(self.machine, load, choose))


class _Arguments(Arguments):
    def add(self, path: Path, value: Any) -> Schema:
        if not arrays.is_on_device(value):
            return super().add(path, value)
        view = arrays.view_of(value, spell(path))
        if not view.shape:  # a scalar is passed by value
            with Queue.on(current_device(), view.stream) as queue:
                arrays.admit(queue, view, spell(path))
                return super().add(path, queue.download(view.address, (), view.dtype))
        schema: Schema = Scalar(view.dtype, Storage.PACKED if view.is_packed else Storage.STRIDED)
        for length in view.shape:
            self.extents[path], path, schema = length, (*path, ITEM), Array(schema)
        self.columns[path] = view
        return schema

    def _dimensions(self, path: Path, array: NDArray[Any], done: int) -> Schema:
        """Hides which axis is contiguous. A CPU would loop over it last, but threads want rows."""
        schema = super()._dimensions(path, array, done)
        return replace(schema, unit=None) if isinstance(schema, Scalar) else schema


class _Program(Program):
    def __init__(self, graph: g.Graph, backend: Backend) -> None:
        super().__init__(graph, backend)
        self._separable = set()  # chunks of Arrow columns are joined, since they are copied anyway

    def run(self, call: Call, threads: int) -> Any:
        """If any argument is on the GPU, the results stay there, and follow its stream."""
        columns, device = call.arguments.columns, current_device()
        there = {path: each for path, each in columns.items() if isinstance(each, DeviceView)}
        model = next(iter(there.values()), None)
        with Queue.on(device, model.stream if model else LEGACY_STREAM) as queue:
            for path, view in there.items():
                arrays.admit(queue, view, spell(path))
            steps = {} if there else pieces.rows_in_a_piece(self.schedule, call)
            homes, kept = self._allocate(call, queue, model, steps)
            for runner in self.phases:
                (lowered, launcher), root = (
                    runner.kernel(runner.traversals(call)),
                    runner.phase.root,
                )
                if root in steps:
                    streamed = pieces.StreamedPhase(runner.phase, lowered, launcher, homes)
                    streamed.run(queue, call, steps[root])
                    continue
                arguments = {name: supply(call.whole) for name, supply in lowered.suppliers.items()}
                arguments |= {name: homes[node] for name, node in lowered.homes.items()}
                pieces.launch(queue, lowered, launcher, arguments, call.extent(root) if root else 1)
            views = [homes[node] for node in self.graph.outputs]
            if model is None:
                return [
                    queue.download(x.address, x.shape, x.dtype) if isinstance(x, DeviceView) else x
                    for x in views
                ]
            # The passes may have found two outputs equal, but each is the caller's to change.
            results = [
                kept.pop(node) if node in kept else self._duplicate(queue, model, homes[node])
                for node in self.graph.outputs
            ]
        return _Results(device, queue.stream, views, results)

    @staticmethod
    def _duplicate(queue: Queue, model: DeviceView, view: DeviceView) -> Any:
        array, target = arrays.allocate_like(model, queue, view.shape, view.dtype)
        if size := len(view.span):
            queue.device.call("cuMemcpyDtoDAsync", target.address, view.address, size, queue.stream)
        return array

    def _allocate(
        self, call: Call, queue: Queue, model: DeviceView | None, steps: Mapping[Axis, int]
    ) -> tuple[dict[g.Node, Any], dict[g.Node, Any]]:
        homes: dict[g.Node, Any] = {}
        kept = {}
        for node in self.schedule.whole:
            dtype, shape = machine_type(node.dtype).dtype, call.shape(node.axes)
            if isinstance(node, Partials):
                shape = (-(-shape[0] // ROWS_IN_A_TOTAL),)
            if pieces.lies_along(node, steps):
                homes[node] = np.empty(shape, dtype)
            elif model and node in self.graph.outputs:
                kept[node], homes[node] = arrays.allocate_like(model, queue, shape, dtype)
            else:
                address = queue.allocate(math.prod(shape) * dtype.itemsize)
                homes[node] = DeviceView.packed(address, shape, dtype)
        return homes, kept


class _Results:
    """Outputs on the GPU. One is copied to the host only if it is asked for by its position."""

    def __init__(
        self, device: Device, stream: int, views: Sequence[DeviceView], arrays: Sequence[Any]
    ) -> None:
        self.device, self.stream, self.views, self.arrays = device, stream, views, arrays

    def __getitem__(self, position: int) -> Any:
        view = self.views[position]
        with Queue.on(self.device, self.stream) as queue:
            return queue.download(view.address, view.shape, view.dtype)

    def in_place(self, position: int, order: Sequence[int]) -> Any:
        return arrays.transposed(self.arrays[position], order)
