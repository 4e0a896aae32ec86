"""Statistics of a list, with NumPy's defaults. Like the reducers, they pass over nulls."""

import math
from dataclasses import replace
from typing import Any

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.schema import LABEL
from bitgrove.errors import ArgumentTypeError
from bitgrove.language import movement, order, times
from bitgrove.language.alignment import combine
from bitgrove.language.reductions import reduce
from bitgrove.language.refusals import refuse
from bitgrove.language.terms import (
    FLOAT,
    Term,
    apply,
    cast,
    checked,
    constant,
    ranked,
    select,
    truth,
    types_for,
)


def masked(x: Term, where: Term | None) -> Term:
    """`x`, made null wherever the mask does not hold."""
    if where is None:
        return x
    return replace(x.over(combine(x.axes, where.axes)), valid=(*x.valid, truth(where).node))


def spread(x: Term, axis: Any, ddof: int, root: bool) -> Term:
    """The variance or its root. The mean is found first, so that nothing cancels."""
    result, items = types_for("mean", [x])[-1], cast(x, FLOAT)
    gaps = apply("subtract", items, reduce("mean", items, axis, None))
    squares = reduce("sum", apply("multiply", gaps, gaps), axis, None)
    found = variance(squares, reduce("count", x, axis, None), ddof)
    return times.in_unit_of(x, cast(apply("sqrt", found), result)) if root else cast(found, result)


def variance(squares: Term, count: Term, ddof: int) -> Term:
    freedom = apply("subtract", count, constant(ddof))
    is_enough = apply("greater", count, constant(max(ddof, 0)))
    return select(is_enough, apply("divide", squares, freedom), constant(math.nan))


def quantile(x: Term, q: Term | None, axis: Axis) -> Term:
    """Interpolates between the two nearest items. Without `q`, it is the median."""
    result, at = types_for("mean", [x])[-1], x.axes.index(axis)
    items, last = cast(x, FLOAT), apply("subtract", reduce("count", x, at, None), constant(1))
    place = apply("multiply", _fraction(q, axis) if q else constant(0.5), last)
    below = apply("floor", place)
    ascending = order.sort(items, axis).bare

    def item(position: Term) -> Term:
        position = cast(apply("minimum", position, last), g.INDEX)
        return movement.moved(ascending, axis, position, "zero")

    if q:
        low, high = item(below), item(apply("add", below, constant(1)))
        found = _between(low, high, apply("subtract", place, below))
    else:
        low, high = item(below), item(apply("ceil", place))
        middle = apply("divide", apply("add", low, high), constant(2))
        found = select(apply("equal", place, below), low, middle)
    greatest = item(last)  # NaN sorts after every number
    is_known = apply(
        "bitwise_and", apply("equal", greatest, greatest), apply("greater_equal", last, constant(0))
    )
    return times.in_unit_of(x, cast(select(is_known, found, constant(math.nan)), result))


def _fraction(q: Term, axis: Axis) -> Term:
    if axis in q.axes and not axis.slot_depth:
        raise refuse("q must be the same for all the items of a list", ArgumentTypeError)
    q = cast(q, FLOAT)
    inside = apply(
        "bitwise_and", apply("greater_equal", q, constant(0)), apply("less_equal", q, constant(1))
    )
    return checked(q, inside, "q must be from 0 to 1").bare


def _between(low: Term, high: Term, part: Term) -> Term:
    """Measured from the nearer end, as in NumPy, so that it is exact at both."""
    gap = apply("subtract", high, low)
    upward = apply("add", low, apply("multiply", gap, part))
    downward = apply("subtract", high, apply("multiply", gap, apply("subtract", constant(1), part)))
    return select(apply("less", part, constant(0.5)), upward, downward)


def position_of(extreme: str, x: Term, axis: Axis) -> Term:
    """Of the first "min" or "max", or of the first NaN. It is null for a list with no values."""
    x, at = ranked(x) if x.dtype == LABEL else x, x.axes.index(axis)
    is_best = apply("equal", x, reduce(extreme, x, at, None).bare)
    is_best = apply("bitwise_or", is_best, apply("not_equal", x, x))
    return reduce("min", movement.index(x.axes, axis).over(x.axes), at, is_best)
