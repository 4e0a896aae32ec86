"""ONNX graphs: inputs, through encoders and arithmetic, into one tree operator, and on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bitgrove.errors import ArgumentTypeError, ModelError, UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest.preprocessing import MAX_COLUMNS, Preprocessing
from bitgrove.forest.trained import InputRules, TrainedModel
from bitgrove.readers.objects import is_a
from bitgrove.readers.onnx import after, before, ensembles
from bitgrove.readers.onnx.attributes import FLOATS, Operator, array_of, type_named
from bitgrove.readers.onnx.ensembles import Ensemble, Rows
from bitgrove.readers.onnx.tensors import Tensor, Tensors

_ENSEMBLES: dict[str, Callable[[Operator, Rows], Ensemble]] = {
    "TreeEnsembleRegressor": ensembles.read_regressor,
    "TreeEnsembleClassifier": ensembles.read_classifier,
    "TreeEnsemble": ensembles.read_ensemble,
}
_RULES = InputRules(absent=None, categories_as_values=True)


class _Input(NamedTuple):
    name: str
    dtype: str
    row_shape: tuple[int, ...]  # with 0 for a width that is not declared

    @property
    def width(self) -> int:
        return self.row_shape[0] if self.row_shape else 1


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
    graph = model.graph
    versions = [each.version for each in model.opset_import if each.domain == "ai.onnx.ml"]
    if not graph.node or not versions:
        raise ModelError("the ONNX model is truncated, or has no tree operator of ai.onnx.ml")
    operators = [Operator(node) for node in graph.node]
    constants = {each.name: array_of(each, each.name) for each in graph.initializer}
    constants |= {each.outputs[0]: each.constant() for each in operators if each.name == "Constant"}
    first, trees, last = _divided([each for each in operators if each.name != "Constant"])

    declared = [each for each in graph.input if each.name not in constants]
    inputs = [_input(each, is_alone=len(declared) == 1) for each in declared]
    if len(inputs) == 1 and not inputs[0].width:
        inputs = [inputs[0]._replace(row_shape=(_implied_width(first, trees),))]
    tensors = _input_tensors(inputs, constants, versions[0])
    for operator in first:
        before.run_operator(operator, tensors)
    features = tensors.operand(trees)
    if features.dtype not in FLOATS or features.ids.ndim != 1:
        raise UnsupportedError(
            f"the trees take {features.dtype} in rows of shape {features.ids.shape}; "
            "only a matrix of float or double is supported"
        )
    rows = Rows(np.dtype(features.dtype), features.ids.size)
    forest, methods, classes = _ENSEMBLES[trees.name](trees, rows)
    outputs = [each.name for each in graph.output]
    names = _column_names(inputs)
    return TrainedModel(
        "onnx",
        forest,
        after.finished_methods(methods, trees, last, constants, outputs),
        # skl2onnx writes underscores for the spaces in a frame's names.
        replace(_RULES, names_lose_spaces=bool(names and " " not in "".join(names))),
        classes,
        names,
        preprocessing=_preprocessing(tensors, features),
    )


def _divided(operators: list[Operator]) -> tuple[list[Operator], Operator, list[Operator]]:
    """Those before the trees, the trees, and those after them."""
    found = [at for at, operator in enumerate(operators) if operator.name in _ENSEMBLES]
    if len(found) != 1:
        raise UnsupportedError(f"the ONNX graph has {len(found)} tree operators, not one")
    first, trees, last = operators[: found[0]], operators[found[0]], operators[found[0] + 1 :]
    for group, known in ((first, before.OPERATORS), ([trees], _ENSEMBLES), (last, after.OPERATORS)):
        for operator in group:
            if operator.name not in known or not operator.is_standard:
                raise UnsupportedError(
                    f"the ONNX operator {operator.name:.40} is not supported there"
                )
    return first, trees, last


def _input(declared: Any, is_alone: bool) -> _Input:
    """One dimension is a row if the input is alone, and otherwise a column."""
    tensor = declared.type.tensor_type
    lengths = [max(dimension.dim_value, 0) for dimension in tensor.shape.dim]
    if len(lengths) > 2 and not is_alone:
        raise UnsupportedError(f"the ONNX input {declared.name!r:.40} has more than two dimensions")
    row_shape = () if len(lengths) == 1 and not is_alone else tuple(lengths[-1:] or [0])
    return _Input(str(declared.name), type_named(tensor.elem_type), row_shape)


def _implied_width(first: list[Operator], trees: Operator) -> int:
    """Of a lone input that declares none. It is 0 if the graph does not tell."""
    if any(operator.name not in before.ELEMENTWISE for operator in first):
        return 0
    counts = [len(each.numbers(n)) for each in first for n in ("scale", "imputed_value_floats")]
    if max(counts, default=0) > 1:
        return max(counts)
    return _ENSEMBLES[trees.name](trees, Rows(np.dtype(np.float32), None)).forest.n_features


def _input_tensors(inputs: list[_Input], constants: dict[str, Any], ml_version: int) -> Tensors:
    """The user's table has the inputs' columns side by side."""
    limits.check_limit(n_inputs := sum(each.width for each in inputs), MAX_COLUMNS, "features")
    tensors, start = Tensors(n_inputs, constants, ml_version), 0
    for each in inputs:
        if not each.width:
            raise UnsupportedError(f"the ONNX input {each.name!r:.40} does not declare its width")
        ids, start = start + np.arange(each.width), start + each.width
        tensors.named[each.name] = Tensor(ids.reshape(each.row_shape), each.dtype)
        if each.dtype == "object":
            tensors.origins |= {at: at for at in ids.tolist()}
    return tensors


def _column_names(inputs: list[_Input]) -> tuple[str, ...] | None:
    are_columns = len(inputs) > 1 and all(each.width == 1 for each in inputs)
    return tuple(each.name for each in inputs) if are_columns else None


def _preprocessing(tensors: Tensors, features: Tensor) -> Preprocessing | None:
    """None if the trees take the inputs as they are."""
    n_inputs = tensors.columns.n_inputs
    if np.array_equal(features.ids, np.arange(n_inputs)):
        return None
    steps = tensors.columns.steps_to(features.ids)
    preprocessing = Preprocessing(n_inputs, steps, tensors.coders())
    preprocessing.validate(features.ids.size)
    return preprocessing
