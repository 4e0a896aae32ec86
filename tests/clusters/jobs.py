"""A model, a table and kernels that both engines are given."""

from functools import cache

import numpy as np
import pandas as pd
import xgboost as xgb

import bitgrove as bg

ROWS = 3000


@cache
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(ROWS), "net.amount": rng.normal(size=ROWS)})
    frame["rate"] = np.where(rng.random(ROWS) < 0.1, np.nan, rng.random(ROWS))
    frame["town"] = pd.Categorical(rng.choice(["Oslo", "NA", "Lima"], ROWS))
    return frame


@cache
def classifier():
    """The estimator, and its features in its own order."""
    features = table()[["town", "rate", "net.amount"]]
    target = (features["town"].cat.codes + (features["net.amount"] > features["rate"])) % 3
    estimator = xgb.XGBClassifier(n_estimators=4, max_depth=3, enable_categorical=True)
    return estimator.fit(features, target), features


@cache
def regressor():
    """One without feature names."""
    rows = table()[["net.amount", "rate"]].to_numpy()
    return xgb.XGBRegressor(n_estimators=5, max_depth=3).fit(rows, rows[:, 0] ** 2), rows


def kernels():
    """Made here, so that they travel by value as those of a user's script do."""
    model = bg.compile(regressor()[0])

    @bg.kernel
    def review(sales, cutoff):
        risk = model.predict([sales["net.amount"], sales.rate])
        return {"risk": risk, "flag": risk > cutoff}

    @bg.kernel
    def scaled(rate, id, factor):
        return rate * factor + id

    @bg.kernel
    def share(rate):
        return rate / rate.sum()

    return review, scaled, share
