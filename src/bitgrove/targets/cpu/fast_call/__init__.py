"""The fast call reads Python's objects, runs a program and makes its result, all natively."""

import ctypes
import hashlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from bitgrove.runtime import jit
from bitgrove.runtime.toolchain import LOCK, Module
from bitgrove.targets.cpu.cpus import host_cpu
from bitgrove.targets.cpu.fast_call import structs as s
from bitgrove.targets.cpu.fast_call.costs import Costs
from bitgrove.targets.cpu.fast_call.frames import FrameWriter
from bitgrove.targets.cpu.fast_call.ways import Unsupported, Way
from bitgrove.targets.host import HostExecutable
from bitgrove.targets.target import Offer

_MOST_WAYS = 32

_METH_FASTCALL = 0x80
_NEW_ARRAY_INDEX = 94  # in NumPy's table of C functions
_EXPORTS = "answer read_value read_array read_record read_rows count_array count_rows"
_IMPORTS = """
    Py_IncRef Py_DecRef PyErr_Occurred PyErr_ExceptionMatches PyErr_Clear PyMem_Malloc PyMem_Free
    PyEval_SaveThread PyEval_RestoreThread PyObject_Size PyObject_GetItem PyObject_GetAttr
    PyObject_CallOneArg PyObject_Vectorcall PySequence_GetItem PySequence_Tuple
    PyDict_GetItemWithError PyBytes_FromStringAndSize PyFloat_AsDouble PyLong_AsVoidPtr
    PyLong_AsLongLongAndOverflow
"""


class _Directory(np.ndarray[Any, Any]):
    """As the builtin's `self`, it keeps alive all that its words point to."""

    ways: dict[Hashable, Way | None]
    owners: tuple[object, ...]


class BuiltinCall:
    def __init__(self, code_version: str, declined: object, threads: int) -> None:
        self._code, self._threads = _builtin_code(code_version), threads
        words = [*s.Directory(id(declined), s.CONSTANTS.ctypes.data), *[0] * (_MOST_WAYS + 1)]
        self._directory = np.array(words, np.uint64).view(_Directory)
        definition = _MethodDef(b"answer", self._code["answer"], _METH_FASTCALL, None)
        self._directory.ways, self._directory.owners = {}, (declined, definition, s.CONSTANTS)
        pointer, anything = ctypes.c_void_p, ctypes.py_object
        new_builtin = _python("PyCFunction_NewEx", anything, pointer, anything, pointer)
        self.answer: Callable[[Any, int], Any] = new_builtin(
            ctypes.addressof(definition), self._directory, None
        )

    def offer(self, offer: Offer, executable: HostExecutable, rows: int) -> None:
        """An offer that meets a compilation, or another offer, is dropped. It will come again."""
        if LOCK.acquire(blocking=False):
            try:
                if way := self._way(offer, executable):
                    with suppress(Unsupported):
                        self._serve(way, offer, executable, rows)
            finally:
                LOCK.release()

    def _way(self, offer: Offer, executable: HostExecutable) -> Way | None:
        ways, key = self._directory.ways, (offer.form, executable.program.graph)
        if key not in ways and len(ways) < _MOST_WAYS:
            ways[key] = None
            with suppress(Unsupported):
                position = len(s.Directory._fields) + sum(map(bool, ways.values()))
                ways[key] = way = Way(self._code, offer, executable.program)
                self._directory[position] = way.address
        return ways.get(key)

    def _serve(self, way: Way, offer: Offer, executable: HostExecutable, rows: int) -> None:
        """A forest's traversal depends on the number of rows. Other programs suit any number."""
        costs = Costs(way, offer, executable.program, self._threads)
        if costs.has_forests and not (rows < s.MANY_ROWS and costs.forests_are_short(rows)):
            return
        if executable not in way.frames:
            way.frames[executable] = 0
            way.frames[executable] = FrameWriter(way, offer).write(executable, costs)
        counts = range(rows, rows + 1) if costs.has_forests else range(1, s.MANY_ROWS + 1)
        way.serve(counts, way.frames[executable])


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_linked: list[jit.Library] = []  # for good


@cache
def _builtin_code(version: str) -> dict[str, int]:
    """The addresses of the builtin's functions and of Python's, by name."""

    def generate() -> Module:
        from bitgrove.targets.cpu.fast_call.builtin import builtin_module

        return builtin_module()

    imports = {name: jit.address_of(ctypes.pythonapi[name]) for name in _IMPORTS.split()}
    unwrap = _python(
        "PyCapsule_GetPointer", ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )
    with LOCK:
        numpy_functions = unwrap(import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
        imports["PyArray_NewFromDescr"] = numpy_functions[_NEW_ARRAY_INDEX]
        imports["copy_bytes"] = jit.address_of(ctypes.memmove)
        host, exports = host_cpu(), _EXPORTS.split()
        recipe = "builtin", version, host.triple, host.level.llvm_cpu, s.OBJECT_TYPE
        key = hashlib.sha256(repr(recipe).encode()).hexdigest()
        _linked.append(library := jit.link_cached(key, generate, exports, imports))
    return imports | dict(zip(exports, library.addresses, strict=True))
