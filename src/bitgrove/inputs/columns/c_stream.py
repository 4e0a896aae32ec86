"""Finds a flat column's buffers through Arrow's C stream interface, with no need of pyarrow."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any

from bitgrove.errors import InputError
from bitgrove.inputs.columns.base import Chunk, DType, arrow_chunk

_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Array(ctypes.Structure):
    _fields_ = (
        ("length", c_int64),
        ("null_count", c_int64),
        ("offset", c_int64),
        ("n_buffers", c_int64),
        ("n_children", c_int64),
        ("buffers", POINTER(c_int64)),
        ("children", c_void_p),
        ("dictionary", c_void_p),
        ("release", CFUNCTYPE(None, c_void_p)),
        ("private_data", c_void_p),
    )

    def __del__(self, address_of: Any = ctypes.addressof) -> None:  # bound, to outlive the module
        if self.release:
            self.release(address_of(self))


class _Stream(ctypes.Structure):
    """Its first fields. The capsule releases it."""

    _fields_ = (("get_schema", c_void_p), ("get_next", CFUNCTYPE(c_int, c_void_p, c_void_p)))


def exported_chunks(column: Any, dtype: DType, rows: int) -> list[Chunk]:
    """The chunks of a column that is known to hold `rows` numbers of this type."""
    capsule = column.__arrow_c_stream__(None)  # Polars 1.3 has no default
    address = _pointer_in(capsule, b"arrow_array_stream")
    get_next, chunks = _Stream.from_address(address).get_next, []
    while rows > 0:
        array = _Array()
        if get_next(address, ctypes.addressof(array)) or array.n_buffers != 2:
            raise InputError("could not be exported as a flat Arrow array")
        if length := array.length:
            nulls, values = array.buffers[:2]
            nulls = nulls if array.null_count else 0
            chunks.append(arrow_chunk(dtype, length, array.offset, values, nulls, array))
            rows -= length
    return chunks
