"""Makes a shared library of an object file, where this machine has a linker for the target."""

import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bitgrove.errors import FileError, OptionError
from bitgrove.targets.cpu.cpus import Cpu, host_cpu


@dataclass(frozen=True)
class System:
    object_suffix: str
    library_suffix: str | None = None  # None where linking is left to the user
    name_flag: str = ""


_ELF = System(".o", ".so", "-Wl,-soname,")
_MACH_O = System(".o", ".dylib", "-Wl,-install_name,@rpath/")
_SYSTEMS = {"linux": _ELF, "freebsd": _ELF, "apple": _MACH_O, "windows": System(".obj")}


def system_of(triple: str) -> System:
    return _SYSTEMS[_system_name(triple)]


def _system_name(triple: str) -> str:
    parts = triple.split("-")
    plain = all(
        part.isascii() and part.replace("_", "").replace(".", "").isalnum() for part in parts
    )
    if plain and not triple.endswith("32"):  # x32 and ilp32 have short pointers
        for name in _SYSTEMS:
            if any(part.startswith(name) for part in parts[1:]):
                return name
    raise OptionError(
        f"cannot export for {triple!r}; use a 64-bit triple for {', '.join(_SYSTEMS)}, "
        "such as aarch64-linux-gnu"
    )


def find_linker(cpu: Cpu) -> list[str] | None:
    """The command of a C compiler: `CC` or the usual one, or for another machine, a cross one."""
    host, system = host_cpu(), _system_name(cpu.triple)
    libc = "musl" if "musl" in cpu.triple else "gnu"
    here = host.level.architecture, "musl" in host.triple
    if (cpu.level.architecture, libc == "musl") == here and system in host.triple:
        commands = [shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
    else:
        commands = [[f"{cpu.triple}-gcc"], [f"{cpu.level.architecture}-{system}-{libc}-gcc"]]
    return next((command for command in commands if command and shutil.which(command[0])), None)


def link(command: list[str], code: bytes | bytearray, name: str, system: System) -> bytes:
    with tempfile.TemporaryDirectory(prefix="bitgrove-") as folder:
        Path(folder, "model.o").write_bytes(code)
        arguments = ["-shared", system.name_flag + name, "-o", name, "model.o", "-lm"]
        run = subprocess.run([*command, *arguments], cwd=folder, capture_output=True)
        if run.returncode:
            reason = " ".join(run.stderr.decode(errors="replace").split())
            raise FileError(f"{command[0]} could not link {name}: {reason:.400}")
        return Path(folder, name).read_bytes()
