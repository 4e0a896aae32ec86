"""Runs code for CPUs that this machine is not: AArch64 under qemu, and AVX-512 by stand-ins."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitgrove.loops import ir
from bitgrove.runtime import jit
from bitgrove.runtime.native import NativeFunction
from bitgrove.targets.cpu.codegen import failures_of
from bitgrove.targets.cpu.cpus import host_cpu

needs_qemu = pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc")),
    reason="needs qemu-user and an AArch64 linker",
)


def entry_of(module):
    return re.search(r"@([\w.]+\.entry)\(", module.text)[1]


def run_under_qemu(compiler, function, arguments, folder):
    """Slots and buffers go to `driver.c` as one image, and come back the same way."""
    module = compiler.whole_module(function)
    (folder / "kernel.o").write_bytes(module.object_code())
    driver = Path(__file__).with_name("driver.c")
    command = ["aarch64-linux-gnu-gcc", "-static", f'-DENTRY="{entry_of(module)}"', driver]
    subprocess.run([*command, "kernel.o", "-lm", "-o", "program"], cwd=folder, check=True)

    count = len(function.params)
    image, places = bytearray(8 + 16 * count), {}
    image[:8] = count.to_bytes(8, "little")
    for slot, param in enumerate(function.params):
        if is_buffer := isinstance(param, ir.Buffer):
            image += bytes(-len(image) % 64)
            places[param], word = len(image), len(image).to_bytes(8, "little")
            image += arguments[param.name].tobytes()
        else:
            word = ir.Const(param.type, arguments[param.name]).data.tobytes().ljust(8, b"\0")
        image[8 + 16 * slot : 24 + 16 * slot] = word + int(is_buffer).to_bytes(8, "little")
    run = subprocess.run(
        ["qemu-aarch64", folder / "program"], input=image, capture_output=True, check=True
    )
    for param, at in places.items():
        if not param.read_only:
            array = arguments[param.name]
            array.flat = np.frombuffer(run.stdout, array.dtype, array.size, at)


def run_with_stand_ins(compiler, function, arguments):
    """Generates the real code, and runs the same LLVM text with its x86 intrinsics spelled out."""
    module, host = compiler.whole_module(function), host_cpu()
    assert "%zmm" in module.assembly()
    declaration = r"declare <(\d+) x (\w+)> @llvm\.x86\.avx512\.([\w.]+)\((.*?)\).*"
    text = re.sub(declaration, _stand_in, module.text).replace("@llvm.x86.avx512.", "@plain.")
    text = text.replace(f'"tune-cpu"="{compiler.cpu.name}"', "")
    code = replace(module, text=text, triple=host.triple, cpu=host.level.llvm_cpu, features="")
    library = jit.Library(code.object_code(), [entry_of(module)], {})
    NativeFunction(function.params, failures_of(function), 0, *library.addresses)(arguments)


def _stand_in(match):
    """Each lane as Intel's manual defines it, for vpshufb and vpermi2."""
    lanes, element, name, types = int(match[1]), match[2], match[3], match[4].split(", ")
    vector, index = types[0], types[1].split()[-1].rstrip(">")
    shuffles = name.startswith("pshuf.b")
    assert shuffles or name.startswith("vpermi2var"), f"no stand-in for {name}"
    both = ", ".join(f"i32 {lane}" for lane in range(2 * lanes))
    lines = [
        f"define {vector} @plain.{name}({', '.join(f'{t} %p{i}' for i, t in enumerate(types))}) {{",
        f"%table = shufflevector {vector} %p0, {vector} %p{0 if shuffles else 2}, "
        f"<{2 * lanes} x i32> <{both}>",
    ]
    for i in range(lanes):
        lines += [
            f"%i{i} = extractelement {types[1]} %p1, i32 {i}",
            f"%low{i} = and {index} %i{i}, {15 if shuffles else 2 * lanes - 1}",
            f"%at{i} = or {index} %low{i}, {i & ~15 if shuffles else 0}",
            f"%entry{i} = extractelement <{2 * lanes} x {element}> %table, {index} %at{i}",
            f"%high{i} = icmp slt {index} {f'%i{i}' if shuffles else 0}, 0",
            f"%lane{i} = select i1 %high{i}, {element} zeroinitializer, {element} %entry{i}",
            f"%v{i} = insertelement {vector} {f'%v{i - 1}' if i else 'poison'}, "
            f"{element} %lane{i}, i32 {i}",
        ]
    return "\n".join([*lines, f"ret {vector} %v{lanes - 1}", "}"])
