"""Plain data as JSON, with the contents of arrays kept apart.

Null, booleans, numbers and strings stand for themselves, and a list for a tuple. An object is of
the kind that its first key names.
"""

import datetime
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.program.saved.annotations import annotations_of, conforms
from bitgrove.program.saved.vocabulary import NAMES, RECORDS, version_of

ALIGNMENT = 64

_MAX_DEPTH = 100
_DTYPE = re.compile(
    r"\|(b1|[iu]1|S[1-9]\d{0,6})|<([iuf][248]|U[1-9]\d{0,6}|[Mm]8\[\d{0,6}([YMWDhms]|[mun]s)\])",
    re.ASCII,
)
# Values that are written as text: their type, the way there, and the way back.
_TEXTS: dict[str, tuple[type, Any, Any]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[bytes | memoryview] = []
        self.size = 0
        self.version = 1  # the oldest that has all that has been encoded

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic() if value.dtype.kind in "biufSU":
                return self.encode(value.item())
            case None | bool() | int() | str():
                return value
            case float() if math.isfinite(value):
                return value
            case tuple():
                return [self.encode(item) for item in value]
            case Mapping():
                return {"map": [self.encode(pair) for pair in value.items()]}
            case np.dtype():
                return {"dtype": _name_of(value)}
            case np.ndarray() if value.dtype.kind in "OT":
                kind = "objects" if value.dtype.kind == "O" else "strings"
                return {kind: self.encode(tuple(value.flat)), "shape": value.shape}
            case np.ndarray():
                return self._array(value)
        record: Any = type(value)
        if record in NAMES:
            return self._record(value)
        for kind, (wanted, as_text, _) in _TEXTS.items():
            if isinstance(value, wanted):
                return {kind: as_text(value)}
        raise UnsupportedError(
            f"a saved file cannot hold {value!r:.80}, which is a {type(value).__name__}"
        )

    def _record(self, value: Any) -> Any:
        """A later version's field is left out where it has its default."""
        record: Any = type(value)
        name, given = NAMES[record], {}
        self.version = max(self.version, version_of(name))
        for field in fields(record):
            own, since = getattr(value, field.name), field.metadata.get("since", 1)
            if field.name in annotations_of(record) and (since == 1 or _differ(own, field.default)):
                given[field.name] = self.encode(own)
                self.version = max(self.version, since)
        return {"record": name, "fields": given}

    def _array(self, array: NDArray[Any]) -> Any:
        name, padding = _name_of(array.dtype), -self.size % ALIGNMENT
        content = np.ascontiguousarray(array, name).reshape(-1).view(np.uint8).data
        offset = self.size + padding
        self.arrays += [bytes(padding), content]
        self.size = offset + len(content)
        return {"array": name, "shape": array.shape, "offset": offset}


class Decoder:
    """Builds nothing outside the vocabulary, and nothing larger than the file."""

    def __init__(self, arrays: memoryview) -> None:
        self.arrays = arrays
        self.taken = 0  # arrays follow each other, so that no bytes count twice

    def decode(self, value: Any, depth: int = 0) -> Any:
        if depth > _MAX_DEPTH:
            _refuse(f"is nested beyond the limit of {_MAX_DEPTH} levels")
        match value:
            case None | bool() | int() | float() | str():
                return value
            case list():
                return tuple(self.decode(item, depth + 1) for item in value)
            case {"record": str(name), "fields": dict(given)}:
                return _record(name, {k: self.decode(v, depth + 1) for k, v in given.items()})
            case {"map": list(pairs)}:
                return _mapping(self.decode(pairs, depth + 1))
            case {"dtype": str(name)}:
                return _dtype(name)
            case {"array": str(name), "shape": list(shape), "offset": int(offset)}:
                return self._array(_dtype(name), shape, offset)
            case {"objects": list(items), "shape": list(shape)}:
                return _shaped(np.fromiter(self.decode(items, depth + 1), object), shape)
            case {"strings": list(items), "shape": list(shape)} if all(map(_is_text, items)):
                return _shaped(np.array(items, "T"), shape)
        try:
            [(kind, text)] = value.items()
            return _TEXTS[kind][2](text)
        except (LookupError, TypeError, ValueError, ArithmeticError):
            _refuse(f"holds a malformed value: {value!s:.80}")

    def _array(self, dtype: np.dtype[Any], shape: list[Any], offset: int) -> NDArray[Any]:
        end = offset + _count(shape) * dtype.itemsize
        if offset % ALIGNMENT or not self.taken <= offset <= end <= len(self.arrays):
            _refuse(f"has an array out of place, at bytes {offset} to {end}")
        self.taken = end
        flat = np.frombuffer(self.arrays[offset:end], dtype)
        if dtype.kind in "bU":
            unit, most = ("u1", 1) if dtype.kind == "b" else ("<u4", sys.maxunicode)
            if flat.view(unit).max(initial=0) > most:
                _refuse(f"has an array of {dtype} with impossible entries")
        return _shaped(flat.astype(dtype.newbyteorder("="), copy=False), shape)


def _differ(value: Any, default: Any) -> bool:
    if is_dataclass(default):
        return bool(Encoder().encode(value) != Encoder().encode(default))
    return value is not None if default is None else bool(value != default)


def _refuse(complaint: str) -> NoReturn:
    raise ModelError(f"the saved file {complaint}")


def _name_of(dtype: np.dtype[Any]) -> str:
    name = dtype.str.replace(">", "<")
    if not _DTYPE.fullmatch(name):
        raise UnsupportedError(f"a saved file cannot hold an array of {dtype}")
    return name


def _dtype(name: str) -> np.dtype[Any]:
    if not _DTYPE.fullmatch(name):
        _refuse(f"has the unknown array type {name!r:.40}")
    return np.dtype(name)


def _is_text(item: object) -> bool:
    return isinstance(item, str) and not re.search("[\ud800-\udfff]", item)


def _count(shape: list[Any]) -> int:
    if len(shape) > 2 or not all(type(length) is int and 0 <= length < 2**32 for length in shape):
        _refuse(f"has an array of the impossible shape {shape!s:.80}")
    return int(math.prod(shape))


def _shaped(flat: NDArray[Any], shape: list[Any]) -> NDArray[Any]:
    if len(flat) != _count(shape):
        _refuse(f"has {len(flat)} entries for an array of shape {shape}")
    return flat.reshape(shape)


def _mapping(pairs: tuple[Any, ...]) -> dict[Any, Any]:
    try:
        return dict(pairs)
    except (TypeError, ValueError):
        _refuse("has a map that is not made of keys and values")


def _record(name: str, given: dict[str, Any]) -> Any:
    if name not in RECORDS:
        raise UnsupportedError(f"the saved file has the unknown record {name!r:.40}")
    kind = RECORDS[name]
    annotations = annotations_of(kind)
    for key, value in given.items():
        if key not in annotations:
            raise UnsupportedError(f"the saved file's {name} has the unknown field {key!r:.40}")
        if not conforms(value, annotations[key]):
            _refuse(f"has a value of the wrong type for the {key} of its {name}")
    for field in fields(kind):
        if field.name not in given and field.default is field.default_factory is MISSING:
            _refuse(f"lacks the {field.name} of its {name}")
    return kind(**given)
