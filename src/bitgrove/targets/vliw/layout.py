"""Where a function's arguments lie in the machine's memory: one after another, from word 0.

An element takes a word however narrow it is. A 64-bit one takes two, the low one first.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from bitgrove.errors import InputError, UnsupportedError
from bitgrove.loops import ir
from bitgrove.loops.types import U8, Type
from bitgrove.targets.vliw.arithmetic import is_wide, lacks

MAX_MEMORY_WORDS = 1 << 24

Arguments = Mapping[str, Any]  # by parameter: a number, or a NumPy array for a buffer
Span = tuple[int, int]  # how many elements a buffer has before its element 0, and in all


class MemoryLayout:
    """`spans` is needed only for buffers that declare no extent."""

    def __init__(self, params: Sequence[ir.Value], spans: Mapping[str, Span]) -> None:
        self.params = params
        self.addresses: dict[str, int] = {}  # of element 0
        self.spans: dict[str, Span] = {}
        self.words: dict[str, slice] = {}
        self.size = 0
        for param in params:
            name, type = param.name, param.type
            if type.is_float:
                raise lacks(f"floating-point numbers, which {name} holds")
            extent = param.extent if isinstance(param, ir.Buffer) else type.lanes
            if extent is None and name not in spans:
                raise UnsupportedError(f"the VLIW machine needs a fixed size for {name}")
            before, count = self.spans[name] = spans.get(name, (0, extent or 0))
            start, self.size = self.size, reserve(self.size, count, type)
            self.addresses[name] = start + before * words_in(type)
            self.words[name] = slice(start, self.size)

    def pack(self, arguments: Arguments) -> list[int]:
        memory: list[int] = []
        for param in self.params:
            elements = self._elements(param, arguments[param.name])
            memory += (elements.view(np.uint32) if is_wide(param.type) else elements).tolist()
        return memory

    def unpack(self, before: Sequence[int], after: Sequence[int], arguments: Arguments) -> None:
        """Copies only what the program changed, since other threads may fill the rest."""
        for param in self.params:
            if isinstance(param, ir.Buffer) and not param.read_only:
                old, new = (_decode(m[self.words[param.name]], param.type) for m in (before, after))
                np.copyto(self._elements(param, arguments[param.name]), new, where=old != new)

    def _elements(self, param: ir.Value, argument: Any) -> NDArray[Any]:
        """All that an array of any strides spans, in the order of its addresses."""
        if not isinstance(param, ir.Buffer):
            return np.atleast_1d(ir.Const(param.type, argument).data)
        span = self.spans[param.name]
        if argument.itemsize != param.type.size or span_of(argument) != span:
            raise InputError(
                f"{param.name} must be {span[1]} elements of {param.type}, "
                f"not {argument.size} of {argument.dtype}"
            )
        array = np.atleast_1d(argument)
        rising = array[tuple(slice(None, None, -1 if step < 0 else 1) for step in array.strides)]
        return as_strided(rising, span[1:], (array.itemsize,)).view(_stored_as(param.type))


def _decode(words: Sequence[int], element: Type) -> NDArray[Any]:
    array = np.array(words, np.int64).astype(np.uint32)
    return array.view(element.dtype) if is_wide(element) else array.astype(_stored_as(element))


def _stored_as(element: Type) -> np.dtype[Any]:
    """A boolean as its byte, which in memory that is not yet written may be anything."""
    return (U8 if element.is_bool else element).dtype


def words_in(element: Type) -> int:
    return 2 if is_wide(element) else 1


def reserve(start: int, count: int, element: Type) -> int:
    """Where `count` elements end."""
    end = start + max(count, 0) * words_in(element)
    if end > MAX_MEMORY_WORDS:
        raise UnsupportedError(
            f"the VLIW machine is simulated with at most {MAX_MEMORY_WORDS} words of memory, "
            "and this program's buffers are not known to fit"
        )
    return end


def span_of(array: NDArray[Any]) -> Span:
    if not array.size:
        return 0, 0
    low, high = np.lib.array_utils.byte_bounds(array)
    return (array.ctypes.data - low) // array.itemsize, (high - low) // array.itemsize
