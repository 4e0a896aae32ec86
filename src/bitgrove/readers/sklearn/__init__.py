"""scikit-learn: tree estimators, pipelines, linear models, and the wrappers around them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bitgrove.errors import UnsupportedError
from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn import (
    boosting,
    calibration,
    committees,
    forests,
    histogram,
    linear,
    outputs,
    targets,
)
from bitgrove.readers.sklearn.attributes import feature_names, version
from bitgrove.readers.sklearn.encoders import has_own_encoder
from bitgrove.readers.sklearn.members import Read
from bitgrove.readers.sklearn.pipeline import read_pipeline, with_steps

# By the name of an estimator's class, or of one of its ancestors.
_ESTIMATORS: dict[str, Callable[[Any], TrainedModel]] = {
    "BaseDecisionTree": forests.read_tree,
    "ForestClassifier": forests.read_forest,
    "ForestRegressor": forests.read_forest,
    "IsolationForest": forests.read_isolation_forest,
    "BaseGradientBoosting": boosting.read_estimator,
    "BaseHistGradientBoosting": histogram.read_estimator,
    "LinearClassifierMixin": linear.read_classifier,
    "LinearModel": linear.read_regressor,
    "BaseSGDRegressor": linear.read_regressor,
    "_GeneralizedLinearRegressor": linear.read_regressor,
}
_COMPOSITES: dict[str, Callable[[Any, Read], TrainedModel]] = {
    "CalibratedClassifierCV": calibration.read_calibrated,
    "BaseThresholdClassifier": calibration.read_threshold,
    "TransformedTargetRegressor": targets.read_transformed_target,
    "_BaseVoting": committees.read_voting,
    "_BaseStacking": committees.read_stacking,
    "BaggingClassifier": committees.read_bagging,
    "BaggingRegressor": committees.read_bagging,
    "BaseWeightBoosting": committees.read_adaboost,
    "_MultiOutputEstimator": outputs.read_multi_output,
    "OneVsRestClassifier": outputs.read_one_vs_rest,
    "RFE": outputs.read_selection,
}
# These only hand on a call.
_WRAPPERS = {"BaseSearchCV": "best_estimator_", "FrozenEstimator": "estimator"}
_OLDEST_VERSION = (1, 4)  # before it, leaves held counts, and categories had no encoder


def read_object(source: Any, read_inner: Callable[[Any], TrainedModel]) -> TrainedModel:
    """`read_inner` reads an estimator of any library."""
    if version() < _OLDEST_VERSION:
        raise UnsupportedError("scikit-learn before 1.4 is not supported")
    if is_a(source, "Pipeline"):
        return read_pipeline(source, read_inner)
    for wrapper, attribute in _WRAPPERS.items():
        if is_a(source, wrapper):
            if vars(source).get("refit") is False:
                raise UnsupportedError("a search with refit=False keeps no fitted estimator")
            require_fitted(source, attribute)
            return read_inner(getattr(source, attribute))
    for ancestor, combine in _COMPOSITES.items():
        if is_a(source, ancestor):
            return combine(source, read_inner)
    for ancestor, reader in _ESTIMATORS.items():
        if is_a(source, ancestor):
            model = replace(reader(source), feature_names=feature_names(source))
            return with_steps(model, [], source) if has_own_encoder(source) else model
    raise UnsupportedError(f"scikit-learn's {type(source).__name__} is not a supported estimator")


def unwrapped(source: Any) -> Any:
    """The estimator to which any searches and frozen estimators hand their calls."""
    for wrapper, attribute in _WRAPPERS.items():
        if is_a(source, wrapper):
            return unwrapped(getattr(source, attribute))
    return source
