"""Steps from columns to columns.

Every value is held as a float64, beside the type that the library holds it in. Rounding one float64
operation to float32 gives the same bits as the float32 operation, so float32 arithmetic is exact.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import InputError
from bitgrove.forest.preprocessing.operations import Operations, Values

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_NAN = np.float64(math.nan)
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "minimum", "maximum")
_KEY_MULTIPLIER = np.int64(0x4906BA494954CB65)


class Column(NamedTuple):
    values: Values
    dtype: np.dtype[Any]


class Step:
    """A subclass is a frozen dataclass of numbers, strings, tuples and arrays."""

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        raise NotImplementedError

    def width(self, given: int, limit: int) -> int:
        """How many columns it makes of `given`. Raises ValueError if it is inconsistent."""
        return given


def run(steps: Sequence[Step], ops: Operations, columns: list[Column]) -> list[Column]:
    for step in steps:
        columns = step.apply(ops, columns)
    return columns


@dataclass(frozen=True, eq=False)
class Branch:
    columns: tuple[int, ...]
    steps: tuple[Step, ...] = ()

    def width(self, given: int, limit: int) -> int:
        require(all(0 <= at.__index__() < given for at in self.columns), "no such column")
        width = len(self.columns)
        for step in self.steps:
            require(isinstance(step, Step) and width, "a step is not one, or has no columns")
            width = step.width(width, limit)
            require(0 <= width <= limit, f"a step gives {width:,} columns")
        return width


@dataclass(frozen=True, eq=False)
class Join(Step):
    """The results of its branches, side by side."""

    branches: tuple[Branch, ...]

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        return [
            column
            for branch in self.branches
            for column in run(branch.steps, ops, [columns[at] for at in branch.columns])
        ]

    def width(self, given: int, limit: int) -> int:
        return sum(branch.width(given, limit) for branch in self.branches)


@dataclass(frozen=True, eq=False)
class Unify(Step):
    """Gives the columns their common type, as stacking them in one array does."""

    integers: str | None = None  # the float type that they take, if that is not a float

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        common = np.result_type(*{column.dtype for column in columns})
        if common.kind != "f" and self.integers:
            return Cast(self.integers).apply(ops, columns)
        return [Column(column.values, common) for column in columns]

    def width(self, given: int, limit: int) -> int:
        require(self.integers in (None, "float32", "float64"), "an unknown float type")
        return given


@dataclass(frozen=True, eq=False)
class Cast(Step):
    """Only float32 changes values. Any other type must already hold them."""

    dtype: str

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        dtype = np.dtype(self.dtype)
        return [x if x.dtype == dtype else rounded(ops, x.values, dtype) for x in columns]

    def width(self, given: int, limit: int) -> int:
        require(self.dtype.isalnum() and np.dtype(self.dtype).kind in "biuf", "an unknown type")
        return given


@dataclass(frozen=True, eq=False)
class Arithmetic(Step):
    """A function of each column of floats and its own operand, rounded to the column's type."""

    function: str
    operands: NDArray[np.float64]
    operands_rounded: bool = False  # whether they take the column's type first
    operands_single: bool | None = None  # whether they were float32 or less; unknown in older files

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        results = []
        for (x, dtype), operand in zip(columns, self.operands, strict=True):
            operand = _stored_as(operand, dtype) if self.operands_rounded else operand
            x = ops.apply(getattr(np, self.function), x, operand)
            if dtype == np.float16:
                if self.operands_single is None:
                    raise InputError("this saved model cannot scale float16; pass float32")
                x = as_half(ops, rounded(ops, x, _SINGLE).values if self.operands_single else x)
            results.append(rounded(ops, x, dtype))
        return results

    def width(self, given: int, limit: int) -> int:
        require(self.function in _ARITHMETIC, f"the unknown function {self.function!r}")
        _require_array(self.operands, np.float64, given)
        return given


@dataclass(frozen=True, eq=False)
class Replace(Step):
    """In each column, one value becomes another. NaN equals NaN."""

    old: NDArray[np.float64]
    new: NDArray[np.float64]

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        return [
            Column(ops.where(_equals(ops, x, old), _stored_as(new, x.dtype), x.values), x.dtype)
            for x, old, new in zip(columns, self.old, self.new, strict=True)
        ]

    def width(self, given: int, limit: int) -> int:
        _require_array(self.old, np.float64, given)
        _require_array(self.new, np.float64, given)
        return given


@dataclass(frozen=True, eq=False)
class Equals(Step):
    """Whether each column has its own value. NaN equals NaN."""

    values: NDArray[np.float64]

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        pairs = zip(columns, self.values, strict=True)
        return [_flag(ops, _equals(ops, x, value)) for x, value in pairs]

    def width(self, given: int, limit: int) -> int:
        _require_array(self.values, np.float64, given)
        return given


@dataclass(frozen=True, eq=False)
class Truncate(Step):
    """Rounds each column toward zero."""

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        return [Column(ops.apply(np.trunc, x.values), x.dtype) for x in columns]


@dataclass(frozen=True, eq=False)
class ZeroIsMissing(Step):
    """What a sparse matrix means to a library whose absent entries are missing."""

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        zeros = [_equals(ops, x, np.float64(0)) for x in columns]
        pairs = zip(columns, zeros, strict=True)
        return [Column(ops.where(zero, _NAN, x.values), _DOUBLE) for x, zero in pairs]


@dataclass(frozen=True, eq=False)
class Forbid(Step):
    """Refuses a row in which the one column has this value. NaN equals NaN."""

    value: float
    complaint: str

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        found = _equals(ops, columns[0], np.float64(self.value))
        ops.require(ops.apply(np.invert, found), self.complaint)
        return columns

    def width(self, given: int, limit: int) -> int:
        sound = isinstance(self.value, float) and isinstance(self.complaint, str)
        require(sound and given == 1, "a check is not of one column and one value")
        return 1


@dataclass(frozen=True, eq=False)
class LookUp(Step):
    """One column's values become those of their keys. NaN can be a key."""

    keys: NDArray[np.float64]
    values: NDArray[np.float64]
    default: float

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        found = ops.look_up(self.keys, self.values, self.default, columns[0].values)
        return [Column(found, _DOUBLE)]

    def width(self, given: int, limit: int) -> int:
        _require_keys(self.keys, np.float64)
        _require_array(self.values, np.float64, len(self.keys))
        require(given == 1 and isinstance(self.default, float), "a look-up is not of one column")
        return 1


@dataclass(frozen=True, eq=False)
class OneHot(Step):
    """One column becomes `size` flags: whether it is 0, whether it is 1, and so on."""

    size: int

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        return [_flag(ops, _equals(ops, columns[0], np.float64(k))) for k in range(self.size)]

    def width(self, given: int, limit: int) -> int:
        require(given == 1, "a one-hot step is not of one column")
        return self.size.__index__()


@dataclass(frozen=True)
class KeyPart:
    """A column's whole number, or the outcome of a test on it."""

    column: int
    test: str | None = None  # "equal", or "greater" in float32
    operand: float = 0.0
    if_missing: bool = False

    def number(self, ops: Operations, columns: list[Column]) -> Values:
        x = columns[self.column].values
        if self.test is None:
            return ops.cast(ops.cast(x, np.int32), np.int64)
        if self.test == "greater":
            x = rounded(ops, x, _SINGLE).values
        holds = ops.apply(getattr(np, self.test), x, np.float64(self.operand))
        if self.if_missing:
            holds = ops.apply(np.bitwise_or, holds, ops.apply(np.not_equal, x, x))
        return ops.cast(holds, np.int64)


@dataclass(frozen=True, eq=False)
class Statistics(Step):
    """What training found for a combination of categories, which is known by a hash of them."""

    parts: tuple[KeyPart, ...]
    keys: NDArray[np.int64]
    values: NDArray[np.float32]  # statistics x keys, with a last entry for any other key

    def apply(self, ops: Operations, columns: list[Column]) -> list[Column]:
        key: Values = np.int64(0)
        for part in self.parts:
            term = ops.apply(np.multiply, part.number(ops, columns), _KEY_MULTIPLIER)
            key = ops.apply(np.multiply, ops.apply(np.add, key, term), _KEY_MULTIPLIER)
        n_keys = len(self.keys)
        position = ops.look_up(self.keys, np.arange(n_keys, dtype=np.float64), n_keys, key)
        return [Column(ops.take(row.astype(np.float64), position), _SINGLE) for row in self.values]

    def width(self, given: int, limit: int) -> int:
        require(self.parts, "a combination of categories is empty")
        for part in self.parts:
            known = part.test in (None, "equal", "greater") and isinstance(part.operand, float)
            require(known and 0 <= part.column.__index__() < given, "no such test or column")
        _require_keys(self.keys, np.int64)
        _require_array(self.values, np.float32, len(self.values), len(self.keys) + 1)
        return len(self.values)


def rounded(ops: Operations, x: Values, dtype: np.dtype[Any]) -> Column:
    return Column(ops.cast(ops.cast(x, _SINGLE), _DOUBLE) if dtype == _SINGLE else x, dtype)


def as_half(ops: Operations, x: Values) -> Values:
    """Rounds to float16, by adding and taking away a number whose last place is float16's."""
    f, double = ops.apply, np.float64
    size = f(np.minimum, f(np.maximum, f(np.absolute, x), double(2**-14)), double(2**16))
    # Rump's way to the power of two at or below a number.
    spread = f(np.multiply, size, double(2**52 + 1))
    power = f(np.subtract, spread, f(np.multiply, spread, double(1 - 2**-53)))
    shift = f(np.multiply, power, double(1.5 * 2**42))
    half = f(np.subtract, f(np.add, x, shift), shift)
    overflows = f(np.greater, f(np.absolute, half), double(np.finfo(np.float16).max))
    return ops.where(overflows, f(np.multiply, half, double(math.inf)), half)


def _stored_as(value: np.float64, dtype: np.dtype[Any]) -> np.float64:
    return np.float64(value.astype(dtype))


def _equals(ops: Operations, x: Column, value: np.float64) -> Values:
    if math.isnan(value):
        return ops.apply(np.not_equal, x.values, x.values)
    return ops.apply(
        np.equal, x.values, _stored_as(value, x.dtype) if x.dtype.kind == "f" else value
    )


def _flag(ops: Operations, condition: Values) -> Column:
    return Column(ops.where(condition, np.float64(1), np.float64(0)), np.dtype(bool))


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def _require_array(array: NDArray[Any], dtype: type, *shape: int) -> None:
    require(array.dtype == dtype and array.shape == shape, "a table has the wrong type or size")


def _require_keys(keys: NDArray[Any], dtype: type) -> None:
    _require_array(keys, dtype, len(keys))
    require(len(np.unique(keys)) == len(keys), "a table has one key twice")
