"""A matrix in a GPU's memory, of any type and strides."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops.handles import Expr
from bitgrove.loops.types import I64, Type
from bitgrove.traversal.parameters import Tables, table
from bitgrove.traversal.sources import Source
from bitgrove.traversal.traversal import Layout, Staging


@dataclass(frozen=True)
class DeviceMatrix(Source):
    """A source. Its strides count elements."""

    type: Type
    read_as: Type  # the float that the training library would first make of a value

    is_on_device = True

    def emit(self, block: Staging, first_row: Expr, rows: Expr) -> None:
        tables = block.tables
        matrix, features = tables.array("matrix", self.type), tables.array("features", I64)
        row_stride, column_stride = tables.scalar("row_stride"), tables.scalar("column_stride")

        def load(row: Expr, slot: Expr) -> Expr:
            at = (first_row + row) * row_stride + features[slot] * column_stride
            return matrix[at].to(self.read_as)

        block.fill(rows, load, along_rows=abs(column_stride) <= abs(row_stride))

    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        return {"features": table(features, I64)}
