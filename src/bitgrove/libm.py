"""The C library's maths on arrays. NumPy's own routines can differ from it in the last bit."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


@cache
def c_library() -> ctypes.CDLL:
    if sys.platform == "win32":
        return ctypes.CDLL("ucrtbase")
    process = ctypes.CDLL(None)
    if hasattr(process, "erff"):
        return process
    from ctypes.util import find_library  # which is slow to import

    return ctypes.CDLL(find_library("m"))


def call(name: str, x: NDArray[Any], *others: NDArray[Any]) -> NDArray[Any]:
    """Applies a function such as "exp" to each element, in the precision of `x`."""
    function = _function(name, x.dtype == np.float32, 1 + len(others))
    operands = (operand.ravel().tolist() for operand in (x, *others))
    return np.array(list(map(function, *operands)), x.dtype).reshape(x.shape)


@cache
def _function(name: str, single: bool, n_operands: int) -> Callable[..., float]:
    real = ctypes.c_float if single else ctypes.c_double
    return ctypes.CFUNCTYPE(real, *[real] * n_operands)(
        (name + "f" if single else name, c_library())
    )
