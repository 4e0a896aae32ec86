"""The data of one call, as a program sees it: extents, offsets and columns, a piece at a time."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.program import Binding, Part
from bitgrove.dataflow.schema import CODE, ITEM, LABEL, DType, Path, Storage
from bitgrove.errors import InputError
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.inputs.nested.results import Level, join_offsets
from bitgrove.inputs.nested.segment import ColumnBuffer, Segment, StringPool, split, top_level
from bitgrove.inputs.tables import BoundTable
from bitgrove.traversal.sources import Source


class Signature(NamedTuple):
    """What a graph asks of every call."""

    merged: Axes  # whose lengths must agree
    labels: list[str]
    text: list[g.Input]
    separable: Collection[Axis]  # these may be worked on one chunk of their arrays at a time

    @classmethod
    def of(cls, graph: g.Graph, separable: Collection[Axis] = ()) -> "Signature":
        text = [node for node in graph.inputs if node.dtype == LABEL]
        return cls(graph.merged, graph.labels, text, separable)


class TableSchema(NamedTuple):
    """What code may depend on in a table that is bound to a model."""

    source: Source
    dtype: DType  # in which it is staged
    dtypes: tuple[DType, ...] = ()  # each column's own, if steps compute with them


class _Rows(NamedTuple):
    """A piece without its call, so that the call can keep it and still be freed at once."""

    segment: Segment
    columns: dict[g.AccessPlan, ColumnBuffer]  # those read so far
    offsets: dict[Axis, NDArray[Any]]  # of the computed axes


class BoundCall:
    """Checks the lengths of the arguments, and numbers their strings.

    A model's call also has a `table`, whose rows are those of its only top-level axis.
    """

    def __init__(
        self, signature: Signature, arguments: Arguments, table: BoundTable | None = None
    ) -> None:
        self.arguments, self.columns, self.table = arguments, arguments.columns, table
        self.vocabulary = StringPool(signature.labels)
        self._whole = _Rows(Segment(arguments), {}, {})
        self._chunks: dict[Axis | None, list[_Rows]] = {}
        self._merged = signature.merged
        self._computed: dict[Axis, int] = {}  # the extents found so far
        self._recodings: dict[g.Node, NDArray[Any]] = {}
        for axis in signature.merged:
            self._check_extents(axis)
        for axis in signature.separable if arguments.chunked else ():
            self._chunks[axis] = [_Rows(each, {}, {}) for each in split(arguments, _paths(axis))]
        for axis in signature.merged:
            if axis.ragged:
                self._check_offsets(axis)
        for node in signature.text:
            for piece in self.pieces(node.along[0] if node.along else None):
                piece.column(node)

    @property
    def whole(self) -> "BoundPiece":
        if self.table and self.table.resident:  # which is never cut
            for _, _, arguments in self.table.pieces():
                return BoundPiece(self, self._whole, None, arguments)
        return BoundPiece(self, self._whole)

    def extent(self, axis: Axis) -> int:
        axis = axis.source
        if axis.size is not None:
            return axis.size
        return self.arguments.extents[axis.path] if axis.path else self._computed[axis]

    def define(self, axis: Axis, lengths: NDArray[Any]) -> None:
        if lengths.size and not 0 <= lengths.min() <= lengths.max() < 2**62 // lengths.size:
            raise InputError(f"the lengths of {axis} are out of range")
        if not axis.ragged:
            self._computed[axis] = int(lengths)
            for each in self._merged:
                self._check_extents(each)
            return
        offsets = np.zeros(lengths.size + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        self._whole.offsets[axis] = offsets
        for rows in self._chunks.get(root := axis.outer[0], ()):
            count = BoundPiece(self, rows, root).count(axis.outer)
            rows.offsets[axis], offsets = offsets[: count + 1], offsets[count:]

    def levels(self, axes: Axes) -> list[Level]:
        return [
            join_offsets([piece.offsets(axis) for piece in self.pieces(axes[0])])
            if axis.ragged
            else self.extent(axis)
            for axis in axes
        ]

    def shape(self, axes: Axes) -> tuple[int, ...]:
        depth = _ragged_depth(axes)
        inner = tuple(map(self.extent, axes[depth:]))
        if not depth:
            return inner
        return sum(piece.count(axes[:depth]) for piece in self.pieces(axes[0])), *inner

    def pieces(self, root: Axis | None) -> Iterable["BoundPiece"]:
        if self.table and root:
            return self._table_pieces(root, self.table.rows)
        if chunks := self._chunks.get(root):
            return [BoundPiece(self, rows, root) for rows in chunks]
        return [self.whole]

    def chunks(self, root: Axis, rows: int) -> Iterable["BoundPiece"]:
        if self.table:
            return self._table_pieces(root, rows)
        total, paths = self.extent(root), _paths(root)
        runs = ((start, min(start + rows, total)) for start in range(0, total, rows))
        segments = (Segment(self.arguments, paths, *run) for run in runs)
        return (_PackedPiece(self, _Rows(segment, {}, {}), root) for segment in segments)

    def bytes_along(self, root: Axis) -> int | None:
        paths = _paths(root)
        if len(paths) < len(root.arrays) or any(ITEM in path for path in paths):
            return None  # it is not the outermost axis of arguments alone
        columns = (x for path, x in self.columns.items() if top_level(path) in paths)
        return sum(getattr(column, "nbytes", 0) for column in columns)

    def recoding(self, node: g.Recode) -> NDArray[Any]:
        if node not in self._recodings:
            self._recodings[node] = np.array(node.coder(self.vocabulary.labels), node.dtype)
        return self._recodings[node]

    def _table_pieces(self, root: Axis, most: int) -> Iterator["BoundPiece"]:
        assert self.table is not None
        for first, last, arguments in self.table.pieces():
            for start in range(first, last, most):
                segment = Segment(self.arguments, _paths(root), start, min(start + most, last))
                yield BoundPiece(self, _Rows(segment, {}, {}), root, arguments, start - first)

    def _check_extents(self, axis: Axis) -> None:
        for other, line in () if axis.ragged else axis.merged:
            is_known = all(
                x.source in self._computed or not x.source.computed for x in (axis, other)
            )
            if is_known and self.extent(other) != self.extent(axis):
                raise InputError(
                    f"{line}: {axis} has length {self.extent(axis)} and {other} has length "
                    f"{self.extent(other)}, but they are combined item by item"
                )

    def _check_offsets(self, axis: Axis) -> None:
        for other, line in axis.merged:
            for piece in self.pieces(axis.outer[0]):
                ours, theirs = (join_offsets([piece.offsets(each)]) for each in (axis, other))
                if not np.array_equal(ours, theirs):
                    raise InputError(
                        f"{line}: the lists of {axis} and {other} differ in length, "
                        "but they are combined item by item"
                    )


class BoundPiece:
    def __init__(
        self,
        call: BoundCall,
        rows: _Rows,
        root: Axis | None = None,
        table_arguments: Mapping[str, Any] | None = None,
        table_row: int = 0,
    ) -> None:
        self.call, self.root, (self.segment, self._columns, self._offsets) = call, root, rows
        self.first_row = self.segment.start
        self.table_arguments, self.table_row = table_arguments or {}, table_row

    def extent(self, axis: Axis) -> int:
        return self.segment.stop - self.first_row if axis is self.root else self.call.extent(axis)

    def count(self, axes: Axes) -> int:
        depth = _ragged_depth(axes)
        inner = math.prod(map(self.extent, axes[depth:]))
        if not depth:
            return inner
        offsets = self.offsets(axes[depth - 1])
        return int(offsets[-1] - offsets[0]) * inner

    def argument(self, binding: Binding) -> Any:
        part, subject, dimension = binding
        if isinstance(subject, g.Each):
            return _words(
                [self.argument(Binding(part, x, dimension)) for x in subject.instances], binding
            )
        match part:
            case Part.EXTENT:
                return self.call.extent(subject)
            case Part.TABLE_ROW:
                return self.table_row
            case Part.FIRST_ROW:
                return self.first_row
            case Part.COUNT:
                return self.count(subject)
            case Part.OFFSETS:
                return self.offsets(subject)
            case Part.FIRST_OFFSET:
                return self.offsets(subject)[0]
            case Part.RECODING:
                return self.call.recoding(subject)
        column = self.column(subject)
        match part:
            case Part.DATA:
                return column.data
            case Part.FIRST_BIT:
                return column.first_bit
            case Part.STRIDE:
                in_bytes = subject.plan.scalar.storage is Storage.BYTEWISE
                return column.data.strides[dimension] // (1 if in_bytes else column.data.itemsize)
        assert column.codes is not None
        return column.codes if part is Part.CODES else len(column.codes) - 1

    def offsets(self, axis: Axis) -> NDArray[Any]:
        piece = self._holding(axis.outer)
        return piece.segment.offsets(axis.path) if axis.path else piece._offsets[axis]

    def column(self, node: g.Input) -> ColumnBuffer:
        if (piece := self._holding(node.along)) is not self:
            return piece.column(node)
        if node.plan not in self._columns:
            self._columns[node.plan] = self._read(node.plan)
        return self._columns[node.plan]

    def _read(self, plan: g.AccessPlan) -> ColumnBuffer:
        if plan.validity:
            return self.segment.validity(plan.path, plan.scalar)
        return self.segment.column(plan.path, plan.scalar, self.call.vocabulary)

    def _holding(self, axes: Axes) -> "BoundPiece":
        return self if self.root is None or (axes and axes[0] is self.root) else self.call.whole


class _PackedPiece(BoundPiece):
    """Closes the gaps in its columns: a few rows of a Fortran array span nearly all of it."""

    def _read(self, plan: g.AccessPlan) -> ColumnBuffer:
        column = super()._read(plan)
        if plan.scalar.storage in (Storage.STRIDED, Storage.BYTEWISE):
            return replace(column, data=np.ascontiguousarray(column.data))
        return column


def _words(arguments: list[Any], binding: Binding) -> NDArray[Any]:
    """A number for each instance, or the address of its array, which the piece keeps alive."""
    if isinstance(arguments[0], np.ndarray):
        return np.array([array.ctypes.data for array in arguments], np.int64)
    dtype = binding.subject.dtype if binding.part is Part.DATA else np.dtype(np.int64)
    return np.array(arguments, CODE if dtype == LABEL else dtype)


def _paths(root: Axis) -> list[Path]:
    return [each.path for each in root.arrays if each.path]


def _ragged_depth(axes: Axes) -> int:
    """The number of axes down to the innermost ragged one."""
    for depth in range(len(axes), 0, -1):
        if axes[depth - 1].offsets is not None:
            return depth
    return 0
