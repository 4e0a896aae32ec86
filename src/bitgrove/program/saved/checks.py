"""Checks that the parts of a loaded model fit together, as those of a reader's model do."""

import math

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest.formulas import Scope, Shape
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.forest.validate import validate

_FLOATS = ("float32", "float64")


def check_model(model: TrainedModel) -> None:
    _check_parts(model)
    _count_answers(model)


def _check_parts(model: TrainedModel) -> None:
    forest = model.forest
    validate(forest)
    for member in model.members:
        _check_parts(member)
    needed = {"predict"} if model.is_composite else {"predict", "predict_raw"}
    _require(needed <= set(model.methods), "lacks predict or predict_raw")
    for name, method in (*model.methods.items(), *model.interface.other_methods.items()):
        _check_method(name, method, model.shape_of(name, method).n_classes)
    _require(model.interface.dropped_rounds >= 0, "has a negative count of rounds")
    if model.is_composite:
        by_formulas = all(method.source for method in model.methods.values())
        _require(by_formulas and not forest.n_trees, "has both formulas and trees of its own")
    if raw := model.methods.get("predict_raw"):
        _require(not raw.link.steps and raw.sections is None, "has a link on its raw scores")

    if model.preprocessing is not None:
        model.preprocessing.validate(forest.n_features)
    n_inputs, names = model.n_inputs, model.feature_names
    _require(names is None or len(names) == n_inputs, "has the wrong number of feature names")
    _require(all(0 <= k < n_inputs for k in model.categories), "has categories of no feature")
    is_number = model.leaf_id_type.kind in "iu" or model.leaf_id_type.name in _FLOATS
    _require(is_number, "has leaf ids that are not numbers")
    if model.leaf_id_shape is not None:
        _require(_holds(model.leaf_id_shape, forest.n_trees), "has leaf ids of the wrong shape")


def _count_answers(model: TrainedModel) -> int:
    """Members that are asked many times at every level would let a small file claim any work."""
    costs, asked = [_count_answers(member) for member in model.members], list[int]()

    def answer(number: int, method: str, _: int) -> Shape:
        asked[-1] += 1 + costs[number]
        return model.members[number].shapes[method]

    for method in model.methods.values():
        asked.append(0)
        if method.source:
            method.source.shape(Scope(model.forest.n_features, answer))
    limits.check_limit(max(asked), limits.MAX_ANSWERS, "answers of members")
    return max(asked)


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise ModelError(f"the saved model {complaint}")


def _holds(shape: tuple[int, ...], count: int) -> bool:
    lengths_fit = all(0 <= length <= limits.MAX_TREES for length in shape)
    return len(shape) <= 2 and lengths_fit and math.prod(shape) == count


def _check_method(name: str, method: Method, n_classes: int) -> None:
    link, labels = method.link, method.labels
    _require(_holds(method.row_shape, link.width), f"has the wrong shape for {name}")
    if method.sections is not None:
        divides = min(method.sections, default=0) > 0 and sum(method.sections) == link.width
        _require(divides, f"has sections that do not divide up the columns of {name}")
    if labels is not None:
        _require(n_classes and link.dtype.kind == "i", f"has labels, but no classes, for {name}")
        _require(labels.ndim == 1 and len(labels) >= n_classes, f"has too few labels for {name}")
