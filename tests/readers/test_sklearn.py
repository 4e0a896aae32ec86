import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
from bitgrove import errors
from bitgrove.readers import read
from tests.readers.answers import plain_answer
from tests.readers.data import training_data, training_frame


@pytest.mark.parametrize(
    "make",
    [
        lambda: ensemble.RandomForestClassifier(2),
        lambda: ensemble.GradientBoostingClassifier(n_estimators=2),
        lambda: ensemble.HistGradientBoostingClassifier(max_iter=2),
    ],
)
def test_what_was_read_outlives_changes_to_its_source(make):
    X, y = training_data(np.random.default_rng(0), "words")
    X = np.nan_to_num(X)
    pipeline = make_pipeline(StandardScaler(), make()).fit(X, y)
    model, expected = read(pipeline), pipeline.predict(X)
    pipeline[0].mean_ += 5
    pipeline[1].classes_[:] = "fir"
    pipeline.fit(-X, y[::-1])
    np.testing.assert_array_equal(plain_answer(model, "predict", X), expected)


def test_histogram_categories_match_by_value():
    frame, y = training_frame(np.random.default_rng(0))
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3).fit(frame, y)
    frame["tree"] = pd.Categorical(np.resize(["yew", "fir", None, "oak", "ash"], len(frame)))
    frame["code"] = pd.Categorical(np.resize([105, 3, -10, -5, 40, 0, 20], len(frame)))
    np.testing.assert_array_equal(bg.compile(estimator).predict(frame), estimator.predict(frame))


def test_reading_a_forest_takes_little_memory():
    rng = np.random.default_rng(0)
    forest = ensemble.ExtraTreesRegressor(20).fit(rng.random((3000, 2)), rng.random(3000))
    tracemalloc.start()
    try:
        n_nodes = len(read(forest).forest.left)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 110 * n_nodes


@pytest.mark.parametrize("settings", [{}, {"contamination": 0.25}, {"max_samples": 1}], ids=str)
@pytest.mark.parametrize("towards", [None, -1, 0])
def test_an_isolation_forests_decisions(settings, towards, monkeypatch):
    """`towards` moves scikit-learn's scores by a last bit, as another build of NumPy may."""
    X = training_data(np.random.default_rng(0))[0][:201]  # so that a quartile is a row's score
    forest = ensemble.IsolationForest(n_estimators=5, random_state=0, **settings)
    if towards is not None:
        scores = forest._score_samples
        monkeypatch.setattr(forest, "_score_samples", lambda X: np.nextafter(scores(X), towards))
    model, tolerance = bg.compile(forest.fit(X)), 8 * np.finfo(float).eps
    ours, theirs = model.decision_function(X), forest.decision_function(X)
    np.testing.assert_allclose(model.score_samples(X), forest.score_samples(X), rtol=tolerance)
    np.testing.assert_array_equal(ours, model.score_samples(X) - forest.offset_, strict=True)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
    np.testing.assert_array_equal(model.predict(X), np.where(ours < 0, -1, 1))
    clear = abs(theirs) > tolerance
    assert clear.all() == (not settings)
    np.testing.assert_array_equal(model.predict(X)[clear], forest.predict(X)[clear], strict=True)


def test_a_loss_with_an_unknown_link_is_refused():
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=1).fit(np.eye(4), np.arange(4))
    estimator._loss.link = type("ProbitLink", (), {})()
    with pytest.raises(errors.UnsupportedError, match="ProbitLink"):
        read(estimator)


class Shifted(DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (ensemble.GradientBoostingRegressor(n_estimators=1, init=Ridge()), "init=Ridge"),
        (ensemble.BaggingRegressor(SVR()), "SVR"),
        (GridSearchCV(DecisionTreeRegressor(), {}, cv=2, refit=False), "refit=False"),
        (Shifted(), "Shifted has its own predict"),
    ],
)
def test_estimators_are_refused_by_name(estimator, cause):
    with pytest.raises(errors.UnsupportedError, match=cause):
        read(estimator.fit(np.eye(4), np.arange(4)))
