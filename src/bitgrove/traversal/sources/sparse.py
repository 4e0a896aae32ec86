"""Stages compressed sparse rows, checking every offset and index as it is read."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.forest import ALMOST_ZERO
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.machine import CACHE_LINE
from bitgrove.loops.types import F64, I64, U8, U64, Type
from bitgrove.traversal.parameters import Parameters, Tables, table
from bitgrove.traversal.sources import Source
from bitgrove.traversal.traversal import Layout, Staging

BAD_OFFSETS = "the sparse matrix is damaged: its indptr decreases or lies outside its data"
BAD_INDEX = "the sparse matrix is damaged: it has a column index out of range"

_ENTRIES_AHEAD = 512


@dataclass(frozen=True)
class SparseSource(Source):
    """Takes `row_start`, `indices` and `values` with their `n_entries`, and what `absent` means.

    `keeps_edge` has a byte for each feature, set where -ALMOST_ZERO must not count as zero.
    """

    offset_type: Type
    index_type: Type
    value_type: Type
    sums_duplicates: bool  # onto an `absent` of 0; otherwise the last one wins
    has_edges: bool  # whether any byte of `keeps_edge` is set

    def emit(self, block: Staging, first_row: Expr, rows: Expr) -> None:
        function = _stage(self, block.layout)
        block.tables.call(function, columns=block.columns, first_row=first_row, rows=rows)

    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        slots = np.full(n_features, len(features))  # the spare column, unless in use
        slots[features] = np.arange(len(features))
        return {"column_of_feature": table(slots * layout.stride, I64), "sparse_width": n_features}


@cache
def _stage(source: SparseSource, layout: Layout) -> ir.Function:
    b, type = Builder("stage_sparse"), layout.column_type
    tables, columns = Parameters(b), b.array("columns", type, writable=True)
    row_start = b.array("row_start", source.offset_type).view(b.scalar("first_row"))
    rows, absent = b.scalar("rows"), b.scalar("absent", F64).to(type)
    # A cache line of each column is filled just before its rows' entries land on it.
    lanes = min(CACHE_LINE // type.size, layout.block_rows)
    with b.loop(0, rows, lanes, name="strip") as strip:
        with b.loop(0, tables.scalar("n_columns") + 1, name="slot") as slot:
            columns[slot * layout.stride + strip] = absent.splat(lanes)
        with b.loop(strip, (strip + lanes).min(rows), name="row") as row:
            start, stop = row_start[row].to(I64), row_start[row + 1].to(I64)
            b.check((start >= 0) & (start <= stop) & (stop <= b.scalar("n_entries")), BAD_OFFSETS)
            _scatter(source, tables, start, stop, columns.view(row))
    return b.finish()


def _scatter(source: SparseSource, tables: Parameters, start: Expr, stop: Expr, row: Array) -> None:
    b = tables.b
    indices, values = b.array("indices", source.index_type), b.array("values", source.value_type)
    for array in (indices, values):  # the scatter's stores leave few loads in flight
        step = CACHE_LINE // array.type.size
        with b.loop(start, stop, step, name="line") as line:
            array.prefetch(line + _ENTRIES_AHEAD, far=True)
    with b.loop(start, stop, name="entry", unroll=4) as entry:
        feature, value = indices[entry].to(I64), values[entry].to(row.type)
        b.check(feature.to(U64) < b.scalar("sparse_width").to(U64), BAD_INDEX)
        if source.has_edges:
            value = _off_the_edge(tables, value, feature)
        at = tables.array("column_of_feature", I64)[feature]
        row[at] = row[at] + value if source.sums_duplicates else value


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
