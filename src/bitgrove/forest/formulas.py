"""Formulas: how a composite model's answer is made from the answers of its members.

A formula stands for some columns of numbers, with a value for each row. Soft voting between two
classifiers is

    Linked(Total((Answer(0, "predict_proba"), Answer(1, "predict_proba"))), (Divide(2),))

A member is a whole model, which may be a composite too. `language/formulas.py` traces formulas.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.link import Link, LinkStep, count_classes
from bitgrove.forest.preprocessing import MAX_COLUMNS
from bitgrove.forest.preprocessing.steps import Branch, Step

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Shape(NamedTuple):
    width: int
    dtype: np.dtype[Any] = _DOUBLE
    n_classes: int = 0  # integers are class numbers, from 0 to just below this


class Scope(NamedTuple):
    """What a formula may refer to."""

    n_features: int
    # The shape of an answer, by the member's number, its method and the number of columns given.
    answer: Callable[[int, str, int], Shape]


class Formula:
    """A subclass is a frozen dataclass of formulas, numbers, strings, tuples and arrays."""

    def shape(self, scope: Scope) -> Shape:
        """Raises `ModelError` if its parts do not fit together."""
        raise NotImplementedError


@dataclass(frozen=True)
class Features(Formula):
    """The model's own columns, after its preprocessing."""

    def shape(self, scope: Scope) -> Shape:
        return Shape(scope.n_features)


@dataclass(frozen=True, eq=False)
class Answer(Formula):
    """What a member's method gives, with class numbers in place of labels."""

    member: int
    method: str
    given: Formula = Features()

    def shape(self, scope: Scope) -> Shape:
        return scope.answer(self.member, self.method, self.given.shape(scope).width)


@dataclass(frozen=True, eq=False)
class Columns(Formula):
    source: Formula
    positions: tuple[int, ...]

    def shape(self, scope: Scope) -> Shape:
        shape = self.source.shape(scope)
        _require(all(0 <= at < shape.width for at in self.positions), "a column is out of range")
        return shape._replace(width=len(self.positions))


@dataclass(frozen=True, eq=False)
class Beside(Formula):
    """Its parts side by side, in their common type."""

    parts: tuple[Formula, ...]

    def shape(self, scope: Scope) -> Shape:
        widths, dtypes, n_classes = zip(*_shapes(self.parts, scope), strict=True)
        limits.check_limit(sum(widths), MAX_COLUMNS, "columns")
        return Shape(sum(widths), np.result_type(*set(dtypes)), max(n_classes))


@dataclass(frozen=True, eq=False)
class Total(Formula):
    """The sum of its parts, added in order and in their common type."""

    parts: tuple[Formula, ...]

    def shape(self, scope: Scope) -> Shape:
        widths, dtypes, _ = zip(*map(_floats, _shapes(self.parts, scope)), strict=True)
        _require(len(set(widths)) == 1, "the parts of a sum differ in width")
        return Shape(widths[0], np.result_type(*set(dtypes)))


@dataclass(frozen=True, eq=False)
class Linked(Formula):
    source: Formula
    steps: tuple[LinkStep, ...]

    def shape(self, scope: Scope) -> Shape:
        width, dtype, n_classes = self.source.shape(scope)
        _require(width, "a link has no columns")
        link = Link(width, dtype, self.steps)
        n_classes = count_classes(link, n_classes)
        return Shape(link.width, link.dtype, n_classes)


@dataclass(frozen=True, eq=False)
class Transformed(Formula):
    """What preprocessing steps make of its source."""

    source: Formula
    steps: tuple[Step, ...]
    dtype: np.dtype[Any]

    def shape(self, scope: Scope) -> Shape:
        given = _floats(self.source.shape(scope)).width
        try:
            width = Branch(tuple(range(given)), self.steps).width(given, MAX_COLUMNS)
        except (AttributeError, TypeError, ValueError) as error:
            raise _inconsistent(str(error)) from None
        return _floats(Shape(width, self.dtype))


@dataclass(frozen=True, eq=False)
class Linear(Formula):
    """`source @ weights + intercepts`, added in column order and in float64.

    A row whose result is not finite is refused, as a linear model has no missing values.
    """

    source: Formula
    weights: NDArray[np.float64]  # columns x outputs
    intercepts: NDArray[np.float64]

    def shape(self, scope: Scope) -> Shape:
        wanted = (self.source.shape(scope).width, *self.intercepts.shape)
        _require(self.weights.ndim == 2 and self.weights.shape == wanted, "weights do not fit")
        return _floats(Shape(len(self.intercepts)))

    @classmethod
    def constant(cls, *values: float) -> "Linear":
        return cls(Columns(Features(), ()), np.empty((0, len(values))), np.array(values, _DOUBLE))


@dataclass(frozen=True, eq=False)
class Interpolated(Formula):
    """The line through some points, in their type, at one column. It is level beyond the ends."""

    source: Formula
    x: NDArray[np.floating[Any]]  # ascending
    y: NDArray[np.floating[Any]]
    weighs_ends: bool = False  # in float32: a mean of a segment's ends, and not one end and a slope

    def shape(self, scope: Scope) -> Shape:
        x, y = self.x, self.y
        fits = x.ndim == 1 and len(x) and (x.shape, x.dtype) == (y.shape, y.dtype)
        _require(fits and (x[1:] > x[:-1]).all(), "the points of a line are not in order")
        _require(_floats(self.source.shape(scope)).width == 1, "a line is not of one column")
        return _floats(Shape(1, x.dtype))


@dataclass(frozen=True, eq=False)
class Chosen(Formula):
    """The row of a table that one column of class numbers picks."""

    source: Formula
    table: NDArray[Any]  # of float64, or of other class numbers as int64

    def shape(self, scope: Scope) -> Shape:
        (width, dtype, n_classes), table = self.source.shape(scope), self.table
        fits = width == 1 and dtype.kind == "i" and table.ndim == 2 and table.size
        _require(fits and 0 < n_classes <= len(table), "a table has no row for some class")
        if table.dtype == np.int64 and table.min() >= 0 and table.max() < 2**31:
            return Shape(table.shape[1], table.dtype, int(table.max()) + 1)
        _require(table.dtype == _DOUBLE, "a table has the wrong type")
        return Shape(table.shape[1])


@dataclass(frozen=True, eq=False)
class Normalised(Formula):
    """Each column over the sum of its row, or `if_zero` where that sum is zero."""

    source: Formula
    if_zero: float
    pairwise: bool = True  # as NumPy adds numbers that adjoin in memory; or else in order

    def shape(self, scope: Scope) -> Shape:
        return _floats(self.source.shape(scope))


@dataclass(frozen=True, eq=False)
class WeightedMedian(Formula):
    """The least column that, with all those at or below it, has half of the weight."""

    source: Formula
    weights: NDArray[np.float64]

    def shape(self, scope: Scope) -> Shape:
        width, dtype, _ = _floats(self.source.shape(scope))
        fits = self.weights.shape == (width,) and (self.weights >= 0).all()
        _require(fits and 0 < self.weights.sum() < np.inf, "a median's weights do not fit")
        return Shape(1, dtype)


def _shapes(parts: Sequence[Formula], scope: Scope) -> list[Shape]:
    _require(parts, "a formula has no parts")
    return [part.shape(scope) for part in parts]


def _floats(shape: Shape) -> Shape:
    _require(shape.width and shape.dtype in (_SINGLE, _DOUBLE), "a formula is not of floats")
    return shape


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise _inconsistent(complaint)


def _inconsistent(complaint: str) -> ModelError:
    return ModelError(f"the model's members do not fit together: {complaint}")
