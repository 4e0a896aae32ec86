"""Stages compressed sparse rows, checking every offset and index as it is read."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.forest import ALMOST_ZERO
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr
from bitgrove.loops.types import F64, I32, I64, U8, Type
from bitgrove.traversal.parameters import Parameters, Tables, table
from bitgrove.traversal.sources import Source
from bitgrove.traversal.sources.spans import for_rows
from bitgrove.traversal.traversal import Layout, Staging

BAD_OFFSETS = "the sparse matrix is damaged: its indptr decreases or lies outside its data"
BAD_INDEX = "the sparse matrix is damaged: it has a column index out of range"


@dataclass(frozen=True)
class SparseSource(Source):
    """Takes `row_start`, `indices` and `values` with their `n_entries`, and what `absent` means.

    `keeps_edge` has a byte for each feature, set where -ALMOST_ZERO must not count as zero.
    """

    offset_type: Type
    index_type: Type
    value_type: Type
    sums_duplicates: bool  # onto an `absent` of 0; otherwise the last one wins

    def emit(self, block: Staging, first_row: Expr, rows: Expr) -> None:
        function = _stage(self, block.layout)
        block.tables.call(function, columns=block.columns, first_row=first_row, rows=rows)

    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        slots = np.full(n_features, len(features), np.int32)  # the spare column, unless in use
        slots[features] = np.arange(len(features))
        return {"slot_of_feature": table(slots, I32), "sparse_width": n_features}


@cache
def _stage(source: SparseSource, layout: Layout) -> ir.Function:
    b, type = Builder("stage_sparse"), layout.column_type
    tables, columns = Parameters(b), b.array("columns", type, writable=True)
    row_start = b.array("row_start", source.offset_type).view(b.scalar("first_row"))
    indices, values = b.array("indices", source.index_type), b.array("values", source.value_type)
    rows, absent = b.scalar("rows"), b.scalar("absent", F64).to(type)

    with b.loop(0, tables.scalar("n_columns") + 1, name="slot") as slot:
        column = columns.view(slot * layout.stride)
        for_rows(rows, lambda row, lanes: column.store(row, absent.splat(lanes)))
    with b.loop(0, rows, name="row") as row:
        start, stop = row_start[row].to(I64), row_start[row + 1].to(I64)
        b.check((start >= 0) & (start <= stop) & (stop <= b.scalar("n_entries")), BAD_OFFSETS)
        with b.loop(start, stop, name="entry") as entry:
            feature = indices[entry].to(I64)
            b.check((feature >= 0) & (feature < b.scalar("sparse_width")), BAD_INDEX)
            value = _off_the_edge(tables, values[entry].to(type), feature)
            at = tables.array("slot_of_feature", I32)[feature].to(I64) * layout.stride + row
            columns[at] = columns[at] + value if source.sums_duplicates else value
    return b.finish()


def _off_the_edge(tables: Parameters, value: Expr, feature: Expr) -> Expr:
    """Thresholds assume that tiny values are flushed to zero, which sparse ones may not be.

    Training puts no threshold inside the flushed band, so only its lower edge can tell.
    """
    b, edge = tables.b, value.type.dtype.type(-ALMOST_ZERO)
    moved = b.variable(value, "value")
    with b.when(value == float(edge)):
        kept = tables.array("keeps_edge", U8)[feature] != 0
        moved.value = b.select(kept, float(np.nextafter(edge, 2 * edge)), value)
    return moved.value
