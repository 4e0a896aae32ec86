"""A time zone as a table of the instants at which its offset from UTC changes."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bitgrove.language.refusals import refuse

# All in seconds.
FIRST = -5_364_662_400  # 1800, before any zone's first change
REGULAR = 4_102_444_800  # 2100, from when every zone follows a yearly rule
CYCLE = 146_097 * 86_400  # 400 years, after which the calendar repeats
SPAN = 3 * 86_400  # no zone has changed twice within this


@cache
def offsets_of(name: str) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """For each span from `FIRST`, how far into it any change comes, and the offset at its start."""
    zone = _zone(name)

    def offset(instant: int) -> float:
        return (datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()).total_seconds()

    def change_in(span: range) -> int:
        before = offset(span.start)
        return bisect_left(span, True, key=lambda instant: offset(instant) != before)

    is_fixed = zone.utcoffset(None) is not None
    starts = range(FIRST, FIRST + 1 if is_fixed else REGULAR + CYCLE + SPAN, SPAN)
    offsets = np.array([offset(start) for start in starts], np.int32)
    changes = np.zeros(len(offsets) - 1, np.int32)
    for k in np.flatnonzero(np.diff(offsets)):
        changes[k] = change_in(range(starts[k], starts[k + 1]))
    return changes, offsets


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        if name[0] in "+-":
            return datetime.strptime(name, "%z").tzinfo or UTC
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise refuse(f"the time zone {name!r} is unknown here; try pip install tzdata") from None
