"""Takes LoopIR through the pipeline to PTX. None of it needs a GPU or NVIDIA's bindings."""

from collections.abc import Sequence

from bitgrove.errors import OptionError
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver
from bitgrove.loops.printer import print_function
from bitgrove.loops.verifier import verify
from bitgrove.options import Options
from bitgrove.runtime.cuda.driver import is_available
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.cpu.codegen import failures_of
from bitgrove.targets.cpu.target import CpuTarget, check_stage, fingerprint
from bitgrove.targets.cuda.codegen import MACHINE, emit_module, passed_parameters
from bitgrove.targets.cuda.launch import Kernel
from bitgrove.targets.passes import CUDA_PASSES, LoopPass

STAGES = ("loops", *(each.name for each in CUDA_PASSES), "llvm", "ptx")

# Functions with equal text share their code, whichever model or kernel they came from.
_loaded: dict[tuple[str, str], Kernel] = {}


def runs_on_gpu(target: str, options: Options | None) -> bool:
    """With "auto", a strategy that only CPUs have must not fail on just the machines with a GPU."""
    needs_cpu = isinstance(options, Options) and options.strategy == "hybrid"
    return target == "cuda" or (target == "auto" and not needs_cpu and is_available())


class CudaTarget:
    machine = MACHINE

    def __init__(self, options: Options | None = None) -> None:
        self.host = CpuTarget(options)  # for what is done to a table before it is sent
        self.options, self.verifies = self.host.options, self.host.verifies
        self.settings = self.host.settings
        if self.options.strategy == "hybrid":
            raise OptionError('the cuda target has no "hybrid" strategy; use "sliced"')

    def driver(self) -> Driver:
        return Driver(self.machine, self.settings)

    def optimise(
        self, function: ir.Function, passes: Sequence[LoopPass] = CUDA_PASSES
    ) -> ir.Function:
        return self.driver().run(passes, function, verify=verify if self.verifies else None)

    def load(self, function: ir.Function) -> Kernel:
        key = fingerprint(function), repr(sorted(self.settings.items()))
        with LOCK:
            if key not in _loaded:
                _loaded[key] = to_ptx(self.optimise(function))
            return _loaded[key]

    def explain(self, function: ir.Function, stage: str) -> str:
        check_stage(stage, STAGES)
        if stage == "ptx":
            return self.load(function).ptx
        if stage == "llvm":
            kernel = self.optimise(function)
            return emit_module(kernel, failures_of(kernel)).text
        last = max((k for k, each in enumerate(CUDA_PASSES, 1) if each.name == stage), default=0)
        return print_function(self.optimise(function, CUDA_PASSES[:last]))


def to_ptx(kernel: ir.Function) -> Kernel:
    failures = failures_of(kernel)
    return Kernel(emit_module(kernel, failures).assembly(), passed_parameters(kernel), failures)
