"""Fraud features from a flat table of payments, and a forest that scores them, in one kernel."""

from datetime import timedelta

import numpy as np
import polars as pl
import xgboost

import bitgrove as bg


@bg.kernel
def features(payments):
    cards = bg.group_by(payments, "card")
    amount = cards.amount
    history = {
        "week": amount.rolling_mean(timedelta(days=7), by=cards.at),
        "burst": amount.rolling_count(timedelta(hours=1), by=cards.at),
        "pause": cards.at.diff() / timedelta(minutes=1),
        "usual": amount / amount.ewm_mean(span=10),
    }
    return bg.record(**bg.ungroup(history), hour=payments.at.dt.hour)


rng, rows = np.random.default_rng(0), 20_000
payments = pl.DataFrame(
    {
        "card": rng.integers(0, 200, rows),
        "at": np.datetime64("2026-01-01", "ms") + np.cumsum(rng.integers(1, 600_000, rows)),
        "amount": rng.lognormal(3, 1, rows),
    }
)

# The kernel that serves also makes the training set, so the two cannot drift apart.
training = pl.DataFrame(features(payments))
is_fraud = (training["usual"] > 3) & (training["hour"] < 6)
model = bg.compile(xgboost.XGBClassifier(n_estimators=20).fit(training, is_fraud))


@bg.kernel
def riskiest(payments):
    risk = model.predict_proba(features(payments))[..., 1]
    cards = bg.group_by(bg.record(card=payments.card, risk=risk), "card")
    alerts = (cards.risk > 0.5).sum()
    return bg.record(card=cards.card, alerts=alerts).top_k(3, by=alerts)


for row in riskiest(payments).tolist():
    print(f"card {row['card']} has {row['alerts']} alerts")
