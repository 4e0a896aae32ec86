"""The mistakes that users of similar tools have reported, each from `compile` to the answer."""

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
from tests.readers import zoo
from tests.readers.answers import assert_agrees
from tests.readers.zoo_catboost import QUIET, C, R

FAMILIES = {
    "xgboost": lambda: xgb.XGBRegressor(n_estimators=3, n_jobs=1),
    "lightgbm": lambda: lgb.LGBMRegressor(n_estimators=3, min_data_in_bin=1, **zoo.LGB_SMALL),
    "sklearn": lambda: DecisionTreeRegressor(max_depth=5),
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=3),
    "catboost": lambda: R(**QUIET),
}


def agree(estimator, *tables):
    model = bg.compile(estimator)
    for X in tables:
        np.testing.assert_array_equal(model.predict(X), estimator.predict(X))
    return model


@pytest.mark.parametrize("family", ["lightgbm", "sklearn", "histogram"])
def test_double_thresholds_are_not_narrowed(family):
    """Halfway between these neighbours in float32, a threshold would round to the upper one."""
    X = np.repeat(np.float32([[2**23 + 1], [2**23 + 2]]), 40, axis=0)
    estimator = FAMILIES[family]().fit(X, X[:, 0] % 2)
    model = agree(estimator, X, 2**23 + np.linspace(1, 2, 9)[:, None])
    assert len(set(model.predict(X))) == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_nan_never_seen_in_training_and_strided_selections(family):
    X, y = zoo.training_data(np.random.default_rng(0))
    estimator = FAMILIES[family]().fit(np.nan_to_num(X), y)
    wide = np.random.default_rng(1).choice([*X[:, 0], *[np.nan] * 60], (100, 15))
    model = bg.compile(estimator)
    for view in (wide[:, ::3], wide[::-2, 9:4:-1], np.asfortranarray(wide)[::3, 2:7]):
        np.testing.assert_array_equal(model.predict(view), estimator.predict(view.copy()))


@pytest.mark.parametrize("family", ["xgboost", "lightgbm", "sklearn", "catboost"])
def test_sparse_input_has_each_librarys_meaning(family):
    X, y = zoo.training_data(np.random.default_rng(0))
    rows = sparse.csr_matrix(np.nan_to_num(X))
    rows.data[::7] = 0  # stored zeros
    model = agree(FAMILIES[family]().fit(X, y), rows)
    same = np.array_equal(model.predict(rows), model.predict(rows.toarray()))
    assert same == (family != "xgboost")


@pytest.mark.parametrize("family", ["lightgbm", "sklearn", "histogram"])
def test_infinite_thresholds(family):
    X = np.random.default_rng(0).choice([-1.0, 2.0, 3.0, np.nan], (200, 1))
    estimator = FAMILIES[family]().fit(X, np.nan_to_num(X[:, 0], nan=100))
    largest = 3e38 if family == "sklearn" else np.inf
    model = agree(estimator, np.array([[1.0], [np.nan], [largest], [-largest]]))
    forest = model.trained.forest
    assert not (forest.threshold[forest.left >= 0] < 1e300).all()


@pytest.mark.parametrize(
    "name", ["xgb-categorical", "lgb-categorical", "sklearn-histogram-categorical"]
)
def test_odd_categories(name):
    source, X, _ = zoo.case(name)
    X = X.copy()
    X[:, 3:] = np.random.default_rng(0).choice([-0.5, np.nan, -1, 0, 0.5, 2**31], (len(X), 2))
    expected = source.predict(xgb.DMatrix(X) if name.startswith("xgb") else X)
    np.testing.assert_array_equal(bg.compile(source).predict(X), expected)


@pytest.mark.parametrize(
    "name",
    [
        *("lgb-zero-as-missing", "xgb-wrapper-missing"),
        *("xgb-base-score", "xgb-tiny-base-score", "catboost-scaled"),
        *("xgb-wrapper-stopped", "lgb-stopped", "sklearn-boosting-stopped"),
        *("xgb-dart", "xgb-3.4-dart", "lgb-dart", "lgb-linear"),
    ],
)
def test_zeros_base_scores_early_stopping_dart_and_linear_trees(name):
    source, X, answers = zoo.case(name)
    assert_agrees("predict_raw", bg.compile(source).predict_raw(X), answers["predict_raw"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: xgb.XGBClassifier(n_estimators=1, learning_rate=20, n_jobs=1),
        lambda: lgb.LGBMClassifier(n_estimators=1, learning_rate=20, **zoo.LGB_SMALL),
        lambda: HistGradientBoostingClassifier(max_iter=1, learning_rate=20),
        lambda: C(**QUIET | {"iterations": 1, "learning_rate": 1}),
    ],
    ids=["xgboost", "lightgbm", "histogram", "catboost"],
)
def test_tiny_probabilities(make):
    X, y = zoo.training_data(np.random.default_rng(0), "binary")
    estimator = make().fit(X, y)
    if hasattr(estimator, "set_scale_and_bias"):
        estimator.set_scale_and_bias(40, [0])
    expected = estimator.predict_proba(X)
    assert 0 < expected[:, 1].min() < 1e-12
    assert_agrees("predict", bg.compile(estimator).predict_proba(X)[:, 1], expected[:, 1])
