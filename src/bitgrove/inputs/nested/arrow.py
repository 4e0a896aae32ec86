"""Arrow's lists and records, as schemas and buffers. `columns/arrow.py` reads their leaves."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.schema import (
    CODE,
    LABEL,
    Array,
    Blank,
    DType,
    Opaque,
    Path,
    Provenance,
    Record,
    Scalar,
    Schema,
    Storage,
    spell,
)
from bitgrove.dataflow.time_units import arrow_unit
from bitgrove.errors import ArgumentTypeError, InputError
from bitgrove.inputs.columns.arrow import (
    as_floats,
    classify,
    damage_reported,
    dtype_of,
    encoded,
    is_dictionary,
    is_exported,
    is_string,
)
from bitgrove.inputs.columns.base import FLOAT64, Holds, lineage
from bitgrove.inputs.columns.python_frames import as_record

_CHECKED_AT_ONCE = 1 << 16  # offsets, which bounds the memory that checking them takes


def chunked(value: Any, path: Path, type: Any = None) -> Any:
    import pyarrow as pa

    if isinstance(value, list | tuple) and value and _is_object(value[0]):
        value = _with_dicts(value)
    try:
        if "pandas" in lineage(value.__class__) or not is_exported(value):
            value = pa.array(value, type)
        elif not isinstance(value, pa.Array | pa.ChunkedArray):
            value = (pa.chunked_array if hasattr(value, "__arrow_c_stream__") else pa.array)(value)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise ArgumentTypeError(f"{spell(path)} cannot be read as one type: {error}") from None
    with damage_reported(spell(path)):
        value.validate()
    return value if isinstance(value, pa.ChunkedArray) else pa.chunked_array([value])


def _is_object(value: Any) -> bool:
    """Whether it is a record that Arrow does not know as one."""
    return not isinstance(value, dict | tuple) and as_record(value) is not None


def _with_dicts(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_with_dicts, value)]
    record = as_record(value)
    return value if record is None else {name: _with_dicts(x) for name, x in record.items()}


def from_numpy(array: NDArray[Any], path: Path) -> Any:
    """Text, objects or a masked array, flat and in C order."""
    import pyarrow as pa

    flat = array.reshape(-1)
    if flat.dtype.kind not in "OUT":
        return chunked(pa.array(np.ma.getdata(flat), mask=np.ma.getmaskarray(flat)), path)
    items = flat.tolist()
    if any(isinstance(item, str | list | dict) for item in items):  # pandas writes NaN for null
        items = [None if isinstance(item, float) and item != item else item for item in items]
    return chunked(items, path, None if flat.dtype.kind == "O" else pa.string())


def schema_of(type: Any, chunks: Sequence[Any], in_null_record: bool = False) -> Schema:
    import pyarrow as pa

    kinds, nullable = pa.types, in_null_record or any(chunk.null_count for chunk in chunks)
    if kinds.is_null(type):
        return Blank()
    if kinds.is_struct(type):
        fields = {
            field.name: schema_of(field.type, [chunk.field(k) for chunk in chunks], nullable)
            for k, field in enumerate(type)
        }
        twice = (name for name in fields if type.get_field_index(name) < 0)
        fields |= dict.fromkeys(list(twice), Opaque("two fields have this name"))
        return Record(tuple(fields.items()))
    if kinds.is_list(type) or kinds.is_large_list(type) or kinds.is_fixed_size_list(type):
        items = [chunk.values for chunk in chunks]
        if kinds.is_fixed_size_list(type) and not nullable:
            return Array(schema_of(type.value_type, items), size=type.list_size)
        return Array(schema_of(type.value_type, items), offsets=_offset_type(type))
    if is_dictionary(type):
        nullable = nullable or any(chunk.dictionary.null_count for chunk in chunks)
    return _leaf_schema(type, nullable)


@lru_cache(maxsize=256)
def _leaf_schema(type: Any, nullable: bool) -> Schema:
    from pyarrow import types

    codes, origin = CODE, Provenance(categorical=is_dictionary(type))
    if origin.categorical:
        codes, type = dtype_of(type.index_type), type.value_type
    if is_string(type):
        return Scalar(LABEL, nullable=nullable, codes=codes, origin=origin)
    is_count = types.is_temporal(type) and type.bit_width <= 64
    if not is_count and classify(type)[0] is not Holds.NUMBERS:
        return Opaque(f"it holds Arrow's {type}")
    dtype = dtype_of(type)
    storage = Storage.BITS if dtype.kind == "b" else Storage.PACKED
    origin = origin if dtype == FLOAT64 else origin._replace(dtype="float64")
    return Scalar(dtype, storage, nullable, time=arrow_unit(type), origin=origin)


def _offset_type(type: Any) -> DType:
    from pyarrow import types

    return np.dtype(np.int32 if types.is_list(type) else np.int64)


def field(records: Any, name: str) -> Any:
    """A field of a null record is null."""
    if str(records.type) == "null":
        return records
    index = records.type.get_field_index(name)
    return records.flatten()[index] if records.null_count else records.field(index)


def rectangular_items(lists: Any) -> Any:
    """None for lists that need offsets."""
    size = getattr(lists.type, "list_size", None)
    if size is None or lists.null_count:
        return None
    return lists.values.slice(lists.offset * size, len(lists) * size)


def open_lists(lists: Any, path: Path) -> tuple[NDArray[Any], Any]:
    """Checked offsets, and just the items between the first and last. A null list is empty."""
    import pyarrow as pa

    if pa.types.is_null(lists.type):
        return np.zeros(len(lists) + 1, np.int64), lists[:0]
    dtype = _offset_type(lists.type)
    if not len(lists):
        return np.zeros(1, dtype), lists.values[:0]
    if pa.types.is_fixed_size_list(lists.type):
        offsets = (np.arange(len(lists) + 1) + lists.offset) * lists.type.list_size
    else:
        offsets = _view(lists, dtype, len(lists) + 1)
    first, last = int(offsets[0]), int(offsets[-1])
    if not (0 <= first <= last <= len(lists.values) and _ascends(offsets)):
        raise InputError(f"{spell(path)} has broken offsets: they must ascend within its items")
    items = lists.flatten() if lists.null_count else lists.values.slice(first, last - first)
    if len(items) < last - first:  # null lists hide some items
        lengths = np.diff(offsets) * lists.is_valid().to_numpy(zero_copy_only=False)
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(dtype)
    return offsets, items


def _ascends(offsets: NDArray[Any]) -> bool:
    for start in range(0, len(offsets), _CHECKED_AT_ONCE):
        part = offsets[start : start + _CHECKED_AT_ONCE + 1]
        if (part[1:] < part[:-1]).any():
            return False
    return True


def _view(array: Any, dtype: DType, count: int) -> NDArray[Any]:
    if not count:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, count, array.offset * dtype.itemsize)


def decoded(array: Any, path: Path) -> Any:
    """Without a dictionary, unless it is one of strings that are never null."""
    if not is_dictionary(array.type):
        return array
    if not is_string(encoded(array, spell(path)).type.value_type):
        return array.dictionary_decode()
    if array.dictionary.null_count:
        return array.dictionary_decode().dictionary_encode().cast(array.type)
    return array


def numbers(array: Any) -> NDArray[Any]:
    dtype = dtype_of(array.type)
    if classify(array.type) == (Holds.NUMBERS, None):
        array = as_floats(array).cast(dtype.name)
    return _view(array, dtype, len(array))


def bits(array: Any, validity: bool) -> tuple[NDArray[np.uint8], int]:
    """A bitmap, and the number of its first bit."""
    if array.null_count == len(array):  # which one of no type is, without a bitmap
        return np.zeros(len(array) // 8 + 1, np.uint8), 0
    bitmap = array.buffers()[0 if validity else 1]
    if bitmap is None:
        return np.full(len(array) // 8 + 1, 255, np.uint8), 0
    return np.frombuffer(bitmap, np.uint8), array.offset


def dictionary(array: Any, path: Path) -> tuple[NDArray[Any], list[str]]:
    """Each string's position in a list of the distinct ones."""
    array = array if is_dictionary(array.type) else encoded(array, spell(path))
    return numbers(array.indices), array.dictionary.to_pylist()


def widened(array: Any, scalar: Scalar) -> Any:
    """Nulls of no type, or integers where floats are expected, in the type that is."""
    import pyarrow as pa

    if pa.types.is_null(array.type):
        return pa.nulls(len(array), type_of(scalar))
    is_narrow = pa.types.is_integer(array.type) and scalar.dtype == FLOAT64
    return array.cast(pa.float64(), safe=False) if is_narrow else array


def digits(integers: Any, path: Path) -> Any:
    """An integer, or an array of them, as text."""
    if isinstance(integers, int | np.generic):
        return str(int(integers))
    if integers is None or str(getattr(integers, "type", "")) == "null":
        return integers
    import pyarrow as pa

    flat = pa.array(integers.reshape(-1)) if isinstance(integers, np.ndarray) else integers
    found = encoded(decoded(flat, path), spell(path))
    text = pa.array([str(int(value)) for value in found.dictionary.to_pylist()], pa.string())
    return pa.DictionaryArray.from_arrays(found.indices, text)


def type_of(schema: Schema) -> Any:
    import pyarrow as pa

    if isinstance(schema, Array):
        return pa.list_(type_of(schema.item), -1 if schema.size is None else schema.size)
    if isinstance(schema, Record):
        return pa.struct({name: type_of(each) for name, each in schema.fields})
    assert isinstance(schema, Scalar)
    return pa.string() if schema.dtype == LABEL else pa.from_numpy_dtype(schema.dtype)
