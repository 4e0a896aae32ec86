"""The one door to LLVM, which is loaded when first needed."""

import os
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

# Held around every use of LLVM, and across a fork, so no child inherits it in mid-compile.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


@cache
def llvm() -> Any:
    with LOCK:
        import llvmlite.binding

        llvmlite.binding.initialize_all_targets()
        llvmlite.binding.initialize_all_asmprinters()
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

    def assembly(self) -> str:
        return str(self._generate("emit_assembly"))

    def _generate(self, method: str) -> Any:
        with LOCK, llvm().create_context() as context:
            machine = _target_machine(self.triple, self.cpu, self.features)
            with llvm().parse_assembly(self.text, context) as module:
                module.triple, module.data_layout = self.triple, str(machine.target_data)
                module.verify()
                return getattr(machine, method)(module)
