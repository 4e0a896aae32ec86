"""SciPy's sparse matrices and arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.forest.trained import InputRules
from bitgrove.inputs.columns.arrays import converted
from bitgrove.inputs.columns.base import KIND_OF, DType
from bitgrove.inputs.tables import BoundTable, TablePiece, read_as, spans
from bitgrove.loops.types import Type
from bitgrove.runtime.native import Arguments
from bitgrove.traversal.sources import Source
from bitgrove.traversal.sources.sparse import BAD_OFFSETS, SparseSource

_INT64 = np.dtype(np.int64)


class SparseTable(BoundTable):
    """Compressed rows. The kernel checks their offsets and indices, so only lengths are here."""

    def __init__(
        self, matrix: Any, width: int, type: Type, rules: InputRules, keeps_edge: NDArray[np.bool_]
    ) -> None:
        if matrix.ndim > 2:
            raise InputError(f"expected rows of columns, not shape {matrix.shape}")
        if matrix.dtype.kind not in "biuf":
            raise InputError(f"the sparse matrix holds {matrix.dtype}, not real numbers")
        if matrix.shape[-1] != width:
            raise InputError(
                f"the model takes {width} columns, but the table has {matrix.shape[-1]}"
            )
        self.rows, self.width = matrix.shape[0] if matrix.ndim == 2 else 1, width
        self.type, self.rules, self.keeps_edge = type, rules, keeps_edge
        self.has_edges = bool(keeps_edge.any())

        matrix = matrix if matrix.format == "csr" else _compressed_rows(matrix)
        self.parts = offsets, indices, values = matrix.indptr, matrix.indices, matrix.data
        if (
            offsets.shape != (self.rows + 1,)
            or not indices.shape == values.shape == (values.size,)
            or not {offsets.dtype.kind, indices.dtype.kind} <= {"i", "u"}
        ):
            raise InputError("the sparse matrix is damaged: its arrays do not fit together")
        self.in_place = all(p.dtype in KIND_OF and p.flags.c_contiguous for p in self.parts)

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return (self.parts[2].dtype,) * self.width

    def source(self, vector_bytes: int) -> Source:
        own = [part.dtype for part in self.parts]
        types: Iterable[Type] = map(read_as, own if self.in_place else self._converted_types)
        offset_type, index_type, value_type = types
        sums = self.rules.casts_sum_duplicates and own[2] != np.float32
        return SparseSource(offset_type, index_type, value_type, sums, self.has_edges)

    @property
    def _converted_types(self) -> tuple[DType, DType, DType]:
        return _INT64, _INT64, self.type.dtype

    def pieces(self) -> Iterable[TablePiece]:
        if self.in_place:
            return [(0, self.rows, self._arguments(*self.parts))] if self.rows else []
        per_row = 1 + 2 * len(self.parts[2]) / max(self.rows, 1)
        return ((*span, self._converted(*span)) for span in spans(self.rows, per_row))

    def _converted(self, start: int, stop: int) -> Arguments:
        offsets, indices, values = self.parts
        first, last = int(offsets[start]), int(offsets[stop])
        if not 0 <= first <= last <= len(values):
            raise InputError(BAD_OFFSETS)
        parts = offsets[start : stop + 1] - first, indices[first:last], values[first:last]
        return self._arguments(*map(converted, parts, self._converted_types))

    def _arguments(
        self, offsets: NDArray[Any], indices: NDArray[Any], values: NDArray[Any]
    ) -> Arguments:
        return {
            "row_start": offsets,
            "indices": indices,
            "values": values,
            "n_entries": len(values),
            "absent": self.rules.absent,
            "keeps_edge": self.keeps_edge,
        }


def _compressed_rows(matrix: Any) -> Any:
    """SciPy's conversions trust their input, so a new object over the same arrays is checked."""
    try:
        if matrix.format in ("csc", "bsr"):
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
            if (np.diff(matrix.indptr) < 0).any():  # SciPy looks only if there are entries
                raise ValueError("its indptr decreases")
            matrix.check_format(full_check=True)
        elif matrix.format == "coo":
            coordinates = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
            matrix = type(matrix)((matrix.data, coordinates), matrix.shape)
        elif matrix.format == "dia":
            matrix = type(matrix)((matrix.data, matrix.offsets), matrix.shape)
        elif matrix.format == "lil" and [*map(len, matrix.rows)] != [*map(len, matrix.data)]:
            raise ValueError("its rows and data differ in length")
        return matrix.tocsr()
    except (ValueError, TypeError) as error:
        raise InputError(f"the sparse matrix is damaged: {error}") from None
