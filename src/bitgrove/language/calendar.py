"""The parts of a date or a time, in the Gregorian calendar and in its own time zone."""

from dataclasses import replace

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.time_units import SECOND, TimeUnit
from bitgrove.errors import ArgumentTypeError
from bitgrove.language import time_zones, times
from bitgrove.language.arithmetic import ELEMENTWISE
from bitgrove.language.refusals import refuse
from bitgrove.language.steps import GraphOperations
from bitgrove.language.terms import FLOAT, Term, apply, cast, constant, select

PARTS = ("year", "month", "day", "hour", "minute", "second", "weekday", "dayofyear")

_DAY = 86_400
_CLOCK = {"hour": (3600, 24), "minute": (60, 60), "second": (1, 60)}  # seconds in one, and how many


def part_of(time: Term, name: str) -> Term:
    """As an int32, which is pandas' type. Monday is 0."""
    if time.blank:
        return cast(time, np.dtype(np.int32))
    if not time.unit or not time.unit.instant or time.scale != 1:
        raise refuse(
            f".dt takes a date or a timestamp, not {time.unit or time.dtype}", ArgumentTypeError
        )
    seconds = _local(_seconds(time), time.unit.zone)
    days = _quotient(seconds, _DAY)
    if name in _CLOCK:
        length, period = _CLOCK[name]
        found = _remainder(_quotient(seconds, length), period)
    elif name == "weekday":
        found = _remainder(_plus(days, 3), 7)  # 1970 began on a Thursday
    else:
        found = _of_date(days)[name]
    return replace(cast(found, np.dtype(np.int32)), valid=time.valid)


def _seconds(time: Term) -> Term:
    """As whole floats, which divide exactly and, unlike integers, a vector at a time."""
    one = Term(g.constant(1, g.INDEX), unit=TimeUnit(SECOND))
    counts, second = times.in_common_unit([time, one])
    return cast(apply("floor_divide", counts.bare, second), FLOAT)


def _local(seconds: Term, zone: str | None) -> Term:
    if zone is None:
        return seconds
    changes, offsets = time_zones.offsets_of(zone)
    if not len(changes):
        return _plus(seconds, int(offsets[0]))
    elapsed, regular = _plus(seconds, -time_zones.FIRST), time_zones.REGULAR - time_zones.FIRST
    folded = _plus(_remainder(_plus(elapsed, -regular), time_zones.CYCLE), regular)
    elapsed = select(apply("less", elapsed, constant(regular)), elapsed, folded)
    last = constant(len(changes) * time_zones.SPAN - 1)
    elapsed = ELEMENTWISE["fmin"](ELEMENTWISE["fmax"](elapsed, constant(0)), last)
    span, tables = _quotient(elapsed, time_zones.SPAN), GraphOperations(seconds.axes)
    change = Term(tables.take(changes, span.node))
    span = apply("add", span, apply("less_equal", change, _remainder(elapsed, time_zones.SPAN)))
    return apply("add", seconds, Term(tables.take(offsets, span.node)))


def _of_date(days: Term) -> dict[str, Term]:
    """Years are counted from March, so that a leap day comes last, and in quarters of a day."""
    quarters = _plus(_times(_plus(days, 719_468), 4), 3)  # from 1 March of year 0
    centuries = _quotient(quarters, 146_097)
    quarters = _plus(_times(_quotient(_remainder(quarters, 146_097), 4), 4), 3)
    years, day = _quotient(quarters, 1461), _quotient(_remainder(quarters, 1461), 4)
    fifths = _plus(_times(day, 5), 2)  # five months have 153 days
    is_early = apply("greater_equal", day, constant(306))  # in January or February
    leap_test = select(apply("equal", years, constant(0)), centuries, years)
    is_leap = apply("equal", _remainder(leap_test, 4), constant(0))
    return {
        "year": apply("add", apply("add", _times(centuries, 100), years), is_early),
        "month": _plus(_remainder(_plus(_quotient(fifths, 153), 2), 12), 1),
        "day": _plus(_quotient(_remainder(fifths, 153), 5), 1),
        "dayofyear": select(is_early, _plus(day, -305), apply("add", _plus(day, 60), is_leap)),
    }


def _plus(term: Term, number: int) -> Term:
    return apply("add", term, constant(number))


def _times(term: Term, number: int) -> Term:
    return apply("multiply", term, constant(number))


def _quotient(term: Term, number: int) -> Term:
    return apply("floor", apply("divide", term, constant(number)))


def _remainder(term: Term, number: int) -> Term:
    return apply("subtract", term, _times(_quotient(term, number), number))
