"""Where a function's arguments lie in the machine's memory: in order, a word for each element."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from bitgrove.errors import InputError, UnsupportedError
from bitgrove.loops import ir
from bitgrove.loops.types import I32
from bitgrove.targets.vliw.arithmetic import lacks
from bitgrove.targets.vliw.isa import WORD_BITS

MAX_MEMORY_WORDS = 1 << 24

Arguments = Mapping[str, Any]  # by parameter: a number, or a NumPy array for a buffer
Span = tuple[int, int]  # how many elements a buffer has before its element 0, and in all


class Layout:
    """`spans` is needed only for buffers that declare no extent."""

    def __init__(self, params: Sequence[ir.Value], spans: Mapping[str, Span]) -> None:
        self.params = params
        self.addresses: dict[str, int] = {}
        self.spans: dict[str, Span] = {}
        self.size = 0
        for param in params:
            if param.type.is_float:
                raise lacks(f"floating-point numbers, which {param.name} holds")
            extent = param.extent if isinstance(param, ir.Buffer) else 1
            if extent is None and param.name not in spans:
                raise UnsupportedError(f"the VLIW machine needs a fixed size for {param.name}")
            before, count = self.spans[param.name] = spans.get(param.name, (0, extent or 0))
            self.addresses[param.name] = self.size + before
            self.size = self.extend(self.size, count)

    @staticmethod
    def extend(size: int, words: int) -> int:
        if size + words > MAX_MEMORY_WORDS:
            raise UnsupportedError(
                f"the VLIW machine is simulated with at most {MAX_MEMORY_WORDS} words of memory, "
                "and this program's buffers are not known to fit"
            )
        return size + max(words, 0)

    def pack(self, arguments: Arguments) -> list[int]:
        memory: list[int] = []
        for param in self.params:
            elements = self._elements(param, arguments[param.name]).tolist()
            is_wide = param.type.bits > WORD_BITS and _is_input(param)
            if is_wide and not all(I32.lowest <= x <= I32.highest for x in elements):
                raise InputError(f"{param.name} does not fit in the VLIW machine's 32-bit words")
            memory += elements
        return memory

    def unpack(self, memory: Sequence[int], arguments: Arguments) -> None:
        """Copies what the program changed to the arrays."""
        for param in self.params:
            if isinstance(param, ir.Buffer) and not param.read_only:
                before, count = self.spans[param.name]
                start = self.addresses[param.name] - before
                words = np.array(memory[start : start + count], np.uint32)
                elements = self._elements(param, arguments[param.name])
                elements[:] = words.view(np.int32).astype(elements.dtype)

    def _elements(self, param: ir.Value, argument: Any) -> NDArray[Any]:
        """All that an array of any strides spans, in the order of its addresses."""
        if not isinstance(param, ir.Buffer):
            return np.atleast_1d(ir.Const(param.type, argument).data)
        if argument.itemsize != param.type.size or span_of(argument) != self.spans[param.name]:
            raise InputError(
                f"{param.name} must be {self.spans[param.name][1]} elements of {param.type}, "
                f"not {argument.size} of {argument.dtype}"
            )
        array = np.atleast_1d(argument)
        rising = array[tuple(slice(None, None, -1 if step < 0 else 1) for step in array.strides)]
        return as_strided(rising, span_of(array)[1:], (array.itemsize,)).view(param.type.dtype)


def span_of(array: NDArray[Any]) -> Span:
    if not array.size:
        return 0, 0
    low, high = np.lib.array_utils.byte_bounds(array)
    return (array.ctypes.data - low) // array.itemsize, (high - low) // array.itemsize


def _is_input(param: ir.Value) -> bool:
    return not isinstance(param, ir.Buffer) or param.read_only
