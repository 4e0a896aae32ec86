"""The parts of dates, against pandas, and Python's own times."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bitgrove as bg
from tests.language.engines import assert_same, run

PARTS = ("year", "month", "day", "hour", "minute", "second", "weekday", "dayofyear")
IN_PANDAS = {"weekday": "day_of_week", "dayofyear": "day_of_year"}


def parts(t):
    return {name: getattr(t.dt, name) for name in PARTS}


def assert_parts_are_pandas(times, given=None):
    got = bg.kernel(parts)(times if given is None else given)
    for name in PARTS:
        assert_same(np.asarray(got[name]), getattr(times.dt, IN_PANDAS.get(name, name)).to_numpy())


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times_of_each_unit(unit):
    limit = 9 * 10**18 // (np.timedelta64(1, unit) // np.timedelta64(1, "ns"))
    counts = np.random.default_rng(0).integers(-limit, limit, 5000)
    assert_parts_are_pandas(pd.Series(counts.astype(f"M8[{unit}]")))


def test_every_day_of_a_thousand_years():
    days = np.arange("1500-01-01", "2500-01-01", dtype="M8[D]")
    times = pd.Series(days.astype("M8[s]"))
    assert_parts_are_pandas(times, days)
    assert_parts_are_pandas(times, pa.array(days))
    months = np.unique(days.astype("M8[M]"))
    assert_parts_are_pandas(pd.Series(months.astype("M8[s]")), months)


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "UTC", "-03:30"])
def test_times_are_read_in_their_own_zone(zone):
    times = pd.Series(pd.date_range("2025-01-01", "2026-12-31", freq="15min", tz="UTC"))
    assert_parts_are_pandas(times.dt.tz_convert(zone))


def test_a_zones_rules_hold_in_any_century():
    zone = ZoneInfo("America/New_York")
    seconds = np.random.default_rng(1).integers(-(10**10), 10**11, 3000)
    got = bg.kernel(lambda t: t.dt.hour)(pa.array(seconds, pa.timestamp("s", zone.key)))
    assert got.tolist() == [datetime.fromtimestamp(each, zone).hour for each in seconds.tolist()]


def test_a_zone_lasts_through_arithmetic_and_nulls_stay():
    def kernel(t):
        return (t + timedelta(hours=1)).dt.hour, t.max().dt.hour, t.shift(1, fill_value=None).dt.day

    times = pl.Series([datetime(2026, 3, 29, 0, 30), None], dtype=pl.Datetime("ms", "UTC"))
    assert run(kernel, times.dt.convert_time_zone("Europe/Paris")) == ([3, None], 1, [None, 29])


def test_pythons_times_are_constants():
    def kernel(t):
        return t >= date(2026, 1, 2), (t - datetime(2026, 1, 1, 12)) / timedelta(hours=6)

    assert run(kernel, np.array(["2026-01-01", "2026-01-02"], "M8[D]")) == ([False, True], [-2, 2])


@pytest.mark.parametrize(
    "now",
    [
        datetime(2026, 5, 1, 9),
        datetime(2026, 5, 1, 9, tzinfo=UTC),
        datetime(2026, 5, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo")),
        datetime(2026, 5, 1, 9, tzinfo=timezone(timedelta(hours=-5))),
        pd.Timestamp("2026-05-01 09:00:00.000000001", tz="Asia/Tokyo"),
    ],
)
def test_pythons_times_are_arguments(now):
    def kernel(request, age):
        return request.at.dt.hour, request.at - age == now - timedelta(2), request.born.dt.year

    assert run(kernel, {"at": now, "born": date(1990, 1, 1)}, timedelta(2)) == (9, True, 1990)


@pytest.mark.parametrize("kernel", [lambda t: (t - t).dt.day, lambda t: t.astype(int).dt.day])
def test_only_an_instant_has_parts(kernel):
    with pytest.raises(bg.Error, match=r"test_calendar.py:\d+: .dt takes a date or a timestamp"):
        bg.kernel(kernel)([date(2026, 1, 1)])
