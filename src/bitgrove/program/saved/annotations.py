"""Checks loaded values against the annotations of the fields that they fill."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np


@cache
def annotations_of(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {
        field.name: hints[field.name]
        for field in fields(record)
        if field.metadata.get("saved", True)
    }


def conforms(value: Any, annotation: Any) -> bool:
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if hasattr(origin, "__value__"):  # an alias, as NDArray is in newer NumPy
        return conforms(value, origin.__value__[parts] if parts else origin.__value__)
    if origin is Any:
        return True
    if origin in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin in (int, float):  # an int will do for a float, but a bool for neither
        return type(value) is origin is float or (type(value) is int and abs(value) < 2**64)
    if not isinstance(value, origin):
        return False
    if origin is tuple:
        wanted = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(wanted) == len(value) and all(map(conforms, value, wanted))
    if origin in (Mapping, dict):
        return all(conforms(k, parts[0]) and conforms(v, parts[1]) for k, v in value.items())
    if origin is np.ndarray:
        [scalar] = get_args(parts[1])
        return scalar is Any or issubclass(value.dtype.type, get_origin(scalar) or scalar)
    return True
