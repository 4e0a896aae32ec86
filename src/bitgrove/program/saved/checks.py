"""Checks that the parts of a loaded model fit together, as those of a reader's model do."""

import math

import numpy as np

from bitgrove.errors import ModelError
from bitgrove.forest import limits
from bitgrove.forest import link as steps
from bitgrove.forest.forest import Forest
from bitgrove.forest.link import Link
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.forest.validate import validate

_MAX_STEPS = 32
_FLOATS, _INTEGERS = ("float32", "float64"), ("int32", "int64")
# These keep their row in the place of its scores.
_IN_PLACE = (steps.Softmax, steps.Sort, steps.Expectiles, steps.SectionArgMax)


def check_model(model: TrainedModel) -> None:
    forest = model.forest
    validate(forest)
    _require({"predict", "predict_raw"} <= set(model.methods), "lacks predict or predict_raw")
    for name, method in (*model.methods.items(), *model.interface.other_methods.items()):
        _check_method(name, method, forest)
    _require(model.interface.dropped_rounds >= 0, "has a negative count of rounds")
    raw = model.methods["predict_raw"]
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


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise ModelError(f"the saved model {complaint}")


def _holds(shape: tuple[int, ...], count: int) -> bool:
    lengths_fit = all(0 <= length <= limits.MAX_TREES for length in shape)
    return len(shape) <= 2 and lengths_fit and math.prod(shape) == count


def _check_method(name: str, method: Method, forest: Forest) -> None:
    link, labels = method.link, method.labels
    fits = (link.n_groups, link.score_type) == (forest.n_groups, forest.score_type)
    _require(fits, f"has a link for {name} that does not fit its forest's outputs")
    n_classes = _classes_of(link)
    _require(_holds(method.row_shape, link.width), f"has the wrong shape for {name}")
    if method.sections is not None:
        divides = min(method.sections, default=0) > 0 and sum(method.sections) == link.width
        _require(divides, f"has sections that do not divide up the columns of {name}")
    if labels is not None:
        _require(n_classes and link.dtype.kind == "i", f"has labels, but no classes, for {name}")
        _require(labels.ndim == 1 and len(labels) >= n_classes, f"has too few labels for {name}")


def _classes_of(link: Link) -> int:
    """Checks each step against what it is given. Class numbers stay below the result, if any."""
    limits.check_limit(len(link.steps), _MAX_STEPS, "steps in a link")
    x, n_classes = np.empty((0, link.n_groups), link.score_type), 0
    for step in link.steps:
        if isinstance(step, steps.Cast):
            fits = step.dtype in _FLOATS or (step.dtype in _INTEGERS and x.dtype.kind == "i")
        elif isinstance(step, _IN_PLACE):
            fits = x.dtype == link.score_type and x.shape[1] <= link.n_groups
        else:
            fits = x.dtype.kind == "f"
        _require(fits, f"has a link whose step {step!s:.80} cannot follow those before it")
        if isinstance(step, steps.Above | steps.ArgMax | steps.SectionArgMax):
            n_classes = 2 if isinstance(step, steps.Above) else x.shape[1]
        x = Link(x.shape[1], x.dtype, (step,)).apply(x)
    return n_classes
