"""Steps that were traced from code: lists of operations, which take their types as NumPy's do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.forest.preprocessing.interpolation import interpolate
from bitgrove.forest.preprocessing.operations import Operations, Values, bits, erf
from bitgrove.forest.preprocessing.steps import Branch, Column, Step, as_half, require, run

DType = np.dtype[Any]
Kind = DType | type  # `int` or `float` for a Python number, which adapts to what it meets

_BOOL, _INDEX = np.dtype(bool), np.dtype(np.int64)
_HALF, _SINGLE, _DOUBLE = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)

COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
# NumPy's last bit can differ from the C library's in these.
INEXACT = {
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "power", "sin", "cos", "tan",
    "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh",
}  # fmt: skip
UFUNCS = COMPARISONS | INEXACT | {
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "negative", "absolute",
    "sign", "copysign", "minimum", "maximum", "floor", "ceil", "trunc", "rint", "sqrt", "hypot",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift",
}  # fmt: skip
# The other functions, each with its number of operands and of tables.
_OTHERS = {
    "constant": (0, 0), "cast": (1, 0), "cast_like": (2, 0), "where": (3, 0), "erf": (1, 0),
    "bits": (1, 0), "take": (1, 1), "search": (1, 1), "interp": (1, 2), "require": (2, 0),
}  # fmt: skip
FUNCTIONS = UFUNCS | _OTHERS.keys()


@dataclass(frozen=True, eq=False)
class Operation:
    """A ufunc, by its name, or one of these:

    constant      `value`, as a `dtype` or else as a Python number
    cast          its operand as a `dtype`
    cast_like     its first operand in the type of its second
    take          a table's entry at a position, which is clipped to the table
    search        how many entries of an ascending table are at or below its operand
    require       its first operand; a row fails with the complaint `value` unless the second holds
    where, interp, erf, and bits, which views a float64 as an int64
    """

    function: str
    operands: tuple[int, ...] = ()  # counted through the columns, and then the operations
    value: bool | int | float | str | None = None
    dtype: str | None = None
    tables: tuple[NDArray[Any], ...] = ()

    def types(self, operands: Sequence[Kind]) -> tuple[Kind, ...]:
        """The types that its operands are converted to, and then that of its result."""
        match self.function:
            case "constant":
                return (np.dtype(self.dtype) if self.dtype else type(self.value),)
            case "cast" | "cast_like":
                result = np.dtype(self.dtype or operands[-1])
                return (result,) * (len(operands) + 1)
            case "where":
                chosen = np.result_type(*(x() if isinstance(x, type) else x for x in operands[1:]))
                return _BOOL, chosen, chosen, chosen
            case "take":
                return _INDEX, self.tables[0].dtype
            case "search" | "bits":
                return _DOUBLE, _INDEX
            case "interp":
                return _DOUBLE, _DOUBLE
            case "require":
                return np.dtype(operands[0]), _BOOL, np.dtype(operands[0])
        if self.function in COMPARISONS and any(x is int for x in operands):
            # A Python integer need not fit the integers that it is compared with.
            operands = [x if np.dtype(x).kind == "f" or x is int else _INDEX for x in operands]
        ufunc = np.exp if self.function == "erf" else getattr(np, self.function)
        return tuple(ufunc.resolve_dtypes((*operands, None)))

    def apply(self, ops: Operations, operands: Sequence[Values]) -> Values:
        x = operands[0]
        match self.function:
            case "cast" | "cast_like":
                return x
            case "where":
                return ops.where(*operands)
            case "take":
                x = ops.apply(np.minimum, x, np.int64(len(self.tables[0]) - 1))
                return ops.take(self.tables[0], ops.apply(np.maximum, x, np.int64(0)))
            case "search":
                return ops.cast(ops.search(self.tables[0], x, "right"), _INDEX)
            case "interp":
                return interpolate(ops, x, self.tables[0], self.tables[1])
            case "require":
                ops.require(operands[1], str(self.value))
                return x
        function = {"erf": erf, "bits": bits}.get(self.function) or getattr(np, self.function)
        return ops.apply(function, *operands)

    def check(self, n_earlier: int) -> None:
        name, tables = self.function, self.tables
        require(name in FUNCTIONS, f"the unknown function {name!r:.40}")
        counts = _OTHERS.get(name) or (getattr(np, name).nin, 0)
        require((len(self.operands), len(tables)) == counts, f"{name} has the wrong operands")
        require(all(0 <= at < n_earlier for at in self.operands), f"{name} has no such operand")
        if self.dtype is not None or name == "cast":
            require(str(self.dtype).isalnum() and _is_held(np.dtype(self.dtype)), "an unknown type")
        if name == "constant":
            is_typed = self.dtype and isinstance(self.value, bool)
            require(is_typed or type(self.value) in (int, float), "a constant is not a number")
        for table in tables:
            fits = _is_held(table.dtype) if name == "take" else table.dtype == _DOUBLE
            fits &= table.dtype != _HALF and table.shape == tables[0].shape[:1]
            require(fits and (len(table) or name == "search"), "a table has the wrong type or size")


@dataclass(frozen=True, eq=False)
class Calculation(Step):
    """Elementwise operations on columns, each in the precision that NumPy would use."""

    operations: tuple[Operation, ...]
    results: tuple[int, ...]  # counted as operands are

    def types(self, dtypes: Sequence[DType]) -> list[tuple[Kind, ...]]:
        """For each column and operation, as `Operation.types` gives them."""
        types: list[tuple[Kind, ...]] = [(dtype,) for dtype in dtypes]
        for operation in self.operations:
            operands = [types[at][-1] for at in operation.operands]
            try:
                types.append(operation.types(operands))
            except TypeError:
                given = " and ".join(np.dtype(x).name for x in operands)
                raise InputError(f"a step's {operation.function} cannot take {given}") from None
        return types

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        types = self.types([column.dtype for column in columns])
        values = [_converted(ops, x.values, _DOUBLE, x.dtype) for x in columns]
        for operation, (*wanted, result) in zip(
            self.operations, types[len(columns) :], strict=True
        ):
            if operation.function == "constant":
                values.append(operation.value)
                continue
            pairs = zip(operation.operands, wanted, strict=True)
            operands = [_converted(ops, values[at], types[at][-1], to) for at, to in pairs]
            value = operation.apply(ops, operands)
            values.append(_converted(ops, value, _SINGLE, _HALF) if result == _HALF else value)
        return [
            columns[at]
            if at < len(columns)
            else Column(_converted(ops, values[at], None, _DOUBLE), np.dtype(types[at][-1]))
            for at in self.results
        ]

    def width(self, given: int, limit: int) -> int:
        for position, operation in enumerate(self.operations, given):
            operation.check(position)
        count = given + len(self.operations)
        require(all(0 <= at < count for at in self.results), "a calculation has no such result")
        return len(self.results)


@dataclass(frozen=True, eq=False)
class ByPrecision(Step):
    """Steps for columns whose common type is float32, and steps for any others."""

    single: tuple[Step, ...]
    double: tuple[Step, ...]

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        is_single = np.result_type(*{column.dtype for column in columns}) == _SINGLE
        return run(self.single if is_single else self.double, ops, columns)

    def width(self, given: int, limit: int) -> int:
        branches = (Branch(tuple(range(given)), steps) for steps in (self.single, self.double))
        first, second = (branch.width(given, limit) for branch in branches)
        require(first == second, "a step's width depends on its precision")
        return first


@dataclass(frozen=True, eq=False)
class Stairs:
    """A function that keeps each value from its edge up to the next. The last edge is NaN."""

    dtype: str  # of the column that it is for
    edges: NDArray[np.float64]  # after the first, which is minus infinity
    values: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Staircase(Step):
    """A calculation of one column, tabulated wherever its result crosses a threshold of the trees.

    The values are those of the training library, so no last bit of ours can change a leaf.
    """

    calculation: Calculation
    stairs: tuple[Stairs, ...]

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        x, dtype = columns[0]
        result = np.dtype(self.calculation.types([dtype])[self.calculation.results[0]][-1])
        for stairs in self.stairs:
            own = np.dtype(stairs.dtype)
            is_widened = dtype.kind in "iu" and self._precisions(dtype) == self._precisions(own)
            if dtype == own or is_widened:
                position = ops.search(stairs.edges, x, "right")
                return [Column(ops.take(stairs.values, position), result)]
        return self.calculation.apply(ops, columns)

    def _precisions(self, dtype: DType) -> list[Kind]:
        pairs = zip(self.calculation.operations, self.calculation.types([dtype])[1:], strict=True)
        return [types[-1] for operation, types in pairs if operation.function in INEXACT]

    def width(self, given: int, limit: int) -> int:
        require(
            given == self.calculation.width(given, limit) == 1, "a staircase is not of one column"
        )
        for stairs in self.stairs:
            fits = stairs.edges.ndim == 1 and stairs.values.shape == (len(stairs.edges) + 1,)
            require(fits and stairs.dtype in ("float32", "float64"), "a staircase is malformed")
        return 1


def _is_held(dtype: DType) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def _converted(ops: Operations, x: Values, old: Kind | None, new: Kind) -> Values:
    """A float16 is held as a float32."""
    held = _SINGLE if new == _HALF else np.dtype(new)
    if isinstance(x, int | float) and not isinstance(x, np.generic):
        try:
            return held.type(np.dtype(new).type(x if isinstance(old, type) else np.array(x, old)))
        except (OverflowError, ValueError):
            raise InputError(f"a step's constant {x} does not fit in {new}") from None
    if new == _HALF and old != _HALF:
        x = as_half(ops, ops.cast(x, _DOUBLE))
    return ops.cast(x, held)
