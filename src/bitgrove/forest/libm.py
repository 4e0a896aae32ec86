"""The C library's maths on arrays. NumPy's own routines can differ from it in the last bit."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops.ops import c_library


def call(name: str, x: NDArray[Any]) -> NDArray[Any]:
    """Applies a function such as "exp" to each element, in the precision of `x`."""
    function = _function(name, x.dtype == np.float32)
    return np.array([function(value) for value in x.ravel().tolist()], x.dtype).reshape(x.shape)


@cache
def _function(name: str, single: bool) -> Callable[[float], float]:
    real = ctypes.c_float if single else ctypes.c_double
    return ctypes.CFUNCTYPE(real, real)((name + "f" if single else name, c_library()))
