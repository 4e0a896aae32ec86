"""The zoo's ONNX graphs: random trees in each operator, with onnxruntime's answers."""

from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.optional import onnxruntime
from tests.readers.data import Case

MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")]
OPERANDS = np.array([-np.inf, -1.5, -0.0, 0.1, 1, 2, 7, np.inf], np.float32)
N_TREES, N_TESTS, N_FEATURES = 6, 7, 4  # the trees are complete


def graph_of(nodes, dtype=np.float32, outputs=("Y",), version=3, width=N_FEATURES):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    X = helper.make_tensor_value_info("X", element, [None, width])
    graph = helper.make_graph(nodes, "g", [X], [*map(helper.make_empty_tensor_value_info, outputs)])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def operator(name, source, outputs, **attributes):
    domain = "" if name in ("Cast", "Identity", "Relu") else "ai.onnx.ml"
    return helper.make_node(name, [source], outputs, domain=domain, **attributes)


def run(model, X):
    """A row at a time and on one thread, so that trees are added in order."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    dtype = helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    rows = [session.run(None, {session.get_inputs()[0].name: x[None].astype(dtype)}) for x in X]
    outputs = [np.concatenate(each) for each in zip(*rows, strict=True)]
    if isinstance(outputs[-1].flat[0], dict):
        outputs[-1] = np.array([list(row.values()) for row in outputs[-1]], np.float32)
    return dict(zip(("predict", "predict_proba"), outputs, strict=False))


def case_of(rng, model):
    values = np.concatenate([OPERANDS, np.nextafter(OPERANDS, 9), [np.nan, np.nan, 0.1, 1.5]])
    X = rng.choice(values, (120, N_FEATURES))
    return Case(model.SerializeToString(), X, run(model, X))


def old_attributes(rng, prefix, n_outputs, every_output=False, lowest=-0.3):
    size = 2 * N_TESTS + 1
    tree, node = np.divmod(np.arange(N_TREES * size), size)
    is_leaf = node >= N_TESTS
    leaves = np.flatnonzero(is_leaf).repeat(n_outputs if every_output else 1)
    outputs = np.arange(len(leaves)) if every_output else tree[leaves]
    attributes = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(is_leaf, "LEAF", rng.choice(MODES[:-1], len(node))),
        "nodes_featureids": rng.integers(N_FEATURES, size=len(node)),
        "nodes_values": rng.choice(OPERANDS, len(node)),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        "nodes_missing_value_tracks_true": rng.integers(2, size=len(node)),
        f"{prefix}_treeids": tree[leaves],
        f"{prefix}_nodeids": node[leaves],
        f"{prefix}_ids": outputs % n_outputs,
        f"{prefix}_weights": rng.uniform(lowest, 0.16, len(leaves)),
    }
    return {name: values.tolist() for name, values in attributes.items()}


def regressor_node(rng, source="X", n_targets=1, **more):
    attributes = old_attributes(rng, "target", n_targets, every_output=True) | more
    return operator("TreeEnsembleRegressor", source, ["Y"], n_targets=n_targets, **attributes)


def regressor(rng, dtype=np.float32, **more):
    return case_of(rng, graph_of([regressor_node(rng, **more)], dtype))


def classifier(rng, labels, lowest=-0.3, **more):
    kind = "strings" if isinstance(labels[0], str) else "int64s"
    named = {f"classlabels_{kind}": labels}
    attributes = old_attributes(rng, "class", len(labels) if labels[2:] else 1, lowest=lowest)
    nodes = [
        operator("TreeEnsembleClassifier", "X", ["label", "P"], **attributes | named | more),
        operator("Identity", "label", ["Y"])
        if kind == "strings"
        else operator("Cast", "label", ["Y"], to=TensorProto.INT32),
        operator("ZipMap", "P", ["Z"], **named),
    ]
    return case_of(rng, graph_of(nodes, outputs=("Y", "Z")))


def scaled(rng, dtype):
    nodes = [
        operator("Scaler", "X", ["A"], offset=[0.1, 0.0, -1.0, 1.0], scale=[0.3, 0.1, 1.0, -7.0]),
        operator("Identity", "A", ["B"]),
        operator("Cast", "B", ["C"], to=TensorProto.FLOAT),
        regressor_node(rng, "C"),
    ]
    return case_of(rng, graph_of(nodes, dtype))


def ensemble_node(rng, dtype=np.float32, n_targets=1, **more):
    tree, node = np.divmod(np.arange(N_TREES * N_TESTS), N_TESTS)
    modes = rng.integers(len(MODES), size=len(node)).astype(np.uint8)
    sets = [
        [*rng.choice([1, 2, 7, 9], 3, replace=False), np.nan] for _ in range((modes == 6).sum())
    ]
    n_leaves = N_TREES * (N_TESTS + 1)
    lists = {
        "tree_roots": np.flatnonzero(node == 0),
        "nodes_featureids": rng.integers(N_FEATURES, size=len(node)),
        "nodes_missing_value_tracks_true": rng.integers(2, size=len(node)),
        "leaf_targetids": rng.integers(n_targets, size=n_leaves),
    }
    for side, child in (("true", 2 * node + 1), ("false", 2 * node + 2)):
        is_leaf = child >= N_TESTS
        lists[f"nodes_{side}leafs"] = is_leaf.astype(int)
        lists[f"nodes_{side}nodeids"] = tree * N_TESTS + child + is_leaf * (tree - N_TESTS)
    tensors = {
        "nodes_modes": modes,
        "nodes_splits": rng.choice(OPERANDS, len(node)).astype(dtype),
        "membership_values": np.ravel(sets).astype(dtype),
        "leaf_weights": rng.standard_normal(n_leaves).astype(dtype),
    }
    more |= {name: values.tolist() for name, values in lists.items()}
    more |= {name: numpy_helper.from_array(values) for name, values in tensors.items()}
    return operator("TreeEnsemble", "X", ["Y"], n_targets=n_targets, **more)


def ensemble(rng, dtype=np.float32, **more):
    return case_of(rng, graph_of([ensemble_node(rng, dtype, **more)], dtype, version=5))


GRAPHS = {
    "regressor": partial(regressor, base_values=[0.7], post_transform="LOGISTIC"),
    "softmax": partial(regressor, n_targets=3, post_transform="SOFTMAX"),
    "double": partial(regressor, dtype=np.float64),
    "average": partial(
        regressor, n_targets=2, aggregate_function="AVERAGE", base_values=[1.0, 2.0]
    ),
    "classes": partial(classifier, labels=[5, 7, 9], post_transform="SOFTMAX"),
    "words": partial(classifier, labels=["a", "b", "c"], base_values=[0.1, 0.2, -0.1]),
    "fractions": partial(classifier, labels=[5, 7], lowest=0.0),
    "margins": partial(classifier, labels=["no", "yes"], base_values=[0.4]),
    "logistic": partial(classifier, labels=[0, 1], post_transform="LOGISTIC", base_values=[0.4]),
    "logistic-fractions": partial(classifier, labels=[0, 1], lowest=0.0, post_transform="LOGISTIC"),
    "scaled": partial(scaled, dtype=np.float32),
    "scaled-double": partial(scaled, dtype=np.float64),
    "ensemble": ensemble,
    "ensemble-double": partial(ensemble, dtype=np.float64, n_targets=3, aggregate_function=0),
}
CASES = {f"onnx-{name}": make for name, make in GRAPHS.items()}
