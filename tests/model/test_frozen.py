"""A compiled model stands in for its source among scikit-learn's tools."""

import pickle

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.base import clone, is_classifier, is_outlier_detector, is_regressor
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bitgrove as bg
from tests.models import run_python
from tests.optional import catboost as cb

X = np.random.default_rng(0).standard_normal((90, 3))
Y = (X[:, 0] + np.sin(9 * X[:, 1]) > 0).astype(int)
SMALL = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}
QUIET = {"iterations": 3, "depth": 2, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
SOURCES = {
    "forest": lambda: (RandomForestClassifier(**SMALL), np.array(["no", "yes"])[Y]),
    "forest-outputs": lambda: (RandomForestRegressor(**SMALL), X[:, :2] * [1, 9]),
    "xgboost": lambda: (xgb.XGBClassifier(**SMALL, importance_type="cover"), Y),
    "lightgbm": lambda: (lgb.LGBMRegressor(**SMALL, verbose=-1), X[:, 0]),
    "catboost": lambda: (cb.CatBoostClassifier(**QUIET), Y + (X[:, 2] > 1)),
    "catboost-outputs": lambda: (
        cb.CatBoostRegressor(**QUIET, loss_function="MultiRMSE"),
        X[:, :2] * [1, 9],
    ),
}


def compiled(source, **settings):
    return bg.compile(source, options=bg.Options(strategy="walk"), **settings)


@pytest.fixture(scope="module")
def forest():
    source = RandomForestClassifier(**SMALL, random_state=0).fit(X, Y)
    return source, compiled(source)


@pytest.mark.parametrize("name", SOURCES)
def test_score_and_importances_are_the_sources(name, tmp_path):
    source, y = SOURCES[name]()
    model = compiled(source.fit(X, y))
    model.save(tmp_path / "model")
    for each in (model, bg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(
            each.feature_importances_, source.feature_importances_, strict=True
        )
    assert each.score(X, y) == pytest.approx(source.score(X, y), rel=1e-12)
    classifies = "Classifier" in type(source).__name__
    assert (is_classifier(each), is_regressor(each)) == (classifies, not classifies)
    assert hasattr(each, "predict_log_proba") == classifies
    assert not hasattr(compiled(source, rounds=range(2)), "feature_importances_")


def test_scorers_and_inspection(forest):
    source, model = forest
    for name in ("accuracy", "roc_auc", "neg_log_loss"):
        assert get_scorer(name)(model, X, Y) == get_scorer(name)(source, X, Y)
    assert model.score(X, Y, X[:, 0] ** 2) == source.score(X, Y, X[:, 0] ** 2)
    for measure in (
        lambda each: each.predict_log_proba(X),
        lambda each: permutation_importance(each, X, Y, n_repeats=2, random_state=0).importances,
        lambda each: partial_dependence(each, X, [0], grid_resolution=4).average,
    ):
        np.testing.assert_array_equal(measure(model), measure(source))


def test_fitting_changes_nothing(forest):
    source, model = forest
    assert clone(model) is model.fit(X, 1 - Y) is model.set_params(**model.get_params()) is model
    pipeline = clone(make_pipeline(StandardScaler(), model)).fit(X, 1 - Y)
    scaled = pipeline[0].transform(X)
    np.testing.assert_array_equal(pipeline.predict_proba(X), source.predict_proba(scaled))
    assert is_classifier(pipeline) and "bitgrove.Model" in repr(pipeline)
    assert cross_val_score(model, X, Y, cv=3).mean() == pytest.approx(source.score(X, Y))
    with pytest.raises(bg.Error, match="frozen, so max_depth cannot be set"):
        model.set_params(max_depth=1)


def test_a_booster_is_scored_by_its_likeliest_class():
    source = xgb.XGBClassifier(**SMALL).fit(X, Y)
    model = compiled(source.get_booster())
    assert model.score(X, Y) == model.score(xgb.DMatrix(X, Y)) == source.score(X, Y)
    assert not hasattr(model, "feature_importances_")


def test_a_score_of_another_kind_is_refused(forest):
    search = GridSearchCV(forest[0], {"max_depth": [1]}, scoring="roc_auc", cv=2).fit(X, Y)
    ranker = xgb.XGBRanker(**SMALL).fit(X, Y, qid=np.arange(90) // 30)
    detector = IsolationForest(n_estimators=2).fit(X)
    for source in (search, ranker, detector):
        with pytest.raises(bg.Error, match="neither accuracy nor"):
            compiled(source).score(X, Y)
    assert is_outlier_detector(compiled(detector))


def test_scikit_learn_is_not_imported_until_it_is_asked_for(forest, tmp_path):
    forest[1].save(tmp_path / "model")
    program = """
        import sys
        import bitgrove as bg
        model = bg.load(sys.argv[1]).fit(None)
        model.predict_log_proba([[0.0, 1.0, 2.0]]), model.feature_importances_
        print("sklearn" in sys.modules)
    """
    assert run_python(program, tmp_path / "model") == "False"
