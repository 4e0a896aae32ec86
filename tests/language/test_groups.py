"""A flat table as lists and back, against Polars."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bitgrove as bg
from tests.language.engines import assert_same, plain, run

ROWS = [
    {"card": "b", "at": 5, "amount": 1.0},
    {"card": None, "at": 4, "amount": 2.0},
    {"card": "a", "at": 3, "amount": 4.0},
    {"card": "b", "at": 2, "amount": 8.0},
    {"card": None, "at": 1, "amount": None},
    {"card": "", "at": 0, "amount": 16.0},
]


def payments(seed, rows, cards):
    rng = np.random.default_rng(seed)
    card = rng.integers(0, cards, rows)
    return pl.DataFrame(
        {
            "dense": card,
            "sparse": card * 2**40 - 2**55,
            "text": [f"card {k}" for k in card],
            "day": [date(2026, 1, 1) + timedelta(int(k)) for k in card],
            "nullable": [int(k) - 1 if k else None for k in card],
            "flag": card % 2 == 0,
            "shop": rng.integers(0, 3, rows).astype(np.uint8),
            "at": np.sort(rng.choice(10 * rows, rows, replace=False)),
            "amount": rng.integers(1, 400, rows) / 4,
        }
    )


def features(keys):
    def kernel(table):
        cards = bg.group_by(table, *keys)
        amount = cards.amount
        return bg.ungroup(
            {
                "total": amount.cumsum(),
                "recent": amount.rolling_mean(70, by=cards.at),
                "rank": amount.rank(),
                "share": amount / amount.mean(),
                "median": amount.median(),
                "visit": bg.index(cards),
            }
        )

    return kernel


def polars_features(table, keys):
    amount = pl.col("amount")
    columns = {
        "total": amount.cum_sum(),
        "recent": amount.rolling_mean_by("at", "70i"),
        "rank": amount.rank("ordinal") - 1,
        "share": amount / amount.mean(),
        "median": amount.median(),
        "visit": pl.int_range(pl.len()),
    }
    return table.select(**{name: column.over(keys) for name, column in columns.items()})


KEYS = ["dense", "sparse", "text", "day", "nullable", "flag", "text shop", "nullable shop flag"]


@pytest.mark.parametrize("keys", KEYS)
def test_features_are_those_of_polars_over(keys):
    table, keys = payments(0, 60, 7), keys.split()
    got = pl.DataFrame(run(features(keys), table))
    assert_frame_equal(got, polars_features(table, keys), check_dtypes=False)


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("key", ["dense", "sparse", "text"])
def test_many_groups_on_threads(key, is_grouped):
    table = payments(1, 60_000, 9_000)
    table = table.sort(key, maintain_order=True) if is_grouped else table
    got = pl.DataFrame(plain(bg.kernel(features([key]), threads=3)(table)))
    assert_frame_equal(got, polars_features(table, [key]), check_dtypes=False)


def test_reducing_gives_a_value_beside_each_key():
    def kernel(table):
        cards = bg.group_by(table, "card")
        return {"card": cards.card, "total": cards.amount.sum(), "rows": bg.count(cards)}

    expected = {"card": ["b", None, "a", ""], "total": [9, 2, 4, 16], "rows": [2, 2, 1, 1]}
    assert run(kernel, ROWS) == expected
    assert run(kernel, {name: [row[name] for row in ROWS] for name in ROWS[0]}) == expected
    assert run(kernel, []) == run(kernel, pl.DataFrame(ROWS)[:0]) == {name: [] for name in expected}


def test_groups_may_be_returned_and_come_back_whole():
    b, none, a, b2, none2, blank = ROWS
    assert run(lambda t: bg.group_by(t, "card"), ROWS) == [[b, b2], [none, none2], [a], [blank]]
    assert run(lambda t: bg.ungroup(bg.group_by(t, "card")), ROWS) == ROWS


def test_a_key_may_be_computed():
    def kernel(table):
        halves = bg.group_by(table, late=table.at >= 3)
        return halves.late, halves.amount.max(), bg.group_by(table.at, table.at % 2).sum()

    assert run(kernel, ROWS) == ([True, False], [4.0, 16.0], [9, 6])


def test_rows_sorted_within_groups_still_know_their_places():
    def kernel(table):
        cards = bg.group_by(table, "card").sort("at")
        return bg.ungroup((cards.at.diff(), cards.amount.cumsum()))

    assert run(kernel, ROWS) == ([3, 3, None, None, None, None], [9, 2, 4, 8, None, 16])


def test_groups_and_their_items_can_be_selected():
    def kernel(table):
        cards = bg.group_by(table, "card")
        best = cards.top_k(1, "amount")
        return cards.filter(bg.size(cards) > 1).card, best.card, best.at, cards[:2, -1].at

    assert run(kernel, ROWS) == (["b", None], ["b", None, "a", ""], [[2], [4], [3], [0]], [2, 1])


def test_two_groupings_meet_in_the_table():
    def kernel(table):
        by_card, by_shop = (bg.group_by(table, key).amount for key in ("dense", "shop"))
        again = bg.group_by(table, "dense").amount
        return bg.ungroup(by_card - again.min()) / bg.ungroup(by_shop.max()) + table.amount

    table, amount = payments(2, 50, 5), pl.col("amount")
    expected = (amount - amount.min().over("dense")) / amount.max().over("shop") + amount
    assert run(kernel, table) == table.select(expected).to_series().to_list()


def test_a_matrix_is_grouped_by_its_rows():
    def kernel(x, key):
        rows = bg.group_by(x, key)
        return bg.ungroup(rows - rows.mean(1)), bg.ungroup(rows.cumsum(1))

    x = np.arange(8.0).reshape(4, 2)
    centred, totals = run(kernel, x, [7, 9, 7, 9])
    assert_same(centred, np.repeat([-2.0, 2.0], 4).reshape(4, 2))
    assert totals == [[0, 1], [2, 3], [4, 6], [8, 10]]


def test_an_imported_kernel_works_on_groups():
    @bg.kernel
    def standardised(x):
        return (x - x.mean()) / x.std()

    @bg.kernel
    def running(x):
        return x[..., ::-1].cumsum()

    def kernel(x, key):
        items = bg.group_by(x, key)
        return bg.ungroup((standardised(items), running(items)))

    assert run(kernel, [1, 5, 3, 9], [0, 1, 0, 1]) == ([-1, -1, 1, 1], [3, 9, 4, 14])


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda t: bg.group_by(t), "needs a key"),
        (lambda t: bg.group_by(t, "cards"), "did you mean 'card'"),
        (lambda t: bg.group_by(t, "amount"), "an integer, a string or a date"),
        (lambda t: bg.group_by(bg.group_by(t, "card"), "at"), "a flat table"),
        (lambda t: bg.group_by(t, "card").at + t.at, "bg.ungroup"),
        (lambda t: bg.ungroup(t.at), "on all the groups"),
        (lambda t: bg.ungroup(bg.group_by(t, "card").at.top_k(1)), "one item for each row"),
        (lambda t: (c := bg.group_by(t, "card")).sort("at").at + c.at, "different items"),
        (lambda t: t.groupby("card"), r"write bg.group_by\("),
        (lambda t: t.sort(), "say which field"),
    ],
)
def test_refusals_name_the_line(kernel, message):
    with pytest.raises(bg.Error, match=rf"test_groups.py:\d+: .*{message}"):
        bg.kernel(kernel)(ROWS)
