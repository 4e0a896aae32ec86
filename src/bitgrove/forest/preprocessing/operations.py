"""The few operations that steps are written in, and their plain meaning in NumPy.

`language/steps.py` gives the same operations as dataflow nodes.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove import libm
from bitgrove.errors import InputError

Values = Any  # one for each row, or a NumPy scalar for all of them


def erf(x: Values) -> Values:
    return libm.call("erf", np.asarray(x))


def bits(x: Values) -> Values:
    return x.view(np.int64)


class Operations(Protocol):
    def apply(self, function: Callable[..., Any], *operands: Values) -> Values:
        """A ufunc, `erf` or `bits`, of operands that all have one type."""

    def where(self, condition: Values, x: Values, y: Values) -> Values: ...

    def cast(self, x: Values, dtype: DTypeLike) -> Values: ...

    def look_up(
        self, keys: NDArray[Any], values: NDArray[np.float64], default: float, x: Values
    ) -> Values:
        """The value of the key that equals `x`. Keys are distinct, and NaN equals NaN."""

    def take(self, table: NDArray[Any], position: Values) -> Values:
        """`position` is what `look_up` or `search` gave, and is in range."""

    def search(self, table: NDArray[Any], x: Values, side: str) -> Values:
        """NumPy's `searchsorted`, in an ascending table of the type of `x`."""

    def require(self, condition: Values, complaint: str) -> None:
        """Raises `InputError` unless the condition holds in every row."""


class NumPyOperations:
    def apply(self, function: Callable[..., Any], *operands: Values) -> Values:
        return function(*operands)

    def where(self, condition: Values, x: Values, y: Values) -> Values:
        return np.where(condition, x, y)

    def cast(self, x: Values, dtype: DTypeLike) -> Values:
        return x.astype(dtype)

    def look_up(
        self, keys: NDArray[Any], values: NDArray[np.float64], default: float, x: Values
    ) -> Values:
        order = np.argsort(keys)
        first, end = (np.searchsorted(keys[order], x, side) for side in ("left", "right"))
        return np.append(values[order], default)[np.where(first < end, first, -1)]

    def take(self, table: NDArray[Any], position: Values) -> Values:
        return table[position.astype(np.int64)]

    def search(self, table: NDArray[Any], x: Values, side: str) -> Values:
        return table.searchsorted(x, "left" if side == "left" else "right")

    def require(self, condition: Values, complaint: str) -> None:
        if not condition.all():
            raise InputError(complaint)
