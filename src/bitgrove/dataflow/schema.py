"""What code may depend on in an argument: its nesting, its types and how it lies in memory."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple

import numpy as np

from bitgrove.dataflow.time_units import TimeUnit

DType = np.dtype[Any]

LABEL: DType = np.dtype(object)  # a string, which native code knows by its number
CODE: DType = np.dtype(np.int32)  # the type of that number

# The way from the arguments to a part of one: field names, and ITEM to step into an array.
Path = tuple[str, ...]
ITEM = "\0"
# Last steps that read a column in another way: a categorical's own codes, and integers as labels.
CODES, DIGITS = "\0codes", "\0digits"


def spell(path: Path) -> str:
    """As a user writes it: `orders.lines` is a field of each order, and `grid[]` is each row."""
    path = path[:-1] if path[-1:] in ((CODES,), (DIGITS,)) else path
    return ".".join(path).replace(f".{ITEM}", "[]").replace("[].", ".")


class Storage(StrEnum):
    REGISTER = auto()  # one number, passed by value
    PACKED = auto()  # consecutive, in C order
    STRIDED = auto()  # with a stride in elements for each axis
    BYTEWISE = auto()  # with strides in bytes
    BITS = auto()  # consecutive, from any bit on


class Provenance(NamedTuple):
    """What a column was in its own library. The code that reads it does not mind."""

    categorical: bool = False
    has_own_codes: bool = False  # whether the codes of its categories mean the same in every table
    dtype: str = ""  # in which scikit-learn computes with it, if not as it is read
    nulls: tuple[str, ...] = ("None",)  # what its nulls were: "None", "NaN" or both
    is_plain: bool = False  # a field of one of Python's own records


@dataclass(frozen=True)
class Scalar:
    dtype: DType
    storage: Storage = Storage.PACKED
    nullable: bool = False
    weak: bool = False  # a Python number, which adapts to the type of an array
    unit: int | None = None  # in strided storage, the dimension whose stride is one
    codes: DType = CODE  # the type of a label's position in its column's dictionary
    time: TimeUnit | None = None  # what it counts, if it is a date, a time or a duration
    origin: Provenance = field(default=Provenance())

    def __setstate__(self, state: dict[str, Any] | list[Any]) -> None:
        """Released pickles hold a list of the first six fields. Later ones keep their defaults."""
        names = self.__dataclass_fields__
        vars(self).update(state if isinstance(state, dict) else zip(names, state, strict=False))


@dataclass(frozen=True, slots=True)
class Record:
    fields: tuple[tuple[str, Schema], ...]


@dataclass(frozen=True, slots=True)
class Array:
    item: Schema
    size: int | None = None  # where it is fixed
    offsets: DType | None = None  # only a ragged array has them


@dataclass(frozen=True, slots=True)
class Blank:
    """The items of lists that are all empty, or of a column of nulls: their type is unknown."""


@dataclass(frozen=True, slots=True)
class Opaque:
    """A field that cannot be read. It does no harm unless the kernel uses it."""

    description: str


Schema = Scalar | Record | Array | Blank | Opaque


def completed(schema: Schema, earlier: Schema) -> Schema:
    """The schema, with each blank replaced by what an earlier one had there."""
    match schema, earlier:
        case Blank(), _:
            return earlier
        case Array(item), Array():
            return replace(schema, item=completed(item, earlier.item))
        case Record(fields), Record():
            known = dict(earlier.fields)
            return Record(tuple((k, completed(each, known.get(k, each))) for k, each in fields))
    return schema


def contains(schema: Schema, kind: type) -> bool:
    if isinstance(schema, Record):
        return any(contains(each, kind) for _, each in schema.fields)
    return contains(schema.item, kind) if isinstance(schema, Array) else isinstance(schema, kind)


def describe(schema: Schema) -> str:
    match schema:
        case Scalar(dtype):
            return "str" if dtype == LABEL else dtype.name
        case Record(fields):
            return "{" + ", ".join(f"{name}: {describe(each)}" for name, each in fields) + "}"
        case Array(item, size):
            return f"[{describe(item)}]" if size is None else f"[{size} x {describe(item)}]"
        case Opaque(description):
            return description
    return "unknown"
