"""The one door to LLVM, which is loaded when first needed."""

import atexit
import os
import re
import threading
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

# Held around every use of LLVM, and across a fork, so no child inherits it in mid-compile.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class _LockAtExit:
    """Keeps daemon threads out of LLVM for good, since the exiting process destroys its state.

    Python drops the exit handlers once all of them have run. Taking the lock any
    sooner would hang a handler that waits for a thread which compiles.
    """

    is_exiting = False  # multiprocessing drops the handlers too, unrun, in a new child

    def __call__(self) -> None:
        self.is_exiting = True

    def __del__(self) -> None:
        if self.is_exiting:
            LOCK.acquire()


atexit.register(_LockAtExit())


@cache
def llvm() -> Any:
    with LOCK:
        import llvmlite.binding

        llvmlite.binding.initialize_all_targets()
        llvmlite.binding.initialize_all_asmprinters()
        llvmlite.binding.initialize_native_asmparser()
        return llvmlite.binding


@dataclass(frozen=True)
class Host:
    name: str
    triple: str
    features: frozenset[str]


@cache
def host_description() -> Host:
    with LOCK:
        try:
            features = llvm().get_host_cpu_features()
        except RuntimeError:  # some systems do not tell
            features = {}
        present = frozenset(name for name, on in features.items() if on)
        return Host(llvm().get_host_cpu_name(), llvm().get_process_triple(), present)


@cache
def _target_machine(triple: str, cpu: str, features: str) -> Any:
    target = llvm().Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small")


@dataclass(frozen=True)
class Module:
    """LLVM text, and the machine to compile it for."""

    text: str
    triple: str
    cpu: str
    features: str = ""

    def object_code(self) -> bytes:
        return bytes(self._generate("emit_object"))

    def in_one_section(self) -> "Module":
        """The same code as assembly, with its constants among it, for the host's architecture."""
        assembly = re.sub(r"(?m)^\s*\.section\s.*", "\t.text", self.assembly())
        # Every COFF module defines this symbol, so the new one would have it twice.
        lines = re.sub(r'(?m)^\s*(\.set\s+)?"?@feat\.00\b.*', "", assembly).splitlines()
        escaped = (line.replace("\\", r"\5C").replace('"', r"\22") for line in lines)
        return replace(self, text="".join(f'module asm "{line}"\n' for line in escaped))

    def assembly(self) -> str:
        return str(self._generate("emit_assembly"))

    def _generate(self, method: str) -> Any:
        with LOCK, llvm().create_context() as context:
            machine = _target_machine(self.triple, self.cpu, self.features)
            with llvm().parse_assembly(self.text, context) as module:
                module.triple, module.data_layout = self.triple, str(machine.target_data)
                module.verify()
                return getattr(machine, method)(module)
