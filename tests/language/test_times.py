"""Times of different units are converted where they meet, as NumPy converts them."""

import datetime
import operator

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bitgrove as bg
from tests.language.engines import assert_same, native, run

DAYS = np.array(["2013-06-01", "2013-01-10", "1969-12-31"], "M8[D]")
SECONDS = np.array(["2013-01-10T12", "2013-01-10T00", "1969-12-31T01"], "M8[s]")
DAY, HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
MARCH = np.datetime64("2013-03")
COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt


def counts(result):
    return result.astype(np.int64) if result.dtype.kind in "mM" else result


def test_operations_agree_with_numpy():
    def function(d, s):
        late = s - d
        return (
            *(compare(d, s) for compare in COMPARISONS),
            *(late, d + HOUR, late / HOUR, late // HOUR, late % DAY, abs(late) > DAY),
            *(np.minimum(d, s), np.maximum(d, s), np.fmin(s, d), np.where(d > s, d, s)),
            *(np.clip(s, MARCH, d), s > MARCH, s.max() > d, d.min() < s, late.sum() > HOUR),
            *(d + 30 > s, s + (d - d.min()) // DAY * HOUR, late * 2 > DAY, late / 2 < -DAY),
            *(np.roll(d, 1) > s, d[1] == s, np.isin(s, DAYS), s.min(initial=MARCH - 999)),
        )

    for got, expected in zip(native(function, DAYS, SECONDS), function(DAYS, SECONDS), strict=True):
        assert_same(got, counts(expected))


def test_units_pass_through_the_whole_vocabulary():
    later = bg.kernel(lambda a, b: a > b)
    same = bg.kernel(lambda a: a)

    def function(d, s):
        both = bg.record(d=d, s=s)
        chosen = bg.when(d > s).then(d).when(d == s).then(MARCH).otherwise(s)
        return {
            "imported": (later(both.d, both.s), same(d) > s, later(s, MARCH)),
            "chosen": chosen,
            "filled": bg.when(d > s).then(d).fill_null(s),
            "shifted": (d.shift(1, fill_value=SECONDS[0]), d.shift(1, fill_value=s)),
            "taken": d.take(bg.index(d) + 2, fill_value=s),
            "tuple": bg.max([d, s]),
            "mean": d.mean() > s,
            "pairs": (bg.cross(d) > s).sum(),
            "none": d.max(where=d < MARCH - 999, initial=SECONDS[0]),
            "listed": s.isin([DAYS[1], np.datetime64("NaT"), SECONDS[2]]),
        }

    d, s = counts(DAYS.astype("M8[s]")).tolist(), counts(SECONDS).tolist()
    assert run(function, DAYS, SECONDS) == {
        "imported": ([True, False, False], [True, False, False], [False] * 3),
        "chosen": [d[0], counts(MARCH.astype("M8[s]")), s[2]],
        "filled": [d[0], s[1], s[2]],
        "shifted": ([s[0], d[0], d[1]],) * 2,
        "taken": [d[2], s[1], s[2]],
        "tuple": [d[0], s[1], s[2]],
        "mean": [False, False, True],
        "pairs": [1, 1, 2],
        "none": s[0],
        "listed": [False, True, True],
    }


def test_every_container_gives_its_unit():
    dates, stamps = DAYS.tolist(), SECONDS.tolist()
    table = pa.table({"d": dates, "s": stamps})
    tables = [
        table,
        pa.table({"d": pa.array(dates, pa.date64()), "s": pa.array(stamps).dictionary_encode()}),
        pl.from_arrow(table),
        pd.DataFrame({"d": DAYS, "s": pd.to_datetime(stamps, utc=True).tz_convert("Asia/Tokyo")}),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        table.to_pylist(),
        ak.zip({"d": DAYS, "s": SECONDS}),
        np.rec.fromarrays([DAYS, SECONDS.astype("M8[15m]")], names="d,s"),
        {"d": list(DAYS), "s": list(SECONDS)},
    ]
    kernel = bg.kernel(lambda t: (t.s - t.d) // HOUR)
    for each in tables:
        assert kernel(each).tolist() == [-3396, 0, 1]
    assert kernel({"d": DAYS[0], "s": SECONDS[0]}) == -3396
    assert kernel({"d": np.datetime64("NaT", "D"), "s": SECONDS[0]}) is None
    assert kernel([{"d": dates[0], "s": stamps}]).tolist()[0][:2] == [-3396, -3408]
    hours = np.array(["NaT", "2013-01-10T05", "1970"], "M8[h]")
    assert kernel({"d": DAYS, "s": hours}).tolist() == [None, 5, 24]
    spans = pl.DataFrame({"s": [datetime.timedelta(days=1)], "d": [datetime.time(6)]})
    assert kernel(spans).tolist() == [18]
    with pytest.raises(bg.Error, match=r"lists of timedelta64\[10s\]"):
        kernel([np.array([1], "m8[10s]")])


@pytest.mark.parametrize("unit", ["M", "Y", "3M"])
def test_months_and_years_start_on_their_first_day(unit):
    starts = np.arange(-30_000, 6_000, 7).astype(f"M8[{unit}]")
    week = np.datetime64(0, "W")
    assert_same(bg.kernel(lambda x: x - week)(starts), counts(starts.astype("M8[D]")))
    assert run(lambda x: x + np.timedelta64(1, "Y"), MARCH) == counts(np.datetime64("2014-03"))
    with pytest.raises(bg.Error, match="months and years vary in length"):
        bg.kernel(lambda x: x + np.timedelta64(1, unit))(DAYS)


def test_a_date_beyond_the_finer_unit_compares_but_does_not_wrap():
    d = np.array(["9999-12-31", "0001-01-01", "NaT"], "M8[D]")
    n = np.array([2**63 - 1, 5, 0], "M8[ns]")
    assert run(lambda d, n: (d > n, n > d, d == n), d, n) == (
        [True, False, None],
        [False, True, None],
        [False, False, None],
    )
    assert run(lambda n: n < d[0], n) == [True] * 3
    assert run(lambda d, n: bg.minimum(d, n), d[::2], n[::2]) == [2**63 - 1, None]
    assert run(lambda n: n.clip(d[1], d[0]), n) == counts(n).tolist()
    with pytest.raises(bg.Error, match=r"datetime64\[D\] is out of the range of datetime64\[ns\]"):
        bg.kernel(lambda d, n: d - n)(d, n)


def test_plain_numbers_and_conversions_by_hand_work_on_counts():
    dates = pa.array(DAYS)
    assert_same(native(lambda d: d - d + 1, dates), np.ones(3, np.int32))

    def by_hand(d, s):
        return s // 86_400 == d, d.astype(np.int64) * 86_400 == s, s // 3600 * 3600 == d

    assert run(by_hand, dates, SECONDS) == ([False, True, True], *[[False, True, False]] * 2)
    with pytest.raises(bg.Error, match=r"scaled to datetime64\[h\]"):
        bg.kernel(lambda d, s: s // 3600 > d)(dates, SECONDS)
