"""Pipelines of every supported step, with frames for them."""

import warnings
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn import preprocessing as p
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

NUMBERS = ["single", "double", "count"]
CATEGORIES = ["town", "shop", "rate", "code"]


def frame(rng, n=300, unseen=False):
    def column(values, skew=1.0):
        weights = skew ** -np.arange(len(values))
        return rng.choice(np.array(values, object), n, p=weights / weights.sum())

    def holed(x):
        return np.where(rng.random(n) < 0.15, np.nan, x * (rng.random(n) < 0.9))

    extra = [0] * unseen
    return pd.DataFrame(
        {
            "id": [f"row {i}" for i in range(n)],
            "single": holed(rng.normal(3, 7, n)).astype(np.float32),
            "double": holed(rng.lognormal(0, 2, n)),
            "count": rng.integers(-1, 40, n).astype(np.int16),
            "town": pd.array(
                column(["Oslo", np.nan, "Åre", "Rome", "Ulm", *["Bath"] * unseen], 1.6), "str"
            ),
            "shop": pd.Series(column(["b", None, "a", np.nan, *["c"] * unseen]), dtype=object),
            "rate": column([0.0, 0.1, np.nan, -2.5, 1e30, *[-0.0, 0.2] * unseen], 1.5).astype(
                float
            ),
            "code": column([7, -3, 12, 9, *extra, *[10**9] * unseen], 1.5).astype(np.int64),
            "empty": np.full(n, np.nan),
        }
    )


def target(X):
    y = np.sin(X.single.fillna(1)) + np.log1p(X.double.fillna(0)) + X["count"] % 3
    return y + sum(X[name].factorize()[0] % 3 for name in CATEGORIES)


def by_columns(*parts, **options):
    return make_column_transformer(*parts, **options)


def one_hot(**options):
    options = {"handle_unknown": "ignore", **options}
    return by_columns(
        (p.OneHotEncoder(**options), CATEGORIES), ("passthrough", NUMBERS), sparse_threshold=1
    )


def ordinal(**options):
    options = {"handle_unknown": "use_encoded_value", "unknown_value": -1, **options}
    return by_columns((p.OrdinalEncoder(**options), CATEGORIES), ("passthrough", NUMBERS))


def scalers(make):
    """On float32 alone, on integers alone, on both, and on float64."""
    groups = ["single"], ["count"], ["single", "count"], NUMBERS
    return by_columns(*((make(), columns) for columns in groups))


def typical():
    numbers = make_pipeline(SimpleImputer(strategy="median"), p.StandardScaler())
    words = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="none"),
        p.OneHotEncoder(handle_unknown="ignore"),
    )
    return by_columns((numbers, NUMBERS), (words, ["town"]), ("drop", ["id"]))


def nested():
    inner = by_columns((p.RobustScaler(), [1]), remainder=p.MinMaxScaler())
    return ColumnTransformer(
        [
            ("inner", make_pipeline(SimpleImputer(), inner), slice(1, 4)),
            ("union", make_union(p.StandardScaler(), SimpleImputer()), ["single"]),
            ("floats", VarianceThreshold(), make_column_selector(dtype_include="float64")),
            ("nothing", p.StandardScaler(), []),
        ],
        transformer_weights={"union": 0.1},
    )


TRANSFORMERS = {
    "typical": typical,
    "frames": lambda: (
        typical()
        .set_params(**{"pipeline-2__onehotencoder__sparse_output": False})
        .set_output(transform="pandas")
    ),
    "nested": nested,
    "standard": lambda: scalers(p.StandardScaler),
    "uncentred": lambda: scalers(lambda: p.StandardScaler(with_mean=False)),
    "unscaled": lambda: scalers(lambda: p.StandardScaler(with_std=False)),
    "min-max": lambda: scalers(lambda: p.MinMaxScaler((0.1, 0.7), clip=True)),
    "max-abs": lambda: scalers(p.MaxAbsScaler),
    "robust": lambda: scalers(p.RobustScaler),
    "mean": lambda: scalers(
        lambda: make_pipeline(SimpleImputer(add_indicator=True), p.MaxAbsScaler())
    ),
    "empty-column": lambda: by_columns(
        (SimpleImputer(add_indicator=True), ["single", "empty"]),
        (SimpleImputer(keep_empty_features=True), ["empty", "double"]),
        (SimpleImputer(missing_values=-1, strategy="most_frequent"), ["count"]),
    ),
    "most-frequent": lambda: make_pipeline(
        by_columns((SimpleImputer(strategy="most_frequent"), ["town", "single", "code"])),
        by_columns((p.OneHotEncoder(handle_unknown="ignore"), [0, 2]), (p.StandardScaler(), [1])),
    ),
    "one-hot": one_hot,
    "dense": lambda: one_hot(sparse_output=False, dtype=np.float32),
    "drop-first": lambda: one_hot(drop="first"),
    "infrequent": lambda: one_hot(
        max_categories=3, handle_unknown="infrequent_if_exist", drop="first"
    ),
    "infrequent-ignored": lambda: one_hot(min_frequency=40),
    "binary": lambda: one_hot(max_categories=2, drop="if_binary", handle_unknown="warn"),
    "scaled-sparse": lambda: make_pipeline(one_hot(), p.StandardScaler(with_mean=False)),
    "strict": lambda: one_hot(handle_unknown="error"),
    "ordinal": ordinal,
    "ordinal-missing": lambda: ordinal(
        unknown_value=np.nan, encoded_missing_value=-2, max_categories=3
    ),
    "ordinal-integers": lambda: ordinal(dtype=np.int32, encoded_missing_value=-1),
}
ESTIMATORS = {
    "xgboost": lambda: xgb.XGBRegressor(n_estimators=12, max_depth=5, n_jobs=1),
    "lightgbm": lambda: lgb.LGBMRegressor(
        n_estimators=8, min_child_samples=3, n_jobs=1, verbose=-1
    ),
    "forest": lambda: RandomForestRegressor(3, random_state=0),
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=5, categorical_features=[0, 1]),
}


@cache
def case(transformer, estimator="xgboost"):
    """A fitted pipeline, and rows for it. Half are its own, which lie on its thresholds."""
    rng = np.random.default_rng(0)
    X = frame(rng)
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(TRANSFORMERS[transformer](), ESTIMATORS[estimator]())
        pipeline.fit(X, target(X))
    return pipeline, pd.concat([X, frame(rng, 301, unseen=transformer != "strict")])
