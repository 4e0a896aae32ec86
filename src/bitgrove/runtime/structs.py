"""The tables that the fast call's builtin reads. Every field is one word."""

from typing import Any, NamedTuple

import numpy as np

from bitgrove.runtime.forms import KIND_OF_TYPE

WORD = 8
FAST_ROWS = 16_384  # the most that a fast call takes through a forest
ROWS = -1  # as an extent: the call's number of rows
MANY_ROWS = FAST_ROWS + 1  # all larger calls share this entry among a way's frames
# How a value is stored. Booleans are packed in bits.
STORED = tuple(map(np.dtype, (np.float64, np.float32, np.int64, np.int32, np.bool_)))

# Words of objects. Every compiled extension has these built in, so NumPy keeps them where they
# are. Its buffer protocol would allocate for each array.
_BODY = object.__basicsize__ // WORD
OBJECT_TYPE = _BODY - 1
ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_STRIDES, _, ARRAY_DTYPE, ARRAY_FLAGS = range(
    _BODY, _BODY + 7
)
DTYPE_CODE = _BODY + 1  # a dtype's kind, byte order and number
C_CONTIGUOUS = 1


class Constants(NamedTuple):
    """Python's objects. The types of values follow, in the order of their kinds."""

    array_type: Any
    exception: Any
    true: Any


CONSTANTS = np.array(
    [*map(id, (*Constants(np.ndarray, Exception, True), *KIND_OF_TYPE))], np.uint64
)


class Directory(NamedTuple):
    """The builtin's `self`. The addresses of its ways follow, and then 0."""

    declined: Any  # the object that it gives if no way fits
    constants: Any


class Way(NamedTuple):
    """One form of call. The address of a frame follows for each number of rows, or else 0."""

    counter: Any  # the reader that finds the number of rows; 0 if there is always one
    reader: Any
    approval: Any
    seen: Any  # the cell at which a byte for each value starts
    n_values: Any
    n_columns: Any
    buffers: Any
    n_buffers: Any
    n_owned: Any  # the buffers, and then the arguments' arrays
    n_results: Any  # the first buffers
    finish: Any  # a function of those, or 0 if the first is the result


class Frame(NamedTuple):
    """One program's share of a way. The first contents of a call's cells follow."""

    most_rows: Any
    long_rows: Any  # from this many on, the GIL is released
    n_cells: Any
    moves: Any
    n_moves: Any
    phases: Any
    n_phases: Any


class Cells(NamedTuple):
    """The working memory of a call. The objects that it owns follow, then values, then slots."""

    zero: Any = 0
    cells: Any = 0  # their own address
    rows: Any = 0
    columns: Any = 0  # the address of room for a word in each row of each column
    constants: Any = 0
    unusual: Any = 0  # the kinds that need approval


CELLS, COLUMNS = (Cells._fields.index(name) for name in ("cells", "columns"))


class Move(NamedTuple):
    """Stores `cells[cell] + per_row * rows + offset` at byte `target` of the cells.

    It always stores a word, so a table of narrower items is filled in ascending order.
    """

    cell: Any = 0
    per_row: Any = 0
    offset: Any = 0
    target: Any = 0


class Phase(NamedTuple):
    entry: Any
    slots: Any  # the first cell


class Buffer(NamedTuple):
    dtype: Any
    ndim: Any
    shape: Any
    cell: Any  # for the address of its data


class Memo(NamedTuple):
    results: Any
    learn: Any


# A reader starts with the address of its function, `read(reader, object, cells, row)`.


class ValueReader(NamedTuple):
    read: Any
    kinds: Any
    usual: Any
    largest: Any  # of integers, in magnitude
    codes: Any
    float_codes: Any  # apart, since a dict takes 1.0 for 1
    stored: Any
    column: Any  # its number, or -1 for a value that goes to `cell`. Validity goes to the next
    cell: Any
    seen: Any  # its byte of the cells


class ArrayReader(NamedTuple):
    read: Any
    dtype_code: Any
    ndim: Any
    shape: Any
    strides: Any  # those that it must have, or 0
    flags: Any  # likewise
    cell: Any  # for the address of its data, which its strides follow
    owner: Any  # the cell that holds it


class RecordReader(NamedTuple):
    read: Any
    type: Any
    get: Any  # the C function that takes it and a key
    size: Any  # or -1 for any
    approval: Any
    fields: Any
    n_fields: Any


class Field(NamedTuple):
    key: Any
    reader: Any


class RowsReader(NamedTuple):
    read: Any
    type: Any
    item: Any
