"""The parts of a date or a time, in the Gregorian calendar and in its own time zone."""

from dataclasses import replace

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.time_units import SECOND, TimeUnit
from bitgrove.errors import ArgumentTypeError
from bitgrove.language import times
from bitgrove.language.refusals import refuse
from bitgrove.language.steps import GraphOperations
from bitgrove.language.terms import Term, apply, cast, constant, select
from bitgrove.language.time_zones import CYCLE, REPEATS_FROM, offsets_of

PARTS = ("year", "month", "day", "hour", "minute", "second", "weekday", "dayofyear")

_DAY = 86_400


def part_of(time: Term, name: str) -> Term:
    """As an int32, which is pandas' type. Monday is 0."""
    if time.blank:
        return cast(time, np.dtype(np.int32))
    if not time.unit or not time.unit.instant or time.scale != 1:
        raise refuse(
            f".dt takes a date or a timestamp, not {time.unit or time.dtype}", ArgumentTypeError
        )
    seconds = _local(_seconds(time), time.unit.zone)
    days = _by("floor_divide", seconds, _DAY)
    if name in _CLOCK:
        length, period = _CLOCK[name]
        found = _by("remainder", _by("floor_divide", seconds, length), period)
    elif name == "weekday":
        found = _by("remainder", _by("add", days, 3), 7)  # 1970 began on a Thursday
    else:
        found = _of_date(days, name)
    return replace(cast(found, np.dtype(np.int32)), valid=time.valid)


_CLOCK = {"hour": (3600, 24), "minute": (60, 60), "second": (1, 60)}


def _seconds(time: Term) -> Term:
    one = Term(g.constant(1, g.INDEX), unit=TimeUnit(SECOND))
    counts, second = times.in_common_unit([time, one])
    return cast(apply("floor_divide", counts.bare, second), g.INDEX)


def _local(seconds: Term, zone: str | None) -> Term:
    if zone is None:
        return seconds
    changes, offsets = offsets_of(zone)
    if not len(changes):
        return _by("add", seconds, int(offsets[0]))
    folded = _by(
        "add", _by("remainder", _by("subtract", seconds, REPEATS_FROM), CYCLE), REPEATS_FROM
    )
    instant = select(_by("less", seconds, REPEATS_FROM), seconds, folded)
    tables = GraphOperations(seconds.axes)
    return apply(
        "add", seconds, Term(tables.take(offsets, tables.search(changes, instant.node, "right")))
    )


def _of_date(days: Term, name: str) -> Term:
    months = _months(days)
    if name == "year":
        return _by("add", _by("floor_divide", months, 12), 1970)
    if name == "month":
        return _by("add", _by("remainder", months, 12), 1)
    start = months if name == "day" else _by("multiply", _by("floor_divide", months, 12), 12)
    return _by("add", apply("subtract", days, times.first_day(start)), 1)


def _months(days: Term) -> Term:
    """The whole months since 1970. As in `first_day`, years run from March to a leap day."""
    quarters = _by("add", _by("multiply", _by("add", days, 719_468), 4), 3)  # of days, from year 0
    centuries = _by("floor_divide", quarters, 146_097)
    quarters = _by("bitwise_or", _by("remainder", quarters, 146_097), 3)
    years = apply("add", _by("multiply", centuries, 100), _by("floor_divide", quarters, 1461))
    day = _by("floor_divide", _by("remainder", quarters, 1461), 4)
    month = _by("floor_divide", _by("add", _by("multiply", day, 5), 2), 153)
    return _by("subtract", apply("add", _by("multiply", years, 12), month), 1970 * 12 - 2)


def _by(name: str, term: Term, number: int) -> Term:
    return apply(name, term, constant(number))
