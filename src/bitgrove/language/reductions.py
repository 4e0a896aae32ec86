"""Reducers. Each skips nulls, and whatever its mask leaves out."""

from dataclasses import replace
from typing import Any

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, show, without
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.language import times
from bitgrove.language.alignment import combine, find_axis, ragged_inside
from bitgrove.language.refusals import here, refuse
from bitgrove.language.terms import (
    Term,
    apply,
    cast,
    constant,
    convert,
    has_items,
    select,
    truth,
    types_for,
)


def reduce(name: str, x: Term, axis: Any, where: Term | None, initial: Term | None = None) -> Term:
    tests = [*([truth(where)] if where else []), *([x.is_valid] if x.valid else [])]
    mask = apply("bitwise_and", *tests) if len(tests) == 2 else tests[0] if tests else None
    x = x.bare.over(combine(x.axes, mask.axes if mask else ()))
    over = _axes_to_remove(x.axes, axis)
    if name == "count":
        return _count(x.axes, over, mask)
    working, result = types_for(name, [x])
    counts = convert(x, working)
    if name == "mean":
        total = apply("divide", _fold("sum", counts, over, mask), _count(x.axes, over, mask))
    else:
        total = _fold(name, counts, over, mask)
    total = cast(total, result)
    if name in ("sum", "mean", "min", "max"):
        total = times.in_unit_of(x, total)
    if "initial" not in FUNCTIONS[name].options:
        return total
    found = _any_item(x.axes, over, mask)
    if initial is None:
        return replace(total, valid=(found.node,))
    if initial.unit and total.unit and initial.unit != total.unit:
        # The reducer's identity fits no finer unit, so it counts as null.
        extreme = times.apply(FUNCTIONS[name].step, initial, replace(total, valid=(found.node,)))
        return replace(times.select(found, extreme, initial), valid=initial.valid)
    extreme = times.apply(FUNCTIONS[name].step, initial, total)
    # Only in its own type does the reducer's identity lose to every initial value.
    return extreme if extreme.dtype == result else times.select(found, extreme, initial)


def _axes_to_remove(axes: Axes, axis: Any) -> Axes:
    named = axis if isinstance(axis, tuple | list) else [axis]
    chosen = (
        set(axes)
        if axis is None and axes
        else {find_axis(axes, -1 if k is None else k) for k in named}
    )
    for each in axes:
        if each in chosen and (kept := without(tuple(ragged_inside(axes, each)), chosen)):
            raise refuse(
                f"cannot reduce {each} and keep the ragged {kept[0]} inside it; reduce both, "
                f"with axis=({', '.join(str(k) for k in range(axes.index(each), len(axes)))}) "
                f"of {show(axes)}"
            )
    return tuple(each for each in axes if each in chosen)


def _fold(name: str, x: Term, over: Axes, mask: Term | None) -> Term:
    reducer = FUNCTIONS[name]
    if mask:
        x = select(mask, x, Term(g.constant(reducer.identity(x.dtype), x.dtype))).over(x.axes)
    if not over:
        return x
    axes = without(x.axes, over)
    return Term(g.Reduce(x.dtype, axes, (x.node,), reducer=reducer, over=over, line=here()))


def _count(axes: Axes, over: Axes, mask: Term | None) -> Term:
    if mask or not over:
        return _fold("sum", cast(mask or constant(1), g.INDEX).over(axes), over, None)
    last = over[-1]
    size = Term(g.Size(g.INDEX, last.outer if last.ragged else (), axis=last))
    return _fold("sum", size.over(without(axes, [last])), over[:-1], None)


def _any_item(axes: Axes, over: Axes, mask: Term | None) -> Term:
    if mask:
        return _fold("any", mask.over(axes), over, None)
    if len(over) == 1:
        return has_items(over[0])
    return apply("greater", _count(axes, over, None), constant(0))
