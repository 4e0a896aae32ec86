"""What one count of a date, a time or a duration stands for."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

SECOND = 10**18
DAY = 86_400 * SECOND
# By NumPy's names.
_ATTOSECONDS = {
    "W": 7 * DAY,
    "D": DAY,
    "h": 3600 * SECOND,
    "m": 60 * SECOND,
    **{name: SECOND // 1000**k for k, name in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])},
}
_MONTHS = {"Y": 12, "M": 1}


@dataclass(frozen=True, slots=True)
class TimeUnit:
    length: int  # in attoseconds, or in months
    in_months: bool = False
    instant: bool = False  # counted from 1970, where a duration has no origin
    zone: str | None = None  # in which an instant is read as a date; its count is from 1970 in UTC

    @property
    def named_lengths(self) -> dict[str, int]:
        """The units that have names and are measured as this one is, longest first."""
        return _MONTHS if self.in_months else _ATTOSECONDS

    def __str__(self) -> str:
        name, length = next((k, n) for k, n in self.named_lengths.items() if not self.length % n)
        count = self.length // length
        return (
            f"{'datetime' if self.instant else 'timedelta'}64[{count if count > 1 else ''}{name}]"
        )


def numpy_unit(dtype: np.dtype[Any]) -> TimeUnit | None:
    """The unit of a NumPy type, or None for a plain number or a timedelta64 that names none."""
    if dtype.kind not in "mM":
        return None
    name, count = np.datetime_data(dtype)
    length = (_ATTOSECONDS | _MONTHS).get(name)
    return TimeUnit(count * length, name in _MONTHS, dtype.kind == "M") if length else None


def from_python(time: date | timedelta) -> tuple[Any, str | None]:
    """A date, a datetime or a timedelta as NumPy's, and its time zone."""
    zone = None
    if isinstance(time, datetime) and time.tzinfo:
        zone = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)
        zone, time = zone or time.strftime("%z"), time.astimezone(UTC).replace(tzinfo=None)
    if hasattr(time, "asm8"):  # pandas' own, which may count nanoseconds
        return time.asm8, zone
    return np.timedelta64(time) if isinstance(time, timedelta) else np.datetime64(time), zone


def arrow_unit(type: Any) -> TimeUnit | None:
    """The unit of an Arrow type. A time of day is a duration from midnight."""
    from pyarrow import types

    if types.is_date(type):
        return TimeUnit(_ATTOSECONDS["D" if types.is_date32(type) else "ms"], instant=True)
    if types.is_timestamp(type) or types.is_duration(type) or types.is_time(type):
        zone = getattr(type, "tz", None) or None
        return TimeUnit(_ATTOSECONDS[type.unit], instant=types.is_timestamp(type), zone=zone)
    return TimeUnit(1, in_months=True) if str(type) == "month_interval" else None
