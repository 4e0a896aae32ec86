"""Links object code into the process, with LLJIT, which raises where MCJIT would crash."""

import ctypes
import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

from bitgrove.loops.ops import C_MATHS, c_library, c_name
from bitgrove.loops.types import F32, F64
from bitgrove.runtime.cache import DiskCache
from bitgrove.targets.llvm.toolchain import LOCK, Module, llvm

_numbers = count()


@cache
def _jit() -> Any:
    return llvm().create_lljit_compiler(suppress_errors=True)


@cache
def _c_maths() -> dict[str, int]:
    """Bound by address, so that kernels and the interpreter call the very same functions."""
    names = [c_name(op, type) for op in C_MATHS for type in (F32, F64)]
    found = {name: getattr(c_library(), name, None) for name in names}
    return {name: address_of(function) for name, function in found.items() if function}


def version() -> str:
    with LOCK:
        import llvmlite

        return f"llvmlite {llvmlite.__version__}, LLVM {llvm().llvm_version_info}"


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def link(code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> list[int]:
    """Loads an object file, and returns the addresses of `exports`."""
    with LOCK:
        builder = llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in {**_c_maths(), **imports}.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        library = builder.link(_jit(), f"bitgrove{next(_numbers)}")
        library.detach()  # never unloaded: kernels are shared, and a thread may be inside one
        return [library[name] for name in exports]


def link_cached(
    key: str | None,
    generate: Callable[[], Module],
    exports: Sequence[str],
    imports: Mapping[str, int],
) -> list[int]:
    """Links the code that the disk cache holds for `key`, or else generates it and keeps it."""
    with LOCK:
        if not key or not (disk := DiskCache.chosen()):
            return link(generate().object_code(), exports, imports)
        if code := disk.get(key):
            with suppress(RuntimeError):  # say, it needs a symbol that this process lacks
                return link(code, exports, imports)
        code = generate().object_code()
        addresses = link(code, exports, imports)
        disk.put(key, code)
        return addresses


def link_module(module: Module, exports: Sequence[str], imports: Mapping[str, int]) -> list[int]:
    """For a module whose text costs nothing to write, and so can be its own key."""
    key = hashlib.sha256(repr((module, version())).encode()).hexdigest()
    return link_cached(key, lambda: module, exports, imports)
