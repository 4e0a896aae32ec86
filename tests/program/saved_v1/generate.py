"""How these files were made. They stand for users' old files, so they are never made again.

python -m tests.runtime.saved_v1.generate
"""

import json
from dataclasses import fields
from pathlib import Path

import catboost
import numpy as np
import xgboost
from bitgrove.runtime.saved.vocabulary import RECORDS
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import bitgrove as bg
from tests.readers import zoo, zoo_catboost
from tests.readers.data import training_data

HERE, ROWS = Path(__file__).parent, 24
FROM_THE_ZOO = [
    "xgb-frame",
    "lgb-wrapper-classes",
    "lgb-linear",
    "sklearn-forest-outputs",
    "sklearn-isolation",
]


def with_words(target):
    X, y = training_data(np.random.default_rng(1), target)
    X = X.astype(object)
    X[:, 3:] = [[f"kind {a:.0f}", f"code {b:.0f}"] for a, b in X[:, 3:]]
    return X, y


def pipeline():
    X, y = with_words("binary")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), [0, 1, 2]),
        (OrdinalEncoder(), [3]),
        (OneHotEncoder(handle_unknown="ignore"), [4]),
    )
    source = make_pipeline(columns, xgboost.XGBClassifier(n_estimators=3)).fit(X, y)
    return source, X, {"predict": source.predict(X), "predict_proba": source.predict_proba(X)}


def statistics():
    X, y = with_words("two_words")
    source = catboost.CatBoostClassifier(**zoo_catboost.QUIET | {"iterations": 12})
    source.fit(X, y, cat_features=[3, 4])
    return source, X, zoo_catboost.answers_of(source, X)


def without_objects(values):
    values = np.hstack(values) if isinstance(values, list) else values
    return np.array(values[:ROWS].tolist()) if values.dtype == object else values[:ROWS]


if __name__ == "__main__":
    cases = {name: zoo.case(name) for name in FROM_THE_ZOO}
    for name, (source, X, answers) in (
        cases | {f.__name__: f() for f in (pipeline, statistics)}
    ).items():
        bg.compile(source).save(HERE / f"{name}.bitgrove")
        arrays = {f"column{k}": column for k, column in enumerate(X.T)} | answers
        np.savez_compressed(HERE / name, **{key: without_objects(x) for key, x in arrays.items()})
    vocabulary = {name: " ".join(f.name for f in fields(kind)) for name, kind in RECORDS.items()}
    (HERE / "vocabulary.json").write_text(json.dumps(vocabulary, indent=1) + "\n")
