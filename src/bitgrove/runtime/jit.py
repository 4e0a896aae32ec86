"""Links object code into the process, with LLJIT, which raises where MCJIT would crash.

Code reaches its constants by offsets of at most 32 bits, so they must lie close together. JITLink
puts all of an object's sections in one block of memory. Windows has only the older linker, which
maps each section wherever there is room, so there an object has just one.
"""

import ctypes
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from bitgrove.libm import c_library
from bitgrove.loops.ops import C_MATHS, host_c_name
from bitgrove.loops.types import F32, F64
from bitgrove.runtime.cache import DiskCache
from bitgrove.runtime.toolchain import LOCK, Module, llvm

_MOST_OBJECTS = 256
_HAS_JITLINK = sys.platform != "win32"

# Object code is a tenth the size of the same code linked, so it is kept for much longer.
_objects: dict[str, bytes] = {}
# LLVM's handles on dropped libraries. Any thread may drop one, but closing it needs the lock.
_unused: list[Any] = []


class Library:
    """An object file, linked. Its code can be run for as long as this object lives."""

    def __init__(self, code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> None:
        # Each import costs memory, so only those that the code names are offered.
        maths = {name: at for name, at in _c_maths().items() if f"{name}\0".encode() in code}
        with LOCK:
            while _unused:
                _unused.pop(0).close()
            builder = llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
            for name, address in {**maths, **imports}.items():
                builder.import_symbol(name, address)
            for name in exports:
                builder.export_symbol(name)
            # A JIT never frees all of a library's memory, so each library has its own.
            jit = llvm().create_lljit_compiler(use_jit_link=_HAS_JITLINK, suppress_errors=True)
            linked = builder.link(jit, "bitgrove")
            weakref.finalize(self, _unused.extend, (linked, jit)).atexit = False
        self.addresses: list[int] = [linked[name] for name in exports]


@cache
def _c_maths() -> dict[str, int]:
    """Bound by address, so that kernels and the interpreter call the very same functions."""
    names = [host_c_name(op, type) for op in C_MATHS for type in (F32, F64)]
    found = {name: getattr(c_library(), name, None) for name in names}
    return {name: address_of(function) for name, function in found.items() if function}


def version() -> str:
    with LOCK:
        import llvmlite

        return f"llvmlite {llvmlite.__version__}, LLVM {llvm().llvm_version_info}"


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def link_cached(
    key: str, generate: Callable[[], Module], exports: Sequence[str], imports: Mapping[str, int]
) -> Library:
    """Links the code that is kept for `key`, in memory or on disk, or else generates it."""
    with LOCK:
        disk, library = DiskCache.chosen(), None
        if code := _objects.pop(key, None) or (disk.get(key) if disk else None):
            with suppress(RuntimeError):  # say, it needs a symbol that this process lacks
                library = Library(code, exports, imports)
        if not code or not library:
            module = generate()
            code = (module if _HAS_JITLINK else module.in_one_section()).object_code()
            library = Library(code, exports, imports)
            if disk:
                disk.put(key, code)
        if len(_objects) >= _MOST_OBJECTS:
            del _objects[next(iter(_objects))]
        _objects[key] = code
        return library


class Code(NamedTuple):
    """How to find a function in the disk cache, and those that it calls, by their symbols."""

    key: str
    name: str
    callees: tuple[tuple[str, "Code"], ...]


class Relinked:
    """A function that an earlier process compiled. Raises `LookupError` if it is no longer kept."""

    def __init__(self, code: Code, linked: dict[str, "Relinked"] | None = None) -> None:
        linked = {} if linked is None else linked
        self._callees = {
            symbol: linked.get(x.key) or Relinked(x, linked) for symbol, x in code.callees
        }
        imports = {symbol: callee.address for symbol, callee in self._callees.items()}
        self._library = link_cached(code.key, not_kept, [code.name, f"{code.name}.entry"], imports)
        self.address: int = self._library.addresses[0]
        self.entry_address, linked[code.key] = self._library.addresses[1], self


def not_kept() -> Module:
    raise LookupError("the disk cache no longer has the code")
