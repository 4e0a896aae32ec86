"""Arguments and tables that lie in a GPU's memory."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.schema import ITEM, Array, DType, Path, Scalar, Schema, Storage, spell
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.inputs.tables import BoundTable, TablePiece
from bitgrove.loops.types import Type
from bitgrove.runtime.cuda.arrays import DeviceView, admit, is_on_device, view_of
from bitgrove.runtime.cuda.driver import current_device
from bitgrove.runtime.cuda.memory import Queue
from bitgrove.traversal.gpu.matrix import DeviceMatrix
from bitgrove.traversal.sources import Source


class DeviceArguments(Arguments):
    """For a target that has memory of its own. They may lie there, or on the host."""

    def add(self, path: Path, value: Any) -> Schema:
        if not (isinstance(value, DeviceView) or is_on_device(value)):
            return super().add(path, value)
        view = value if isinstance(value, DeviceView) else view_of(value, spell(path))
        if not view.shape:  # a scalar is passed by value
            with Queue.on(current_device(), view.stream) as queue:
                admit(queue, view, spell(path))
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


class DeviceTable(BoundTable):
    """A matrix on a GPU. `like` is a host array of its shape and type, which has been bound."""

    def __init__(self, view: DeviceView, like: BoundTable) -> None:
        self.rows, self.type, self.like = like.rows, like.type, like
        if len(view.shape) == 1:
            shape = like.rows, view.shape[0] // max(like.rows, 1)
            view = replace(view, shape=shape, strides=view.strides * 2)
        self.resident = view

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return self.like.dtypes

    def source(self, vector_bytes: int) -> Source:
        return DeviceMatrix(Type.of(self.resident.dtype), self.type)

    def pieces(self) -> Iterable[TablePiece]:
        row_stride, column_stride = self.resident.steps
        arguments = {
            "matrix": self.resident,
            "row_stride": row_stride,
            "column_stride": column_stride,
        }
        return [(0, self.rows, arguments)] if self.rows else []


def stand_in_for(view: DeviceView) -> NDArray[Any]:
    """A host array that takes no memory, and meets the same checks."""
    return np.broadcast_to(np.zeros((), view.dtype), view.shape)
