"""The CUDA target. Taking LoopIR to PTX needs neither a GPU nor NVIDIA's bindings."""

from bitgrove.dataflow.program import Program
from bitgrove.errors import DeviceError, OptionError
from bitgrove.forest.forest import Forest
from bitgrove.loops import ir
from bitgrove.loops.machine import Machine
from bitgrove.loops.printer import fingerprint
from bitgrove.loops.types import Type
from bitgrove.options import Options
from bitgrove.runtime.cuda.driver import current_device, is_available
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.cpu.codegen import failures_of
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.cuda.codegen import MACHINE, emit_module, passed_parameters
from bitgrove.targets.cuda.executable import DeviceExecutable
from bitgrove.targets.cuda.launch import PtxKernel
from bitgrove.targets.passes import CUDA_PASSES
from bitgrove.targets.target import Target
from bitgrove.traversal.gpu.planner import Card, GpuPlanner
from bitgrove.traversal.strategy import ForestAnalysis

# For explaining a plan where there is no card to ask: what every card since Ampere gives a block.
_TYPICAL_CARD = Card("a typical GPU", 99 << 10)

# Functions with equal text share their code, whichever model or kernel they came from.
_loaded: dict[tuple[str, str], PtxKernel] = {}


def suits(options: Options | None) -> bool:
    """With "auto", a strategy that only CPUs have must not fail on just the machines with a GPU."""
    needs_cpu = isinstance(options, Options) and options.strategy == "hybrid"
    return not needs_cpu and is_available()


class CudaTarget(Target):
    machine, passes, listings = MACHINE, CUDA_PASSES, ("llvm", "ptx")
    has_own_memory = True

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        if self.options.strategy == "hybrid":
            raise OptionError('the cuda target has no "hybrid" strategy; use "sliced"')
        self.host = CpuTarget(options)  # for what is done to a table before it is sent

    @property
    def host_machine(self) -> Machine:
        return self.host.machine

    def _new_planner(self, forest: Forest, input_type: Type) -> GpuPlanner:
        return GpuPlanner(ForestAnalysis(forest, input_type, MACHINE), self.options, _card)

    def executable(self, program: Program) -> DeviceExecutable:
        return DeviceExecutable(program, self.load, self.host.load)

    def load(self, function: ir.Function) -> PtxKernel:
        key = fingerprint(function), repr(sorted(self.settings.items()))
        with LOCK:
            if key not in _loaded:
                _loaded[key] = to_ptx(self.optimise(function))
            return _loaded[key]

    def listing(self, function: ir.Function, name: str) -> str:
        if name == "ptx":
            return self.load(function).ptx
        kernel = self.optimise(function)
        return emit_module(kernel, failures_of(kernel)).text


def to_ptx(kernel: ir.Function) -> PtxKernel:
    failures = failures_of(kernel)
    return PtxKernel(emit_module(kernel, failures).assembly(), passed_parameters(kernel), failures)


def _card() -> Card:
    try:
        return Card(current_device().name, current_device().shared_limit)
    except DeviceError:
        return _TYPICAL_CARD
