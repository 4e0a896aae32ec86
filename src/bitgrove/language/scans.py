"""Running totals and their kin. Each is a loop along an axis, and passes over nulls."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.errors import OptionError
from bitgrove.language import loops, movement, times
from bitgrove.language.refusals import refuse
from bitgrove.language.terms import (
    FLOAT,
    Term,
    apply,
    cast,
    constant,
    convert,
    fill_null,
    select,
    types_for,
)


def cumulative(name: str, x: Term, axis: Axis) -> Term:
    """The reducer's result over the items up to each one. A null stays null."""
    reducer, (working, result) = FUNCTIONS[name], types_for(name, [x])
    identity = Term(g.constant(reducer.identity(working), working))
    items = fill_null(convert(x, working), identity)
    (totals,) = loops.scan(
        lambda state, item: [apply(reducer.step, *state, item(items))], [identity], x.axes, axis
    )
    totals = replace(cast(totals.over(x.axes), result), valid=x.valid)
    return totals if name == "prod" else times.in_unit_of(x, totals)


def difference(x: Term, periods: int, axis: Axis) -> Term:
    """Each item less the one `periods` before it, or null if there is none."""
    earlier = movement.shift(x, periods, axis, "fill", constant(None))
    return times.apply("not_equal" if x.dtype == g.BOOL else "subtract", x, earlier)


def forward_fill(x: Term, axis: Axis) -> Term:
    """Each null or NaN becomes the last value before it that is neither, if there is one."""
    index = movement.index(x.axes, axis)
    last = cumulative("max", select(_is_known(x), index, constant(-1)).over(x.axes), axis)
    return movement.moved(x, axis, select(apply("less", last, constant(0)), index, last))


def ewm_mean(x: Term, axis: Axis, alpha: float, adjust: bool) -> Term:
    """pandas' recurrence. A null or NaN adds nothing, but the earlier items still age."""
    result = types_for("mean", [x])[-1]
    items = fill_null(cast(x, FLOAT), constant(math.nan))
    one, new_weight = constant(1.0), constant(1.0 if adjust else alpha)

    def step(state: list[Term], item_of: Callable[[Term], Term]) -> list[Term]:
        (mean, weight), item = state, item_of(items)
        weight = apply("multiply", weight, constant(1.0 - alpha))
        total = apply("add", apply("multiply", weight, mean), apply("multiply", new_weight, item))
        both = apply("add", weight, new_weight)
        updated = select(apply("equal", mean, item), mean, apply("divide", total, both))
        weight = select(_is_known(item), both if adjust else one, weight)
        has_begun = _is_known(mean)
        updated = select(_is_known(item), updated, mean)
        return [select(has_begun, updated, item), select(has_begun, weight, one)]

    initial = [Term(g.constant(start, FLOAT)) for start in (math.nan, 1.0)]
    means, _ = loops.scan(step, initial, x.axes, axis)
    return times.in_unit_of(x, cast(means.over(x.axes), result))


def smoothing_factor(**given: float | None) -> float:
    """Alpha, by way of the centre of mass, so that it rounds as pandas' does."""
    named = {name: value for name, value in given.items() if value is not None}
    if len(named) != 1:
        raise refuse(f"ewm_mean takes exactly one of {', '.join(given)}", OptionError)
    ((name, value),) = named.items()
    limits, is_allowed, centre = _DECAYS[name]
    if not isinstance(value, Real) or not is_allowed(value):
        raise refuse(f"{name} must be a number {limits}, written in the kernel", OptionError)
    return 1.0 / (1.0 + centre(value))


_DECAYS: dict[str, tuple[str, Callable[[float], bool], Callable[[float], float]]] = {
    "alpha": ("above 0 and at most 1", lambda x: 0 < x <= 1, lambda x: (1 - x) / x),
    "span": ("of at least 1", lambda x: x >= 1, lambda x: (x - 1) / 2),
    "com": ("of at least 0", lambda x: x >= 0, lambda x: x),
    "halflife": (
        "above 0",
        lambda x: 0 < x < 1e15,
        lambda x: 1 / (1 - math.exp(math.log(0.5) / x)) - 1,
    ),
}


def _is_known(x: Term) -> Term:
    return apply("equal", x, x)
