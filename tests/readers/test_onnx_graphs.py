"""Graphs with operators around their trees, as converters write them, against onnxruntime."""

import pickle

import lightgbm as lgb
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost as xgb
from onnx import helper, numpy_helper
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

import bitgrove as bg
from bitgrove.readers import read
from bitgrove.readers.originals import load_original
from tests.optional import catboost as cb
from tests.readers.answers import assert_agrees, plain_answer
from tests.readers.zoo_onnx import graph_of, operator, regressor_node, run

RNG = np.random.default_rng(0)
X = RNG.standard_normal((80, 4)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] > 0).astype(int)
WALK = bg.Options(strategy="walk")


def frame(rng, rows, words):
    table = pd.DataFrame(
        {
            "air time": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows)),
            "gate": rng.integers(3, size=rows).astype(np.float32),
            "month": rng.integers(1, 4, rows),
            "city": pd.Series(rng.choice(np.array(words, object), rows), dtype=object),
            "firm": pd.Series(rng.choice(["", "x", "y", "é"], rows), dtype=object),
        }
    )
    return table.astype({"air time": np.float32})


def runtime_answer(graph, table):
    original = load_original(graph.SerializeToString(), read(graph), threads=1)
    return original.methods["predict"](np.asarray(table))


def text_imputer():
    return SimpleImputer(missing_values="", strategy="constant", fill_value="x")


COLUMNS = {
    "one-hot": lambda: [
        (make_pipeline(SimpleImputer(), StandardScaler()), ["air time", "gate"]),
        (OneHotEncoder(handle_unknown="ignore"), ["city", "firm"]),
        (OneHotEncoder(drop="first"), ["month"]),
        (OneHotEncoder(handle_unknown="ignore"), ["gate"]),
    ],
    "ordinal": lambda: [
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["city"]),
        (OrdinalEncoder(), ["month"]),
        (make_pipeline(text_imputer(), OneHotEncoder()), ["firm"]),
        (make_pipeline(SimpleImputer(), MinMaxScaler()), ["air time"]),
        ("passthrough", ["gate"]),
    ],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_pipeline_with_an_input_for_each_column(name):
    pytest.importorskip("onnxruntime")
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    rng = np.random.default_rng(0)
    words = ["a", "b", "c", *[None] * (name == "one-hot")]
    training, fresh = frame(rng, 200, words), frame(rng, 200, [*words, "unseen"])
    fresh["gate"] += rng.choice(np.float32([0, 0.5, -0.5]), 200)
    steps = make_column_transformer(*COLUMNS[name](), sparse_threshold=0)
    source = make_pipeline(steps, RandomForestRegressor(3, random_state=0))
    graph = skl2onnx.to_onnx(source.fit(training, rng.random(200)), training[:1])
    model = pickle.loads(pickle.dumps(bg.compile(graph, options=WALK)))
    for table in (training, fresh):
        expected = runtime_answer(graph, table)
        np.testing.assert_array_equal(model.predict(table.iloc[:, ::-1]), expected, strict=True)
    with pytest.raises(bg.Error, match="a category that training never saw"):
        model.predict(training.assign(month=9, firm="z"))


def test_a_pipeline_on_one_matrix():
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [3, 0]),
        (OrdinalEncoder(), [1]),
        sparse_threshold=0,
    )
    source = make_pipeline(steps, RandomForestRegressor(3, random_state=0)).fit(X.round(), Y)
    graph = skl2onnx.to_onnx(source, X[:1])
    model, rows = bg.compile(graph, options=WALK), np.vstack([X, X.round(), X * np.nan])
    np.testing.assert_array_equal(model.predict(rows), run(graph, rows)["predict"])


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (xgb.XGBRegressor(n_estimators=3, objective="count:poisson", n_jobs=1), {}),
        (lgb.LGBMRegressor(n_estimators=3, objective="tweedie", verbose=-1), {}),
        (lgb.LGBMClassifier(n_estimators=3, verbose=-1), {"zipmap": False}),
    ],
)
def test_exp_and_mul_after_the_trees(source, settings):
    pytest.importorskip("skl2onnx", exc_type=ImportError)
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    is_light = isinstance(source, lgb.LGBMModel)
    convert = onnxmltools.convert_lightgbm if is_light else onnxmltools.convert_xgboost
    graph = convert(source.fit(X, Y), initial_types=[("X", FloatTensorType([None, 4]))], **settings)
    assert {"Exp", "Mul"} & {node.op_type for node in graph.graph.node}
    for name, expected in run(graph, X).items():
        assert_agrees(name, plain_answer(read(graph), name, X), expected)


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [3, 4]])
def test_catboosts_binary_classifier(labels, tmp_path):
    source = cb.CatBoostClassifier(4, depth=2, verbose=0, allow_writing_files=False)
    source.fit(X, np.take(labels, Y)).save_model(path := str(tmp_path / "model.onnx"), "onnx")
    model, expected = read(path), run(onnx.load(path), X)
    assert_agrees(
        "predict_proba", plain_answer(model, "predict_proba", X), expected["predict_proba"]
    )
    np.testing.assert_array_equal(plain_answer(model, "predict", X), source.predict(X))
    source.set_scale_and_bias(1.0, 0.3)  # with which onnxruntime swaps the classes
    source.save_model(path, "onnx")
    with pytest.raises(bg.Error, match="base_values for both"):
        read(path)


def node(name, inputs, output, **attributes):
    return helper.make_node(name, inputs, [output], **attributes)


def constant(name, values, dtype=np.float32):
    return node("Constant", [], name, value=numpy_helper.from_array(np.array(values, dtype)))


@pytest.mark.parametrize("version", [2, 4])
def test_the_corners_of_each_operator(version):
    keys = {"keys_floats": [np.nan, 1.0, 1.0, -0.0], "values_floats": [7.0, 2.0, -9.0, 0.1]}
    nodes = [
        constant("C", [1, -2, 3, 0.1]),
        constant("K", [3.0]),
        constant("picks", [0, 5, -1, 6], np.int64),
        operator("LabelEncoder", "X", ["A"], default_float=-1.5, **keys),
        operator("Imputer", "X", ["B"], imputed_value_floats=[7.0], replaced_value_float=1.0),
        node("Mul", ["C", "B"], "D"),
        node("Concat", ["A", "D"], "E", axis=-1),
        node("Gather", ["E", "picks"], "F", axis=1),
        regressor_node(np.random.default_rng(1), "F"),
        node("Div", ["Y", "K"], "G"),
        node("Sub", ["G", "K"], "Z"),
    ]
    graph = graph_of(nodes, outputs=("Z",), version=version)
    rows = np.random.default_rng(0).choice(np.float32([np.nan, 0, 1, 2, -0.7]), (100, 4))
    expected = run(graph, rows)["predict"]
    np.testing.assert_array_equal(plain_answer(read(graph), "predict", rows), expected)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("Mul", ["X", "X"], "A")], "only if 'X' is a constant"),
        ([node("Concat", ["X", "X"], "A", axis=0)], "Concat is supported only within each row"),
        ([constant("S", [-1, 2], np.int64), node("Reshape", ["X", "S"], "A")], "within each row"),
        ([constant("I", [4], np.int64), node("Gather", ["X", "I"], "A", axis=1)], "no columns"),
        ([operator("OneHotEncoder", "X", ["A"], cats_strings=["a"])], "its input's type"),
        ([operator("Imputer", "X", ["A"], imputed_value_floats=[1.0, 2.0])], "for each column"),
        ([node("Concat", ["X"] * 2, "X", axis=1)] * 40, "columns in one tensor"),
    ],
)
def test_operators_are_refused_by_name(nodes, cause):
    with pytest.raises(bg.Error, match=cause):
        read(graph_of([*nodes, regressor_node(np.random.default_rng(0), "A")]))
