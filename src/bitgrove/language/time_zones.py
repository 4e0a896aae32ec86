"""A time zone as a table of the instants at which its offset from UTC changes."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bitgrove.language.refusals import refuse

# In seconds. From 2100 every zone follows a yearly rule, and the calendar repeats in 400 years.
REPEATS_FROM = 4_102_444_800
CYCLE = 146_097 * 86_400
_FIRST = -5_364_662_400  # 1800, before any zone's first change
_STRIDE = 3 * 86_400  # no zone has changed twice within this


@cache
def offsets_of(name: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The changes, and the offsets before, between and after them."""
    zone = _zone(name)

    def offset(instant: int) -> float:
        return (datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()).total_seconds()

    def change(start: int, before: float) -> int:
        return start + bisect_left(
            range(start, start + _STRIDE), True, key=lambda t: offset(t) != before
        )

    is_fixed = zone.utcoffset(None) is not None
    instants = range(_FIRST, _FIRST + 1 if is_fixed else REPEATS_FROM + CYCLE + _STRIDE, _STRIDE)
    samples = pairwise(zip(instants, map(offset, instants), strict=True))
    changes = [change(start, before) for (start, before), (_, after) in samples if before != after]
    return np.array(changes, np.int64), np.array([offset(t) for t in (_FIRST, *changes)], np.int64)


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        if name[0] in "+-":
            return datetime.strptime(name, "%z").tzinfo or UTC
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise refuse(f"the time zone {name!r} is unknown here; try pip install tzdata") from None
