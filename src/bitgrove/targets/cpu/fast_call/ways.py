"""Writes the tables that read one form of call, and lays out the cells that it is read into."""

import ctypes
from collections.abc import Hashable, Iterable, Sequence

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.lists import Lengths
from bitgrove.dataflow.program import CallData, Program
from bitgrove.runtime import structs as s
from bitgrove.runtime.fast_call import Object, Symbol, Table, Word
from bitgrove.runtime.forms import (
    ArrayForm,
    Form,
    RecordForm,
    RowsForm,
    ValueForm,
    leaves,
)
from bitgrove.runtime.structs import CELLS, COLUMNS, WORD, Move
from bitgrove.targets.target import Finish, Offer


class Unsupported(Exception):
    """The program needs more of a call than a way can give it."""


def table(*structs: Iterable[Word]) -> Table:
    return Table(word for struct in structs for word in struct)


class Way:
    """Lays out the cells of one form of call, and says where each of its values then lies."""

    def __init__(self, offer: Offer, program: Program) -> None:
        self._row_paths = offer.form.rows
        outputs, found = program.graph.outputs, list(leaves(offer.form.root))
        nodes = list(dict.fromkeys([*outputs, *program.buffers]))
        n_values = sum(isinstance(leaf, ValueForm) for leaf, _ in found)
        self.n_cells, self._n_columns = len(s.Cells._fields), 0
        n_owned = len(nodes) + len(found) - n_values
        self._next_owner = self._reserve(n_owned) + len(nodes)
        seen = self._reserve(-(-n_values // WORD))
        self._next_seen = seen * WORD
        self.leaves: dict[Hashable, tuple[ValueForm | ArrayForm, Move]] = {}
        self.buffers = {node: Move(self._reserve(1)) for node in nodes}
        buffers = [self._buffer(node, program, offer.call) for node in nodes]
        finish = _of_distinct(offer.finish, [*map(nodes.index, outputs)])
        way = s.Way(
            counter=self._counter(offer.form.root),
            reader=self._reader(offer.form.root),
            approval=offer.form.approval or 0,
            seen=seen,
            n_values=n_values,
            n_columns=self._n_columns,
            buffers=table(*buffers),
            n_buffers=len(nodes),
            n_owned=n_owned,
            n_results=len(set(outputs)),
            finish=Object(finish) if finish else 0,
        )
        self.table = Table(way)

    def extent(self, axis: Axis, call: CallData) -> int:
        source = axis.source
        if axis.ragged or source.computed or (source.size is None and source.path is None):
            raise Unsupported
        if source.size is None and source.path in self._row_paths:
            return s.ROWS
        if not (extent := call.extent(axis)):
            raise Unsupported
        return extent

    def _reserve(self, cells: int) -> int:
        self.n_cells += cells
        return self.n_cells - cells

    def _buffer(self, node: g.Node, program: Program, call: CallData) -> s.Buffer:
        """A buffer of totals for blocks of rows gets room for one in every row."""
        if isinstance(node, Lengths):
            raise Unsupported
        extents = [self.extent(axis, call) for axis in node.axes]
        shape, dtype = program.layout(node, call)
        stated = [s.ROWS if extents[k : k + 1] == [s.ROWS] else n for k, n in enumerate(shape)]
        return s.Buffer(Object(dtype), len(shape), table(stated), self.buffers[node].cell)

    def _counter(self, form: Form) -> Word:
        """A reader that goes straight to the first object that has the call's rows, if any does."""
        if isinstance(form, RowsForm):
            return table(s.RowsReader(Symbol("count_rows"), Object(form.type), 0))
        if isinstance(form, ArrayForm) and form.shape[0] is None:
            return table(self._array_reader(form, "count_array"))
        for key, field in form.fields if isinstance(form, RecordForm) else ():
            if counter := self._counter(field):
                assert isinstance(form, RecordForm)
                return self._record_reader(form._replace(size=None), [(key, counter)])
        return 0

    def _reader(self, form: Form, in_rows: bool = False) -> Word:
        if isinstance(form, RowsForm):
            item = self._reader(form.item, in_rows=True)
            return table(s.RowsReader(Symbol("read_rows"), Object(form.type), item))
        if isinstance(form, RecordForm):
            fields = [(key, self._reader(field, in_rows)) for key, field in form.fields]
            return self._record_reader(form, fields)
        if isinstance(form, ValueForm):
            return table(self._value_reader(form, in_rows))
        cell, owner = self._reserve(1 + len(form.shape)), self._next_owner
        self.leaves[form.name], self._next_owner = (form, Move(cell)), owner + 1
        return table(self._array_reader(form, "read_array", cell, owner))

    def _record_reader(self, form: RecordForm, fields: Sequence[tuple[Hashable, Word]]) -> Word:
        reader = s.RecordReader(
            read=Symbol("read_record"),
            type=Object(form.type),
            get=Symbol("PyObject_GetAttr" if form.by_attribute else "PyObject_GetItem"),
            size=-1 if form.size is None else form.size,
            approval=form.approval or 0,
            fields=table(*(s.Field(Object(key), field) for key, field in fields)),
            n_fields=len(fields),
        )
        return table(reader)

    def _array_reader(
        self, form: ArrayForm, function: str, cell: int = 0, owner: int = 0
    ) -> s.ArrayReader:
        return s.ArrayReader(
            read=Symbol(function),
            dtype_code=ctypes.c_int64.from_address(id(form.dtype) + WORD * s.DTYPE_CODE).value,
            ndim=len(form.shape),
            shape=table(s.ROWS if extent is None else extent for extent in form.shape),
            strides=table(form.strides) if form.strides else 0,
            flags=0 if form.strides or form.has_any_strides else s.C_CONTIGUOUS,
            cell=cell,
            owner=owner,
        )

    def _value_reader(self, form: ValueForm, in_rows: bool) -> s.ValueReader:
        column, cell = (self._n_columns, 0) if in_rows else (-1, self._reserve(2))
        self._n_columns += 2 * in_rows
        self._next_seen += 1
        place = Move(COLUMNS, column * WORD) if in_rows else Move(CELLS, 0, cell * WORD)
        self.leaves[form.name] = form, place
        return s.ValueReader(
            read=Symbol("read_value"),
            kinds=form.kinds,
            usual=form.usual,
            largest=form.largest,
            codes=form.codes or 0,
            float_codes=form.codes._replace(known=None) if form.codes else 0,
            stored=s.STORED.index(form.dtype),
            column=column,
            cell=cell,
            seen=self._next_seen - 1,
        )


def _of_distinct(finish: Finish | None, positions: Sequence[int]) -> Finish | None:
    """Passes may have found that some outputs are equal. Each is still an array of its own."""
    if finish is None or len(set(positions)) == len(positions):
        return finish
    return lambda *arrays: finish(*(arrays[k].copy() for k in positions))
