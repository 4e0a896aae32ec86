"""Steps beyond scalers and scikit-learn's plain encoders; registered steps; and the fallback."""

import pickle
import re
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as p
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import NMF, PCA, TruncatedSVD
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import all_estimators

import bitgrove as bg
from bitgrove import errors
from bitgrove.forest.evaluate import raw_scores
from bitgrove.program import saved
from bitgrove.readers import read
from bitgrove.readers.sklearn.transformers import _reader_of
from tests.readers import pipelines
from tests.readers.pipelines import by_columns

pytestmark = pytest.mark.filterwarnings("ignore")

F = p.FunctionTransformer
RNG = np.random.default_rng(0)
ROWS = RNG.lognormal(0, 1.5, (1200, 3)).round(3) + 0.001
Y = np.sin(3 * ROWS).sum(axis=1)
FRAME = pipelines.frame(RNG)
UNSEEN = pd.concat([FRAME, pipelines.frame(RNG, unseen=True)], ignore_index=True)


def booster(**options):
    """Its thresholds are values of the training rows, so a last bit changes leaves."""
    return xgb.XGBRegressor(n_estimators=10, max_depth=6, n_jobs=1, **options)


def fitted(*steps, X=ROWS):
    return make_pipeline(*steps, booster()).fit(X[:600], Y[:600])


def features_of(pipeline, X):
    """By the NumPy oracle, after a trip through a saved file."""
    trained = saved.from_bytes(saved.to_bytes(read(pipeline)))
    columns = [X[name].to_numpy() for name in X] if hasattr(X, "columns") else list(X.T)
    return trained, trained.preprocessing.apply(columns)


def assert_same_features(pipeline, X):
    expected = pipeline[:-1].transform(X)
    if sparse.issparse(expected):
        expected = np.where(expected.toarray() == 0, np.nan, expected.toarray())
    assert_array_equal(features_of(pipeline, X)[1], np.asarray(expected, np.float64))


def shift(x):
    return x - 1


EXACT = {
    "binarizer": lambda: [p.Binarizer(threshold=0.701)],
    "bins": lambda: [p.KBinsDiscretizer(9, encode="ordinal")],
    "bins-one-hot": lambda: [p.KBinsDiscretizer(4, strategy="uniform", dtype=np.float32)],
    "quantiles": lambda: [p.QuantileTransformer(n_quantiles=50)],
    "normal": lambda: [p.QuantileTransformer(n_quantiles=600, output_distribution="normal")],
    "polynomial": lambda: [p.PolynomialFeatures(3)],
    "interactions": lambda: [p.PolynomialFeatures((2, 3), interaction_only=True)],
    "l1": lambda: [F(lambda X: np.hstack([X, -X, X * 3, X + 1] * 2)), p.Normalizer("l1")],
    "max": lambda: [p.Normalizer("max")],
    "sparse": lambda: [p.KBinsDiscretizer(3), p.Normalizer(), TruncatedSVD(2, random_state=0)],
    "densified": lambda: [p.KBinsDiscretizer(3), F(lambda X: X.toarray())],
    "ratios": lambda: [F(lambda X: np.column_stack([X[:, 0] / X[:, 1], X.sum(axis=1) ** 2]))],
    "choices": lambda: [
        F(lambda X, low: np.where(X > 2, X % 3, X.clip(low).round(1)), kw_args={"low": 0.3})
    ],
    "weights": lambda: [F(lambda X: np.nan_to_num(np.sqrt(X - 1) * [0.1, 2, 3]))],
}
CURVES = {
    "log1p": lambda: [F(np.log1p), p.StandardScaler()],
    "signed": lambda: [F(lambda X: np.sign(X - 1) * np.log1p(abs(X - 1))), SimpleImputer()],
    "of-a-ratio": lambda: [F(lambda X: np.log(X[:, :2] / X[:, 1:])), F(np.tanh)],
    "stacked": lambda: [F(lambda X: np.column_stack([np.log1p(X[:, 0]), X[:, 1] ** 0.3]))],
    "yeo-johnson": lambda: [F(shift), p.PowerTransformer()],
    "box-cox": lambda: [p.PowerTransformer("box-cox"), p.KBinsDiscretizer(50, encode="ordinal")],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", EXACT)
def test_every_feature_has_the_same_bits(name, dtype):
    X = ROWS.astype(dtype)
    assert_same_features(fitted(*EXACT[name](), X=X), X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CURVES)
def test_curves_reach_the_same_leaves(name, dtype):
    X = ROWS.astype(dtype)
    pipeline = fitted(*CURVES[name](), X=X)
    X = np.concatenate([X, np.nextafter(X, 0), np.nextafter(X, np.inf)])
    trained, features = features_of(pipeline, X)
    assert b"step.staircase" in saved.to_bytes(trained)
    assert_array_equal(raw_scores(trained.forest, features).ravel(), pipeline.predict(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_kernel_of_many_steps(dtype):
    chosen = [EXACT[k] for k in ("normal", "bins", "polynomial", "choices", "sparse", "max")]
    chosen += [CURVES["log1p"], CURVES["yeo-johnson"]]
    X = ROWS.astype(dtype)
    pipeline = fitted(by_columns(*((make_pipeline(*make()), [0, 1, 2]) for make in chosen)), X=X)
    assert_array_equal(bg.compile(pipeline).predict(X), pipeline.predict(X))


@pytest.mark.parametrize(
    "make", [lambda: PCA(2, whiten=True), lambda: TruncatedSVD(2), p.Normalizer, lambda: F(np.sin)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_steps_whose_last_bit_depends_on_the_machine(make, dtype):
    X = ROWS.astype(dtype)
    pipeline = fitted(make(), X=X)
    tolerance = 8 * np.finfo(dtype).eps
    expected = pipeline[:-1].transform(X)
    assert_allclose(features_of(pipeline, X)[1], expected, 0, tolerance * abs(expected).max())


def random_step(rng, depth):
    if depth and rng.random() < 0.6:
        combine = make_pipeline if rng.random() < 0.6 else make_union
        return combine(random_step(rng, depth - 1), random_step(rng, depth - 1))
    leaves = [
        F(lambda X: np.log1p(abs(X))),
        F(lambda X: np.exp(-X.clip(-9, 9))),
        p.Binarizer(threshold=0.4),
        p.KBinsDiscretizer(20, encode="ordinal", strategy="uniform"),
        p.MinMaxScaler(),
        p.PowerTransformer(),
        p.RobustScaler(),
        SimpleImputer(),
    ]
    return leaves[rng.integers(len(leaves))]


@pytest.mark.parametrize("seed", range(12))
def test_random_nestings_reach_the_same_leaves(seed):
    X = ROWS[:, :2].astype(np.float32 if seed % 3 else np.float64)
    pipeline = fitted(random_step(np.random.default_rng(seed), 3), X=X)
    trained, features = features_of(pipeline, X)
    assert_array_equal(raw_scores(trained.forest, features).ravel(), pipeline.predict(X))


def test_a_curve_before_members():
    members = VotingRegressor([("a", booster()), ("b", DecisionTreeRegressor(max_depth=5))])
    X = ROWS.astype(np.float32)
    pipeline = make_pipeline(F(np.log1p), members).fit(X, Y)
    assert b"step.staircase" in saved.to_bytes(read(pipeline))
    assert_array_equal(bg.compile(pipeline).predict(X), pipeline.predict(X))


def engineered(X):
    X = X.assign(ratio=X.single / X["count"], gone=X.town.isna(), log=lambda X: np.log1p(X.double))
    X["rome"], X["town"] = X.town.isin(["Rome", "Ulm"]), X.town.fillna("nowhere")
    return X.drop(columns=["shop", "empty"])


def test_a_function_of_a_frame():
    encode = by_columns(
        (p.OneHotEncoder(handle_unknown="ignore"), ["town"]),
        ("drop", ["id"]),
        remainder="passthrough",
    )
    X, unseen = FRAME[FRAME["count"] > 0], UNSEEN[UNSEEN["count"] > 0]
    pipeline = make_pipeline(F(engineered), encode, booster()).fit(X, pipelines.target(X))
    assert_array_equal(bg.compile(pipeline).predict(unseen), pipeline.predict(unseen))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_target_encoder_and_missing_indicator(classes):
    y = pipelines.target(FRAME)
    steps = by_columns(
        (p.TargetEncoder(), pipelines.CATEGORIES), (MissingIndicator(), pipelines.NUMBERS)
    )
    pipeline = make_pipeline(steps, booster()).fit(FRAME, y.astype(int) % classes if classes else y)
    assert_same_features(pipeline, UNSEEN)
    with pytest.raises(errors.InputError, match="'count' has a missing value"):
        features_of(pipeline, FRAME.assign(count=np.nan))


@pytest.mark.parametrize("policy", ["value", "return_nan"])
def test_category_encoders(policy):
    ce = pytest.importorskip("category_encoders")
    from bitgrove.readers.sklearn.contrib import ENCODERS

    columns, y = ["town", "single", "shop", "code"], pipelines.target(FRAME) > 4
    for name in set(ENCODERS) - {"GLMM"}:  # which is slow to fit
        encoder = getattr(ce, f"{name}Encoder")(
            cols=["town", "shop", "code"], handle_unknown=policy, handle_missing=policy
        )
        pipeline = make_pipeline(encoder, booster()).fit(FRAME[columns], y)
        assert_same_features(pipeline, UNSEEN[columns])


def test_category_encoders_that_refuse_and_group():
    ce = pytest.importorskip("category_encoders")
    steps = (
        ce.CountEncoder(cols=["code"], min_group_size=50),
        ce.OneHotEncoder(handle_unknown="error"),
    )
    X, unseen = FRAME[["town", "code"]], UNSEEN[["town", "code"]]
    pipeline = make_pipeline(*steps, booster()).fit(X, pipelines.target(FRAME))
    model, known = bg.compile(pipeline), unseen[unseen.town != "Bath"]
    assert_array_equal(model.predict(known), pipeline.predict(known))
    with pytest.raises(errors.InputError, match="'town' has a category"):
        model.predict(unseen)


def test_samplers_do_nothing_at_prediction():
    imblearn = pytest.importorskip("imblearn")
    steps = imblearn.over_sampling.SMOTE(), p.StandardScaler(), DecisionTreeRegressor(max_depth=4)
    pipeline = imblearn.pipeline.make_pipeline(*steps).fit(ROWS, Y > 1)
    assert_array_equal(bg.compile(pipeline).predict(ROWS), pipeline.predict(ROWS))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "histogram", "catboost"])
def test_steps_before_an_estimators_own_categories(library):
    numbers, words = (SimpleImputer(), pipelines.NUMBERS), ["town", "code"]
    frames = (x.replace({"town": {"Åre": "Are"}}) for x in (FRAME, UNSEEN))  # for an old XGBoost
    X, unseen = (x.astype(dict.fromkeys(words, "category")) for x in frames)
    steps = by_columns(numbers, ("passthrough", words), verbose_feature_names_out=False)
    if library == "catboost":
        filled = SimpleImputer(strategy="constant", fill_value="none"), ["town"]
        coded = p.OrdinalEncoder(dtype=int, handle_unknown="use_encoded_value", unknown_value=-1)
        steps, X, unseen = by_columns(numbers, filled, (coded, ["code"])), FRAME, UNSEEN
        last = pytest.importorskip("catboost").CatBoostRegressor(
            8, cat_features=[3, 4], verbose=0, thread_count=1, allow_writing_files=False
        )
    elif library == "xgboost":
        last, unseen = booster(enable_categorical=True), X
    elif library == "lightgbm":
        last = lgb.LGBMRegressor(n_estimators=8, min_data_per_group=5, n_jobs=1, verbose=-1)
    else:
        last = HistGradientBoostingRegressor(max_iter=5, categorical_features=words)
    pipeline = make_pipeline(steps.set_output(transform="pandas"), last)
    pipeline.fit(X, pipelines.target(FRAME))
    model = pickle.loads(pickle.dumps(bg.compile(pipeline)))
    assert_array_equal(model.predict(unseen), pipeline.predict(unseen))


class Own(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.top_ = float(X.double.quantile(0.9))
        self.rates_ = {"Oslo": 2.5, "Rome": 1.5}
        return self

    def transform(self, X):
        rate = X.town.map(self.rates_).fillna(9).astype(float)
        band = np.array([7, 3, 5])[np.searchsorted([5, 20], X["count"])]
        return np.column_stack(
            [np.log1p(X.double.clip(upper=self.top_)), rate + (X.town == "Ulm"), band, X.double * 2]
        )


class Registered(Own):
    pass


def trace_own(fitted, columns):
    double, count, town = columns
    rate = bg.lookup(fitted.rates_, town, 9) + (town == "Ulm").fill_null(False)
    band = bg.take([7, 3, 5], bg.searchsorted([5, 20], count))
    twice = bg.stack([double, double]) @ np.ones(2)
    return [bg.log1p(double.clip(None, fitted.top_)), rate, band, twice]


def test_a_registered_step_is_compiled_and_saved(tmp_path):
    bg.register(Registered, trace_own)
    steps = by_columns((Registered(), ["double", "count", "town"]))
    pipeline = make_pipeline(steps, booster()).fit(FRAME, pipelines.target(FRAME))
    bg.compile(pipeline).save(tmp_path / "model")
    assert_array_equal(bg.load(tmp_path / "model").predict(UNSEEN), pipeline.predict(UNSEEN))
    with pytest.raises(errors.ArgumentTypeError, match="a class and a function"):
        bg.register(Registered(), trace_own)


def test_the_fallback_runs_steps_in_python(tmp_path):
    pipeline = make_pipeline(Own(), p.StandardScaler(), booster())
    expected = pipeline.fit(FRAME, pipelines.target(FRAME)).predict(UNSEEN)
    model = bg.compile(pipeline, fallback=True)
    for each in (model, pickle.loads(pickle.dumps(model)), bg.compile(model)):
        assert_array_equal(each.predict(UNSEEN), expected)
    assert model.explain().startswith("in Python: own (Own)\n")
    for use in (
        lambda: model.save(tmp_path / "model"),
        lambda: model.export(tmp_path),
        lambda: bg.blend([model, model]),
        lambda: bg.kernel(lambda x: model.predict(x))(np.ones((2, 4))),
    ):
        with pytest.raises(errors.UnsupportedError, match=r"own \(Own\)"):
            use()
    assert not list(tmp_path.iterdir())


def test_the_fallback_with_arrays_of_one_width_and_with_text():
    pipeline = fitted(F(lambda X: np.sort(X, axis=1)))
    model = bg.compile(pipeline, fallback=True)
    for rows in (ROWS[:4], ROWS[4:8]):  # the second would take a fast call
        assert_array_equal(model.predict(rows), pipeline.predict(rows))
    texts = [f"word{k % 7} word{k % 5}" for k in range(600)]
    pipeline = fitted(CountVectorizer(), p.Binarizer(), X=texts)
    assert_array_equal(bg.compile(pipeline, fallback=True).predict(texts), pipeline.predict(texts))


class Mirrored(PCA):
    def _transform(self, *args, **options):
        return -super()._transform(*args, **options)


class Impostor(F):
    def transform(self, X):
        return X + 1


def test_one_refusal_names_every_step():
    parts = by_columns((NMF(1), [0, 1]), (F(lambda X: X - X.mean(axis=0)), [2]))
    members = [("a", fitted(parts, Mirrored())), ("b", fitted(p.StandardScaler(), Impostor()))]
    with pytest.raises(errors.UnsupportedError) as refusal:
        bg.compile(VotingRegressor(members).fit(ROWS, Y))
    for words in (
        "estimators_[0]__columntransformer__nmf (NMF)",
        "__functiontransformer (FunctionTransformer): a reduction over rows",
        "estimators_[0]__mirrored (Mirrored): Mirrored has its own _transform",
        "estimators_[1]__impostor (Impostor): Impostor has its own transform",
        "fallback=True",
        "register",
    ):
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X * 2 if isinstance(X, np.ndarray) else X,
        lambda X: X + RNG.random(),
        lambda X: X[::-1],
        lambda X: X / len(X),
        lambda X: np.asarray(X) + 1,
    ],
)
def test_a_function_that_a_trace_would_get_wrong_is_refused(function):
    with pytest.raises(errors.UnsupportedError, match="FunctionTransformer"):
        read(fitted(F(function)))


def test_every_transformer_of_sklearn_is_exact_or_refused_and_the_manual_says_which():
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    compiled, refused = manual.split("\n## Pipelines")[1].split("\n### Refused steps")
    X = ROWS[:60]
    for name, kind in all_estimators("transformer"):
        try:
            _reader_of(kind.__new__(kind))
        except errors.UnsupportedError:
            assert not re.search(f"`{name}`", compiled), name
            assert f"`{name}`" in refused or f"`{kind.__module__.split('.')[1]}`" in refused, name
            continue
        assert f"`{name}`" in compiled, name
        options = {
            "ColumnTransformer": {"transformers": [("a", p.MinMaxScaler(), [0])]},
            "FeatureUnion": {"transformer_list": [("a", p.MinMaxScaler())]},
            "FunctionTransformer": {"func": np.square},
            "GenericUnivariateSelect": {"param": 70},
            "MissingIndicator": {"features": "all"},
            "SequentialFeatureSelector": {"estimator": DecisionTreeRegressor(), "cv": 2},
            **{
                k: {"estimator": DecisionTreeRegressor()}
                for k in ("RFE", "RFECV", "SelectFromModel")
            },
            **{k: {"alpha": 1} for k in ("SelectFdr", "SelectFpr", "SelectFwe")},
        }
        pipeline = make_pipeline(kind(**options.get(name, {})), DecisionTreeRegressor(max_depth=5))
        trained, features = features_of(pipeline.fit(X, X[:, 0] + X[:, 1] > 3), X)
        assert_array_equal(raw_scores(trained.forest, features).ravel(), pipeline.predict(X), name)
