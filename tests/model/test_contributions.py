"""Contributions as users ask for them, against the training libraries' own."""

import ctypes
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import calibration, compose, decomposition, ensemble, linear_model, preprocessing
from sklearn.pipeline import make_pipeline

import bitgrove as bg
from tests.forest.explanations import assert_close, covered_forest, plain_values
from tests.models import trained_model

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")

rng = np.random.default_rng(0)
X = rng.standard_normal((400, 5)).astype(np.float32)
Y = X[:, 0] * X[:, 1] + X[:, 2]
CLASSES = np.digitize(Y, [-0.5, 0.5])
FRAME = pd.DataFrame(X, columns=[*"abcde"]).assign(
    town=pd.Categorical.from_codes((CLASSES + (X[:, 3] > 1)) % 3, ["Lima", "Oslo", "Pune"]),
    b=np.where(X[:, 4] > 1, np.nan, X[:, 1]),
)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"objective": "multi:softprob", "num_class": 3},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 2, "subsample": 0.5},
    ],
    ids=str,
)
def test_xgboost(settings):
    data = xgboost.DMatrix(FRAME, CLASSES, enable_categorical=True)
    booster = xgboost.train(settings, data, 6)
    model, keywords = bg.compile(booster), {"pred_contribs": True, "strict_shape": True}
    assert_close(model.contributions(FRAME), booster.predict(data, pred_contribs=True))
    assert_close(model.interactions(FRAME), booster.predict(data, pred_interactions=True))
    if "booster" not in settings:
        keywords["iteration_range"] = 0, 3
    data.set_base_margin(np.ones((400, settings.get("num_class", 1))))
    ours = model.predict(data, **keywords)
    assert ours.dtype == np.float32
    assert_close(ours, booster.predict(data, **keywords))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"objective": "multiclass", "num_class": 3},
        {"boosting": "dart"},
        {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
    ],
    ids=str,
)
def test_lightgbm(settings):
    data = lightgbm.Dataset(FRAME, CLASSES, weight=1 + np.abs(Y))
    booster = lightgbm.train({"verbose": -1, "min_data_per_group": 5, **settings}, data, 6)
    model = bg.compile(booster)
    for keywords in ({}, {"start_iteration": 1, "num_iteration": 3}):
        ours = model.predict(FRAME, pred_contrib=True, **keywords)
        assert ours.dtype == np.float64
        assert_close(ours, booster.predict(FRAME, pred_contrib=True, **keywords))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss_function": "MultiClass"},
        {"grow_policy": "Depthwise", "depth": 3, "iterations": 1},
        {"cat_features": ["town"]},
    ],
    ids=str,
)
def test_catboost(settings):
    catboost = pytest.importorskip("catboost")
    frame = FRAME if "cat_features" in settings else FRAME[[*"abcde"]]
    quiet = {"iterations": 30, "verbose": 0, "allow_writing_files": False}
    source = catboost.CatBoost(quiet | settings).fit(frame, CLASSES)
    pool = catboost.Pool(frame, cat_features=settings.get("cat_features"))
    expected, model = source.get_feature_importance(pool, "ShapValues"), bg.compile(source)
    assert_close(model.contributions(pool if frame is not FRAME else frame, dtype=float), expected)
    assert_close(model.contributions(frame, by="column"), expected)


@pytest.mark.parametrize(
    "name", ["xgb.json", "xgb.ubj", "lgb.txt", "cat.cbm", "cat.json", "deep.json"]
)
def test_every_kind_of_file_has_its_covers(name, tmp_path):
    path = str(tmp_path / name)
    if name.startswith("xgb"):
        (source := xgboost.train({}, xgboost.DMatrix(X, Y), 2)).save_model(path)
    elif name.startswith("lgb"):
        (source := lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, Y), 2)).save_model(path)
    else:
        settings = {"iterations": 2, "verbose": 0, "allow_writing_files": False}
        settings["grow_policy"] = "Depthwise" if name == "deep.json" else "SymmetricTree"
        source = pytest.importorskip("catboost").CatBoost(settings).fit(X, Y)
        source.save_model(path, name.partition(".")[2])
    assert_close(bg.compile(path).contributions(X), bg.compile(source).contributions(X))


def test_catboosts_deep_trees_add_up_though_its_own_values_may_not():
    catboost = pytest.importorskip("catboost")
    settings = {"grow_policy": "Lossguide", "verbose": 0, "allow_writing_files": False}
    source = catboost.CatBoostRegressor(iterations=20, **settings).fit(X, Y)
    values = (model := bg.compile(source)).contributions(X[:20], dtype=np.float64)
    assert_close(values, plain_values(model.trained.forest, X[:20]))
    assert_close(values.sum(axis=1), source.predict(X[:20]))


@pytest.mark.parametrize(
    "source",
    [
        ensemble.RandomForestClassifier(4),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
        ensemble.IsolationForest(n_estimators=3),
    ],
    ids=lambda source: type(source).__name__,
)
def test_sklearn(source):
    model = bg.compile(source.fit(X, CLASSES))
    values = model.contributions(X[:20], dtype=np.float64)
    assert_close(values, plain_values(model.trained.forest, X[:20]))
    assert_close(values.sum(axis=-1), model.predict_raw(X[:20]))


def encoded(last):
    words = preprocessing.OneHotEncoder(sparse_output=False), ["town"]
    columns = compose.make_column_transformer(words, (preprocessing.StandardScaler(), ["c", "a"]))
    return make_pipeline(columns, last)


def test_a_pipeline_by_feature_and_by_column():
    pipeline = encoded(xgboost.XGBRegressor(n_estimators=5)).fit(FRAME, Y)
    model, last, features = (
        bg.compile(pipeline),
        bg.compile(pipeline[-1]),
        pipeline[0].transform(FRAME),
    )
    for rows in (None, slice(30)):
        expected = last.contributions(features, rows and features[rows])
        background = rows and FRAME[rows]
        assert_close(model.contributions(FRAME, background), expected)
        summed = np.zeros((400, 7), np.float32)
        summed[:, [5, 2, 0, 6]] = np.add.reduceat(expected, [0, 3, 4, 5], axis=1)
        assert_close(model.contributions(FRAME, background, by="column"), summed)


def test_a_blend_adds_up_its_members():
    members = [
        encoded(xgboost.XGBRegressor(n_estimators=5)).fit(FRAME, Y),
        lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(FRAME, Y),
    ]
    blend = bg.blend(members, [1, 3])
    for background in (None, FRAME[:9]):
        a, b = (bg.compile(each).contributions(FRAME, background, "column") for each in members)
        assert_close(blend.contributions(FRAME, background, "column"), (a + 3 * b) / 4)
    with pytest.raises(bg.Error, match="pass by='column'"):
        blend.contributions(FRAME)


def test_a_calibrated_model_explains_its_only_forest():
    member = xgboost.XGBClassifier(n_estimators=3)
    source = calibration.CalibratedClassifierCV(member, ensemble=False).fit(X, Y > 0)
    inner = bg.compile(source.calibrated_classifiers_[0].estimator)
    assert_close(bg.compile(source).contributions(X), inner.contributions(X))


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (calibration.CalibratedClassifierCV(xgboost.XGBClassifier(n_estimators=2)), "weighted sum"),
        (linear_model.LogisticRegression(), "weighted sum"),
        (lightgbm.LGBMRegressor(n_estimators=2, linear_tree=True, verbose=-1), "linear trees"),
        (make_pipeline(decomposition.PCA(), xgboost.XGBClassifier(n_estimators=2)), "5 columns"),
    ],
    ids=["calibrated folds", "linear", "linear trees", "pca"],
)
def test_what_does_not_add_up_is_refused(source, complaint):
    with pytest.raises(bg.Error, match=complaint):
        bg.compile(source.fit(X, Y > 0)).contributions(X, by="column")


def model_of(**changes):
    forest = covered_forest(np.random.default_rng(1), features=5, **changes.pop("shape", {}))
    return bg.Model(trained_model(replace(forest, **changes)))


def test_bad_input():
    model = model_of()
    covers = model.trained.forest.leaf_cover
    calls = {
        "background has no rows": lambda: model.contributions(X, X[:0]),
        "by is": lambda: model.contributions(X, by="row"),
        "dtype must be": lambda: model.contributions(X, dtype=int),
        "cover of -1": lambda: model_of(leaf_cover=covers * 0 - 1).contributions(X),
        "cover of nan": lambda: model_of(leaf_cover=covers * np.nan).contributions(X),
        "pass background rows": lambda: model_of(leaf_cover=None).contributions(X),
        "a row may take": lambda: model_of(n_features=10_000).interactions(np.ones((1, 10_000))),
        "fewer rows at a time": lambda: model.contributions(np.broadcast_to(X[0], (2**50, 5))),
    }
    for complaint, call in calls.items():
        with pytest.raises(bg.Error, match=complaint):
            call()
    assert model.contributions(X[:0]).shape == (0, 6)


def test_a_model_without_covers_takes_a_background():
    model = model_of(leaf_cover=None)
    assert_close(model.contributions(X, X[:5]), plain_values(model.trained.forest, X, X[:5]))


def test_trees_without_tests_give_only_the_bias():
    model = model_of(shape={"depth": 0})
    for background in (None, X[:3]):
        values = model.contributions(X, background)
        assert not values[:, :-1].any()
        assert_close(values[:, -1], model.predict_raw(X))


def test_covers_are_saved_and_pickled(tmp_path):
    (model := model_of()).save(tmp_path / "model")
    for copy in (bg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.contributions(X), model.contributions(X))


def test_exported(tmp_path):
    paths = (model := model_of()).export(tmp_path, contributions=True)
    assert "#define MODEL_CONTRIBUTIONS_WIDTH 6" in paths[1].read_text()
    if not paths[-1].name.startswith("lib"):
        pytest.skip("needs a linker")
    call = ctypes.CDLL(str(paths[-1])).model_contributions_f32
    call.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
    for rows in (1, len(X)):
        out = np.empty((rows, 6), np.float32)
        assert call(X.ctypes.data, rows, out.ctypes.data) == 0
        assert_close(out, model.contributions(X[:rows]))


@pytest.mark.parametrize("groups", [1, 3])
def test_in_a_kernel(groups):
    model = model_of(shape={"groups": groups, "trees": 6})

    @bg.kernel
    def explained(x):
        values = model.contributions(x)
        return model.predict_raw(x), values, values.max(), model.contributions(x, X[:4])

    raw, values, largest, against = explained(X)
    np.testing.assert_array_equal(raw, model.predict_raw(X))
    assert_close(values, model.contributions(X))
    np.testing.assert_array_equal(largest, values.max(axis=-1))
    assert_close(against, model.contributions(X, X[:4]))


@pytest.mark.parametrize("target", [Y > 0, CLASSES], ids=["binary", "classes"])
def test_the_explainer_has_shaps_layouts(target):
    shap = pytest.importorskip("shap")
    source = ensemble.RandomForestClassifier(3, max_depth=7).fit(FRAME[[*"acde"]], target)
    frame = FRAME[[*"acde"]][:30]
    for data in (None, frame[:20]):
        ours, theirs = bg.TreeExplainer(source, data), shap.TreeExplainer(source, data)
        a, b = ours(frame[[*"edca"]]), theirs(frame)
        assert_close(a.values, b.values, 1e-6)  # shap holds a background's thresholds as float32
        assert_close(a.base_values, b.base_values, 1e-6)
        assert_close(ours.expected_value, theirs.expected_value, 1e-6)
        np.testing.assert_array_equal(a.data, b.data)
        assert a.feature_names == b.feature_names
