"""GradientBoosting, and the losses that it shares with HistGradientBoosting."""

from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest import link as steps
from bitgrove.forest.forest import Forest
from bitgrove.forest.link import Link, LinkStep
from bitgrove.forest.trained import InputRules, Method, TrainedModel
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn.trees import RULES, read_trees

_INVERSE_LINKS: dict[str, tuple[LinkStep, ...]] = {
    "IdentityLink": (),
    "LogLink": (steps.Exp(),),
    "LogitLink": (steps.Sigmoid(),),
    "HalfLogitLink": (steps.Multiply(2.0), steps.Sigmoid()),
    "MultinomialLogit": (steps.Softmax(),),
}


def read_estimator(source: Any) -> TrainedModel:
    require_fitted(source, "estimators_")
    _require_constant(source.init_)
    n_features, (n_rounds, n_groups) = int(source.n_features_in_), source.estimators_.shape
    trees = [estimator.tree_ for estimator in source.estimators_.ravel()]
    forest = read_trees(
        trees,
        lambda number, leaves: source.learning_rate * trees[number].value[leaves],
        n_features,
        source._raw_predict_init(np.zeros((1, n_features), np.float32))[0],
        **round_layout(n_rounds, n_groups),
    )
    model = boosted_model(source, forest, RULES, zero_is_positive=True)
    shape = None if model.classes is None else (n_rounds, n_groups)
    return replace(model, leaf_id_type=np.dtype(np.float64), leaf_id_shape=shape)


def round_layout(n_rounds: int, n_groups: int) -> dict[str, Any]:
    """Each round has one tree for each output."""
    return {
        "tree_group": np.tile(np.arange(n_groups), n_rounds),
        "round_start": np.arange(n_rounds + 1) * n_groups,
    }


def boosted_model(
    source: Any, forest: Forest, rules: InputRules, zero_is_positive: bool
) -> TrainedModel:
    link_name = type(source._loss.link).__name__
    if link_name not in _INVERSE_LINKS:
        raise UnsupportedError(f"a loss with the link {link_name} is not supported")
    raw = Link(forest.n_groups, forest.score_type)
    output = raw.then(*_INVERSE_LINKS[link_name])
    methods = {"predict_raw": Method.of(raw), "predict": Method.of(output)}
    if not is_a(source, "ClassifierMixin"):
        return TrainedModel("sklearn", forest, methods, rules)
    classes = np.array(source.classes_)
    choice = steps.Above(0.0, zero_is_positive) if forest.n_groups == 1 else steps.ArgMax()
    # Trained on one class, a model still has a second, which it never prefers.
    methods["predict"] = Method.of(raw.then(choice), np.resize(classes, max(2, len(classes))))
    methods["predict_proba"] = Method.of(output.with_column_per_class())
    methods["decision_function"] = methods["predict_raw"]
    return TrainedModel("sklearn", forest, methods, rules, classes)


def _require_constant(init: Any) -> None:
    is_dummy = type(init).__module__ == "sklearn.dummy" and init.strategy != "stratified"
    if not (is_dummy or isinstance(init, str)):
        raise UnsupportedError(f"init={type(init).__name__} gives each row its own initial score")
