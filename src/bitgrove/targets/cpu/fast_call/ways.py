"""Writes the tables that read one form of call, and lays out the cells that it is read into."""

import ctypes
from array import array
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.lists import Lengths
from bitgrove.dataflow.program import CallData, Program
from bitgrove.runtime.forms import (
    MOST_REMEMBERED,
    ArrayForm,
    Form,
    Memo,
    RecordForm,
    RowsForm,
    ValueForm,
    is_short,
    leaves,
)
from bitgrove.targets.cpu.fast_call import structs as s
from bitgrove.targets.cpu.fast_call.structs import CELLS, COLUMNS, WORD, Move
from bitgrove.targets.target import Finish, Offer


class Unsupported(Exception):
    """The program needs more of a call than a way can give it."""


class Way:
    """Lays out the cells of one form of call, and says where each of its values then lies."""

    def __init__(self, code: Mapping[str, int], offer: Offer, program: Program) -> None:
        self._code, self._owners, self._row_paths = code, list[object](), offer.form.rows
        self.frames: dict[object, int] = {}  # by executable: an address, or 0 if it has none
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
        way = s.Way(
            counter=self._counter(offer.form.root),
            reader=self._reader(offer.form.root),
            approval=self._memo(offer.form.approval),
            seen=seen,
            n_values=n_values,
            n_columns=self._n_columns,
            buffers=self.table(*buffers),
            n_buffers=len(nodes),
            n_owned=n_owned,
            n_results=len(set(outputs)),
            finish=self._object(_of_distinct(offer.finish, [*map(nodes.index, outputs)])),
        )
        self._words = np.zeros(len(way) + s.MANY_ROWS + 1, np.int64)
        self._words[: len(way)], self.address = way, self._words.ctypes.data

    def serve(self, counts: range, frame: int) -> None:
        """Calls with these numbers of rows take this frame from now on."""
        self._words[len(s.Way._fields) :][counts.start : counts.stop] = frame

    def table(self, *structs: Iterable[int]) -> int:
        """The address of their words, which last as long as the way."""
        self._owners.append(words := array("q", [word for struct in structs for word in struct]))
        return words.buffer_info()[0]

    def keep(self, value: object) -> None:
        self._owners.append(value)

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

    def _object(self, value: object) -> int:
        self.keep(value)
        return 0 if value is None else id(value)

    def _memo(self, memo: Memo | None) -> int:
        """Entries are never removed, so a borrowed result stays alive without the GIL."""
        if memo is None:
            return 0
        function, arguments, known = memo
        results = {key: function(*arguments, key) for key in (known(*arguments) if known else ())}
        room = len(results) + MOST_REMEMBERED

        def learn(key: object) -> object:
            result = function(*arguments, key)
            if len(results) < room and key == key and is_short(key):
                results.setdefault(key, result)
            return result

        return self.table(s.Memo(self._object(results), self._object(learn)))

    def _buffer(self, node: g.Node, program: Program, call: CallData) -> s.Buffer:
        """A buffer of totals for blocks of rows gets room for one in every row."""
        if isinstance(node, Lengths):
            raise Unsupported
        extents = [self.extent(axis, call) for axis in node.axes]
        shape, dtype = program.layout(node, call)
        stated = [s.ROWS if extents[k : k + 1] == [s.ROWS] else n for k, n in enumerate(shape)]
        return s.Buffer(
            self._object(dtype), len(shape), self.table(stated), self.buffers[node].cell
        )

    def _counter(self, form: Form) -> int:
        """A reader that goes straight to the first object that has the call's rows, if any does."""
        if isinstance(form, RowsForm):
            return self.table(s.RowsReader(self._code["count_rows"], self._object(form.type), 0))
        if isinstance(form, ArrayForm) and form.shape[0] is None:
            return self.table(self._array_reader(form, "count_array"))
        for key, field in form.fields if isinstance(form, RecordForm) else ():
            if counter := self._counter(field):
                assert isinstance(form, RecordForm)
                return self._record_reader(form._replace(size=None), [(key, counter)])
        return 0

    def _reader(self, form: Form, in_rows: bool = False) -> int:
        if isinstance(form, RowsForm):
            item = self._reader(form.item, in_rows=True)
            return self.table(s.RowsReader(self._code["read_rows"], self._object(form.type), item))
        if isinstance(form, RecordForm):
            fields = [(key, self._reader(field, in_rows)) for key, field in form.fields]
            return self._record_reader(form, fields)
        if isinstance(form, ValueForm):
            return self.table(self._value_reader(form, in_rows))
        cell, owner = self._reserve(1 + len(form.shape)), self._next_owner
        self.leaves[form.name], self._next_owner = (form, Move(cell)), owner + 1
        return self.table(self._array_reader(form, "read_array", cell, owner))

    def _record_reader(self, form: RecordForm, fields: Sequence[tuple[Hashable, int]]) -> int:
        reader = s.RecordReader(
            read=self._code["read_record"],
            type=self._object(form.type),
            get=self._code["PyObject_GetAttr" if form.by_attribute else "PyObject_GetItem"],
            size=-1 if form.size is None else form.size,
            approval=self._memo(form.approval),
            fields=self.table(*(s.Field(self._object(key), field) for key, field in fields)),
            n_fields=len(fields),
        )
        return self.table(reader)

    def _array_reader(
        self, form: ArrayForm, function: str, cell: int = 0, owner: int = 0
    ) -> s.ArrayReader:
        return s.ArrayReader(
            read=self._code[function],
            dtype_code=ctypes.c_int64.from_address(id(form.dtype) + WORD * s.DTYPE_CODE).value,
            ndim=len(form.shape),
            shape=self.table(s.ROWS if extent is None else extent for extent in form.shape),
            strides=self.table(form.strides) if form.strides else 0,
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
            read=self._code["read_value"],
            kinds=form.kinds,
            usual=form.usual,
            largest=form.largest,
            codes=self._memo(form.codes),
            float_codes=self._memo(form.codes and form.codes._replace(known=None)),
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
