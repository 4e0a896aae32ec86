import sys

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from onnx import TensorProto, numpy_helper
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bitgrove import errors
from bitgrove.readers import read
from tests.readers import zoo
from tests.readers.answers import plain_answer
from tests.readers.data import training_data
from tests.readers.zoo_onnx import ensemble_node, graph_of, operator, regressor_node, run

ESTIMATORS = {
    "scaled-forest": make_pipeline(StandardScaler(), ensemble.RandomForestClassifier(4)),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=4),
    "xgboost": xgb.XGBClassifier(n_estimators=4, n_jobs=1),
    "lightgbm": lgb.LGBMClassifier(n_estimators=4, **zoo.LGB_SMALL, **zoo.LGB_CATEGORIES),
}


@pytest.mark.parametrize("target", ["binary", "classes"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_what_converters_write(name, target):
    # The converters lag behind: skl2onnx 1.20 cannot be imported with scikit-learn 1.10.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    X, y = training_data(np.random.default_rng(0), target)
    X = np.nan_to_num(X).astype(np.float32)
    types = {"initial_types": [("X", FloatTensorType([None, 5]))]}
    if name == "lightgbm":
        fitted = ESTIMATORS[name].fit(X, y, categorical_feature=[3, 4])
        graph = onnxmltools.convert_lightgbm(fitted, **types)
    elif name == "xgboost":
        graph = onnxmltools.convert_xgboost(ESTIMATORS[name].fit(X, y), **types)
    else:
        graph = skl2onnx.to_onnx(ESTIMATORS[name].fit(X, y), X)
    model, expected = read(graph), run(graph, X)
    np.testing.assert_array_equal(plain_answer(model, "predict", X), expected["predict"])
    probabilities = plain_answer(model, "predict_proba", X)
    np.testing.assert_allclose(probabilities, expected["predict_proba"], atol=3e-7)


def changed(node, name, values):
    attribute = next(each for each in node.attribute if each.name == name)
    attribute.ints[: len(values)] = values
    return node


def test_membership_is_exact_for_any_numbers():
    node = ensemble_node(np.random.default_rng(0))
    changed(node, "tree_roots", [0] * 6)  # which the trees then share
    tensors = {each.name: each.t for each in node.attribute}
    tensors["nodes_modes"].CopyFrom(numpy_helper.from_array(np.full(42, 6, np.uint8)))
    members = np.tile(np.float32([-1.5, 40, np.nan]), 42)
    tensors["membership_values"].CopyFrom(numpy_helper.from_array(members))
    X = np.repeat([[-1.5], [40], [40.5], [-1]], 4, axis=1)
    leaves = plain_answer(read(graph_of([node], version=5)), "apply", X)
    assert leaves.T.tolist() == [[0, 0, 7, 7]] * 6


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (lambda r: [operator("Relu", "X", ["A"]), regressor_node(r, "A")], "operator Relu"),
        (lambda r: [regressor_node(r), operator("Relu", "Y", ["Z"])], "operator Relu"),
        (lambda r: [operator("Relu", "X", ["Y"])], "0 tree operators"),
        (lambda r: [regressor_node(r), regressor_node(r)], "2 tree operators"),
        (lambda r: [regressor_node(r, "other")], "not computed from its inputs"),
        (
            lambda r: [operator("Cast", "X", ["A"], to=TensorProto.INT64), regressor_node(r, "A")],
            "the trees take int64",
        ),
        (lambda r: [regressor_node(r, aggregate_function="MAX")], "MAX"),
        (lambda r: [regressor_node(r, post_transform="PROBIT")], "PROBIT"),
        (lambda r: [ensemble_node(r, n_targets=3, post_transform=1)], "disagree"),
        (lambda r: [regressor_node(r, base_values=[1.0, 2.0])], "2 base_values"),
        (lambda r: [changed(regressor_node(r), "nodes_truenodeids", [0])], "cycle"),
        (lambda r: [changed(regressor_node(r), "nodes_truenodeids", [99])], "out of range"),
        (
            lambda r: [changed(regressor_node(r), "nodes_featureids", [4])],
            "feature is out of range",
        ),
        (lambda r: [changed(regressor_node(r), "target_nodeids", [99])], "does not exist"),
        (lambda r: [changed(ensemble_node(r), "nodes_truenodeids", [0])], "cycle"),
    ],
)
def test_graphs_are_refused_by_name(nodes, cause):
    with pytest.raises(errors.Error, match=cause):
        read(graph_of(nodes(np.random.default_rng(0))))


def test_the_extra_is_named_when_it_is_absent(monkeypatch):
    data = zoo.case("onnx-regressor").source
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(errors.UnsupportedError, match=r"bitgrove\[onnx\]"):
        read(data)
