"""The quick way into a kernel, for calls that last microseconds. See `targets/cpu/builtin.py`."""

import ctypes
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any

from bitgrove.runtime import jit
from bitgrove.runtime.native import Frame
from bitgrove.targets.cpu import builtin

_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def matrix_builtin() -> Callable[[int, int, Any, Any], int]:
    python = ctypes.pythonapi
    imports = {name: jit.address_of(python[name]) for name in builtin.PYTHON_FUNCTIONS}
    (address,) = jit.link_module(builtin.builtin_module(), [builtin.SYMBOL], imports)
    definition = _MethodDef(builtin.SYMBOL.encode(), address, _METH_FASTCALL, None)
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_builtin = signature(("PyCFunction_NewEx", python))
    # As the builtin's `self`, the definition lives for as long as the builtin needs it.
    return new_builtin(ctypes.addressof(definition), definition, None)  # type: ignore[no-any-return]


class MatrixFrame:
    """A frame that lacks only its matrix and its output, laid out for the builtin."""

    def __init__(self, frame: Frame, release_gil: bool) -> None:
        self.function, self._frame = frame.function, frame
        header = {name: frame.function.slot_of[name] for name in builtin.FILLED_SLOTS}
        header |= {
            "entry": frame.function.entry_address,
            "release_gil": release_gil,
            "n_slots": len(frame.slots),
        }
        self._words = array("Q", [header[name] for name in builtin.HEADER]) + frame.slots
        self.address = self._words.buffer_info()[0]
