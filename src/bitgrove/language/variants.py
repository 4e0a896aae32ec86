"""The compiled forms of one kernel, and which of them a call takes.

Requests vary in ways that must not call for new code. So records match by name, a field of one of
Python's own records may always be null, and there an integer will do for a float.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bitgrove.dataflow.schema import ITEM, Array, Blank, Path, Record, Scalar, Schema, Storage
from bitgrove.inputs.columns.python_frames import as_record
from bitgrove.language.usage import Usage
from bitgrove.program.compiled import Compiled

Schemas = Mapping[str, Schema]  # by parameter


@dataclass(frozen=True, eq=False)
class Variant:
    schemas: Schemas
    usage: Usage
    compiled: Compiled

    def accepts(self, found: Schemas) -> bool:
        return all(
            self._accepts(schema, found[name], (name,)) for name, schema in self.schemas.items()
        )

    def _accepts(self, wanted: Schema, found: Schema, path: Path) -> bool:
        match wanted, found:
            case Record(), Record():
                names, ours, theirs = self.usage[path], dict(wanted.fields), dict(found.fields)
                return names.suit([*theirs]) and all(
                    self._accepts(ours[k], theirs[k], (*path, k)) for k in names.used
                )
            case Array(), Array() if (wanted.size, wanted.offsets) == (found.size, found.offsets):
                return self._accepts(wanted.item, found.item, (*path, ITEM))
        return wanted == found or _will_do(found, wanted)


def first_accepting(variants: list[Variant], found: Schemas) -> Variant | None:
    """The oldest, so that later calls never change the answer to an earlier one."""
    return next((variant for variant in variants if variant.accepts(found)), None)


def as_field(schema: Schema) -> Schema:
    if not isinstance(schema, Scalar):
        return schema
    return replace(schema, nullable=True, origin=schema.origin._replace(is_plain=True))


def loosened(schema: Schema, value: Any) -> Schema:
    """The schema of a value, with room for a null in each field of Python's own records."""
    if isinstance(schema, Array):
        return _loosened_items(schema) if isinstance(value, list | tuple) else schema
    if not isinstance(schema, Record) or (record := as_record(value)) is None:
        return schema
    values = {str(name): x for name, x in record.items()}

    def field(name: str, x: Schema) -> Schema:
        is_one = isinstance(x, Scalar) and x.storage is Storage.REGISTER
        return as_field(x) if is_one else loosened(x, values[name])

    return Record(tuple((name, field(name, x)) for name, x in schema.fields))


def _loosened_items(schema: Schema) -> Schema:
    if isinstance(schema, Record):
        return Record(tuple((name, as_field(_loosened_items(x))) for name, x in schema.fields))
    return (
        replace(schema, item=_loosened_items(schema.item)) if isinstance(schema, Array) else schema
    )


def widened(found: Schema, earlier: Schema) -> Schema:
    """Keeps the floats and the known types of an earlier schema, so that variants soon settle."""
    match found, earlier:
        case Record(fields), Record():
            known = dict(earlier.fields)
            return Record(tuple((name, widened(x, known.get(name, x))) for name, x in fields))
        case Array(item), Array():
            return replace(found, item=widened(item, earlier.item))
    return earlier if _will_do(found, earlier) else found


def _will_do(found: Schema, wanted: Schema) -> bool:
    if not (isinstance(wanted, Scalar) and wanted.origin.is_plain):
        return False
    if not isinstance(found, Scalar):
        return isinstance(found, Blank)
    is_alike = found.origin.is_plain and (found.weak, found.time) == (wanted.weak, wanted.time)
    return is_alike and found.dtype == np.int64 and wanted.dtype == np.float64
