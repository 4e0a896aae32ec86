"""Code must reach its constants and the C library, wherever the process has free addresses."""

import platform
import re
import sys

import pytest

import bitgrove as bg
from bitgrove.libm import c_library
from bitgrove.loops.builder import Builder
from bitgrove.loops.ops import C_MATHS, Op, host_c_name
from bitgrove.loops.types import F32, F64
from bitgrove.targets.cpu.cpus import find_cpu
from bitgrove.targets.cpu.target import CpuTarget
from tests.models import run_python
from tests.targets.cpu import programs

on_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="assembles x86")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="knows where Linux maps memory")

# Linux maps from the top down. So the next page goes above the 5 GB, and any more below them.
SPLIT_ADDRESSES = """
import ctypes, mmap
import numpy as np
import bitgrove as bg

def address(mapping):
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))

def split_addresses(kept=[]):
    NO_RESERVE = 0x4000
    kept.append(gap := mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE | NO_RESERVE))
    while address(page := mmap.mmap(-1, mmap.PAGESIZE)) > address(gap):
        kept.append(page)
    kept.pop().close()
    kept.append(page)

x = np.arange(100, dtype=np.float32)
"""
KERNELS = """
for scale in np.float32([0.5, 1.5, 2.5]):
    kernel = bg.kernel(lambda x: bg.hypot(x * scale + np.float32(1.25), 0))
    assert (kernel(x) == x * scale + 1.25).all()
    split_addresses()
print("linked")
"""


@on_linux
def test_a_kernel_links_where_free_pages_are_far_apart():
    assert run_python(SPLIT_ADDRESSES + KERNELS).strip() == "linked"


@on_linux
@on_x86
def test_so_does_a_windows_object_with_the_linker_of_windows():
    """LLJIT takes such objects only on Windows, but MCJIT has the same linker everywhere."""
    program = """
import re
from dataclasses import replace
from bitgrove.runtime import jit
from bitgrove.runtime.toolchain import Module, llvm

WINDOWS = "x86_64-pc-windows-msvc"

def as_on_windows(module):
    text = re.sub(r"\\b(define|declare|call) (?![^@]*@llvm)", r"\\1 x86_64_sysvcc ", module.text)
    return in_one_section(replace(module, text=text, triple=WINDOWS))

class Library:
    def __init__(self, code, exports, imports):
        machine = llvm().Target.from_triple(WINDOWS).create_target_machine(codemodel="small")
        empty = llvm().parse_assembly(f'target triple = "{WINDOWS}"')
        self.engine = llvm().create_mcjit_compiler(empty, machine)
        self.engine.add_object_file(llvm().ObjectFileRef.from_data(code))
        self.engine.finalize_object()
        self.addresses = [self.engine.get_function_address(name) for name in exports]

jit._HAS_JITLINK, jit.Library, jit.DiskCache.chosen = False, Library, lambda: None
in_one_section, Module.in_one_section = Module.in_one_section, as_on_windows
"""
    check = "assert {code[:2].hex() for code in jit._objects.values()} == {'6486'}  # COFF"
    assert run_python(SPLIT_ADDRESSES + program + KERNELS + check).strip() == "linked"


def windows_module(cpu):
    compiler = CpuTarget(bg.Options(cpu=cpu), f"{find_cpu(cpu).level.architecture}-pc-windows-msvc")
    function, _, _ = programs.interpreted(programs.lanewise, F32, 8)
    return compiler.whole_module(function)


def filled_sections(coff):
    headers = [coff[20 + 40 * k :][:40] for k in range(int.from_bytes(coff[2:4], "little"))]
    return [header[:8].rstrip(b"\0") for header in headers if any(header[16:20])]


@on_x86
@pytest.mark.parametrize("cpu", ["x86-64", "haswell", "znver4"])
def test_code_for_windows_has_one_section(cpu):
    module = windows_module(cpu)
    assert b".rdata" in filled_sections(module.object_code())
    assert filled_sections(module.in_one_section().object_code()) == [b".text"]


def test_code_for_windows_on_aarch64_names_no_other_section():
    module, directive = windows_module("neoverse-n1"), r"\t\.(?:section|data|bss|l?comm|seh_\w+)\b"
    assert re.search(directive, module.assembly())
    assert not re.search(directive, module.in_one_section().text)


def test_this_c_library_has_every_function():
    names = [host_c_name(op, type) for op in C_MATHS for type in (F32, F64)]
    assert [name for name in names if not hasattr(c_library(), name)] == []


@pytest.mark.parametrize(("system", "name"), [("windows-msvc", "_hypotf"), ("linux-gnu", "hypotf")])
def test_code_calls_hypotf_by_the_name_that_its_system_exports(system, name):
    b = Builder("lengths")
    x = b.array("x", F32, writable=True)
    x[0] = b.apply(Op.HYPOT, x[0], x[1])
    module = CpuTarget(bg.Options(cpu="haswell"), f"x86_64-pc-{system}").whole_module(b.finish())
    assert set(re.findall(r"\w*hypotf", module.assembly())) == {name}
