"""Summaries of a window that ends at each item. They pass over nulls."""

from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.axes import Axes, Axis, show
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.dataflow.schema import LABEL
from bitgrove.errors import ArgumentTypeError
from bitgrove.language import movement, times
from bitgrove.language.alignment import combine, require_flat_items
from bitgrove.language.refusals import here, refuse
from bitgrove.language.statistics import variance
from bitgrove.language.terms import (
    FLOAT,
    Term,
    apply,
    cast,
    checked,
    constant,
    convert,
    fill_null,
    types_for,
)


def rolling(name: str, x: Term, axis: Axis, width: Term, by: Term | None, ddof: int = 1) -> Term:
    axes = combine(x.axes, width.axes, by.axes if by else ())
    require_flat_items(f"rolling_{name}", axes, axis)
    if width.dtype == LABEL or axis in width.axes:
        raise refuse(
            "a window's length is one number for each list, or a time such as timedelta(days=7)",
            ArgumentTypeError,
        )
    width = checked(
        width, apply("greater", width, constant(0)), "a window's length must be positive"
    )
    starts = _timed_starts(by, width.bare, axis) if by else _counted_starts(axes, width.bare, axis)
    x = x.over(axes)

    def summary(kind: str, *parts: Term) -> Term:
        operands = (term.over(axes).node for term in (starts, *parts))
        return Term(
            lists.Window(
                parts[0].dtype, axes, tuple(operands), axis=axis, summary=kind, line=here()
            )
        )

    if x.valid:
        count = summary("sum", cast(x.is_valid, g.INDEX))
    else:
        first = apply("maximum", starts, constant(0))
        count = apply("subtract", apply("add", movement.index(axes, axis), constant(1)), first)
    if name == "count":
        return count.over(axes)
    working, result = types_for("mean" if name == "std" else name, [x])
    identity = FUNCTIONS[name].identity(working) if name in ("min", "max") else 0
    items = fill_null(convert(x, working), Term(g.constant(identity, working)))
    if name == "std":
        squares = summary(
            "moments", cast(x.is_valid, FLOAT), items, apply("multiply", items, constant(0.0))
        )
        total = apply("sqrt", variance(squares, count, ddof))
    elif name == "mean":
        total = apply("divide", summary("sum", items), count)
    else:
        total = summary(name, items)
    total = times.in_unit_of(x, cast(total, result))
    if x.valid and name in ("min", "max"):
        return replace(total, valid=(apply("greater", count, constant(0)).node,))
    return total


def _counted_starts(axes: Axes, width: Term, axis: Axis) -> Term:
    if width.dtype.kind not in "iu" or width.unit:
        raise refuse("without by=, a window's length is a whole number of items", ArgumentTypeError)
    return apply(
        "subtract", movement.index(axes, axis), apply("subtract", cast(width, g.INDEX), constant(1))
    )


def _timed_starts(by: Term, width: Term, axis: Axis) -> Term:
    """The first item of each window `(by - width, by]`."""
    if by.dtype == LABEL or axis not in by.axes:
        raise refuse(
            f"by= takes a number or a time for each item on {show((axis,))}", ArgumentTypeError
        )
    if width.unit and (width.unit.instant or not (by.unit or by.blank)):
        raise refuse(
            f"a window over {by.unit or by.dtype} cannot last a {width.unit}", ArgumentTypeError
        )
    ascends = apply("less_equal", movement.shift(by, 1, axis, "clamp", None), by)
    by, width = times.in_common_unit([by, width])
    dtype = FLOAT if "f" in (by.dtype.kind, width.dtype.kind) else g.INDEX
    axes = combine(by.axes, width.axes)
    complaint = "a window's by= must ascend in each list, with no null or NaN; sort by it first"
    keys = checked(cast(by.bare, dtype), ascends, complaint).over(axes)
    limits = apply("subtract", keys, cast(width, dtype))
    return Term(lists.Search(g.INDEX, axes, (keys.node, limits.node), axis=axis, line=here()))
