"""Links a fast call's tables, which targets write as plain data, and makes a builtin of them.

A *word* is an integer, or stands for an address: that of an array, or of one of the classes here.
"""

import ctypes
from array import array
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from bitgrove.runtime import jit
from bitgrove.runtime import structs as s
from bitgrove.runtime.forms import MOST_REMEMBERED, Memo, is_short
from bitgrove.runtime.toolchain import LOCK, Module

MOST_WAYS = 32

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


Word = Any


class Table(list[Word]):
    """Words in a row."""


class Object(NamedTuple):
    value: object


class Symbol(NamedTuple):
    """A function of the builtin or of Python, or their constants."""

    name: str


class Entry(NamedTuple):
    """Where a compiled function starts, when it is given its arguments as an array of slots."""

    function: Any


class Image(NamedTuple):
    """All of one program's fast call. `pays` says for which numbers of rows."""

    builtin: str  # the key of its code
    way: Table
    frame: Table
    pays: Callable[[int], bool]


class _Directory(np.ndarray[Any, Any]):
    """As the builtin's `self`, it keeps alive all that its words point to."""

    owners: list[object]


class LinkedCall:
    """Only one thread at a time may add to it, but any may call `answer` meanwhile."""

    def __init__(self, code: Mapping[str, int], declined: object) -> None:
        words = [*s.Directory(id(declined), s.CONSTANTS.ctypes.data), *[0] * (MOST_WAYS + 1)]
        self._code, self._directory = code, np.array(words, np.uint64).view(_Directory)
        definition = _MethodDef(b"answer", code["answer"], _METH_FASTCALL, None)
        self._owners = self._directory.owners = [declined, definition, s.CONSTANTS]
        self.n_ways = 0
        pointer, anything = ctypes.c_void_p, ctypes.py_object
        new_builtin = _python("PyCFunction_NewEx", anything, pointer, anything, pointer)
        self.answer: Callable[[Any, int], Any] = new_builtin(
            ctypes.addressof(definition), self._directory, None
        )

    def add_way(self, way: Table) -> Any:
        """Gives its array of frames, by number of rows, for the caller to fill."""
        words = np.zeros(len(way) + s.MANY_ROWS + 1, np.uint64)
        words[: len(way)] = array("Q", map(self.link, way))
        self._directory[len(s.Directory._fields) + self.n_ways] = self.link(words)
        self.n_ways += 1
        return words[len(way) :]

    def link(self, word: Word) -> int:
        if isinstance(word, Memo):
            word = Table(map(Object, _remembering(word)))
        if isinstance(word, Table):
            word = array("Q", map(self.link, word))
        if isinstance(word, Symbol):
            return self._code[word.name]
        if not isinstance(word, array | np.ndarray | Object | Entry):
            return int(word) % (1 << 64)
        self._owners.append(word)
        if isinstance(word, Object | Entry):
            return id(word.value) if isinstance(word, Object) else int(word.function.entry_address)
        return word.buffer_info()[0] if isinstance(word, array) else int(word.ctypes.data)


def known_results(memo: Memo) -> dict[object, object]:
    function, arguments, known = memo
    return {key: function(*arguments, key) for key in (known(*arguments) if known else ())}


def _remembering(memo: Memo) -> s.Memo:
    """Entries are never removed, so a borrowed result stays alive without the GIL."""
    results = known_results(memo)
    room = len(results) + MOST_REMEMBERED

    def learn(key: object) -> object:
        result = memo.function(*memo.arguments, key)
        if len(results) < room and key == key and is_short(key):
            results.setdefault(key, result)
        return result

    return s.Memo(results, learn)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_builtins: dict[str, tuple[dict[str, int], jit.Library]] = {}  # for good


def builtin_code(key: str, generate: Callable[[], Module]) -> Mapping[str, int]:
    """The addresses of the builtin's functions and of Python's, by name."""
    if key not in _builtins:
        imports = {name: jit.address_of(ctypes.pythonapi[name]) for name in _IMPORTS.split()}
        table, exports = ctypes.POINTER(ctypes.c_void_p), _EXPORTS.split()
        unwrap = _python("PyCapsule_GetPointer", table, ctypes.py_object, ctypes.c_char_p)
        with LOCK:
            numpy_functions = unwrap(
                import_module("numpy._core._multiarray_umath")._ARRAY_API, None
            )
            imports["PyArray_NewFromDescr"] = numpy_functions[_NEW_ARRAY_INDEX]
            imports["copy_bytes"] = jit.address_of(ctypes.memmove)
            library = jit.link_cached(key, generate, exports, imports)
            imports |= zip(exports, library.addresses, strict=True)
            _builtins.setdefault(key, (imports | {"constants": s.CONSTANTS.ctypes.data}, library))
    return _builtins[key][0]
