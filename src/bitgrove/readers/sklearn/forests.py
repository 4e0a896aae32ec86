"""Decision trees, random forests, extra trees and isolation forests."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest import link as steps
from bitgrove.forest.link import Link
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn.encoders import has_own_encoder
from bitgrove.readers.sklearn.trees import RULES, read_trees


def read_tree(source: Any) -> TrainedModel:
    require_fitted(source, "tree_")
    return replace(_average(source, [source.tree_]), leaf_id_shape=())


def read_forest(source: Any) -> TrainedModel:
    require_fitted(source, "estimators_")
    return _average(source, [estimator.tree_ for estimator in source.estimators_])


def _average(source: Any, trees: list[Any]) -> TrainedModel:
    classifies = is_a(source, "ClassifierMixin")
    sizes = np.ravel(source.n_classes_) if classifies else np.ones(source.n_outputs_, int)
    # An output with few classes is padded to as many as the others have.
    is_real = np.arange(sizes.max()) < sizes[:, None]
    forest = read_trees(
        trees,
        lambda number, leaves: trees[number].value[leaves][:, is_real],
        int(source.n_features_in_),
        np.zeros(sizes.sum()),
        is_encoded=has_own_encoder(source),
        averaged=True,
    )
    raw = Link(forest.n_groups, forest.score_type)
    methods = {"predict_raw": Method.of(raw), "predict": Method.of(raw)}
    classes = None
    if classifies and len(sizes) == 1:
        classes = np.array(source.classes_)
        methods["predict_proba"] = Method(raw, (raw.width,))
        methods["predict"] = Method.of(raw.then(steps.ArgMax()), classes)
    elif classifies:
        sections = tuple(sizes.tolist())
        labels = np.concatenate(source.classes_, dtype=source.classes_[0].dtype, casting="unsafe")
        methods["predict_proba"] = Method(raw, (raw.width,), sections=sections)
        methods["predict"] = Method.of(raw.then(steps.SectionArgMax(sections)), labels)
    return TrainedModel("sklearn", forest, methods, RULES, classes, leaf_id_type=np.dtype(np.intp))


def read_isolation_forest(source: Any) -> TrainedModel:
    """The raw score is the total length of a row's paths."""
    require_fitted(source, "offset_")
    n_features = int(source.n_features_in_)

    def path_lengths(number: int, leaves: NDArray[np.int64]) -> NDArray[np.float64]:
        depths = source._decision_path_lengths[number][leaves]
        return np.asarray(depths + source._average_path_length_per_tree[number][leaves] - 1.0)

    trees = [estimator.tree_ for estimator in source.estimators_]
    features = source.estimators_features_ if source._max_features != n_features else None
    forest = read_trees(trees, path_lengths, n_features, np.zeros(1), features)
    raw = Link(1, forest.score_type)
    if typical := len(trees) * _average_path_length(source._max_samples):
        exponent = raw.then(steps.Divide(-typical))
    else:
        exponent = raw.then(steps.Multiply(0.0), steps.Add(-1.0))
    scores = exponent.then(steps.Power(2.0), steps.Multiply(-1.0))
    decision = scores.then(steps.Add(-float(source.offset_)))
    methods = {
        "predict_raw": Method.of(raw),
        "score_samples": Method.of(scores),
        "decision_function": Method.of(decision),
        "predict": Method.of(decision.then(steps.Above(0.0, inclusive=True)), np.array([-1, 1])),
    }
    return TrainedModel("sklearn", forest, methods, RULES, leaf_id_type=np.dtype(np.intp))


def _average_path_length(n: int) -> float:
    """Of a failed search in a binary tree of `n` keys."""
    if n <= 2:
        return n - 1.0
    return float(2.0 * (np.log(n - 1.0) + np.euler_gamma) - 2.0 * (n - 1.0) / n)
