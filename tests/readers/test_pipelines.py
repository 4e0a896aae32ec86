import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import preprocessing as p
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import bitgrove as bg
from bitgrove import errors
from bitgrove.readers import read
from tests.readers import pipelines
from tests.readers.answers import assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("name", pipelines.TRANSFORMERS)
def test_every_feature_has_the_same_bits(name):
    pipeline, X = pipelines.case(name)
    expected = pipeline[:-1].transform(X)
    if sparse.issparse(expected):
        entries = expected.tocoo()
        expected = np.full(entries.shape, np.nan)
        expected[entries.row, entries.col] = entries.data
    features = read(pipeline).preprocessing.apply([X[column].to_numpy() for column in X])
    np.testing.assert_array_equal(features, np.asarray(expected, np.float64))


@pytest.mark.parametrize(
    ("name", "estimator"),
    [
        *((name, "xgboost") for name in ("typical", "nested", "one-hot", "min-max", "infrequent")),
        ("one-hot", "lightgbm"),
        ("frames", "forest"),
        ("ordinal-missing", "histogram"),
    ],
)
def test_compiled_pipelines(name, estimator):
    pipeline, X = pipelines.case(name, estimator)
    model = bg.compile(pipeline)
    np.testing.assert_array_equal(model.predict(X), pipeline.predict(X))
    assert model.feature_names_in_.tolist() == list(X)


def test_other_tables_and_a_saved_file(tmp_path):
    pipeline, X = pipelines.case("typical")
    bg.compile(pipeline).save(tmp_path / "model")
    model, expected = bg.load(tmp_path / "model"), pipeline.predict(X)
    needed = X[["town", *pipelines.NUMBERS]]
    np.testing.assert_array_equal(model.predict(needed.astype({"town": "category"})), expected)
    known = needed.town.notna().to_numpy()
    np.testing.assert_array_equal(model.predict(pl.from_pandas(needed[known])), expected[known])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_arrays_are_scaled_in_their_own_precision(dtype):
    rng = np.random.default_rng(0)
    X, y = rng.normal(50, 30, (200, 6)), rng.integers(3, size=200)
    steps = SimpleImputer(), p.StandardScaler(), xgb.XGBClassifier(n_estimators=3, n_jobs=1)
    search = GridSearchCV(make_pipeline(*steps), {"xgbclassifier__max_depth": [6]}, cv=2).fit(X, y)
    model, X = bg.compile(search), X.astype(dtype)
    for name in ("predict", "predict_proba"):
        assert_agrees(name, getattr(model, name)(X), getattr(search, name)(X))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda X: pl.from_pandas(X[:20]),
        lambda X: X.astype("Float32"),
        lambda X: X.astype({"b": "Float32"}),
        lambda X: X.astype("float32[pyarrow]"),
        lambda X: X.assign(b=X.b.round().astype("Int16")),
        lambda X: pl.from_pandas(X.astype({"b": "int16"})),
    ],
)
def test_float32_outside_numpy_is_scaled_in_float64(convert):
    X = pd.DataFrame(np.random.default_rng(0).normal(9, 3, (3000, 2)), None, ["a", "b"], "f4")
    pipeline = make_pipeline(p.StandardScaler(), xgb.XGBRegressor(n_estimators=20, n_jobs=1))
    pipeline.fit(X[:200], X.a[:200] * X.b[:200])
    table = convert(X)
    np.testing.assert_array_equal(bg.compile(pipeline).predict(table), pipeline.predict(table))


@pytest.mark.parametrize(("column", "value"), [("town", "Bath"), ("rate", 0.2), ("code", 8)])
def test_an_unknown_category_is_refused_by_name(column, value):
    pipeline, X = pipelines.case("strict")
    model, X = bg.compile(pipeline), X.reset_index(drop=True)
    np.testing.assert_array_equal(model.predict(X), pipeline.predict(X))
    X.loc[len(X) - 1, column] = value
    with pytest.raises(errors.InputError, match=f"'{column}' has a category that OneHotEncoder"):
        model.predict(X)


def test_thousands_of_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(3000, size=6000) * rng.integers(2, size=6000)
    X = pd.DataFrame({"word": [f"w{code}" for code in codes], "id": codes * 1_000_003})
    encoder = p.OneHotEncoder(handle_unknown="ignore")
    pipeline = make_pipeline(encoder, DecisionTreeRegressor(max_depth=60, random_state=0))
    pipeline.fit(X[:5000], codes[:5000] % 97)
    np.testing.assert_array_equal(bg.compile(pipeline).predict(X), pipeline.predict(X))


class Doubler(p.StandardScaler):
    def transform(self, X):
        return 2 * X


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ((KernelPCA(), DecisionTreeRegressor()), "KernelPCA"),
        ((p.FunctionTransformer(np.sort), DecisionTreeRegressor()), "FunctionTransformer"),
        ((pipelines.by_columns((p.SplineTransformer(), [0])), DecisionTreeRegressor()), "Spline"),
        ((Doubler(), DecisionTreeRegressor()), "Doubler has its own transform"),
        ((p.OneHotEncoder(), SimpleImputer(), DecisionTreeRegressor()), "after a sparse step"),
        ((p.StandardScaler(), SVR()), "SVR"),
        ((p.StandardScaler(), "passthrough"), "does not end in an estimator"),
    ],
)
def test_steps_are_refused_by_name(steps, cause):
    with pytest.raises(errors.UnsupportedError, match=cause):
        read(make_pipeline(*steps).fit(np.eye(3), [0, 1, 2]))


def test_an_unfitted_step_is_refused():
    forest = RandomForestClassifier(2).fit(np.eye(2), [0, 1])
    with pytest.raises(errors.ModelError, match="StandardScaler is not fitted"):
        read(make_pipeline(p.StandardScaler(), forest))
