"""Assembles a call's result from the buffers that its program wrote."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, resolve
from bitgrove.dataflow.results import Assembly, Fields, Items, Output
from bitgrove.dataflow.schema import LABEL
from bitgrove.forest.trained import Method
from bitgrove.inputs.call import BoundCall
from bitgrove.inputs.nested import results
from bitgrove.targets.target import DeviceResult, Finish

Buffer = NDArray[Any] | DeviceResult


class Assembler:
    """`buffers` hold the outputs of `graph`, as the passes left it."""

    def __init__(self, graph: g.Graph, call: BoundCall, buffers: Sequence[Buffer]) -> None:
        self.nodes, self.call, self.buffers = graph.outputs, call, buffers

    def build(self, assembly: Assembly | None) -> Any:
        match assembly:
            case Output(method=Method() as method):
                return _answer(method, self.buffers[assembly.values])
            case Items(items, named):
                built = map(self.build, items)
                return named._make(built) if named else tuple(built)
            case Fields(fields, None):
                return {name: self.build(field) for name, field in fields.items()}
            case Output(axes, at, None) if not isinstance(buffer := self.buffers[at], np.ndarray):
                # Of results on a device, rectangles of numbers stay there.
                node = self.nodes[at]
                if axes and node.dtype != LABEL and not any(axis.ragged for axis in axes):
                    return buffer.transposed([*map(node.axes.index, resolve(axes))])
        return results.build(self._column(assembly))

    def _column(self, assembly: Assembly | None) -> results.Leaf | results.Struct:
        if isinstance(assembly, Fields):
            fields = {name: self._column(field) for name, field in assembly.fields.items()}
            return results.Struct(self.call.levels(resolve(assembly.axes or ())), fields)
        assert isinstance(assembly, Output)
        axes = resolve(assembly.axes)
        array = self._in_order(assembly.values, axes)
        mask = None if assembly.valid is None else self._in_order(assembly.valid, axes)
        mask = None if mask is None or mask.all() else np.broadcast_to(mask, array.shape)
        is_text = self.nodes[assembly.values].dtype == LABEL
        labels = self.call.vocabulary.labels if is_text else None
        return results.Leaf(self.call.levels(axes), array, mask, labels)

    def _in_order(self, position: int, axes: Axes) -> NDArray[Any]:
        """Passes may have stored an output in another order, or found that two are equal."""
        node, array = self.nodes[position], _on_host(self.buffers[position])
        if self.nodes.index(node) < position:
            array = array.copy()
        if node.axes in (axes, ()):
            return array
        lead = len(axes) - array.ndim  # ragged axes lie flat in the first dimension
        return array.transpose([node.axes.index(axis) - lead for axis in axes[lead:]])


def finisher(graph: g.Graph, labels: Any = None) -> Finish | None:
    """What `Assembler` does, settled beforehand for a fast call. None if the output is the result.

    Every result must be one that `is_rectangular`.
    """
    assembly, build = graph.assembly, _builder(graph, graph.assembly, labels)
    if isinstance(assembly, Output) and assembly.valid is None and len(graph.outputs) == 1:
        if method := assembly.method:
            if method.sections is not None:
                return method.finish
            return None if method.labels is None else method.labels.take
        if assembly.axes and graph.outputs[0].dtype != LABEL:
            return None
    return lambda *arrays: build(arrays)


def is_rectangular(graph: g.Graph, assembly: Assembly | None) -> bool:
    """Whether a result is made of NumPy's arrays and scalars, just as they are stored."""
    if isinstance(assembly, Items):
        return all(is_rectangular(graph, item) for item in assembly.items)
    if isinstance(assembly, Fields):
        return not assembly.axes and all(is_rectangular(graph, x) for x in assembly.fields.values())
    assert isinstance(assembly, Output)
    axes, mask = resolve(assembly.axes), assembly.valid
    is_masked_alike = mask is None or graph.outputs[mask].axes in (axes, ())
    is_ragged = any(axis.ragged for axis in axes)
    return graph.outputs[assembly.values].axes == axes and is_masked_alike and not is_ragged


def _builder(graph: g.Graph, assembly: Assembly | None, labels: Any) -> Callable[[Any], Any]:
    if isinstance(assembly, Items):
        items = [_builder(graph, item, labels) for item in assembly.items]
        make = assembly.named._make if assembly.named else tuple
        return lambda arrays: make([build(arrays) for build in items])
    if isinstance(assembly, Fields):
        fields = [(name, _builder(graph, x, labels)) for name, x in assembly.fields.items()]
        return lambda arrays: {name: build(arrays) for name, build in fields}
    assert isinstance(assembly, Output)
    at, mask = assembly.values, assembly.valid
    own = labels if graph.outputs[at].dtype == LABEL else None
    return lambda arrays: results.as_numpy(arrays[at], None if mask is None else arrays[mask], own)


def _answer(method: Method, buffer: Buffer) -> Any:
    """Labels that no array on a device can hold bring the answer to the host."""
    if isinstance(buffer, np.ndarray) or method.labels is not None or method.flat_sections:
        return method.finish(_on_host(buffer))
    return buffer.split(method.sections) if method.sections else buffer.transposed()


def _on_host(buffer: Buffer) -> NDArray[Any]:
    return buffer if isinstance(buffer, np.ndarray) else buffer.download()
