"""Stages a two-dimensional array of any strides, reading only the columns in use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.lazy import keep_recent
from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.machine import CACHE_LINE
from bitgrove.loops.types import I64, U8, Type
from bitgrove.traversal.parameters import Parameters, Tables, table
from bitgrove.traversal.shapes import distinct
from bitgrove.traversal.sources import Source
from bitgrove.traversal.traversal import Layout, Staging
from bitgrove.traversal.vectors import SEGMENT, concatenate

# Rows that are transposed together: enough to fill cache lines of the columns.
_STRIP_ROWS = 16


@dataclass(frozen=True)
class MatrixSource(Source):
    type: Type
    vector_bytes: int

    def emit(self, block: Staging, first_row: Expr, rows: Expr) -> None:
        function = _stage(self.type, self.vector_bytes, block.layout)
        block.tables.call(function, columns=block.columns, first_row=first_row, rows=rows)

    def tables(self, features: NDArray[np.int32], n_features: int, layout: Layout) -> Tables:
        """Tiles are runs of neighbouring features, of which at least one is in use."""
        width = SEGMENT // layout.column_type.size
        tiles = np.minimum(distinct(features // width) * width, n_features - width)
        tiles = tiles[tiles >= 0]
        wanted = tiles[:, None] + np.arange(width)
        # A feature that is not in use lands on the next that is, which is then written over it.
        slots = np.searchsorted(features, wanted)
        return {
            "features": table(features, I64),
            "n_tiles": len(tiles),
            "tile_first": table(tiles, I64),
            "tile_columns": table(slots * layout.stride, I64),
        }

    @staticmethod
    def arguments(matrix: NDArray[Any]) -> Tables:
        return {
            "matrix": matrix,
            "row_stride": matrix.strides[0],
            "column_stride": matrix.strides[1],
        }


@keep_recent
def _stage(type: Type, vector_bytes: int, layout: Layout) -> ir.Function:
    b = Builder("stage_matrix")
    tables, columns = Parameters(b), b.array("columns", layout.column_type, writable=True)
    row_stride, column_stride = b.scalar("row_stride"), b.scalar("column_stride")
    matrix, rows = b.array("matrix", U8).view(b.scalar("first_row") * row_stride), b.scalar("rows")
    lanes = min(_STRIP_ROWS, vector_bytes // layout.column_type.size)

    def copy_columns(stop: Expr) -> None:
        with b.loop(0, tables.scalar("n_columns"), name="slot") as slot:
            source = matrix.view(tables.array("features", I64)[slot] * column_stride)
            column = columns.view(slot * layout.stride)
            with b.loop(0, stop, lanes, name="row") as row:
                column[row] = source.load(row * row_stride, type.times(lanes)).to(column.type)

    in_strips = b.variable(rows & -_STRIP_ROWS, "in_strips")
    with b.when(in_strips.value > 0):
        with b.when((column_stride == type.size) & (tables.scalar("n_tiles") > 0)):
            _transpose(tables, matrix, row_stride, in_strips.value, type, lanes, columns)
        with b.otherwise():
            with b.when(row_stride == type.size):
                copy_columns(in_strips.value)
            with b.otherwise():
                in_strips.value = 0
    with b.loop(in_strips.value, rows, name="row") as row:
        source, target = matrix.view(row * row_stride), columns.view(row)
        with b.loop(0, tables.scalar("n_columns"), name="slot", unroll=4) as slot:
            at = tables.array("features", I64)[slot] * column_stride
            target[slot * layout.stride] = source.load(at, type).to(target.type)
    return b.finish()


def _transpose(
    tables: Parameters,
    matrix: Array,
    stride: Expr,
    rows: Expr,
    type: Type,
    lanes: int,
    columns: Array,
) -> None:
    """Each segment of a vector is loaded from a row of its own, so no shuffle leaves a segment."""
    b, width = tables.b, SEGMENT // columns.type.size
    share = -(-_STRIP_ROWS * stride // tables.scalar("n_tiles"))
    with b.loop(0, rows, _STRIP_ROWS, name="strip") as strip:
        strip_rows = [matrix.view((strip + row) * stride) for row in range(_STRIP_ROWS)]
        coming = matrix.view((strip + _STRIP_ROWS) * stride)
        with b.loop(0, tables.scalar("n_tiles"), name="tile") as tile:
            at = tables.array("tile_first", I64)[tile] * type.size
            # The hardware does not foresee so many streams, so each tile fetches some of the next
            # strip: an even share of it all, or its own lines if those are fewer.
            is_dense = (share > 0) & (share <= _STRIP_ROWS * CACHE_LINE)
            with b.when(is_dense), b.loop(0, share, CACHE_LINE, name="line") as line:
                coming.prefetch(tile * share + line, far=True)
            with b.when(~is_dense), b.loop(0, _STRIP_ROWS, name="row") as row:
                coming.prefetch(row * stride + at, far=True)
            offsets = tables.array("tile_columns", I64).view(tile * width)
            targets = [columns.view(offsets[i] + strip) for i in range(width)]
            for first in range(0, _STRIP_ROWS, lanes):
                own = strip_rows[first : first + lanes]
                segments = [row.load(at, type.times(width)).to(columns.type) for row in own]
                vectors = [concatenate(segments[i::width]) for i in range(width)]
                for target, vector in zip(targets, _transpose_segments(vectors), strict=True):
                    target[first] = vector


def _transpose_segments(vectors: list[Expr]) -> list[Expr]:
    """Riffling the two halves of a square's rows together, log2 times over, transposes it."""
    b, width, lanes = vectors[0].builder, len(vectors), vectors[0].type.lanes
    half = width // 2
    riffles = [
        [
            source + segment + start + i
            for segment in range(0, lanes, width)
            for i in range(half)
            for source in (0, lanes)
        ]
        for start in (0, half)
    ]
    for _ in range(width.bit_length() - 1):
        vectors = [
            b.shuffle(vectors[i], vectors[i + half], r) for i in range(half) for r in riffles
        ]
    return vectors
