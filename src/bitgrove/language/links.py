"""Traces a link as ordinary nodes. `forest/link.py` defines what each step means.

A row's columns lie on one more axis than the rows, or on none if there is only one.
"""

import math
from functools import reduce

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis, slots
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.forest import link as steps
from bitgrove.forest.link import Link
from bitgrove.language import movement
from bitgrove.language.terms import Term
from bitgrove.language.values import Value, lift
from bitgrove.language.vocabulary import exp, isnan, log, log1p, maximum, minimum, where


def apply_link(link: Link, scores: Term, rows: Axes) -> Term:
    return reduce(lambda x, step: _apply(step, x, rows), link.steps, Value(scores)).term


def outputs_axis(rows: Axes, size: int) -> Axis:
    """A tuple's slots, so that outputs combine with a list of values; unless the rows have them."""
    return _fresh_axis(size) if any(axis.slot_depth for axis in rows) else slots(size)


def _apply(step: steps.LinkStep, x: Value, rows: Axes) -> Value:
    match step:
        case steps.Multiply(factor):
            return x * factor
        case steps.Divide(divisor):
            return x / divisor
        case steps.Add(term):
            return x + term
        case steps.Exp():
            return exp(x)
        case steps.Log():
            return log(x)
        case steps.Power(base):
            return base**x
        case steps.Sigmoid(cap):
            return 1 / (1 + exp(-x if cap == math.inf else minimum(-x, cap)))
        case steps.Softplus():
            return log1p(exp(x))
        case steps.SignedSquare():
            return x * abs(x)
        case steps.Above(threshold, inclusive):
            return (x >= threshold if inclusive else x > threshold).astype(np.int64)
        case steps.Cast(dtype):
            return x.astype(dtype)
        case steps.Complement():
            return _pair(1 - x, x, rows)
        case steps.Mirror():
            return _pair(-x, x, rows)
        case steps.Variance():
            return where(_column(x) == 0, x, exp(2 * x))
    if x.ndim > len(rows):
        found = _across_columns(step, x)
    else:
        found = _across_columns(step, Value(x.term.over((*rows, _fresh_axis(1)))))
    is_lone = found.ndim > len(rows) and found.term.axes[-1].size == 1
    return _at(found, Value(lift(0).over(rows))) if is_lone else found


def _across_columns(step: steps.LinkStep, x: Value) -> Value:
    match step:
        case steps.Softmax():
            terms = exp(x - _greatest(x))
            return terms / terms.sum()
        case steps.ArgMax():
            return _argmax(x, _column(x))
        case steps.SectionArgMax(sizes):
            return _section_argmax(x, sizes)
        case steps.Sort():
            return _sort(x)
        case steps.Expectiles(gap):
            rise = gap + (maximum(x, 0) + log1p(exp(-abs(x))))
            return _running_total(where(_column(x) == 0, x, rise))
    raise AssertionError(f"no nodes for the link step {step}")


def _pair(first: Value, second: Value, rows: Axes) -> Value:
    axes = (*rows, outputs_axis(rows, 2))
    return where(Value(movement.index(axes, axes[-1])) == 0, first, second)


def _greatest(x: Value) -> Value:
    """NaN, if there is one."""
    return Value(x.max().term.bare)


def _argmax(x: Value, column: Value) -> Value:
    is_best = (x == _greatest(x)) | isnan(x)
    return Value(where(is_best, column, np.iinfo(np.int64).max).min().term.bare)


def _section_argmax(x: Value, sizes: tuple[int, ...]) -> Value:
    """Short sections repeat their last column, so that all are of one size."""
    rows, ends = x.term.axes[:-1], np.cumsum(sizes)[:, None]
    columns = np.minimum(ends - np.array(sizes)[:, None] + np.arange(max(sizes)), ends - 1)
    along = outputs_axis(rows, len(sizes)), _fresh_axis(max(sizes))
    if along[0] is x.term.axes[-1]:  # every section has one column
        return _column(x)
    column = Value(Term(g.Table(g.INDEX, along, values=columns)).over((*rows, *along)))
    return _argmax(_at(x, column), column)


def _sort(x: Value) -> Value:
    """By counting, for each column, those that belong before it: a model has few quantiles."""

    def is_above(x: Value, y: Value) -> Value:
        return ~(x <= y) & ~isnan(y)  # NaN is above every number

    i, j = _pairs(x)
    own, other = _at(x, i), _at(x, j)
    rank = (is_above(own, other) | (~is_above(other, own) & (j < i))).sum()
    return _at(x, where(_at(rank, j) == i, j, 0).sum())


def _running_total(x: Value) -> Value:
    """In the precision of `x`, where the language's own sum would widen."""
    i, j = _pairs(x)
    terms = where(j <= i, _at(x, j), 0).term
    return Value(
        Term(
            g.Reduce(
                x.dtype, x.term.axes, (terms.node,), reducer=FUNCTIONS["sum"], over=terms.axes[-1:]
            )
        )
    )


def _fresh_axis(size: int) -> Axis:
    return Axis("outputs", size=size, slot_depth=1, in_code=False)


def _column(x: Value) -> Value:
    return Value(movement.index(x.term.axes, x.term.axes[-1]))


def _pairs(x: Value) -> tuple[Value, Value]:
    """The two columns' numbers, at each pair of a row's columns."""
    axes = (*x.term.axes, _fresh_axis(x.term.axes[-1].size or 0))
    return Value(_column(x).term.over(axes)), Value(movement.index(axes, axes[-1]))


def _at(x: Value, column: Value) -> Value:
    operands, along = (x.term.node, column.term.node), x.term.axes[-1:]
    return Value(Term(g.Gather(x.dtype, column.term.axes, operands, along=along, bounds="trust")))
