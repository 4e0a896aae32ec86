"""Expressions record what NumPy's ufuncs do to columns, and become a `Calculation`."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest.preprocessing.calculations import UFUNCS, Calculation, Operation


class Expression(np.lib.mixins.NDArrayOperatorsMixin):
    """One number for each row. Its type is left open, since it follows the caller's table."""

    def __init__(self, function: str, *operands: Any, **attributes: Any) -> None:
        self.function, self.attributes = function, attributes
        self.operands = tuple(map(lifted, operands))

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or options or not (name in UFUNCS or name in _DERIVED):
            raise UnsupportedError(f"this use of np.{name} cannot be compiled")
        return _DERIVED[name](*inputs) if name in _DERIVED else Expression(name, *inputs)

    def astype(self, dtype: DTypeLike) -> "Expression":
        if (wanted := np.dtype(dtype)).kind not in "biuf" or wanted.itemsize > 8:
            raise UnsupportedError(f"a conversion to {wanted.name} cannot be compiled")
        return Expression("cast", self, dtype=wanted.name)

    def like(self, other: "Expression") -> "Expression":
        """The same in the other's type, as when it is written into the other's array."""
        return Expression("cast_like", self, other)


def columns(count: int) -> list[Expression]:
    return [Expression("column") for _ in range(count)]


def lifted(x: Any) -> Expression:
    if isinstance(x, Expression):
        return x
    if isinstance(x, np.generic | np.ndarray | bool):
        array = np.asarray(x)
        if array.dtype.kind in "biuf" and array.itemsize <= 8 and not array.ndim:
            return Expression("constant", value=array.item(), dtype=array.dtype.name)
    elif isinstance(x, float) or (isinstance(x, int) and abs(x) < 2**63):
        return Expression("constant", value=float(x) if isinstance(x, float) else int(x))
    raise UnsupportedError(f"arithmetic with {x!r:.40} cannot be compiled")


def where(condition: Any, x: Any, y: Any) -> Expression:
    return Expression("where", condition, x, y)


def tabulated(function: str, x: Expression, *tables: NDArray[Any]) -> Expression:
    return Expression(function, x, tables=tuple(np.array(table, np.float64) for table in tables))


def ordered(results: Iterable[Expression], leaves: Iterable[Expression] = ()) -> list[Expression]:
    """What the results are made of, short of the leaves, each after its operands."""
    order, seen = [], set(map(id, leaves))
    stack = [(result, False) for result in results][::-1]
    while stack:
        x, is_expanded = stack.pop()
        if is_expanded:
            order.append(x)
        elif id(x) not in seen:
            seen.add(id(x))
            stack += [(x, True), *((operand, False) for operand in x.operands[::-1])]
    return order


def calculation(inputs: Sequence[Expression], results: Sequence[Expression]) -> Calculation:
    order = ordered(results, inputs)
    place: Mapping[int, int] = {id(x): k for k, x in enumerate([*inputs, *order])}
    operations = (
        Operation(x.function, tuple(place[id(y)] for y in x.operands), **x.attributes)
        for x in order
    )
    return Calculation(tuple(operations), tuple(place[id(x)] for x in results))


def _power(x: Any, exponent: Any) -> Any:
    """With NumPy's own short cuts, which round correctly."""
    if isinstance(exponent, Expression) or exponent not in (2, 0.5, -1):
        return Expression("power", x, exponent)
    x = x * type(exponent)(1)
    return x * x if exponent == 2 else np.sqrt(x) if exponent == 0.5 else 1 / x


def _logical(name: str) -> Callable[..., Expression]:
    return lambda *operands: Expression(name, *(lifted(x).astype(bool) for x in operands))


def _ignoring_nan(name: str) -> Callable[..., Expression]:
    return lambda x, y: where(x != x, y, where(y != y, x, Expression(name, x, y)))


def _scaled(factor: float) -> Callable[..., Any]:
    return lambda x: x.like(np.sqrt(x)) * factor


_DERIVED: dict[str, Callable[..., Any]] = {
    "power": _power,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "fabs": lambda x: abs(x.like(np.sqrt(x))),
    "reciprocal": lambda x: (1 / x).like(x),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x * 1.0) == math.inf,
    "isfinite": lambda x: abs(x * 1.0) < math.inf,
    "logical_and": _logical("bitwise_and"),
    "logical_or": _logical("bitwise_or"),
    "logical_xor": _logical("bitwise_xor"),
    "logical_not": _logical("invert"),
    "fmin": _ignoring_nan("minimum"),
    "fmax": _ignoring_nan("maximum"),
    "radians": _scaled(math.pi / 180),
    "deg2rad": _scaled(math.pi / 180),
}
