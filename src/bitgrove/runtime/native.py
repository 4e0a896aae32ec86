"""Calls compiled functions."""

import ctypes
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bitgrove.lazy import cached_property
from bitgrove.loops import ir
from bitgrove.runtime.arena import ARENA

Arguments = Mapping[str, Any]  # by parameter: a number, or a NumPy array for a buffer

# ctypes releases the GIL for the call.
_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_WORD = (1 << 64) - 1


@dataclass(frozen=True, eq=False)
class NativeFunction:
    """Machine code for a LoopIR function. It trusts its arguments to fit their buffers.

    A call that runs out of arena is repeated with a larger one, so a function that updates memory
    in place must allocate before it stores.
    """

    params: Sequence[ir.Value]
    failures: Sequence[ir.Failure]
    address: int
    entry_address: int

    @cached_property
    def slot_of(self) -> dict[str, int]:
        return {param.name: slot for slot, param in enumerate(self.params)}

    @cached_property
    def entry(self) -> Any:
        return _Entry(self.entry_address)

    def bind(self, arguments: Arguments) -> "Frame":
        """Fixes some or all of the arguments. Those that it does not take are ignored."""
        return Frame(self, array("Q", bytes(8 * len(self.params))), ()).bind(arguments)

    def __call__(self, arguments: Arguments) -> None:
        self.bind(arguments).run()

    def settle(self, status: int) -> None:
        """Acts on a status other than 0: raises, or makes room for another try."""
        if status > 0:
            failure = self.failures[status - 1]
            raise failure.error(failure.message)
        ARENA.grow(-status)


@dataclass(frozen=True, eq=False)
class Frame:
    function: NativeFunction
    slots: "array[int]"
    keep_alive: tuple[Any, ...]

    def bind(self, arguments: Arguments) -> "Frame":
        """A copy with more arguments fixed."""
        slots, slot_of, params = self.slots[:], self.function.slot_of, self.function.params
        for name, argument in arguments.items():
            if name in slot_of:
                slots[slot_of[name]] = as_word(params[slot_of[name]], argument)
        return Frame(self.function, slots, (*self.keep_alive, *arguments.values()))

    def run(self) -> None:
        while status := self.function.entry(self.slots.buffer_info()[0], ARENA.start, ARENA.end):
            self.function.settle(status)


def as_word(param: ir.Value, argument: Any) -> int:
    if isinstance(param, ir.Buffer):
        return int(argument.ctypes.data)
    if param.type.is_float:
        return int.from_bytes(param.type.dtype.type(argument).tobytes(), "little")
    return int(argument) & _WORD
