"""Operations on terms that may be times. A time is a count of its unit.

The functions of `terms` see only counts. Those of the same names here carry the unit, and where
two units meet they first convert both to the longest unit that divides each.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.registry import promote
from bitgrove.dataflow.time_units import DAY, TimeUnit
from bitgrove.errors import ArgumentTypeError
from bitgrove.language import terms
from bitgrove.language.refusals import refuse
from bitgrove.language.terms import COMPARISONS, FLOAT, Term, cast, constant

_ROUNDINGS = {"negative", "absolute", "floor", "ceil", "trunc", "rint"}
_SCALINGS = {"multiply", "divide", "floor_divide"}
_EXTREMES = {"minimum": "less", "maximum": "greater"}
_GIVE_A_TIME = {"add", "subtract", "remainder", "hypot", *_EXTREMES}
_NEED_ONE_UNIT = {*_GIVE_A_TIME, *COMPARISONS, "divide", "floor_divide", "arctan2"}
_FARTHEST_MONTH = 1 << 56  # from 1970, so that counting its days cannot overflow


def apply(name: str, *operands: Term) -> Term:
    """An elementwise function. A plain number beside a time counts the time's unit."""
    timed = [term for term in operands if term.unit]
    if len(timed) == 2 and name in _NEED_ONE_UNIT:
        return _between_times(name, *timed)
    result = terms.apply(name, *operands)
    if len(timed) != 1:
        return result
    time, is_first = timed[0], timed[0] is operands[0]
    if name == "multiply" or (name in _SCALINGS and is_first):
        factor = operands[is_first].literal or 1
        scale = time.scale * factor if name == "multiply" else time.scale / factor
        return replace(result, unit=time.unit, scale=scale)
    keeps_unit = name in _ROUNDINGS | _GIVE_A_TIME or (name == "copysign" and is_first)
    return in_unit_of(time, result) if keeps_unit else result


def select(condition: Term, x: Term, y: Term) -> Term:
    """Only the value that is chosen needs to fit the common unit."""
    if _differ([x, y]):
        chosen = terms.truth(condition)
        x, y = in_common_unit([x, y], [chosen, terms.apply("invert", chosen)])
    return in_unit_of(x if x.unit else y, terms.select(condition, x, y))


def fill_null(term: Term, filler: Term) -> Term:
    if _differ([term, filler]):
        term, filler = in_common_unit([term, filler], [term.is_valid, _is_null(term)])
    return in_unit_of(term if term.unit else filler, terms.fill_null(term, filler))


def stack(items: Sequence[Term]) -> Term:
    items = in_common_unit(items)
    stacked = terms.stack(items)
    return in_unit_of(next((item for item in items if item.unit), stacked), stacked)


def in_unit_of(time: Term, counts: Term) -> Term:
    return replace(counts, unit=time.unit, scale=time.scale)


def in_common_unit(items: Sequence[Term], needed: Sequence[Term] | None = None) -> list[Term]:
    """The terms with their times in one unit. A time that is `needed` and overflows raises."""
    if not _differ(items):
        return list(items)
    unit, dtype = _common_unit(items), promote([item.operand for item in items if item.unit])
    converted = list(items)
    for k, item in enumerate(items):
        if item.unit is None:
            continue
        counts, fits = _converted(item, unit, dtype)
        if fits.literal is not True:
            unused = terms.apply("invert", needed[k]) if needed else constant(False)
            fine = terms.apply(
                "bitwise_or", fits, terms.apply("bitwise_or", _is_null(item), unused)
            )
            complaint = f"a value of {item.unit} is out of the range of {unit}"
            counts = terms.checked(counts, fine, complaint)
        own = replace(unit, instant=item.unit.instant, zone=item.unit.zone)
        converted[k] = replace(counts, valid=item.valid, unit=own, scale=item.scale)
    return converted


def _is_null(term: Term) -> Term:
    return terms.apply("invert", term.is_valid)


def _between_times(name: str, x: Term, y: Term) -> Term:
    if _differ([x, y]) and name in COMPARISONS:
        return _compare(name, x, y)
    if _differ([x, y]) and name in _EXTREMES and x.dtype.kind == y.dtype.kind == "i":
        is_first = _compare(_EXTREMES[name], x, y)
        neither = terms.apply("invert", is_first)
        x, y = in_common_unit([x, y], [terms.truth(is_first), terms.truth(neither)])
        chosen = terms.select(is_first.bare, x.bare, y.bare)
        return in_unit_of(x, replace(chosen, valid=is_first.valid))
    x, y = in_common_unit([x, y])
    result = terms.apply(name, x, y)
    if name not in _GIVE_A_TIME:
        return result
    assert x.unit and y.unit
    instants = x.unit.instant + y.unit.instant
    instant = instants == 1 if name == "subtract" else instants > 0 and name != "remainder"
    unit = replace(x.unit, instant=instant, zone=(x.unit.zone or y.unit.zone) if instant else None)
    return in_unit_of(replace(x, unit=unit), result)


def _compare(name: str, x: Term, y: Term) -> Term:
    """A time that overflows the common unit lies beyond every time that fits it."""
    unit, dtype = _common_unit([x, y]), promote([x.operand, y.operand, g.INDEX])
    (left, left_fits), (right, right_fits) = (_converted(term, unit, dtype) for term in (x, y))
    result, zero = terms.apply(name, left, right), constant(0)
    if left_fits.literal is not True:
        result = terms.select(left_fits, result, terms.apply(name, x.bare, zero))
    if right_fits.literal is not True:
        result = terms.select(right_fits, result, terms.apply(name, zero, y.bare))
    return replace(result, valid=terms.validity([x, y], result.axes))


def _differ(items: Sequence[Term]) -> bool:
    """Whether times need converting. They do not if the kernel has converted them itself."""
    timed = [(item.unit, _converted_by_hand(item)) for item in items if item.unit]
    if len({(unit.length, unit.in_months) for unit, _ in timed}) < 2:
        return False
    if len({(by_hand or unit.length, unit.in_months) for unit, by_hand in timed}) < 2:
        return False
    for unit, by_hand in timed:
        if by_hand:
            raise refuse(
                f"a {unit} that is scaled to {replace(unit, length=by_hand)} meets a time of "
                "another unit; leave the conversion to the kernel, or take its plain count "
                "with .astype",
                ArgumentTypeError,
            )
    return True


def _converted_by_hand(term: Term) -> int | None:
    """The length of the unit that a time may have been scaled to, as milliseconds / 1000 are."""
    assert term.unit is not None
    lengths = set(term.unit.named_lengths.values()) - {term.unit.length}
    return next((n for n in lengths if math.isclose(n * term.scale, term.unit.length)), None)


def _common_unit(items: Sequence[Term]) -> TimeUnit:
    units = [item.unit for item in items if item.unit]
    instant = any(unit.instant for unit in units)
    if all(unit.in_months for unit in units):
        return TimeUnit(math.gcd(*(unit.length for unit in units)), True, instant)
    for item in items:
        if item.unit and item.unit.in_months and (not item.unit.instant or item.dtype.kind == "f"):
            other = next(unit for unit in units if not unit.in_months)
            raise refuse(
                f"{item.unit} does not convert to {other}, since months and years vary in length; "
                "use days",
                ArgumentTypeError,
            )
    lengths = (DAY if unit.in_months else unit.length for unit in units)
    return TimeUnit(math.gcd(*lengths), instant=instant)


def _converted(time: Term, unit: TimeUnit, dtype: np.dtype[np.generic]) -> tuple[Term, Term]:
    """A time's counts of a unit that divides its own, and whether they fit. Neither has nulls."""
    assert time.unit is not None
    counts, length, in_calendar = cast(time.bare, time.dtype), time.unit.length, constant(True)
    if time.unit.in_months and not unit.in_months:
        months, in_calendar = _multiplied(cast(counts, g.INDEX), length, _FARTHEST_MONTH)
        counts, length = _first_day(months), DAY
    factor = length // unit.length
    if dtype.kind == "f":
        scaled = terms.apply("multiply", cast(counts, FLOAT), constant(float(factor)))
        return cast(scaled, dtype), in_calendar
    counts, fits = _multiplied(cast(counts, dtype), factor, np.iinfo(dtype.name).max)
    return counts, fits if in_calendar.literal else terms.apply("bitwise_and", fits, in_calendar)


def _multiplied(counts: Term, factor: int, limit: int) -> tuple[Term, Term]:
    """The product, and whether its magnitude is within the limit."""
    if factor == 1 and limit == np.iinfo(counts.dtype).max:
        return counts, constant(True)
    if counts.literal is not None and abs(counts.literal * factor) <= limit:
        return Term(g.constant(counts.literal * factor, counts.dtype)), constant(True)
    most = limit // factor
    above = terms.apply("greater_equal", counts, constant(-most))
    fits = terms.apply("bitwise_and", above, terms.apply("less_equal", counts, constant(most)))
    return terms.apply("multiply", counts, constant(min(factor, limit))), fits


def _first_day(months: Term) -> Term:
    """The days from 1970 to the start of each month. Years run from March to a leap day."""

    def by(name: str, term: Term, number: int) -> Term:
        return terms.apply(name, term, constant(number))

    since_year_zero = by("add", months, 1970 * 12 - 2)
    years, month = by("floor_divide", since_year_zero, 12), by("remainder", since_year_zero, 12)
    days = by("floor_divide", by("add", by("multiply", month, 153), 2), 5)  # 153 in five months
    days = terms.apply("add", days, by("multiply", years, 365))
    for name, period in (("add", 4), ("subtract", 100), ("add", 400)):
        days = terms.apply(name, days, by("floor_divide", years, period))
    return by("subtract", days, 719_468)  # from 1 March of year 0 to 1970
