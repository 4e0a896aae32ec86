"""A matrix in a GPU's memory, of any type and strides."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr
from bitgrove.loops.types import I64, Type
from bitgrove.traversal.parameters import Parameters, Tables, table
from bitgrove.traversal.traversal import Block, Layout


@dataclass(frozen=True)
class DeviceMatrix:
    """A source. Its strides count elements."""

    type: Type
    read_as: Type  # the float that the training library would first make of a value
    is_packed: bool = False  # it has only the columns in use

    def load(self, tables: Parameters, row: Expr, slot: Expr) -> Expr:
        column = slot if self.is_packed else tables.array("features", I64)[slot]
        at = row * tables.scalar("row_stride") + column * tables.scalar("column_stride")
        return tables.array("matrix", self.type)[at].to(self.read_as)

    def emit(self, b: Builder, block: Block, first_row: Expr, rows: Expr) -> None:
        with b.loop(0, block.size("n_columns"), name="slot") as slot, b.loop(0, rows) as row:
            value = self.load(block.tables, first_row + row, slot)
            block.columns[slot * block.layout.stride + row] = value.to(block.columns.type)

    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        return {"features": table(features, I64)}
