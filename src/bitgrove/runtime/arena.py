"""Each thread's scratch memory, kept between calls."""

import ctypes
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops.machine import CACHE_LINE as ALIGNMENT

_FIRST_BYTES = 1 << 16


class Arena(threading.local):
    def __init__(self) -> None:
        self._reserve(_FIRST_BYTES)

    def grow(self, shortfall: int) -> None:
        """Adds a margin too, since later allocations have not been seen yet."""
        self._reserve((self.end - self.start + shortfall) * 9 // 8)

    def _reserve(self, size: int) -> None:
        self._memory: NDArray[Any] = np.empty(size + 2 * ALIGNMENT, np.uint8)
        self.start: int = (self._memory.ctypes.data // ALIGNMENT + 2) * ALIGNMENT
        self.end = self.start + size
        ctypes.c_void_p.from_address(self.start - 8).value = self.end  # where the builtin reads it


ARENA = Arena()
