"""Copies between matrices on a GPU, for results that must lie with strides of their own."""

from collections.abc import Callable
from functools import cache
from typing import Any

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Expr
from bitgrove.loops.types import Type
from bitgrove.runtime.cuda.arrays import DeviceView
from bitgrove.runtime.cuda.memory import Queue
from bitgrove.targets.cuda.launch import Launcher, PtxKernel

Loader = Callable[[ir.Function], PtxKernel]


def copy_matrix(load: Loader, queue: Queue, source: DeviceView, target: DeviceView) -> None:
    """They have one shape and type, and any strides."""
    rows, width = target.shape
    arguments: dict[str, Any] = {"width": width}
    for name, view in (("source", source), ("target", target)):
        arguments |= {name: view, f"{name}_row": view.steps[0], f"{name}_column": view.steps[1]}
    Launcher(load(_copying(Type.of(source.dtype))), {}).run(queue, arguments, rows * width)


@cache
def _copying(type: Type) -> ir.Function:
    b = Builder("copy")
    source, target = b.array("source", type), b.array("target", type, writable=True)
    width = b.scalar("width")
    with b.loop(b.scalar("start"), b.scalar("stop"), name="at") as at:

        def place(name: str) -> Expr:
            return at // width * b.scalar(f"{name}_row") + at % width * b.scalar(f"{name}_column")

        target[place("target")] = source[place("source")]
    return b.finish()
