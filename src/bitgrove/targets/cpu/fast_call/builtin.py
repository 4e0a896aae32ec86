"""The code of the fast call: a `METH_FASTCALL` builtin, `answer(argument, arena)`.

It is the same for every program, since all that differs is in the tables of `structs.py`. It tries
each *way* in turn:

1. The way's counter finds the number of rows, which picks a frame, which is copied to the *cells*.
2. The way's reader checks the argument's objects, and stores their values and addresses in cells.
3. Arrays are allocated, and *moves* fill the slots of the program's phases from the cells.
4. The phases run, and their arrays become the result.

Each step gives 0 if anything is amiss, and the call is then declined. Only new references are
taken from containers, so another thread may change one at any moment.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any, TypeVar

from bitgrove.loops import ir
from bitgrove.loops.handles import Expr, Operand
from bitgrove.loops.types import F64, I32, I64, U8, U64, Type
from bitgrove.runtime import structs as s
from bitgrove.runtime.forms import FLOATS, INTEGERS, KIND_OF_TYPE, Kind
from bitgrove.runtime.structs import WORD
from bitgrove.runtime.toolchain import Module
from bitgrove.targets.cpu.fast_call.foreign import ForeignBuilder, foreign_module

S = TypeVar("S")

_STACK_BYTES = 3072  # with the rest of its frame under a page, which Windows would have to probe
_MOST_DIMENSIONS = 64  # NumPy's

_FUNCTIONS: list[Callable[..., Any]] = []


def builtin_module() -> Module:
    return foreign_module([*map(_built, _FUNCTIONS)])


def _native(write: Callable[..., Any]) -> Callable[..., Expr]:
    """Makes a C function of words from one that writes its body. Calling that writes a call."""
    _FUNCTIONS.append(write)
    return lambda b, *arguments: b.invoke(write.__name__, *arguments)


def _built(write: Callable[..., Any]) -> ir.Function:
    b, (_, *names) = ForeignBuilder(write.__name__), signature(write).parameters
    b.leave(write(b, *map(b.scalar, names)))
    return b.finish()


# Tables and objects


def _load(b: ForeignBuilder, struct: Callable[..., S], address: Expr) -> S:
    words = b.words(address)
    return struct(*(words[k] for k in range(len(_fields(struct)))))


def _fields(struct: Any) -> tuple[str, ...]:
    return tuple(struct._fields)


def _after(struct: Any, address: Expr) -> Expr:
    return address + WORD * len(_fields(struct))


def _set(b: ForeignBuilder, cells: Expr, /, **values: Operand) -> None:
    for name, value in values.items():
        b.words(cells)[s.Cells._fields.index(name)] = value


@contextmanager
def _each(b: ForeignBuilder, struct: Callable[..., S], first: Expr, count: Expr) -> Iterator[S]:
    size = WORD * len(_fields(struct))
    with b.loop(first, first + count * size, size) as address:
        yield _load(b, struct, address)


def _type_of(b: ForeignBuilder, value: Expr) -> Expr:
    return b.words(value)[s.OBJECT_TYPE]


def _constants(b: ForeignBuilder, cells: Expr) -> s.Constants:
    return _load(b, s.Constants, _load(b, s.Cells, cells).constants)


def _is_any(kind: Expr, kinds: Kind | Expr) -> Expr:
    return kind & (int(kinds) if isinstance(kinds, Kind) else kinds) != 0


def _extent(b: ForeignBuilder, stated: Expr, rows: Expr) -> Expr:
    return b.select(stated == s.ROWS, rows, stated)


@_native
def recall(b: ForeignBuilder, address: Expr, key: Expr) -> Expr:
    """A new reference to a memo's result."""
    memo = _load(b, s.Memo, address)
    known = b.invoke("PyDict_GetItemWithError", memo.results, key)
    with b.when(known != 0):
        b.invoke("Py_IncRef", known)
        b.leave(known)
    b.require(b.invoke("PyErr_Occurred") == 0)
    return b.invoke("PyObject_CallOneArg", memo.learn, key)


@_native
def approves(b: ForeignBuilder, memo: Expr, key: Expr, cells: Expr) -> Expr:
    """Takes over the key, which may have failed to be made."""
    b.require(key != 0)
    verdict = recall(b, memo, key)
    b.invoke("Py_DecRef", key)
    b.invoke("Py_DecRef", verdict)
    true: Expr = _constants(b, cells).true
    return (verdict == true).to(I64)


# Readers


def _read(b: ForeignBuilder, reader: Expr, value: Expr, cells: Expr, row: Operand) -> Expr:
    return b.invoke(b.words(reader)[0], reader, value, cells, row)


def _read_part(b: ForeignBuilder, reader: Expr, part: Expr, cells: Expr, row: Expr) -> None:
    """Of a new reference, or of 0 for a part that is not there."""
    b.require(part != 0)
    is_read = _read(b, reader, part, cells, row)
    b.invoke("Py_DecRef", part)
    b.require(is_read != 0)


@_native
def read_record(b: ForeignBuilder, address: Expr, record: Expr, cells: Expr, row: Expr) -> int:
    reader = _load(b, s.RecordReader, address)
    b.require(_type_of(b, record) == reader.type)
    with b.when(reader.size >= 0), b.when(b.invoke("PyObject_Size", record) != reader.size):
        b.require(reader.approval != 0)
        keys = b.invoke("PySequence_Tuple", record)
        b.require(approves(b, reader.approval, keys, cells) != 0)
    with _each(b, s.Field, reader.fields, reader.n_fields) as field:
        _read_part(b, field.reader, b.invoke(reader.get, record, field.key), cells, row)
    return 1


@_native
def count_rows(b: ForeignBuilder, address: Expr, items: Expr, cells: Expr, _: Expr) -> int:
    b.require(_type_of(b, items) == _load(b, s.RowsReader, address).type)
    _set(b, cells, rows=b.invoke("PyObject_Size", items))
    return 1


@_native
def read_rows(b: ForeignBuilder, address: Expr, items: Expr, cells: Expr, _: Expr) -> int:
    reader, rows = _load(b, s.RowsReader, address), _load(b, s.Cells, cells).rows
    b.require(_type_of(b, items) == reader.type)
    b.require(b.invoke("PyObject_Size", items) == rows)
    with b.loop(0, rows, name="row") as row:
        _read_part(b, reader.item, b.invoke("PySequence_GetItem", items, row), cells, row)
    return 1


def _require_array(b: ForeignBuilder, reader: s.ArrayReader, array: Expr, cells: Expr) -> None:
    b.require(_type_of(b, array) == _constants(b, cells).array_type)
    words = b.words(array)
    b.require(words.load(s.ARRAY_NDIM, I32).to(I64) == reader.ndim)
    b.require(b.words(words[s.ARRAY_DTYPE])[s.DTYPE_CODE] == reader.dtype_code)


@_native
def count_array(b: ForeignBuilder, address: Expr, array: Expr, cells: Expr, _: Expr) -> int:
    _require_array(b, _load(b, s.ArrayReader, address), array, cells)
    _set(b, cells, rows=b.words(b.words(array)[s.ARRAY_SHAPE])[0])
    return 1


@_native
def read_array(b: ForeignBuilder, address: Expr, array: Expr, cells: Expr, _: Expr) -> int:
    reader, rows = _load(b, s.ArrayReader, address), _load(b, s.Cells, cells).rows
    _require_array(b, reader, array, cells)
    words, own = b.words(array), b.words(cells).view(reader.cell)
    b.require(words.load(s.ARRAY_FLAGS, I32).to(I64) & reader.flags == reader.flags)
    with b.loop(0, reader.ndim, name="axis") as axis:
        extent, stride = (b.words(words[at])[axis] for at in (s.ARRAY_SHAPE, s.ARRAY_STRIDES))
        b.require(extent == _extent(b, b.words(reader.shape)[axis], rows))
        with b.when(reader.strides != 0):
            b.require(stride == b.words(reader.strides)[axis])
        own[axis + 1] = stride
    own[0] = words[s.ARRAY_DATA]
    b.invoke("Py_IncRef", array)
    b.words(cells)[reader.owner] = array
    return 1


@_native
def read_value(b: ForeignBuilder, address: Expr, value: Expr, cells: Expr, row: Expr) -> int:
    reader, header = _load(b, s.ValueReader, address), _load(b, s.Cells, cells)
    overflow = b.stack(WORD)
    kind = b.variable(_kind_of(b, value, header.constants), "kind")
    b.require(_is_any(kind.value, reader.kinds))
    number, integer = b.variable(b.const(math.nan, F64)), b.variable(b.const(0))
    is_float = _is_any(kind.value, FLOATS)
    with b.when(is_float):
        number.value = b.invoke("PyFloat_AsDouble", value, result=F64)
        kind.value = b.select(number.value.is_nan(), int(Kind.NAN), kind.value)
    with b.when(_is_any(kind.value, INTEGERS | Kind.BOOL)):
        integer.value = b.invoke("PyLong_AsLongLongAndOverflow", value, overflow)
        is_small = abs(integer.value).to(U64) <= reader.largest.to(U64)
        b.require(is_small & (b.words(overflow, I32)[0] == 0))
        number.value = integer.value.to(F64)
    with b.when(reader.codes != 0):
        code = recall(b, b.select(is_float, reader.float_codes, reader.codes), value)
        b.require(code != 0)
        number.value = b.invoke("PyFloat_AsDouble", code, result=F64)
        integer.value = number.value.to(I64)
        b.invoke("Py_DecRef", code)
    b.words(cells, U8)[reader.seen] |= kind.value.to(U8)
    _set(b, cells, unusual=header.unusual | kind.value & ~reader.usual)

    in_rows, length = reader.column >= 0, header.rows * WORD
    data = b.select(in_rows, header.columns + reader.column * length, cells + reader.cell * WORD)
    for position, dtype in enumerate(s.STORED):
        with b.when(reader.stored == position):
            _store(b, data, row, (number if dtype.kind == "f" else integer).value, Type.of(dtype))
    _store_bit(b, data + b.select(in_rows, length, WORD), row, kind.value != int(Kind.NONE))
    return 1


def _kind_of(b: ForeignBuilder, value: Expr, constants: Expr) -> Expr:
    own, types, kind = _type_of(b, value), b.words(_after(s.Constants, constants)), b.const(0)
    for position, each in enumerate(KIND_OF_TYPE.values()):
        kind = b.select(own == types[position], int(each), kind)
    return kind


def _store(b: ForeignBuilder, column: Expr, row: Expr, value: Expr, type: Type) -> None:
    if type.is_bool:
        _store_bit(b, column, row, value != 0)
    else:
        b.words(column, type)[row] = value.to(type)


def _store_bit(b: ForeignBuilder, column: Expr, row: Expr, bit: Expr) -> None:
    """Rows come in order, so the first bit of a byte clears it."""
    bitmap, place = b.words(column, U8), (row & 7).to(U8)
    bitmap[row >> 3] = b.select(place == 0, 0, bitmap[row >> 3]) | bit.to(U8) << place


# A call


@_native
def prepare(b: ForeignBuilder, way_at: Expr, argument: Expr, cells: Expr) -> int:
    """Reads the argument, and allocates the buffers."""
    way, rows = _load(b, s.Way, way_at), _load(b, s.Cells, cells).rows
    shape, owned = b.stack(_MOST_DIMENSIONS * WORD), b.variable(_after(s.Cells, cells))
    b.require(_read(b, way.reader, argument, cells, 0) != 0)
    with b.when(_load(b, s.Cells, cells).unusual != 0):
        kinds = b.invoke("PyBytes_FromStringAndSize", cells + way.seen * WORD, way.n_values)
        b.require(approves(b, way.approval, kinds, cells) != 0)
    with _each(b, s.Buffer, way.buffers, way.n_buffers) as buffer:
        with b.loop(0, buffer.ndim, name="axis") as axis:
            b.words(shape)[axis] = _extent(b, b.words(buffer.shape)[axis], rows)
        b.invoke("Py_IncRef", buffer.dtype)
        described = _constants(b, cells).array_type, buffer.dtype, buffer.ndim.to(I32), shape
        array = b.invoke("PyArray_NewFromDescr", *described, 0, 0, b.const(0, I32), 0)
        b.require(array != 0)
        b.words(owned.value)[0], b.words(cells)[buffer.cell] = array, b.words(array)[s.ARRAY_DATA]
        owned.value += WORD
    return 1


@_native
def run(b: ForeignBuilder, frame_at: Expr, cells: Expr, arena: Expr) -> Expr:
    frame, rows = _load(b, s.Frame, frame_at), _load(b, s.Cells, cells).rows
    with _each(b, s.Move, frame.moves, frame.n_moves) as move:
        word = b.words(cells)[move.cell] + move.per_row * rows + move.offset
        b.words(cells + move.target)[0] = word
    thread, status = b.variable(b.const(0), "thread"), b.variable(b.const(0), "status")
    with b.when(rows >= frame.long_rows):
        thread.value = b.invoke("PyEval_SaveThread")
    end = b.words(arena)[-1]
    with _each(b, s.Phase, frame.phases, frame.n_phases) as phase, b.when(status.value == 0):
        status.value = b.invoke(phase.entry, cells + phase.slots * WORD, arena, end)
    with b.when(thread.value != 0):
        b.invoke("PyEval_RestoreThread", thread.value)
    return (status.value == 0).to(I64)


@_native
def complete(
    b: ForeignBuilder, way_at: Expr, frame: Expr, argument: Expr, cells: Expr, arena: Expr
) -> Expr:
    way, owned = _load(b, s.Way, way_at), _after(s.Cells, cells)
    b.require(prepare(b, way_at, argument, cells) != 0)
    b.require(run(b, frame, cells, arena) != 0)
    with b.when(way.finish != 0):
        b.leave(b.invoke("PyObject_Vectorcall", way.finish, owned, way.n_results, 0))
    b.invoke("Py_IncRef", result := b.words(owned)[0])
    return result


@_native
def attempt(b: ForeignBuilder, way_at: Expr, argument: Expr, constants: Expr, arena: Expr) -> Expr:
    way, stack = _load(b, s.Way, way_at), b.stack(_STACK_BYTES)
    _set(b, stack, rows=1, constants=constants)
    with b.when(way.counter != 0):
        b.require(_read(b, way.counter, argument, stack, 0) != 0)
    rows = _load(b, s.Cells, stack).rows
    frame_at = b.words(_after(s.Way, way_at))[rows.min(s.MANY_ROWS)]
    b.require(frame_at != 0)
    frame = _load(b, s.Frame, frame_at)
    b.require(rows <= frame.most_rows)

    size, memory = (frame.n_cells + way.n_columns * rows) * WORD, b.variable(stack)
    with b.when(size > _STACK_BYTES):
        memory.value = b.invoke("PyMem_Malloc", size)
        b.require(memory.value != 0)
    cells = memory.value
    b.invoke("copy_bytes", cells, _after(s.Frame, frame_at), frame.n_cells * WORD)
    _set(b, cells, cells=cells, rows=rows, columns=cells + frame.n_cells * WORD)
    result = complete(b, way_at, frame_at, argument, cells, arena)
    with b.loop(0, way.n_owned) as k:
        b.invoke("Py_DecRef", b.words(_after(s.Cells, cells))[k])
    with b.when(cells != stack):
        b.invoke("PyMem_Free", cells)
    return result


@_native
def answer(b: ForeignBuilder, directory: Expr, arguments: Expr, _: Expr) -> Any:
    """`arena` is an address, and the word before an arena holds its end."""
    address = b.words(directory)[s.ARRAY_DATA]
    declined, constants = _load(b, s.Directory, address)
    argument, arena = b.words(arguments)[0], b.invoke("PyLong_AsVoidPtr", b.words(arguments)[1])
    ways, position = b.words(_after(s.Directory, address)), b.variable(b.const(0))
    with b.repeat_while(more := b.variable(ways[0] != 0)):
        result = attempt(b, ways[position.value], argument, constants, arena)
        with b.when(result != 0):
            b.leave(result)
        with b.when(b.invoke("PyErr_Occurred") != 0):
            # The general route meets any error again, but an interrupt comes only once.
            exception = _load(b, s.Constants, constants).exception
            b.require(b.invoke("PyErr_ExceptionMatches", exception, result=I32) != 0)
            b.invoke("PyErr_Clear")
        position.value += 1
        more.value = ways[position.value] != 0
    b.invoke("Py_IncRef", declined)
    return declined
