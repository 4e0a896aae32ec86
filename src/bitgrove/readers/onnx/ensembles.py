"""The tree operators, as onnxruntime runs them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest import link as steps
from bitgrove.forest.assemble import assemble
from bitgrove.forest.forest import Forest
from bitgrove.forest.link import Link, LinkStep
from bitgrove.forest.segments import owners
from bitgrove.forest.trained import Method
from bitgrove.readers.onnx.attributes import Operator
from bitgrove.readers.onnx.trees import OnnxTrees, Weights, new_trees, old_trees

# In the order of their numbers in `TreeEnsemble`.
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_STEPS: dict[str, tuple[LinkStep, ...]] = {
    "NONE": (),
    "SOFTMAX": (steps.Softmax(),),
    "LOGISTIC": (steps.Sigmoid(),),
}


class Rows(NamedTuple):
    """What an operator is given."""

    dtype: np.dtype[Any]
    width: int | None


class Ensemble(NamedTuple):
    forest: Forest
    methods: dict[str, Method]
    classes: NDArray[Any] | None = None


def read_regressor(operator: Operator, rows: Rows) -> Ensemble:
    trees, aggregate = old_trees(operator, "target"), operator.text("aggregate_function", "SUM")
    forest = _forest(operator, trees, rows, operator.integer("n_targets", 1), aggregate)
    return _regression(forest, operator.text("post_transform", "NONE"), np.dtype(np.float32))


def read_ensemble(operator: Operator, rows: Rows) -> Ensemble:
    aggregate = _named(operator, "aggregate_function", 1, _AGGREGATES)
    forest = _forest(
        operator, new_trees(operator), rows, operator.integer("n_targets", 1), aggregate
    )
    transform = _named(operator, "post_transform", 0, _TRANSFORMS)
    if forest.n_groups > 1 and transform in ("SOFTMAX", "LOGISTIC"):
        raise UnsupportedError(
            f"onnxruntime and the standard disagree on TreeEnsemble's post_transform {transform}"
        )
    return _regression(forest, transform, rows.dtype)


def read_classifier(operator: Operator, rows: Rows) -> Ensemble:
    names = operator.texts("classlabels_strings")
    classes = np.array(names, object) if names else operator.integers("classlabels_int64s")
    if len(classes) < 2:
        raise UnsupportedError("a TreeEnsembleClassifier needs at least two classes")
    trees, transform = old_trees(operator, "class"), operator.text("post_transform", "NONE")
    if len(classes) == 2:
        return _binary(operator, trees, rows, classes, transform)
    forest = _forest(operator, trees, rows, len(classes), "SUM")
    raw = Link(forest.n_groups, forest.score_type)
    scores = _finished(raw, _transform(transform))
    return _classification(forest, scores, raw.then(steps.ArgMax()), classes)


def _binary(
    operator: Operator, trees: OnnxTrees, rows: Rows, classes: NDArray[Any], transform: str
) -> Ensemble:
    """The weights give one score, from which both classes' columns are made."""
    if transform == "LOGISTIC" and "base_values" not in operator and _are_mirrored(trees):
        node, output, value = (column[trees.weights.output == 1] for column in trees.weights)
        trees = trees._replace(weights=Weights(node, output - 1, value))
        forest = _forest(operator, trees, rows, 1, "SUM")
        raw = Link(1, forest.score_type)
        scores = _finished(raw, (steps.Mirror(), steps.Sigmoid()))
        return _classification(forest, scores, raw.then(steps.Above(0.0)), classes)
    weights = trees.weights
    if len(np.unique(weights.output)) != 1 or len(operator.numbers("base_values")) > 1:
        raise UnsupportedError(
            "onnxruntime's answers are unreliable for a TreeEnsembleClassifier of two classes "
            "that has base_values for both, or weights for both that are not opposite logits"
        )
    if weights.output[0] != 0:
        raise UnsupportedError("a TreeEnsembleClassifier of two classes must weight the first")
    forest = _forest(operator, trees, rows, 1, "SUM")
    raw = Link(1, forest.score_type)
    is_fraction = bool((weights.value >= 0).all())
    if _transform(transform) == _STEPS["LOGISTIC"]:
        scores = _finished(raw, (steps.Mirror(), steps.Sigmoid()))
    else:
        scores = _finished(raw, (steps.Complement() if is_fraction else steps.Mirror(),))
    return _classification(forest, scores, raw.then(steps.Above(0.5 * is_fraction)), classes)


def _are_mirrored(trees: OnnxTrees) -> bool:
    """Whether each leaf gives the first class minus what it gives the second, as CatBoost's do."""
    node, output, value = trees.weights
    first, second = output == 0, output == 1
    return bool(
        second.any()
        and (first | second).all()
        and np.array_equal(node[first], node[second])
        and np.array_equal(value[first], -value[second])
    )


def _classification(forest: Forest, scores: Link, choice: Link, classes: NDArray[Any]) -> Ensemble:
    methods = {
        "predict_raw": Method.of(Link(forest.n_groups, forest.score_type)),
        "predict": Method.of(choice, classes),
        "predict_proba": Method.of(scores),
    }
    return Ensemble(forest, methods, classes)


def _regression(forest: Forest, transform: str, dtype: np.dtype[Any]) -> Ensemble:
    raw = Link(forest.n_groups, forest.score_type)
    ignored = raw.width == 1 and transform in _TRANSFORMS[:-1]
    output = _finished(raw, () if ignored else _transform(transform), dtype.name)
    return Ensemble(
        forest, {"predict_raw": Method.of(raw), "predict": Method(output, (raw.width,))}
    )


def _finished(raw: Link, transform: tuple[LinkStep, ...], dtype: str = "float32") -> Link:
    link = raw.then(*transform)
    return link if link.dtype == dtype else link.then(steps.Cast(dtype))


def _transform(name: str) -> tuple[LinkStep, ...]:
    if name not in _STEPS:
        raise UnsupportedError(f"the post_transform {name!r:.40} is not supported")
    return _STEPS[name]


def _named(operator: Operator, attribute: str, default: int, names: tuple[str, ...]) -> str:
    if not 0 <= (number := operator.integer(attribute, default)) < len(names):
        operator.refuse(f"has an unknown {attribute}")
    return names[number]


def _forest(
    operator: Operator, trees: OnnxTrees, rows: Rows, n_outputs: int, aggregate: str
) -> Forest:
    if aggregate not in ("SUM", "AVERAGE"):
        raise UnsupportedError(f"the aggregate_function {aggregate!r:.40} is not supported")
    limits.check_limit(n_outputs, limits.MAX_OUTPUTS, "outputs")
    nodes, (node, output, value) = trees.nodes, trees.weights
    if not n_outputs or ((output < 0) | (output >= n_outputs)).any():
        operator.refuse("has a weight for an output that does not exist")
    base = operator.numbers("base_values")
    if len(base) not in (0, n_outputs):
        operator.refuse(f"has {len(base)} base_values for {n_outputs} outputs")

    # Where every tree feeds one output, as in boosting, a leaf needs only one value.
    tree = owners(nodes.tree_start)[node]
    group = np.zeros(len(nodes.tree_start) - 1, np.int64)
    group[tree] = output
    width = 1 if (group[tree] == output).all() else n_outputs
    group *= width == 1
    value_row = np.cumsum(nodes.left == -1) - 1
    limits.check_limit(int(value_row[-1] + 1) * width, limits.MAX_LEAF_VALUES, "leaf values")
    entries = value_row[node] * width + output - group[tree]
    if len(np.unique(entries)) != len(entries):
        raise UnsupportedError(f"a leaf of {operator.name} has two weights for one output")
    values = np.zeros((value_row[-1] + 1, width), rows.dtype)
    values.ravel()[entries] = value

    tested = nodes.feature[nodes.left != -1]
    return assemble(
        replace(nodes, value_row=value_row),
        values,
        n_features=rows.width or int(tested.max(initial=0)) + 1,
        feature_type=rows.dtype,
        base=np.zeros(n_outputs),
        tree_group=group,
        sets=trees.sets,
        averaged=aggregate == "AVERAGE",
        bias=base if len(base) else None,
    )
