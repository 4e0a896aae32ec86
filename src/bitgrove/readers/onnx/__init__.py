"""ONNX graphs: one input, through Scaler, Cast and Identity, into one tree operator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.errors import ArgumentTypeError, ModelError, UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest import link as steps
from bitgrove.forest.preprocessing import MAX_COLUMNS, Preprocessing
from bitgrove.forest.preprocessing.steps import Arithmetic, Cast, Step
from bitgrove.forest.trained import InputRules, Method, TrainedModel
from bitgrove.readers.objects import is_a
from bitgrove.readers.onnx import ensembles
from bitgrove.readers.onnx.attributes import Operator
from bitgrove.readers.onnx.ensembles import Ensemble, Rows

_ENSEMBLES: dict[str, Callable[[Operator, Rows], Ensemble]] = {
    "TreeEnsembleRegressor": ensembles.read_regressor,
    "TreeEnsembleClassifier": ensembles.read_classifier,
    "TreeEnsemble": ensembles.read_ensemble,
}
_BEFORE, _AFTER = ("Scaler", "Cast", "Identity"), ("Cast", "Identity", "ZipMap")
_FLOATS = {1: "float32", 11: "float64"}  # by ONNX's number for the type
_LABEL_TYPES = {**_FLOATS, 6: "int32", 7: "int64", 8: "object", 9: "bool"}
_RULES = InputRules(absent=None, categories_as_values=True)


def read_file(data: bytes) -> TrainedModel:
    try:
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    except ImportError:
        raise UnsupportedError("reading ONNX needs `pip install bitgrove[onnx]`") from None
    try:
        model = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"the ONNX model is truncated or damaged: {error}") from None
    return read_object(model)


@np.errstate(all="ignore")
def read_object(model: Any) -> TrainedModel:
    if not is_a(model, "ModelProto"):
        raise ArgumentTypeError(f"ONNX's {type(model).__name__} is not a model")
    if not model.graph.node or all(each.domain != "ai.onnx.ml" for each in model.opset_import):
        raise ModelError("the ONNX model is truncated, or has no tree operator of ai.onnx.ml")
    operators = [Operator(node) for node in model.graph.node]
    found = [at for at, operator in enumerate(operators) if operator.name in _ENSEMBLES]
    if len(found) != 1:
        raise UnsupportedError(f"the ONNX graph has {len(found)} tree operators, not one")
    before, trees, after = operators[: found[0]], operators[found[0]], operators[found[0] + 1 :]
    for group, known in ((before, _BEFORE), ([trees], _ENSEMBLES), (after, _AFTER)):
        for operator in group:
            if operator.name not in known or not operator.is_standard:
                raise UnsupportedError(
                    f"the ONNX operator {operator.name:.40} is not supported there"
                )
            if len(operator.inputs) != 1 or not operator.outputs:
                operator.refuse("does not have one input and an output")

    rows, preparation = _prepare(model.graph, [*before, trees])
    forest, methods, classes = _ENSEMBLES[trees.name](trees, rows)
    _finish(methods, trees, after)
    preprocessing = None
    if preparation:
        preprocessing = Preprocessing(forest.n_features, preparation)
        preprocessing.validate(forest.n_features)
    return TrainedModel("onnx", forest, methods, _RULES, classes, preprocessing=preprocessing)


def _prepare(graph: Any, chain: list[Operator]) -> tuple[Rows, tuple[Step, ...]]:
    """What reaches the last operator, and the steps to it if they do more than round."""
    if len(graph.input) != 1:
        raise UnsupportedError(f"the ONNX graph has {len(graph.input)} inputs, not one")
    names = [graph.input[0].name, *(operator.outputs[0] for operator in chain[:-1])]
    if names != [operator.inputs[0] for operator in chain]:
        raise UnsupportedError("the ONNX graph is not one chain from its input to its trees")
    declared = graph.input[0].type.tensor_type
    dtype, dimensions = _float_type(declared.elem_type), declared.shape.dim
    width = max(dimensions[-1].dim_value, 0) if dimensions else 0
    limits.check_limit(width, MAX_COLUMNS, "features")
    preparation: list[Step] = [Cast(dtype)]
    is_plain = True
    for operator in chain[:-1]:
        if operator.name == "Cast":
            preparation.append(Cast(new_type := _float_type(operator.integer("to", 0))))
            is_plain &= new_type == dtype
            dtype = new_type
        elif operator.name == "Scaler":
            offset, scale = operator.numbers("offset"), operator.numbers("scale")
            width = width or (len(scale) if len(scale) > 1 else 0)
            if not width or len(offset) != len(scale) or len(scale) not in (1, width):
                operator.refuse("does not have an offset and a scale for each column")
            limits.check_limit(width * len(preparation), MAX_COLUMNS * 8, "scaled columns")
            preparation.append(Arithmetic("subtract", np.resize(offset, width)))
            preparation += [
                Arithmetic("multiply", np.resize(scale, width)),
                Cast(dtype := "float32"),
            ]
            is_plain = False
    return Rows(np.dtype(dtype), width or None), () if is_plain else tuple(preparation)


def _finish(methods: dict[str, Method], trees: Operator, after: list[Operator]) -> None:
    """Applies casts to the answers. A ZipMap only names the columns, which stay an array."""
    answers = dict(zip(trees.outputs, ("predict", "predict_proba"), strict=False))
    for operator in after:
        if (name := answers.get(operator.inputs[0])) not in methods:
            operator.refuse("takes something other than an answer of the trees")
        answers[operator.outputs[0]] = name
        method, to = methods[name], operator.integer("to", 0)
        if operator.name != "Cast":
            continue
        if method.labels is None:
            methods[name] = replace(method, link=method.link.then(steps.Cast(_float_type(to))))
        elif to in _LABEL_TYPES and (_LABEL_TYPES[to] == "object") == (
            method.labels.dtype == object
        ):
            methods[name] = replace(method, labels=method.labels.astype(_LABEL_TYPES[to]))
        else:
            raise UnsupportedError(f"a Cast of labels to ONNX's type {to} is not supported")


def _float_type(number: int) -> str:
    if number not in _FLOATS:
        raise UnsupportedError(f"ONNX's type {number} is not supported; only float and double are")
    return _FLOATS[number]
