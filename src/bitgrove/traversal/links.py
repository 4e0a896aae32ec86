"""Links in LoopIR. `forest/link.py` defines what each step means.

A row's columns are a formula of the column number, which each step wraps in a larger one. Nothing
is stored between steps unless a step needs the whole row, and then it works in the row's scores.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby

from bitgrove.forest import link as steps
from bitgrove.forest.link import Link, Step
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr, Operand
from bitgrove.loops.ops import Op
from bitgrove.loops.types import F64, I64, Type


def emit_link(
    b: Builder,
    link: Link,
    n_groups: int,
    scores: Array,
    stride: Operand,
    rows: Operand,
    out: Array,
    first: Operand,
) -> None:
    """Answers `rows` rows from `scores[group * stride + row]`, which it may overwrite.

    Column k of a row's answer goes to `out[(first + row) * link.width + k]`.
    """
    assert n_groups == link.n_groups
    with b.loop(0, rows, name="row", parallel=True) as row:
        home = _Home(scores, stride, row)
        columns = _Row(b, home, n_groups, home.load)
        for step in link.steps:
            columns = _apply(step, columns)
        start = (row + first) * link.width
        columns.for_each(lambda k, x: out.store(start + k, x))


@dataclass(frozen=True)
class _Home:
    """One row's place among the scores."""

    scores: Array
    stride: Operand
    row: Expr

    def load(self, k: Operand) -> Expr:
        return self.scores[self.row + k * self.stride]

    def store(self, k: Operand, value: Expr) -> None:
        assert value.type == self.scores.type, "a step on whole rows must precede any cast"
        self.scores[self.row + k * self.stride] = value


@dataclass(frozen=True)
class _Row:
    b: Builder
    home: _Home
    width: int
    column: Callable[[Operand], Expr]  # writes the code for one column

    def for_each(self, action: Callable[[Operand, Expr], None], start: int = 0) -> None:
        if self.width <= 2:  # with no inner loop, the loop over rows vectorises
            for k in range(start, self.width):
                action(k, self.column(k))
        else:
            with self.b.loop(start, self.width, name="column") as counter:
                action(counter, self.column(counter))

    def map(self, function: Callable[[Expr], Expr]) -> "_Row":
        return replace(self, column=lambda k: function(self.column(k)))

    def fold(self, initial: Expr, combine: Callable[[Expr, Expr], Expr], start: int = 0) -> Expr:
        result = self.b.variable(initial)

        def include(_: Operand, x: Expr) -> None:
            result.value = combine(result.value, x)

        self.for_each(include, start)
        return result.value

    def stored(self) -> "_Row":
        """The same columns, computed once for a step that reads them repeatedly."""
        if self.column != self.home.load:
            self.for_each(self.home.store)
        return replace(self, column=self.home.load)


def _apply(step: Step, row: _Row) -> _Row:
    match step:
        case steps.Softmax():
            return _softmax(row)
        case steps.Sort():
            return _sort(row.stored())
        case steps.Expectiles(gap):
            return _expectiles(row, gap)
        case steps.Complement():
            p = row.column(0)
            return replace(row, width=2, column=lambda k: _either(row.b, k, 1 - p, p))
        case steps.Mirror():
            s = row.column(0)
            return replace(row, width=2, column=lambda k: _either(row.b, k, -s, s))
        case steps.Variance():
            mean, variance = row.column(0), (2 * row.column(1)).apply(Op.EXP)
            return replace(row, column=lambda k: _either(row.b, k, mean, variance))
        case steps.SectionArgMax(sizes):
            return _section_argmax(row.stored(), sizes)
        case steps.ArgMax():
            best = _argmax(row)
            return replace(row, width=1, column=lambda _: best)
    return row.map(lambda x: _elementwise(step, x))


def _elementwise(step: Step, x: Expr) -> Expr:
    match step:
        case steps.Multiply(factor):
            return x * factor
        case steps.Divide(divisor):
            return x / divisor
        case steps.Add(term):
            return x + term
        case steps.Exp():
            return x.apply(Op.EXP)
        case steps.Power(base):
            return x.builder.const(base, x.type).apply(Op.POW, x)
        case steps.Sigmoid(cap):
            exponent = -x if cap == math.inf else (-x).min(cap)
            return 1 / (1 + exponent.apply(Op.EXP))
        case steps.Softplus():
            return _softplus(x)
        case steps.SignedSquare():
            return x * abs(x)
        case steps.Above(threshold, inclusive):
            return (x >= threshold if inclusive else x > threshold).to(I64)
        case steps.Cast(dtype):
            return x.to(Type.of(dtype))
    raise AssertionError(f"no code for the link step {step}")


def _either(b: Builder, k: Operand, first: Expr, second: Expr) -> Expr:
    return b.select(k == 0, first, second) if isinstance(k, Expr) else (second if k else first)


def _softplus(x: Expr) -> Expr:
    return x.apply(Op.EXP).apply(Op.LOG1P)


def _softmax(row: _Row) -> _Row:
    greatest = row.fold(row.column(0), Expr.max, start=1)
    terms = row.map(lambda x: (x - greatest).apply(Op.EXP)).stored()
    total = terms.fold(row.b.const(0, F64), lambda total, x: total + x.to(F64)).to(greatest.type)
    return terms.map(lambda x: x / total)


def _ranks_above(x: Expr, y: Expr) -> Expr:
    """As NumPy orders them, with NaN above every number."""
    return ~(x <= y) & ~y.is_nan()


def _argmax(row: _Row) -> Expr:
    b = row.b
    greatest, best = b.variable(row.column(0), "greatest"), b.variable(b.const(0), "best")

    def consider(k: Operand, x: Expr) -> None:
        better = _ranks_above(x, greatest.value)
        greatest.value = b.select(better, x, greatest.value)
        best.value = b.select(better, k, best.value)

    row.for_each(consider, start=1)
    return best.value


def _section_argmax(row: _Row, sizes: tuple[int, ...]) -> _Row:
    """Section k's answer replaces column k, which no later section reads."""
    home, first = row.home, 0
    for size, run in groupby(enumerate(sizes), key=lambda section: section[1]):
        sections = [section for section, _ in run]
        with row.b.loop(0, len(sections), name="section") as k:
            start = k * size + first
            own = replace(home, row=home.row + start * home.stride)
            best = _argmax(_Row(row.b, own, size, own.load)) + start
            home.store(k + sections[0], best.to(home.scores.type))
        first += size * len(sections)
    return replace(row, width=len(sizes)).map(lambda x: x.to(I64))


def _sort(row: _Row) -> _Row:
    """A bubble sort without branches: a model has few quantiles."""
    b, home = row.b, row.home
    with b.loop(1, row.width, name="settled") as settled:
        carried = b.variable(home.load(0), "carried")
        last = row.width - settled
        with b.loop(0, last, name="column") as k:
            following = home.load(k + 1)
            rises = _ranks_above(carried.value, following)
            home.store(k, b.select(rises, following, carried.value))
            carried.value = b.select(rises, carried.value, following)
        home.store(last, carried.value)
    return row


def _expectiles(row: _Row, gap: float) -> _Row:
    row = row.stored()
    total = row.b.variable(row.column(0), "expectile")

    def advance(k: Operand, x: Expr) -> None:
        total.value += gap + (x.max(0) + _softplus(-abs(x)))
        row.home.store(k, total.value)

    row.for_each(advance, start=1)
    return row
