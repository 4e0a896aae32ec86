"""Links: declarative steps from a row's raw scores to an answer, and their plain meaning.

Each step computes in the precision of what it is given, with its constants rounded to that.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove import libm
from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.lazy import cached_property

Rows = NDArray[Any]  # rows x width

_MAX_STEPS = 32
_FLOATS, _INTEGERS = ("float32", "float64"), ("int32", "int64")


class LinkStep:
    """A subclass is a frozen dataclass whose fields are numbers, strings and tuples of them."""

    def apply(self, x: Rows) -> Rows:
        raise NotImplementedError


@dataclass(frozen=True)
class Multiply(LinkStep):
    factor: float

    def apply(self, x: Rows) -> Rows:
        return np.asarray(x * self.factor)


@dataclass(frozen=True)
class Divide(LinkStep):
    divisor: float

    def apply(self, x: Rows) -> Rows:
        return np.asarray(x / self.divisor)


@dataclass(frozen=True)
class Add(LinkStep):
    term: float

    def apply(self, x: Rows) -> Rows:
        return np.asarray(x + self.term)


@dataclass(frozen=True)
class Exp(LinkStep):
    def apply(self, x: Rows) -> Rows:
        return libm.call("exp", x)


@dataclass(frozen=True)
class Log(LinkStep):
    def apply(self, x: Rows) -> Rows:
        return libm.call("log", x)


@dataclass(frozen=True)
class Sigmoid(LinkStep):
    exponent_cap: float = math.inf

    def apply(self, x: Rows) -> Rows:
        return np.asarray(1 / (1 + libm.call("exp", np.minimum(-x, self.exponent_cap))))


@dataclass(frozen=True)
class Softplus(LinkStep):
    def apply(self, x: Rows) -> Rows:
        return libm.call("log1p", libm.call("exp", x))


@dataclass(frozen=True)
class SignedSquare(LinkStep):
    def apply(self, x: Rows) -> Rows:
        return np.asarray(x * np.abs(x))


@dataclass(frozen=True)
class Above(LinkStep):
    """The class number, 0 or 1, of each column."""

    threshold: float
    inclusive: bool = False

    def apply(self, x: Rows) -> Rows:
        return (x >= self.threshold if self.inclusive else x > self.threshold).astype(np.int64)


@dataclass(frozen=True)
class Cast(LinkStep):
    dtype: str  # "float32" or "float64"; for class numbers also "int32"

    def apply(self, x: Rows) -> Rows:
        return x.astype(self.dtype)


@dataclass(frozen=True)
class Softmax(LinkStep):
    """The terms are totalled in column order and in float64, and the total is then rounded."""

    def apply(self, x: Rows) -> Rows:
        terms = libm.call("exp", x - x.max(axis=1, keepdims=True))
        total = np.cumsum(terms, axis=1, dtype=np.float64)[:, -1:]
        return np.asarray(terms / total.astype(x.dtype))


@dataclass(frozen=True)
class Sort(LinkStep):
    """Ascending, with NaN last."""

    def apply(self, x: Rows) -> Rows:
        return np.sort(x, axis=1, kind="stable")


@dataclass(frozen=True)
class Expectiles(LinkStep):
    """A running total: the first column, and then `gap` plus the softplus of each later one."""

    gap: float

    def apply(self, x: Rows) -> Rows:
        softplus = np.maximum(x, 0) + Softplus().apply(-np.abs(x))  # this form cannot overflow
        return np.cumsum(np.hstack([x[:, :1], self.gap + softplus[:, 1:]]), axis=1)


@dataclass(frozen=True)
class Complement(LinkStep):
    """One column p becomes the two columns 1 - p and p."""

    def apply(self, x: Rows) -> Rows:
        _require_width(x, 1)
        return np.hstack([1 - x, x])


@dataclass(frozen=True)
class ArgMax(LinkStep):
    """The number of the first column that is greatest, or NaN."""

    def apply(self, x: Rows) -> Rows:
        return np.asarray(x.argmax(axis=1, keepdims=True), np.int64)


@dataclass(frozen=True)
class SectionArgMax(LinkStep):
    """`ArgMax` within each run of columns. The numbers count through the whole row."""

    sizes: tuple[int, ...]

    def apply(self, x: Rows) -> Rows:
        if min(self.sizes, default=0) < 1 or sum(self.sizes) != x.shape[1]:
            raise ModelError(f"the outputs' classes do not add up to {x.shape[1]}")
        runs = pairwise(accumulate(self.sizes, initial=0))
        return np.hstack([ArgMax().apply(x[:, start:stop]) + start for start, stop in runs])


@dataclass(frozen=True)
class Power(LinkStep):
    """`base` to the power of each column."""

    base: float

    def apply(self, x: Rows) -> Rows:
        return libm.call("pow", np.full_like(x, self.base), x)


@dataclass(frozen=True)
class Mirror(LinkStep):
    """One column s becomes the two columns -s and s."""

    def apply(self, x: Rows) -> Rows:
        _require_width(x, 1)
        return np.hstack([-x, x])


@dataclass(frozen=True)
class Variance(LinkStep):
    """Of two columns, the first stays, and the log of a deviation becomes the variance."""

    def apply(self, x: Rows) -> Rows:
        _require_width(x, 2)
        return np.hstack([x[:, :1], Exp().apply(2 * x[:, 1:])])


def _require_width(x: Rows, width: int) -> None:
    if x.shape[1] != width:
        raise ModelError(f"the model has {x.shape[1]} outputs, and its objective takes {width}")


@dataclass(frozen=True)
class Link:
    """Steps in order, from `n_groups` scores of `score_type` to `width` values of `dtype`."""

    n_groups: int
    score_type: np.dtype[Any]
    steps: tuple[LinkStep, ...] = ()

    def then(self, *steps: LinkStep) -> "Link":
        return Link(self.n_groups, self.score_type, self.steps + steps)

    def with_column_per_class(self) -> "Link":
        """A lone probability becomes the probabilities of two classes."""
        return self.then(Complement()) if self.width == 1 else self

    def apply(self, scores: Rows) -> Rows:
        with np.errstate(all="ignore"):
            for step in self.steps:
                scores = step.apply(scores)
        return scores

    @property
    def width(self) -> int:
        return int(self._no_rows.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._no_rows.dtype

    @cached_property
    def _no_rows(self) -> Rows:
        return self.apply(np.empty((0, self.n_groups), self.score_type))


def count_classes(link: Link, n_classes: int = 0) -> int:
    """Checks each step against what it is given. Class numbers stay below the result, if any.

    `n_classes` is that bound for a link that starts from class numbers.
    """
    limits.check_limit(len(link.steps), _MAX_STEPS, "steps in a link")
    x = np.empty((0, link.n_groups), link.score_type)
    for step in link.steps:
        if isinstance(step, Cast):
            fits = step.dtype in _FLOATS or (step.dtype in _INTEGERS and x.dtype.kind == "i")
        elif isinstance(step, Softmax | Sort | Expectiles | SectionArgMax):
            # These keep their row in the place of its scores.
            fits = (
                x.dtype == link.score_type and x.dtype.kind == "f" and x.shape[1] <= link.n_groups
            )
        else:
            fits = x.dtype.kind == "f"
        if not fits:
            raise ModelError(
                f"the model has a link whose step {step!s:.80} cannot follow those before it"
            )
        if isinstance(step, Above | ArgMax | SectionArgMax):
            n_classes = 2 if isinstance(step, Above) else x.shape[1]
        x = Link(x.shape[1], x.dtype, (step,)).apply(x)
    return n_classes
