"""The fast call, for answers that take microseconds. `builtin.py` has its code."""

import ctypes
from array import array
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.program import CallData
from bitgrove.runtime import jit
from bitgrove.runtime.native import Frame
from bitgrove.targets.cpu import builtin
from bitgrove.targets.host import HostExecutable, tile_rows
from bitgrove.targets.target import FAST_ROWS
from bitgrove.traversal.traversal import threads_worth

Answer = Callable[[Any, int], Any]  # of an input and the start of this thread's arena

# Beyond this, the general call costs too little of the whole to matter.
_MOST_CYCLES = 50_000_000
_MOST_FRAMES = 4096
# Giving up the GIL for less than this would only mean waiting to get it back.
_HOLD_GIL_CYCLES = 30_000
_CYCLES_FOR_A_COMPUTED_COLUMN = 4  # a rough figure, for each row

_METH_FASTCALL = 0x80
_NEW_ARRAY_INDEX = 94  # in NumPy's table of C functions


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Directory(np.ndarray[Any, Any]):
    """As the builtin's `self`, it keeps alive all that its words point to."""

    owners: list[object]


class MatrixCall:
    """A builtin whose results have a `dtype` and a `row_shape`, for the kinds of matrix added."""

    def __init__(self, n_features: int, dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> None:
        fields = {
            "array_type": id(np.ndarray),
            "none": id(None),
            "n_features": n_features,
            "out_dtype": id(dtype),
            "out_ndim": 1 + len(row_shape),
            "out_width": sum(row_shape),
        }
        self._directory = np.zeros(len(fields) + FAST_ROWS + 1, np.uint64).view(_Directory)
        self._directory[: len(fields)] = [fields[name] for name in builtin.DIRECTORY]
        self._directory.owners = [dtype, definition := _definition()]
        self._headers: dict[int, dict[str, int]] = {}  # by their frames' addresses
        new_builtin = _python(
            "PyCFunction_NewEx",
            ctypes.py_object,
            ctypes.c_void_p,
            ctypes.py_object,
            ctypes.c_void_p,
        )
        self.answer: Answer = new_builtin(ctypes.addressof(definition), self._directory, None)

    def offer(
        self, matrix: NDArray[Any], executable: HostExecutable, call: CallData, threads: int
    ) -> None:
        """Takes matrices of this one's type and length from now on, if that pays."""
        program, rows = executable.program, len(matrix)
        if len(program.phases) > 1 or len(self._headers) >= _MOST_FRAMES or self.knows(matrix):
            return
        (phase,), (frame,) = program.phases, executable.frames
        cycles = sum(cost.cycles(rows) for _, cost in phase.workload.forests)
        cycles += phase.workload.computed_columns * rows * _CYCLES_FOR_A_COMPUTED_COLUMN
        if cycles <= _MOST_CYCLES and threads_worth(cycles, threads) == 1:
            assert isinstance(frame, Frame)
            piece, (routine,) = call.whole, phase.routines
            run = {"start": 0, "stop": rows, "tile_rows": tile_rows(phase, piece)}
            frame = frame.bind(routine.arguments(piece) | run)
            self.add(matrix, frame, release_gil=cycles > _HOLD_GIL_CYCLES)

    def knows(self, matrix: NDArray[Any]) -> bool:
        """Of threads that add at once, one may be lost. It is then added again by a later call."""
        code, rows = _kind(matrix)
        address = int(self._directory[len(builtin.DIRECTORY) + rows])
        while address and self._headers[address]["dtype_code"] != code:
            address = self._headers[address]["next"]
        return bool(address)

    def add(self, matrix: NDArray[Any], frame: Frame, release_gil: bool) -> None:
        """For matrices of this one's type and length. `frame` lacks only them and its output."""
        code, rows = _kind(matrix)
        place = len(builtin.DIRECTORY) + rows
        header = {name: frame.function.slot_of[name] for name in builtin.FILLED_SLOTS}
        header |= {
            "next": int(self._directory[place]),
            "dtype_code": code,
            "entry": frame.function.entry_address,
            "release_gil": release_gil,
            "n_slots": len(frame.slots),
        }
        words = array("Q", [header[name] for name in builtin.HEADER]) + frame.slots
        address, _ = words.buffer_info()
        self._directory.owners.append((words, frame))
        self._headers[address] = header
        self._directory[place] = address


def _kind(matrix: NDArray[Any]) -> tuple[int, int]:
    code = ctypes.c_uint64.from_address(id(matrix.dtype) + 8 * builtin.DTYPE_CODE)
    return code.value, len(matrix)


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


@cache
def _definition() -> _MethodDef:
    imports = {name: jit.address_of(ctypes.pythonapi[name]) for name in builtin.PYTHON_FUNCTIONS}
    unwrap = _python(
        "PyCapsule_GetPointer", ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )
    numpy_functions = unwrap(import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
    imports[builtin.NEW_ARRAY] = numpy_functions[_NEW_ARRAY_INDEX]
    (address,) = jit.link_module(builtin.builtin_module(), [builtin.SYMBOL], imports)
    return _MethodDef(builtin.SYMBOL.encode(), address, _METH_FASTCALL, None)
