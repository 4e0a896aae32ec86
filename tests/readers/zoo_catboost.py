"""The zoo's CatBoost models, and some with categories, which take frames."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from tests.optional import catboost as cb
from tests.readers.data import Case, probes, training_data

QUIET = {"iterations": 5, "depth": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def answers_of(estimator, X):
    answers = {
        "predict": estimator.predict(X),
        "predict_raw": cb.CatBoost.predict(estimator, X, "RawFormulaVal"),
        "apply": estimator.calc_leaf_indexes(X),
    }
    if hasattr(estimator, "predict_proba"):
        answers["predict_proba"] = estimator.predict_proba(X)
    return answers


def fitted(rng, kind, target, adjust=None, **params):
    estimator = kind(QUIET | params) if kind is cb.CatBoost else kind(**QUIET | params)
    estimator.fit(*training_data(rng, target))
    if adjust:
        adjust(estimator)
    X = probes(estimator, rng)
    return Case(estimator, X, answers_of(estimator, X))


R, C = cb.CatBoostRegressor, cb.CatBoostClassifier
ESTIMATORS = {
    "plain": (cb.CatBoost, "binary", {"loss_function": "Logloss"}),
    "regressor": (R, "real", {}),
    "nan-above": (R, "real", {"nan_mode": "Max"}),
    "scaled": (R, "real", {"adjust": lambda model: model.set_scale_and_bias(0.3, [1.7])}),
    "poisson": (R, "positive", {"loss_function": "Poisson"}),
    "uncertainty": (R, "real", {"loss_function": "RMSEWithUncertainty"}),
    "outputs": (R, "several", {"loss_function": "MultiRMSE"}),
    "depthwise": (R, "real", {"grow_policy": "Depthwise", "min_data_in_leaf": 30}),
    "lossguide-classes": (C, "classes", {"grow_policy": "Lossguide", "max_leaves": 7}),
    "binary": (C, "two_words", {}),
    "threshold": (C, "binary", {"adjust": lambda model: model.set_probability_threshold(0.3)}),
    "fractions": (C, "fraction", {"loss_function": "CrossEntropy"}),
    "classes": (C, "words", {}),
    "one-against-all": (C, "classes", {"loss_function": "MultiClassOneVsAll"}),
    "tags": (C, "tags", {"loss_function": "MultiLogloss"}),
}
CASES = {
    f"catboost-{name}": partial(fitted, kind=kind, target=target, **params)
    for name, (kind, target, params) in ESTIMATORS.items()
}

CTRS = [
    "Borders:TargetBorderCount=3",
    "Buckets:TargetBorderCount=2",
    "BinarizedTargetMeanValue",
    "Counter",
]
SETTINGS = {
    "default": {},
    "one-hot": {"one_hot_max_size": 255},
    "statistics": {"simple_ctr": CTRS, "combinations_ctr": CTRS, "nan_mode": "Max"},
    "depthwise": {"grow_policy": "Depthwise", "iterations": 4},
    "classes": {"loss_function": "MultiClass"},
}


def frame(rng, n, size):
    return pd.DataFrame(
        {
            "town": rng.choice([f"é{k}" * k for k in range(size)], n),
            "x": np.where(rng.random(n) < 0.2, np.nan, rng.standard_normal(n)),
            "number": rng.integers(-2, size - 2, n),
            "side": rng.choice(["left", "right"], n),
        }
    )


@cache
def categorical(name):
    rng = np.random.default_rng(0)
    X = frame(rng, 600, 6)
    y = (X.town.str.len() // 2 + X.number * (X.side == "left") + 2 * (X.x.fillna(1) > 0)) % 4
    kind = cb.CatBoostClassifier if name == "classes" else cb.CatBoostRegressor
    settings = QUIET | {"iterations": 40, "depth": 5, "max_ctr_complexity": 3, "model_size_reg": 0}
    estimator = kind(cat_features=[0, 2, 3], **settings | SETTINGS[name]).fit(X, y)
    return estimator, frame(rng, 300, 8)


def catboost_file(estimator, format, **options):
    with tempfile.TemporaryDirectory() as folder:
        estimator.save_model(path := f"{folder}/model", format, **options)
        return Path(path).read_bytes()
