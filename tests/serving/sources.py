"""Small estimators of the requests in `support.py`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.serving.support import sound_row

_RNG = np.random.default_rng(0)
ROWS = [sound_row(_RNG) for _ in range(400)]
FRAME = pd.DataFrame(ROWS)
Y = (FRAME.debt + (FRAME.town == "Lima") - FRAME.age / 90 + FRAME.shop % 2 > 0.3).astype(int)
CATEGORIES = FRAME.astype({"town": "category", "shop": "category"})
NUMBERS = FRAME.drop(columns="town")


def pipeline(**encoding):
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "debt"]),
        (OneHotEncoder(**encoding), ["town", "shop"]),
    )
    forest = RandomForestClassifier(5, max_depth=5, random_state=0)
    return make_pipeline(columns, forest).fit(FRAME, np.array(["no", "yes"])[Y])


def xgboost(frame):
    import xgboost

    return xgboost.XGBClassifier(n_estimators=8, enable_categorical=True).fit(frame, Y)


def lightgbm(frame):
    import lightgbm

    return lightgbm.LGBMClassifier(n_estimators=8, min_data_per_group=5, verbose=-1).fit(frame, Y)


def catboost():
    model = pytest.importorskip("catboost").CatBoostClassifier(
        8, depth=4, cat_features=["town", "shop"], verbose=0, allow_writing_files=False
    )
    return model.fit(FRAME, Y)


SOURCES = {
    "pipeline": lambda: pipeline(handle_unknown="ignore"),
    "strict pipeline": pipeline,
    "xgboost": lambda: xgboost(CATEGORIES),
    "lightgbm": lambda: lightgbm(CATEGORIES),
    "catboost": catboost,
    "numbers": lambda: xgboost(NUMBERS),
    "unnamed": lambda: lightgbm(NUMBERS.to_numpy()),
}


@cache
def source(name):
    return SOURCES[name]()
