"""The data of one call, as a graph sees it: extents, offsets and columns by axis and plan."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.schema import CODE, LABEL
from bitgrove.errors import InputError
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.inputs.nested.results import Level, join_offsets
from bitgrove.inputs.nested.segment import ColumnBuffer, Segment, StringPool, split


class Call:
    """Each of the `separable` top-level axes may be worked on one chunk of its arrays at a time."""

    def __init__(
        self,
        arguments: Arguments,
        merged: Axes,
        labels: Sequence[str],
        separable: Collection[Axis] = (),
    ) -> None:
        self.arguments = arguments
        self.vocabulary = StringPool(labels)
        self.whole = Piece(self, Segment(arguments))
        self._pieces: dict[Axis | None, list[Piece]] = {}
        for axis in merged:
            if not axis.ragged:
                self._check_extents(axis)
        for axis in separable if arguments.chunked else ():
            arrays = [each.path for each in (axis, *dict(axis.merged)) if each.path]
            if segments := split(arguments, arrays):
                self._pieces[axis] = [Piece(self, segment, axis) for segment in segments]
        for axis in merged:
            if axis.ragged:
                self._check_offsets(axis)

    def extent(self, axis: Axis) -> int:
        axis = axis.source
        if axis.size is not None:
            return axis.size
        assert axis.path is not None
        return self.arguments.extents[axis.path]

    def pieces(self, root: Axis | None) -> list["Piece"]:
        return self._pieces.get(root) or [self.whole]

    def levels(self, axes: Axes) -> list[Level]:
        return [
            join_offsets([piece.offsets(axis) for piece in self.pieces(axes[0])])
            if axis.ragged
            else self.extent(axis)
            for axis in axes
        ]

    def shape(self, axes: Axes) -> tuple[int, ...]:
        """Of the array that holds a value: flat down to its innermost ragged axis."""
        depth = ragged_depth(axes)
        inner = tuple(self.extent(axis) for axis in axes[depth:])
        if not depth:
            return inner
        return sum(piece.count(axes[:depth]) for piece in self.pieces(axes[0])), *inner

    def allocate(self, node: g.Node) -> NDArray[Any]:
        return np.empty(self.shape(node.axes), CODE if node.dtype == LABEL else node.dtype)

    def table(self, node: g.Table) -> NDArray[Any]:
        if node.dtype != LABEL:
            return node.values
        codes = [self.vocabulary.code(label) for label in node.values.flat]
        return np.array(codes, CODE).reshape(node.values.shape)

    def recoding(self, node: g.Recode) -> NDArray[Any]:
        """What each label's code becomes. Every column of labels must have been read by now."""
        return np.array(node.coder(self.vocabulary.labels), node.dtype)

    def _check_extents(self, axis: Axis) -> None:
        for other, line in axis.merged:
            if self.extent(other) != self.extent(axis):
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


class Piece:
    """Some rows of the axis `root`, numbered from 0, and the whole of every other axis."""

    def __init__(self, call: Call, segment: Segment, root: Axis | None = None) -> None:
        self.call, self.segment, self.root = call, segment, root
        self.first_row = segment.start
        self._columns: dict[g.Plan, ColumnBuffer] = {}

    def _holding(self, axes: Axes) -> "Piece":
        return self if axes and axes[0] is self.root else self.call.whole

    def extent(self, axis: Axis) -> int:
        return self.segment.stop - self.first_row if axis is self.root else self.call.extent(axis)

    def offsets(self, axis: Axis) -> NDArray[Any]:
        assert axis.path is not None
        return self._holding(axis.outer).segment.offsets(axis.path)

    def count(self, axes: Axes) -> int:
        """The number of positions."""
        depth = ragged_depth(axes)
        inner = math.prod(self.extent(axis) for axis in axes[depth:])
        if not depth:
            return inner
        offsets = self.offsets(axes[depth - 1])
        return int(offsets[-1] - offsets[0]) * inner

    def column(self, node: g.Input) -> ColumnBuffer:
        piece, plan = self._holding(node.along), node.plan
        if plan not in piece._columns:
            piece._columns[plan] = (
                piece.segment.validity(plan.path)
                if plan.validity
                else piece.segment.column(plan.path, plan.scalar, self.call.vocabulary)
            )
        return piece._columns[plan]


def ragged_depth(axes: Axes) -> int:
    """The number of axes down to the innermost ragged one."""
    return max((depth for depth, axis in enumerate(axes, 1) if axis.ragged), default=0)
