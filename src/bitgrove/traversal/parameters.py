"""Passing tables to kernels, by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.loops import ir
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.machine import CACHE_LINE
from bitgrove.loops.types import I64, Type

Tables = Mapping[str, Any]  # by parameter name: an array, or a number


def table(values: ArrayLike, type: Type) -> NDArray[Any]:
    """A flat copy that starts on a cache line, so that no vector in it straddles two."""
    values = np.asarray(values)
    room = np.empty(values.size * type.size + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    copy = room[start : start + values.size * type.size].view(type.dtype)
    copy.reshape(values.shape)[...] = values
    return copy


class Parameters:
    """Declares each of a function's tables when some part of it first asks for it."""

    def __init__(self, b: Builder, prefix: str = "") -> None:
        self.b, self.prefix = b, prefix
        self._arrays: dict[str, Array] = {}
        self._scalars: dict[str, Expr] = {}

    def array(self, name: str, type: Type) -> Array:
        if name not in self._arrays:
            self._arrays[name] = self.b.array(self.prefix + name, type)
        return self._arrays[name]

    def scalar(self, name: str, type: Type = I64) -> Expr:
        if name not in self._scalars:
            self._scalars[name] = self.b.scalar(self.prefix + name, type)
        return self._scalars[name]

    def call(self, function: ir.Function, **given: Operand | Array) -> None:
        """Calls a function, and hands on the tables that it needs besides what is `given`."""
        for param in function.params:
            if param.name not in given:
                declare = self.array if isinstance(param, ir.Buffer) else self.scalar
                given[param.name] = declare(param.name, param.type)
        self.b.call(function, **given)
