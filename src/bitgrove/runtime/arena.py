"""Each thread's scratch memory, kept between calls."""

import ctypes
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ScratchMemoryError
from bitgrove.loops.machine import CACHE_LINE as ALIGNMENT

_FIRST_BYTES = 1 << 16


class _Start(int):
    """An arena's address, which owns its memory, so a call that was given it keeps it alive.

    At exit Python frees the locals of daemon threads, even of those that are running native code.
    """

    memory: NDArray[Any]


class Arena(threading.local):
    def __init__(self) -> None:
        self._reserve(_FIRST_BYTES)

    @property
    def size(self) -> int:
        return self.end - self.start

    def grow(self, shortfall: int) -> None:
        """Adds a margin too, since later allocations have not been seen yet."""
        self._reserve((self.size + shortfall) * 9 // 8)

    def _reserve(self, size: int) -> None:
        try:
            memory = np.empty(size + 2 * ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):  # the second for a size that no array can have
            raise ScratchMemoryError(f"cannot allocate {size:,} bytes of scratch memory") from None
        start = _Start((memory.ctypes.data // ALIGNMENT + 2) * ALIGNMENT)
        start.memory, end = memory, start + size
        ctypes.c_void_p.from_address(start - 8).value = end  # where the builtin reads it
        self.start, self.end = start, end


ARENA = Arena()
