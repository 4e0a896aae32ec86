"""The forms of a call's arguments: what a fast call expects of each Python object, as plain data.

`inputs` and `language` describe a call that the general route has taken, and a target then reads
all calls of that form natively. An object that does not fit is left to the general route.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np

MOST_REMEMBERED = 1 << 14  # values of one column, beyond those that are known beforehand
NO_SIZE = 1 << 62  # as a record's size: one that none has, so that approval is always asked
_LONGEST_TEXT = 256
_MOST_KEYS = 4096


class Kind(IntFlag):
    """What a value is, by its exact type. Any set of kinds fits in a byte."""

    FLOAT = 1
    TEXT = 2
    INT = 4
    NONE = 8
    BOOL = 16
    NUMPY_FLOAT = 32
    NUMPY_INT = 64
    NAN = 128  # a float of either type is accepted by its type, and then counts as this


KIND_OF_TYPE: dict[type, Kind] = {
    float: Kind.FLOAT,
    str: Kind.TEXT,
    int: Kind.INT,
    type(None): Kind.NONE,
    bool: Kind.BOOL,
    np.float64: Kind.NUMPY_FLOAT,
    np.int64: Kind.NUMPY_INT,
}
ANY_KIND = Kind(255)
FLOATS, INTEGERS = Kind.FLOAT | Kind.NUMPY_FLOAT, Kind.INT | Kind.NUMPY_INT
NUMBERS, NULLS = FLOATS | INTEGERS | Kind.BOOL, Kind.NONE | Kind.NAN


class Memo(NamedTuple):
    """`function(*arguments, key)`, whose results native code finds in a dict once they are known.

    If it raises, the call is declined.
    """

    function: Callable[..., object]
    arguments: tuple[Hashable, ...] = ()
    known: Callable[..., Iterable[object]] | None = None  # the likely keys, from the arguments


def is_short(key: object) -> bool:
    """Whether keeping a value, or a record's names, costs little memory and holds nothing alive."""
    if isinstance(key, tuple):
        return len(key) <= _MOST_KEYS and all(type(k) is str and is_short(k) for k in key)
    return not isinstance(key, str) or len(key) <= _LONGEST_TEXT


class ValueForm(NamedTuple):
    """A number, a string or None. In rows, its values make a column."""

    name: Any  # the feature's number, or the path of a kernel's input
    dtype: np.dtype[Any]  # as it is stored
    kinds: Kind
    usual: Kind = ANY_KIND  # after any other, the request's `approval` is asked
    codes: Memo | None = None  # the float to store in place of each value
    largest: int = 2**53  # of the integers that are taken, in magnitude


class ArrayForm(NamedTuple):
    """A NumPy array. An extent of None is the call's number of rows."""

    name: Hashable
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    strides: tuple[int, ...] | None = None  # None for C order
    has_any_strides: bool = False  # which the kernel of a model's matrix takes


class RecordForm(NamedTuple):
    """An object of exactly one type, with fields that are found by key, position or attribute."""

    type: type
    fields: tuple[tuple[Hashable, "Form"], ...]
    by_attribute: bool = False
    size: int | None = None  # a length that needs no approval
    approval: Memo | None = None  # of a dict's keys, as a tuple


class RowsForm(NamedTuple):
    """A list or tuple with an item for each of the call's rows."""

    type: type
    item: "Form"


Form = ValueForm | ArrayForm | RecordForm | RowsForm


class RequestForm(NamedTuple):
    root: Form
    approval: Memo | None = None  # of a byte for each `ValueForm`, with the kinds that it held
    rows: frozenset[Hashable] = frozenset()  # the paths of the axes that have the call's rows


def kind_of(value: object) -> Kind:
    return KIND_OF_TYPE.get(type(value), Kind(0))


def leaves(form: Form, in_rows: bool = False) -> Iterator[tuple[ValueForm | ArrayForm, bool]]:
    """In order, each with whether it is read for every row."""
    if isinstance(form, RowsForm):
        yield from leaves(form.item, True)
    elif isinstance(form, RecordForm):
        for _, field in form.fields:
            yield from leaves(field, in_rows)
    else:
        yield form, in_rows
