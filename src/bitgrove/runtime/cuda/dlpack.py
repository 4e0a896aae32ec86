"""Reads and writes DLPack's capsules. NumPy makes ours, so that no deleter is Python code."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from bitgrove.errors import InputError

CUDA, CUDA_MANAGED = 2, 13  # kinds of device

_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor(capsule: Any) -> _Tensor:
    return _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def describe(capsule: Any) -> dict[str, Any]:
    """As the CUDA array interface would. The capsule stays unused, so it still owns the data."""
    tensor = _tensor(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits not in (8, 16, 32, 64):
        raise InputError(f"cannot read DLPack's type {tensor.code} of {tensor.bits} bits")
    size, axes = tensor.bits // 8, range(tensor.ndim)
    return {
        "shape": tuple(tensor.shape[axis] for axis in axes),
        "strides": tuple(tensor.strides[axis] * size for axis in axes) if tensor.strides else None,
        "typestr": f"{_KINDS[tensor.code]}{size}",
        "data": (tensor.data + tensor.byte_offset, False),
    }


def export(interface: dict[str, Any], ordinal: int, owner: Any) -> Any:
    """NumPy describes the memory without touching it, and then the device is put right."""
    address = interface["data"][0]
    described = {**interface, "data": (address or 1, False)}
    capsule = np.asarray(SimpleNamespace(__array_interface__=described, owner=owner)).__dlpack__()
    tensor = _tensor(capsule)
    tensor.data, tensor.device_type, tensor.device_id = address, CUDA, ordinal
    return capsule
