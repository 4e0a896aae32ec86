"""Writes the tables that start one program from what a way has read."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes
from bitgrove.dataflow.program import Binding, Part, Phase
from bitgrove.dataflow.schema import CODE, LABEL, Storage
from bitgrove.loops import ir
from bitgrove.runtime import structs as s
from bitgrove.runtime.fast_call import Entry, Symbol, Table
from bitgrove.runtime.forms import ArrayForm, ValueForm
from bitgrove.runtime.native import Frame, as_word
from bitgrove.runtime.structs import CELLS, COLUMNS, WORD, Move
from bitgrove.targets.cpu.fast_call.costs import Costs
from bitgrove.targets.cpu.fast_call.ways import Unsupported, Way, table
from bitgrove.targets.host import HostExecutable, tile_rows
from bitgrove.targets.target import Offer
from bitgrove.traversal.sources.columns import KINDS, DescriptorWord


class FrameWriter:
    """Finds each argument of a program: a constant, or a `Move` from what a way has read."""

    def __init__(self, way: Way, offer: Offer) -> None:
        self.way, self.offer, self.call = way, offer, offer.call
        self.cells = Table(s.Cells(constants=Symbol("constants")))
        self.cells.extend([0] * (way.n_cells - len(self.cells)))
        self.moves: list[Move] = []

    def write(self, executable: HostExecutable, costs: Costs) -> Table:
        pairs = zip(executable.program.phases, executable.frames, strict=True)
        phases = [self._phase(phase, frame) for phase, frame in pairs]
        frame = s.Frame(
            most_rows=costs.most_rows,
            long_rows=costs.long_rows,
            n_cells=len(self.cells),
            moves=table(*self.moves),
            n_moves=len(self.moves),
            phases=table(*phases),
            n_phases=len(phases),
        )
        return table(frame, self.cells)

    def _phase(self, phase: Phase, frame: Any) -> s.Phase:
        (routine,), piece = phase.routines, self.call.whole
        given = {name: self._argument(binding) for name, binding in routine.bindings.items()}
        given |= {name: self.way.buffers[node] for name, node in routine.buffers.items()}
        given |= dict.fromkeys(routine.resumes, 0)
        if root := phase.root:
            given |= {
                "start": 0,
                "stop": self._count((root,)),
                "tile_rows": tile_rows(phase, piece),
            }
        given |= self._table_arguments(routine.function.params)
        assert isinstance(frame, Frame)
        given, first = {**routine.tables, **given}, len(self.cells)
        if not frame.function.slot_of.keys() <= given.keys():
            raise Unsupported
        for param in frame.function.params:
            if isinstance(word := given[param.name], Move):
                self.moves.append(word._replace(target=len(self.cells) * WORD))
                word = 0
            self.cells.append(word if isinstance(param, ir.Buffer) else as_word(param, word))
        return s.Phase(Entry(frame.function), first)

    def _argument(self, binding: Binding) -> Any:
        part, subject, dimension = binding
        if isinstance(subject, g.Each):
            instances = [Binding(part, each, dimension) for each in subject.instances]
            is_value = part is Part.DATA and _is_register(subject.instances[0])
            dtype = CODE if subject.dtype == LABEL else subject.dtype
            return self._in_cells(
                map(self._argument, instances), dtype.itemsize if is_value else WORD
            )
        match part:
            case Part.FIRST_ROW | Part.TABLE_ROW | Part.FIRST_BIT:
                return 0
            case Part.EXTENT:
                return self._count((subject,))
            case Part.COUNT:
                return self._count(subject)
            case Part.STRIDE:
                return self.call.whole.argument(binding)
            case Part.DATA if subject.plan.path in self.way.leaves:
                return self._data(subject)
        if (constant := self.offer.constant(binding)) is None:
            raise Unsupported
        return constant

    def _data(self, node: g.Input) -> Move:
        form, place = self.way.leaves[node.plan.path]
        if isinstance(form, ValueForm) and node.plan.validity:
            place = _next_column(place)
        return Move(place.offset // WORD) if _is_register(node) else place

    def _count(self, axes: Axes) -> Move | int:
        extents = [self.way.extent(axis, self.call) for axis in axes]
        if extents.count(s.ROWS) > 1:
            raise Unsupported
        return Move(per_row=-math.prod(extents)) if s.ROWS in extents else math.prod(extents)

    def _in_cells(self, items: Iterable[Any], size: int = WORD) -> Move:
        """The address of a table that each call makes anew."""
        start, items = len(self.cells) * WORD, list(items)
        self.cells.extend([0] * (len(items) * size // WORD + 2))
        for position, item in enumerate(items):
            if isinstance(item, Move):
                self.moves.append(item._replace(target=start + position * size))
            else:
                self.cells[start // WORD + position] = item
        return Move(CELLS, 0, start)

    def _table_arguments(self, params: Iterable[Any]) -> dict[str, Any]:
        """Those of a model's source, which reads an array or the columns of features."""
        names, leaves = {param.name for param in params}, self.way.leaves
        if not self.offer.width or names.isdisjoint(("matrix", "runs")):
            return {}
        if "runs" in names:
            words = [word for k in range(self.offer.width) for word in self._descriptor(k)]
            return {"runs": self._in_cells(words), "first_run": np.arange(self.offer.width + 1)}
        form, place = leaves[0]
        if isinstance(form, ArrayForm):
            rows, columns = (Move(place.cell + 1 + axis) for axis in range(2))
            strides = (rows, columns) if len(form.shape) == 2 else (0, rows)
        else:
            strides = form.dtype.itemsize, Move(per_row=2 * WORD)
        return {"matrix": place, "row_stride": strides[0], "column_stride": strides[1]}

    def _descriptor(self, feature: int) -> list[Any]:
        words: list[Any] = [0] * len(DescriptorWord)
        words[DescriptorWord.VALUES] = np.array([math.nan])  # for a feature that is not needed
        if feature in self.way.leaves:
            words[DescriptorWord.VALUES] = self.way.leaves[feature][1]
            words[DescriptorWord.STRIDE] = WORD
        words[DescriptorWord.STOP] = s.MANY_ROWS
        words[DescriptorWord.KIND] = [each.dtype for each in KINDS].index(np.dtype(np.float64))
        return words


def _is_register(node: g.Node) -> bool:
    return isinstance(node, g.Input) and node.plan.scalar.storage is Storage.REGISTER


def _next_column(place: Move) -> Move:
    if place.cell == COLUMNS:
        return place._replace(per_row=place.per_row + WORD)
    return place._replace(offset=place.offset + WORD)
