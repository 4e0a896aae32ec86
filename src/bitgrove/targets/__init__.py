"""The machines that programs run on, each behind the one interface of `target.py`."""

from bitgrove.errors import OptionError
from bitgrove.options import Options
from bitgrove.targets.cpu.target import CpuTarget
from bitgrove.targets.target import Target

NAMES = ("cpu", "cuda", "auto", "vliw")


def target_named(name: str, options: Options | None) -> Target:
    """For "auto", that is a GPU if there is one. Only the target that is asked for is imported."""
    if name not in NAMES:
        raise OptionError(f"unknown target {name!r}; use {', '.join(NAMES)}")
    if name == "vliw":
        from bitgrove.targets.vliw.target import VliwTarget

        return VliwTarget(options)
    if name != "cpu":
        from bitgrove.targets.cuda.target import CudaTarget, suits

        if name == "cuda" or suits(options):
            return CudaTarget(options)
    return CpuTarget(options)
