"""The constants and annotations of a kernel, as operands that a saved file can hold."""

import datetime
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from types import GenericAlias
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from bitgrove.dataflow import schema as s
from bitgrove.dataflow.time_units import TimeUnit
from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.coders import Symbol, as_word
from bitgrove.inputs.columns.arrays import labels_of
from bitgrove.inputs.nested.arguments import PYTHON_SCALARS
from bitgrove.language.annotations import array
from bitgrove.language.usage import FieldNames, Usage
from bitgrove.program.saved.kernels import Made

_LONGEST_RANGE = 1 << 24
_TYPES = {kind.__name__: kind for kind in PYTHON_SCALARS}
_TYPE_NAMES = {scalar.dtype: kind.__name__ for kind, scalar in PYTHON_SCALARS.items()}


def _range(*bounds: int) -> range:
    if len(made := range(*bounds)) > _LONGEST_RANGE:
        raise ValueError("a range is too long")
    return made


class _Series:
    """As much of pandas' class as the language uses."""

    def __init__(self, index: Iterable[Any], values: Any) -> None:
        self.index, self._values = index, values

    def items(self) -> Iterator[tuple[Any, Any]]:
        return zip(self.index, self, strict=True)

    def __iter__(self) -> Iterator[Any]:
        return iter(labels_of(self._values))

    def __array__(self, *_: Any, **__: Any) -> Any:
        return self._values

    to_numpy = __array__


# The kinds of `Made`, which are part of the format.
MAKERS: dict[str, Callable[..., Any]] = {
    "array": lambda flat, shape: flat.reshape(shape),
    "array-of": array,
    "dict": lambda *pairs: dict(pairs),
    "ellipsis": lambda: ...,
    "list": lambda *items: [*items],
    "list-of": lambda item: GenericAlias(list, item),
    "named-tuple": lambda name, fields, *items: namedtuple(name, fields, rename=True)(*items),
    "or-none": lambda kind: kind | None,
    "range": _range,
    "scalar": lambda flat: flat.reshape(())[()],
    "series": _Series,
    "slice": slice,
    "timedelta": datetime.timedelta,
    "type": _TYPES.__getitem__,
    "unitless": lambda kind, count: np.array(count, np.int64).view(f"{kind:.1}8")[()],
    "zeros": np.zeros,
    "zoned": lambda time, zone: time.astimezone(ZoneInfo(zone)),
}


def operand_of(value: Any, inner: Callable[[Any], Any]) -> Any:
    """`inner` does the same for what a container holds, which may be traced."""
    match value:
        case None | Decimal() | np.dtype() | Symbol():
            return value
        case np.datetime64() | np.timedelta64() if np.datetime_data(value.dtype)[0] == "generic":
            return Made("unitless", (value.dtype.kind, int(value.astype(np.int64))))
        case np.generic():
            return Made("scalar", (np.array([value]),))
        case bool() | int() | float() | str():  # and their subclasses, such as enumerations
            kind = next(kind for kind in PYTHON_SCALARS if isinstance(value, kind))
            return str.__str__(value) if kind is str else kind(value)
        case np.ndarray():
            return Made("array", (np.array(value).reshape(-1), value.shape))
        case datetime.date() | datetime.timedelta():
            return _time(value)
        case type():
            is_pythons = _TYPES.get(value.__name__) is value
            return Made("type", (value.__name__,)) if is_pythons else np.dtype(value)
        case slice() | range():
            return Made(type(value).__name__, (*map(inner, (value.start, value.stop, value.step)),))
        case tuple() if names := getattr(value, "_fields", None):
            return Made("named-tuple", (type(value).__name__, names, *map(inner, value)))
        case tuple():
            return (*map(inner, value),)
    if value is ...:
        return Made("ellipsis")
    if hasattr(value, "closed_left"):
        return as_word(value)
    if isinstance(value, Mapping):
        return Made("dict", (*((inner(key), inner(x)) for key, x in value.items()),))
    if hasattr(value, "items") and getattr(value, "ndim", 1) == 1:
        return Made("series", (inner(value.index), inner(value.to_numpy())))
    if getattr(value, "ndim", 1) > 1:
        return inner(np.asarray(value))
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return Made("list", (*map(inner, value),))
    raise UnsupportedError(f"a saved kernel cannot hold a {type(value).__name__}")


def _time(value: Any) -> Any:
    zone = getattr(getattr(value, "tzinfo", None), "key", None)
    if hasattr(value, "asm8") and (not getattr(value, "tzinfo", None) or value.nanosecond):
        return Made("scalar", (np.array([value.asm8]),))
    if isinstance(value, datetime.timedelta):
        return Made("timedelta", (value.days, value.seconds, value.microseconds))
    return Made("zoned", (value, zone)) if zone else value


def annotation_for(schema: s.Schema) -> Any:
    """One that declares this schema."""
    match schema:
        case s.Record(fields):
            return Made("dict", (*((name, annotation_for(x)) for name, x in fields),))
        case s.Array(item, size, None):
            return Made("array-of", (annotation_for(item), size))
        case s.Array(item):
            return Made("list-of", (annotation_for(item),))
    assert isinstance(schema, s.Scalar)
    is_pythons = schema.weak or schema.dtype == s.LABEL
    return Made("type", (_TYPE_NAMES[schema.dtype],)) if is_pythons else schema.dtype


def example_for(schema: s.Schema, path: s.Path, usage: Usage) -> Any:
    """One row, of only the fields that the kernel uses."""
    match schema:
        case s.Record(fields):
            names = usage[path] if path in usage else FieldNames([])
            used = ((k, x) for k, x in fields if names.is_listed or k in names.asked)
            return Made("dict", (*((k, example_for(x, (*path, k), usage)) for k, x in used),))
        case s.Array(item, size):
            if s.ITEM not in path and (shape := _rectangle(schema)):
                return Made("zeros", shape)
            return Made("list", (example_for(item, (*path, s.ITEM), usage),) * (size or 1))
        case s.Scalar(dtype, time=None):
            if dtype == s.LABEL:
                return ""
            return dtype.type(0).item() if schema.weak else Made("scalar", (np.zeros(1, dtype),))
        case s.Scalar(time=TimeUnit(zone=str(zone))):
            return Made("zoned", (datetime.datetime.fromtimestamp(0, datetime.UTC), zone))
        case s.Scalar(time=time) if str(time) == "datetime64[D]":
            return datetime.date(1970, 1, 1)
        case s.Scalar(time=time):
            kind, _, unit = str(time).rstrip("]").partition("[")
            unit = unit if unit in ("ms", "us", "ns") else "s"  # Arrow has no others
            return Made("scalar", (np.zeros(1, f"{kind}[{unit}]"),))
    return None


def _rectangle(schema: s.Schema) -> tuple[Any, ...] | None:
    """The shape and type of an array of plain numbers."""
    shape = []
    while isinstance(schema, s.Array) and schema.offsets is None:
        shape.append(schema.size or 1)
        schema = schema.item
    is_plain = isinstance(schema, s.Scalar) and schema.dtype != s.LABEL and not schema.time
    return (tuple(shape), schema.dtype) if isinstance(schema, s.Scalar) and is_plain else None


def hint_for(schema: s.Schema, in_list: bool = False) -> Any:
    """An annotation that binds nobody, but tells the types of a request's fields; or None."""
    match schema:
        case s.Record(fields):
            hints = [(name, hint) for name, x in fields if (hint := hint_for(x, in_list))]
            return Made("dict", tuple(hints)) if hints else None
        case s.Array(item) if hint := hint_for(item, in_list=True):
            return Made("list-of", (hint,))
        case s.Scalar(dtype, time=None) if schema.origin.is_plain and dtype in _TYPE_NAMES:
            if in_list or schema.weak or dtype.kind in "bO":
                return Made("or-none", (Made("type", (_TYPE_NAMES[dtype],)),))
    return None
