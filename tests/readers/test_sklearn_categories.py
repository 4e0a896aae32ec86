"""The categorical splits that scikit-learn's trees and forests have had since 1.10."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import bitgrove as bg
from bitgrove import errors
from bitgrove.cli import run
from bitgrove.forest import limits
from bitgrove.readers import read
from tests.readers.answers import plain_answer

needs_1_10 = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
    reason="needs scikit-learn 1.10",
)
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
CATEGORICAL = {"categorical_features": ["town", "code"], "random_state": 0}


def table(seed, n_towns=40, rows=400):
    """Neighbouring codes are equal in float32. Its generator's numbers never change."""
    rng = np.random.RandomState(seed)
    town, code = rng.randint(n_towns, size=rows), rng.randint(n_towns // 4, size=rows)
    size, absent = rng.standard_normal(rows), rng.random_sample((3, rows)) < 0.1
    frame = pd.DataFrame(
        {
            "size": np.where(absent[0], np.nan, size),
            "town": pd.Series([f"é{k}" for k in town], dtype=object).mask(absent[1]),
            "age": rng.randint(90, size=rows),
            "code": np.where(absent[2], np.nan, 2**30 + code),
        }
    )
    return frame, size + 2 * np.sin(town) + code % 3 + absent[1] - absent[2]


def check(estimator, rows, model=None):
    model = model or bg.compile(estimator)
    for name in ("predict", "predict_proba", "apply"):
        if hasattr(estimator, name):
            expected = getattr(estimator, name)(rows)
            np.testing.assert_array_equal(getattr(model, name)(rows), expected, name, strict=True)


class StoredTree:
    """Stands for the `tree_` that scikit-learn 1.10 made."""

    def __init__(self, stored):
        self.nodes, self.value = stored["nodes"], stored["value"]
        self.node_count, self._n_categories = len(self.nodes), stored["n_categories"]
        self.children_left = self.nodes["left_child"]
        self.children_right = self.nodes["right_child"]
        for name in ("feature", "threshold", "missing_go_to_left", "weighted_n_node_samples"):
            setattr(self, name, self.nodes[name])

    def __getstate__(self):
        return {"nodes": self.nodes}


def stored_estimator(splitter):
    with np.load(Path(__file__).with_name("sklearn_1_10") / f"{splitter}.npz") as file:
        stored = dict(file)
    X, y = table(0)
    estimator = tree.DecisionTreeRegressor(max_depth=1).fit(X.assign(town=0), y)
    encoder = OrdinalEncoder(dtype=np.float32, handle_unknown="use_encoded_value")
    estimator._categorical_encoder = encoder.set_params(unknown_value=np.nan)
    encoder.fit(X[["town", "code"]])
    estimator.is_categorical_, estimator.tree_ = stored["n_categories"] > 0, StoredTree(stored)
    return estimator, stored


@pytest.mark.parametrize(("splitter", "kind"), [("best", 1), ("random", 2)])
def test_stored_trees_on_any_version(splitter, kind):
    estimator, stored = stored_estimator(splitter)
    assert np.count_nonzero(stored["nodes"]["split_kind"] == kind) > 10
    model, (rows, _) = bg.compile(estimator), table(1, n_towns=50)
    for name in ("predict", "apply"):
        np.testing.assert_array_equal(getattr(model, name)(rows), stored[name])


def test_a_stored_tree_in_a_kernel_and_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator, stored = stored_estimator("random")
    model, (rows, _) = bg.compile(estimator), table(1, n_towns=50)
    doubled = bg.kernel(lambda row: 2 * model.predict(row))
    np.testing.assert_array_equal(doubled(rows), 2 * stored["predict"])
    model.save("model")
    rows.to_csv("rows.csv", index=False)
    assert run(["predict", "model", "rows.csv", "-o", "answers.npy"]) == 0
    np.testing.assert_array_equal(np.load("answers.npy").ravel(), stored["predict"])


def test_what_cannot_be_followed_is_refused(monkeypatch):
    estimator, stored = stored_estimator("random")
    with monkeypatch.context() as patch, pytest.raises(errors.ModelError, match="set members"):
        patch.setattr(limits, "MAX_MEMBERS", 30)
        read(estimator)
    estimator._categorical_encoder = None
    with pytest.raises(errors.UnsupportedError, match="taken from its forest"):
        read(estimator)
    stored["nodes"]["split_kind"][0] = 3
    with pytest.raises(errors.UnsupportedError, match="unknown kind of split"):
        read(estimator)


@needs_1_10
@pytest.mark.parametrize(
    ("kind", "settings", "target"),
    [
        (tree.DecisionTreeRegressor, {"ccp_alpha": 0.01}, lambda y: y),
        (tree.DecisionTreeClassifier, {"max_leaf_nodes": 30}, lambda y: y > 1),
        (tree.ExtraTreeRegressor, {}, lambda y: np.column_stack([y, y**2])),
        (ensemble.RandomForestRegressor, {"n_estimators": 5}, lambda y: y),
        (ensemble.RandomForestClassifier, {"n_estimators": 5}, lambda y: np.where(y > 1, "a", "b")),
        (ensemble.ExtraTreesClassifier, {"n_estimators": 5}, lambda y: np.digitize(y, [0, 2])),
    ],
)
def test_each_estimator_with_unknown_and_missing_categories(kind, settings, target):
    X, y = table(0)
    estimator = kind(**CATEGORICAL, **settings).fit(X, target(y))
    check(estimator, table(1, n_towns=50)[0], pickle.loads(pickle.dumps(bg.compile(estimator))))


@needs_1_10
@pytest.mark.parametrize(
    ("convert", "columns"),
    [
        (lambda X: X.astype({"town": "category", "code": "category"}), "from_dtype"),
        (lambda X: X.assign(town=X.town.where(X.town.notna(), None)), [1, 3]),
        (lambda X: X.astype({"town": "str"}).assign(age=X.age > 40), [1, 2]),
        (lambda X: pl.from_pandas(X).cast({"town": pl.Categorical}), "from_dtype"),
        (lambda X: X.to_numpy(object), [1, 3]),
        (lambda X: X.drop(columns="town").to_numpy(np.float32), [1, 2]),
        (lambda X: X[["town"]], [True]),
    ],
    ids=["categories", "none", "text-and-flags", "polars", "objects", "float32", "alone"],
)
def test_each_kind_of_table(convert, columns):
    X, y = table(0)
    estimator = ensemble.RandomForestRegressor(3, categorical_features=columns, random_state=0)
    check(estimator.fit(convert(X), y), convert(table(1, n_towns=50)[0]))


@needs_1_10
def test_a_set_lists_only_the_categories_that_can_reach_it():
    X, y = table(0, n_towns=1000, rows=3000)
    estimator = ensemble.ExtraTreesRegressor(2, **CATEGORICAL).fit(X, y)
    model, (rows, _) = read(estimator), table(1, n_towns=1100, rows=3000)
    np.testing.assert_array_equal(plain_answer(model, "apply", rows), estimator.apply(rows))
    assert len(model.forest.members) < 100 * len(model.forest.set_start)


@needs_1_10
def test_in_a_pipeline_and_a_search():
    (X, y), (rows, _) = table(0), table(1, n_towns=50)
    forest = ensemble.ExtraTreesRegressor(3, **CATEGORICAL)
    columns = make_column_transformer(
        (StandardScaler(), ["age"]), remainder="passthrough", verbose_feature_names_out=False
    )
    check(make_pipeline(columns.set_output(transform="pandas"), forest).fit(X, y), rows)
    check(GridSearchCV(forest, {"max_depth": [3, 5]}, cv=2).fit(X, y), rows)
