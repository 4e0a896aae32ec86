"""What NumPy does to a CPU kernel's answers, done where a GPU's lie."""

from functools import cache
from typing import Any

from numpy.typing import NDArray

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr
from bitgrove.loops.types import Type
from bitgrove.runtime.cuda.arrays import DeviceView
from bitgrove.runtime.cuda.memory import Queue
from bitgrove.targets.cuda.launch import Launcher
from bitgrove.targets.cuda.target import CudaTarget


def copy(
    compiler: CudaTarget,
    queue: Queue,
    source: DeviceView,
    target: DeviceView,
    labels: NDArray[Any] | None = None,
    adds: bool = False,
) -> None:
    """Converts between two matrices of one shape, with any strides.

    With `labels`, the source holds positions among them. With `adds`, the target keeps its own
    values too.
    """
    function = _copying(Type.of(source.dtype), Type.of(target.dtype), labels is not None, adds)
    rows, width = target.shape
    arguments: dict[str, Any] = {"width": width, "labels": labels}
    for name, view in (("source", source), ("target", target)):
        arguments |= {name: view, f"{name}_row": view.steps[0], f"{name}_column": view.steps[1]}
    Launcher(compiler.load(function), {}).run(queue, arguments, rows * width)


@cache
def _copying(source_type: Type, target_type: Type, has_labels: bool, adds: bool) -> ir.Function:
    b = Builder("copy")
    source, target = b.array("source", source_type), b.array("target", target_type, writable=True)
    width = b.scalar("width")
    with b.loop(b.scalar("start"), b.scalar("stop"), name="at") as at:

        def place(name: str) -> Expr:
            return at // width * b.scalar(f"{name}_row") + at % width * b.scalar(f"{name}_column")

        value, there = source[place("source")], place("target")
        value = b.array("labels", target_type)[value] if has_labels else value.to(target_type)
        target[there] = target[there] + value if adds else value
    return b.finish()
