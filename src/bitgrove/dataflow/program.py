"""A lowered graph as plain data: all that running, explaining and exporting it need to know."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.registry import ROWS_IN_A_TOTAL
from bitgrove.dataflow.results import Output
from bitgrove.dataflow.schema import CODE, LABEL, DType, Path
from bitgrove.loops import ir
from bitgrove.loops.threads import BlockShape
from bitgrove.traversal.traversal import Cost


class Part(StrEnum):
    """What a parameter takes from a call. Each comment names the subject of its binding."""

    FIRST_ROW = auto()  # none: the rows of the root axis that lie in earlier pieces
    TABLE_ROW = auto()  # none: the row of the bound table's own arguments where the piece starts
    COUNT = auto()  # axes: their number of positions in the piece
    EXTENT = auto()  # an axis
    OFFSETS = auto()  # a ragged axis
    FIRST_OFFSET = auto()
    DATA = auto()  # an input
    FIRST_BIT = auto()
    STRIDE = auto()
    CODES = auto()
    LAST_CODE = auto()
    RECODING = auto()  # a recoding: what each of the call's labels becomes


class Binding(NamedTuple):
    """For a subject that is a `g.Each`, the argument has a word for each of its instances."""

    part: Part
    subject: Any = None
    dimension: int = 0  # of a stride


class Piece(Protocol):
    """Some rows of the axis `root`, numbered from 0, and the whole of every other axis."""

    root: Axis | None
    first_row: int
    table_arguments: Mapping[str, Any]  # those that a bound table's source declares

    def extent(self, axis: Axis) -> int: ...

    def count(self, axes: Axes) -> int:
        """The number of positions."""

    def argument(self, binding: Binding) -> Any: ...


class CallData(Protocol):
    """The data of one call."""

    @property
    def whole(self) -> Piece: ...

    @property
    def columns(self) -> Mapping[Path, Any]: ...

    def extent(self, axis: Axis) -> int: ...

    def shape(self, axes: Axes) -> tuple[int, ...]:
        """Of the array that holds a value: flat down to its innermost ragged axis."""

    def define(self, axis: Axis, lengths: Any) -> None:
        """Gives a computed axis the lengths that its `Lengths` node has stored."""

    def pieces(self, root: Axis | None) -> Iterable[Piece]:
        """Covers the rows in order, with as few pieces as need no column to be copied."""

    def chunks(self, root: Axis, rows: int) -> Iterable[Piece]:
        """Covers the rows in order, with pieces that are compact enough to send to a device."""

    def bytes_along(self, root: Axis) -> int | None:
        """The size of what `chunks` cuts, or None if the axis cannot be cut."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Partials(g.Node):
    """A whole-array reduction's totals for each block of rows, which a later phase combines."""

    total: g.Reduce

    @property
    def access(self) -> g.AccessPattern:
        return self.total.access


@dataclass(frozen=True, eq=False)
class Routine:
    """A function of the positions from `start` to `stop` on `axes`, and its arguments' origins."""

    function: ir.Function
    axes: Axes
    tables: Mapping[str, Any]  # the same in every call
    bindings: Mapping[str, Binding]
    buffers: Mapping[str, g.Node]
    resumes: Mapping[str, g.Node]  # the partial totals of a block that began in an earlier piece
    block: BlockShape = field(default_factory=BlockShape)  # for a machine with blocks of threads
    on_host: bool = False  # it reads a table that a device cannot

    def arguments(self, piece: Piece) -> dict[str, Any]:
        bound = {name: piece.argument(binding) for name, binding in self.bindings.items()}
        return {**bound, **piece.table_arguments}


class Workload(NamedTuple):
    """What decides how many of a phase's rows go in a tile, and to a thread."""

    tile_positions: int  # of the largest of `stored`
    stored: frozenset[Axes]
    looped: frozenset[Axes]
    forests: tuple[tuple[Axes, Cost], ...]  # the rows of each, and what they cost
    computed_columns: int  # of their features
    sweeps: bool  # whether each row reads a whole axis of the input, or takes a loop's steps


@dataclass(frozen=True, eq=False)
class Phase:
    """Work on the rows of one top-level axis, or on scalars. Any run of rows can be done alone."""

    root: Axis | None
    routines: tuple[Routine, ...]  # one, unless the machine has blocks of threads
    stores: tuple[g.Node, ...]
    temporaries: tuple[g.Node, ...]  # buffers between its routines, which last for one piece
    workload: Workload


@dataclass(frozen=True, eq=False)
class Program:
    graph: g.Graph
    phases: tuple[Phase, ...]
    buffers: tuple[g.Node, ...]  # the values that are kept whole, the outputs among them
    separable: frozenset[Axis]  # the top-level axes whose rows never look at one another

    def layout(self, node: g.Node, call: CallData) -> tuple[tuple[int, ...], DType]:
        """The shape and type of a buffer."""
        shape, assembly = call.shape(node.axes), self.graph.assembly
        if isinstance(node, Partials):
            shape = (-(-shape[0] // ROWS_IN_A_TOTAL),)
        elif isinstance(assembly, Output) and assembly.method and not assembly.method.sections:
            shape = (shape[0], *assembly.method.row_shape)
        return shape, CODE if node.dtype == LABEL else np.dtype(node.dtype)


def lies_along(node: g.Node, root: Axis | None) -> bool:
    """Whether a buffer has a part for each row, so that a piece of the rows has a piece of it."""
    return node.axes[:1] == (root,) and not isinstance(node, Partials)
