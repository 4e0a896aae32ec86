"""The contests of `benchmarks.language` that use groups, windows, order and loops."""

from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl
import xgboost

import bitgrove as bg
from benchmarks.contest import Contest, one_core

NAMES = ["spent", "week", "rank", "share"]


def payments(rng, scale, grouped):
    """A quarter's payments in order of time, or of card and then time."""
    rows = int(2_000_000 * scale)
    # No two are at one instant: Polars would let each of those see the other.
    elapsed = np.cumsum(rng.integers(1, 8_000_000 / scale + 2, rows))
    table = pl.DataFrame(
        {
            "card": rng.integers(0, rows // 20, rows),
            "at": np.datetime64("2026-01-01", "us") + elapsed,
            "amount": rng.lognormal(3, 1, rows),
        }
    )
    return table.sort("card", maintain_order=True) if grouped else table


def card_features(table):
    cards = bg.group_by(table, "card")
    amount = cards.amount
    week = amount.rolling_mean(timedelta(days=7), by=cards.at)
    return bg.ungroup((amount.cumsum(), week, amount.rank(), amount / amount.mean()))


def card_features_polars(table):
    amount = pl.col("amount")
    week = amount.rolling_mean_by("at", "7d")
    columns = amount.cum_sum(), week, amount.rank("ordinal") - 1, amount / amount.mean()
    return table.select(**{k: x.over("card") for k, x in zip(NAMES, columns, strict=True)})


def cards(rng, scale, grouped=False):
    table, kernel = payments(rng, scale, grouped), one_core(card_features)
    return Contest(
        f"{len(table):,} payments",
        lambda: kernel(table),
        {"Polars": lambda: tuple(card_features_polars(table))},
    )


def fitted(features, target, **settings):
    settings = {"max_depth": 6, "eta": 0.1, **settings}
    return xgboost.train(settings, xgboost.DMatrix(features, target), 300)


def cards_scored(rng, scale):
    table = payments(rng, scale, grouped=False)
    sample = card_features_polars(table)[-50_000:].to_numpy()
    odds = np.log(sample[:, 0]) - sample[:, 1] / 30 + sample[:, 3] - sample[:, 2] / 9 - 5
    booster = fitted(sample, odds + rng.logistic(size=len(odds)) > 0, objective="binary:logistic")
    model = bg.compile(booster, threads=1)
    kernel = one_core(lambda table: (model.predict(list(card_features(table))),))

    def with_polars():
        return (booster.inplace_predict(card_features_polars(table).to_numpy()),)

    return Contest(
        f"{len(table):,} payments", lambda: kernel(table), {"Polars + XGBoost": with_polars}
    )


def top_ten(rng, scale):
    """The peer only scores. Its answer is the top ten that NumPy finds, outside the race."""
    documents = rng.normal(size=(int(10_000 * scale), 100, 30)).astype(np.float32)
    rows = documents.reshape(-1, 30)
    sample = rows[:50_000]
    relevance = np.tanh(sample @ rng.normal(size=30) / 4) + sample[:, 0] * sample[:, 1]
    model = bg.compile(fitted(sample, relevance), threads=1)
    best = np.argsort(-model.predict(rows).reshape(-1, 100), kind="stable")[:, :10]
    kernel = one_core(lambda x: (model.predict(x).argsort(descending=True)[:, :10],))
    return Contest(
        f"{len(documents):,} queries of 100",
        lambda: kernel(documents),
        {"scoring alone": lambda: (model.predict(rows), best)[1:]},
    )


def forecast(rng, scale, series):
    """Each day's prediction is the first of the next day's seven lags."""
    sample = rng.lognormal(size=(50_000, 8)).astype(np.float32)
    sample[:, 7] = rng.integers(0, 7, len(sample))
    model = bg.compile(fitted(sample, sample[:, :7].mean(1) + (sample[:, 7] > 4)), threads=1)
    history = sample[: max(1, int(series * scale)), :7].copy()

    @one_core
    def kernel(history):
        def step(lags, day):
            return model.predict([*lags, day % 7]), *lags[:-1]

        return bg.scan(step, tuple(history[:, k] for k in range(7)), range(56))[:1]

    def in_python():
        features, days = np.empty((len(history), 8), np.float32), []
        features[:, :7] = history
        for day in range(56):
            features[:, 7] = day % 7
            days.append(model.predict(features))
            features[:, 1:7], features[:, 0] = features[:, :6], days[-1]
        return (np.column_stack(days),)

    return Contest(
        f"{len(history):,} series, 56 steps", lambda: kernel(history), {"Python loop": in_python}
    )


CONTESTS = {
    "cards": cards,
    "cards-grouped": partial(cards, grouped=True),
    "cards-scored": cards_scored,
    "top-ten": top_ten,
    "forecast": partial(forecast, series=10_000),
    "forecast-one": partial(forecast, series=1),
}
