"""Annotations, which give an argument's schema before there is any data."""

import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np

from bitgrove.dataflow import schema as s
from bitgrove.dataflow.schema import ITEM, LABEL, Path, Storage, describe, spell
from bitgrove.errors import ArgumentTypeError, InputError
from bitgrove.inputs.columns.python_frames import as_record
from bitgrove.inputs.nested import arrow
from bitgrove.inputs.nested.arguments import PYTHON_SCALARS, Arguments
from bitgrove.language.variants import as_field

_OFFSETS = np.dtype(np.int32)
_HOLDS: dict[type, str] = {int: "iuf", float: "f"}  # the kinds of dtype for a Python number


def array(item: Any, *shape: int | None) -> s.Schema:
    """The annotation of a rectangular array. An extent of None is given by the call."""
    schema = declared(item, depth=1)
    if schema is None or not all(n is None or (type(n) is int and n >= 0) for n in shape):
        raise ArgumentTypeError(f"write bg.array(np.float32, None, 3), not {(item, *shape)}")
    for size in reversed(shape or (None,)):
        schema = s.Array(schema, size)
    return schema


def declared(annotation: Any, depth: int = 0) -> s.Schema | None:
    """None for an annotation that is not a schema. `depth` counts the arrays around it."""
    if isinstance(annotation, s.Array):
        return annotation
    if typing.get_origin(annotation) is list:
        item = declared(typing.get_args(annotation)[0], depth + 1)
        return item and s.Array(item, offsets=_OFFSETS if depth else None)
    if typing.is_typeddict(annotation) or is_dataclass(annotation):
        annotation = typing.get_type_hints(annotation)
    if isinstance(annotation, Mapping):
        fields = {name: declared(field, depth) for name, field in annotation.items()}
        known = {name: field for name, field in fields.items() if field}
        return s.Record(tuple(known.items())) if len(known) == len(fields) else None
    if isinstance(annotation, type) and annotation in PYTHON_SCALARS:
        scalar = PYTHON_SCALARS[annotation]
    elif isinstance(annotation, np.dtype) or annotation in np.sctypeDict.values():
        scalar = s.Scalar(np.dtype(annotation), Storage.REGISTER)
    else:
        return None
    return s.Scalar(scalar.dtype) if depth else scalar


def expected(annotation: Any, depth: int = 0) -> s.Schema:
    """What the fields of Python's records are meant to hold. Unlike a schema, it binds nobody."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        parts = (float,) if {*parts} - {types.NoneType} == {int, float} else parts
        only, *others = (part for part in parts if part is not types.NoneType)
        return s.Blank() if others else expected(only, depth)
    if origin is list and parts:
        return s.Array(expected(parts[0], depth + 1))
    if isinstance(annotation, type) and hasattr(annotation, "model_fields"):  # Pydantic's
        annotation = {name: field.annotation for name, field in annotation.model_fields.items()}
    elif (
        typing.is_typeddict(annotation) or is_dataclass(annotation) or hasattr(annotation, "_make")
    ):
        with suppress(NameError):
            annotation = typing.get_type_hints(annotation)
    if isinstance(annotation, Mapping):
        return s.Record(tuple((name, expected(x, depth)) for name, x in annotation.items()))
    scalar = None if is_dataclass(annotation) else declared(annotation)
    if not isinstance(scalar, s.Scalar):
        return s.Blank()
    return as_field(arrow.schema_of(arrow.type_of(scalar), []) if depth else scalar)


def add_declared(arguments: Arguments, path: Path, value: Any, schema: s.Schema) -> s.Schema:
    """Plain Python data takes the declared types. Other data must already have them."""
    if isinstance(schema, s.Record) and (record := as_record(value)) is not None:
        for name in dict(schema.fields).keys() - record.keys():
            raise InputError(f"{spell(path)} lacks the field {name!r} of its annotation")
        fields = ((k, add_declared(arguments, (*path, k), record[k], f)) for k, f in schema.fields)
        return s.Record(tuple(fields))
    if isinstance(schema, s.Array) and isinstance(value, list | tuple | range):
        value = _converted(value, schema, path)
    elif isinstance(schema, s.Scalar) and schema.dtype.kind in _HOLDS.get(type(value), ""):
        number = _converted(value, schema, path)
        value = number.item() if schema.weak else number
    found = arguments.add(path, value)
    if not _conforms(found, schema, arguments, path):
        raise InputError(f"{spell(path)} is {describe(found)}, but is annotated {describe(schema)}")
    return _with_sizes(found, schema)


def _converted(value: Any, schema: s.Schema, path: Path) -> Any:
    leaf = schema
    shape: list[int] = []
    while isinstance(leaf, s.Array) and leaf.offsets is None:
        shape.append(leaf.size or 0)
        leaf = leaf.item
    is_numeric = isinstance(leaf, s.Scalar) and leaf.dtype != LABEL
    if isinstance(schema, s.Array) and (not is_numeric or (len(shape) == 1 and None in value)):
        return arrow.chunked(value, path, arrow.type_of(schema.item))
    assert isinstance(leaf, s.Scalar)
    try:
        converted = np.array(value, leaf.dtype)
        if leaf.dtype.kind != "f" and not np.array_equal(converted, value):
            raise ValueError("some values would change")
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{spell(path)} is not {describe(schema)}: {error}") from None
    return converted if converted.size or converted.ndim > 1 else converted.reshape(0, *shape[1:])


def _conforms(found: s.Schema, wanted: s.Schema, arguments: Arguments, path: Path) -> bool:
    match found, wanted:
        case s.Scalar(), s.Scalar():
            return found.dtype == wanted.dtype or (
                wanted.weak and found.dtype.kind == wanted.dtype.kind
            )
        case s.Array(), s.Scalar():  # a function of scalars runs on arrays of them too
            return not path[1:]
        case s.Array(), s.Array():
            fits = wanted.size in (None, found.size or arguments.extents.get(path))
            return fits and _conforms(found.item, wanted.item, arguments, (*path, ITEM))
        case s.Record(), s.Record():
            has = dict(found.fields)
            return all(
                k in has and _conforms(has[k], f, arguments, (*path, k)) for k, f in wanted.fields
            )
    return isinstance(found, s.Blank)


def _with_sizes(found: s.Schema, wanted: s.Schema) -> s.Schema:
    """Code is specialised to the extents that are declared."""
    if isinstance(found, s.Array) and isinstance(wanted, s.Array):
        size = found.size if wanted.size is None else wanted.size
        return replace(found, item=_with_sizes(found.item, wanted.item), size=size)
    return found
