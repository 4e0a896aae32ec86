"""Calls that were written for a training library get that library's answers."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import bitgrove as bg
from bitgrove import errors
from tests.optional import catboost as cb

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 4)).astype(np.float32)
X[::7, 1], X[::5, 2] = np.nan, 0
Y = (X[:, 0] > 0).astype(int) + (X[:, 3] > 0.5)
FRAME = pd.DataFrame(X, columns=list("abcd"))
MARGINS = RNG.standard_normal((120, 3)).astype(np.float32)
LIGHT = {"n_estimators": 5, "min_child_samples": 3, "num_leaves": 4, "verbose": -1, "n_jobs": 1}
QUIET = {"iterations": 5, "depth": 2, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
RAW = ({"output_margin": True}, {"raw_score": True}, {"prediction_type": "RawFormulaVal"})


def compiled(source, **settings):
    return bg.compile(source, options=bg.Options(strategy="walk"), **settings)


def check(model, source, name, table, **keywords):
    ours, theirs = (getattr(each, name)(table, **keywords) for each in (model, source))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if ours.dtype.kind != "f" or any(raw.items() <= keywords.items() for raw in RAW):
        np.testing.assert_array_equal(ours, theirs)
    else:
        epsilons = 8 * np.finfo(ours.dtype).eps
        np.testing.assert_allclose(ours, theirs, rtol=epsilons, atol=epsilons)


def test_an_xgboost_booster():
    settings = {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "nthread": 1}
    booster = xgb.train(settings | {"max_depth": 2}, xgb.DMatrix(FRAME, Y), 4)
    model, matrix = compiled(booster), xgb.DMatrix(FRAME, missing=0)
    for keywords in (
        {},
        {"output_margin": True, "iteration_range": (2, 0)},
        {"iteration_range": (1, 3)},
        {"pred_leaf": True, "iteration_range": (0, 2)},
        {"pred_leaf": True, "strict_shape": True},
    ):
        check(model, booster, "predict", matrix, **keywords)
    for other in (xgb.DMatrix(FRAME, base_margin=MARGINS), xgb.QuantileDMatrix(FRAME, max_bin=8)):
        check(model, booster, "predict", other, output_margin=True)
    backwards = xgb.DMatrix(FRAME.iloc[:, ::-1], missing=0)
    check(model, booster, "predict", backwards, validate_features=False)
    np.testing.assert_array_equal(model.predict(backwards), model.predict(matrix))
    check(model, booster, "inplace_predict", X)
    check(model, booster, "inplace_predict", X, missing=0, base_margin=MARGINS)
    check(model, booster, "inplace_predict", X, predict_type="margin", iteration_range=(0, 1))


@pytest.mark.parametrize("words", [["x", "y", "z"], [30, 10, 20]])
def test_a_dmatrix_is_recoded_by_its_own_categories(words):
    frame = FRAME.assign(d=pd.Categorical(np.take(words, Y)))
    booster = xgb.train({"nthread": 1}, xgb.DMatrix(frame, Y, enable_categorical=True), 3)
    later = frame.assign(d=frame.d.cat.set_categories(words[:0:-1]))
    matrix = xgb.DMatrix(later, enable_categorical=True)
    check(compiled(booster), booster, "predict", matrix, output_margin=True)


def test_a_dmatrix_whose_words_xgboost_garbles():
    frame = FRAME.assign(d=pd.Categorical(np.take(["é", "zü", "b"], Y)))
    matrix = xgb.DMatrix(frame, Y, enable_categorical=True)
    booster = xgb.train({"nthread": 1}, matrix, 2)
    model = compiled(booster)
    check(model, booster, "predict", matrix, output_margin=True)
    if model.trained.damaged_categories:  # as they are before XGBoost 3.4
        later = frame.assign(d=frame.d.cat.set_categories(["zü", "b"]))
        with pytest.raises(errors.InputError, match="stored them damaged"):
            model.predict(xgb.DMatrix(later, enable_categorical=True))


def test_an_xgboost_classifier_that_stopped_early():
    source = xgb.XGBClassifier(n_estimators=9, max_depth=2, early_stopping_rounds=3, n_jobs=1)
    source.fit(X, Y > 0, eval_set=[(X, (Y > 0) ^ (np.arange(120) % 4 == 0))], verbose=False)
    best, whole = source.best_iteration + 1, source.get_booster().num_boosted_rounds()
    assert 1 < best < whole
    model = pickle.loads(pickle.dumps(compiled(source)))
    check(model, source, "predict", X, iteration_range=(1, 0))
    check(model, source, "predict", X, output_margin=True, base_margin=MARGINS[:, 0])
    check(model, source, "predict_proba", X, iteration_range=(1, best), base_margin=MARGINS[:, 0])
    check(model, source, "apply", X, iteration_range=(0, 1))
    check(model, source.get_booster(), "inplace_predict", X, iteration_range=(0, best))
    with pytest.raises(errors.UnsupportedError, match=rf"rounds=range\({whole}\)"):
        model.predict(X, iteration_range=(0, whole))
    check(compiled(source, rounds=range(whole)), source.get_booster(), "inplace_predict", X)


@pytest.mark.parametrize(
    "settings", [{}, {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}]
)
def test_lightgbm(settings):
    source = lgb.LGBMClassifier(**LIGHT, **settings).fit(X, np.array(["no", "yes"])[Y % 2])
    model = compiled(source)
    check(model, source, "predict", X, num_iteration=2, num_threads=1)
    check(model, source, "predict_proba", X, start_iteration=2, num_iteration=99)
    check(model, source, "predict_proba", X, raw_score=True, start_iteration=-1, num_iteration=-1)
    check(model, source, "predict", X, raw_score=True, start_iteration=3)
    check(model, source, "predict", X, raw_score=True, start_iteration=99)
    check(model, source, "predict", X, pred_leaf=True, start_iteration=1, num_iteration=1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_catboost_classifier_and_its_file(n_classes, tmp_path):
    source = cb.CatBoostClassifier(**QUIET).fit(FRAME, Y % n_classes + 5)
    if n_classes == 2:
        source.set_probability_threshold(0.6)
    source.save_model(path := str(tmp_path / "model.cbm"))
    pool = cb.Pool(FRAME.iloc[:, ::-1])
    for model in (compiled(path), compiled(source)):
        for kind in ("Class", "RawFormulaVal", "Probability", "LogProbability"):
            check(model, source, "predict", pool, prediction_type=kind, ntree_start=1, ntree_end=4)
    check(model, source, "predict_log_proba", X, ntree_end=2, thread_count=1)


@pytest.mark.parametrize("scale", [1, 0.3])
def test_a_pools_baseline_is_added_last(scale):
    source = cb.CatBoostRegressor(**QUIET).fit(X, Y)
    source.set_scale_and_bias(scale, 0.7)
    model, pool = compiled(source), cb.Pool(X, Y, baseline=MARGINS[:, 0])
    check(model, source, "predict", pool, prediction_type="RawFormulaVal")
    check(
        model, source, "predict", pool, prediction_type="RawFormulaVal", ntree_start=2, ntree_end=5
    )
    np.testing.assert_array_equal(model.predict_raw(pool), source.predict(pool))
    np.testing.assert_allclose(
        model.predict(pool, prediction_type="Exponent"), np.exp(source.predict(pool)), rtol=1e-15
    )
    assert model.score(pool) == pytest.approx(source.score(pool), rel=1e-12)


def test_refusals():
    boosted = compiled(xgb.XGBRegressor(n_estimators=2, n_jobs=1).fit(X, Y))
    light = compiled(lgb.LGBMRegressor(**LIGHT).fit(X, Y))
    cat = compiled(cb.CatBoostRegressor(**QUIET).fit(X, Y))
    words = cb.Pool(FRAME.assign(d="x"), cat_features=["d"])
    for model, table, keywords, message in (
        (boosted, X, {"raw_score": True}, "no keyword 'raw_score'; it takes iteration_range"),
        (boosted, X, {"iteration_range": (0, 3)}, "not a run of the model's 2 rounds"),
        (boosted, X, {"iteration_range": 3}, "must be a pair"),
        (boosted, X, {"base_margin": [1.0]}, "base_margin must have shape"),
        (boosted, X, {"pred_leaf": True, "iteration_range": (1, 2)}, "must start at 0"),
        (light, X, {"pred_early_stop": True}, "pred_early_stop=True is not supported"),
        (light, X, {"num_iteration": 1.5}, "whole numbers"),
        (light, xgb.DMatrix(X), {}, "a DMatrix is for xgboost models"),
        (cat, X, {"prediction_type": "Class"}, "no prediction_type 'Class'"),
        (cat, X, {"ntree_start": 2, "ntree_end": 2}, "leaves no trees"),
        (cat, words, {}, "pass the table that it was made from"),
    ):
        with pytest.raises(bg.Error, match=message):
            model.predict(table, **keywords)
    assert not hasattr(light, "inplace_predict")
