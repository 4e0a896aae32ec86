"""What scikit-learn's tools ask of an estimator, beyond its predictions."""

import warnings
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.objects import is_a

Score = Literal["usual", "pooled", "other"]

# By the class that defines `score`.
_SCORES: dict[str, Score] = {
    "ClassifierMixin": "usual",
    "RegressorMixin": "usual",
    "MultiOutputClassifier": "usual",
    "CatBoostClassifier": "usual",
    "CatBoostRegressor": "pooled",
}


def with_attributes(model: TrainedModel, source: object) -> TrainedModel:
    """Takes them from the outermost estimator, since a wrapper may hide its members' own."""
    interface = replace(model.interface, importances=_importances(source), score=_score(source))
    return replace(model, interface=interface)


def _importances(source: Any) -> NDArray[Any] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            importances = np.array(source.feature_importances_)
    except MemoryError:
        raise
    except Exception:  # each library has its own error for a model that has none
        return None
    return importances if importances.ndim == 1 and importances.dtype.kind in "iuf" else None


def _score(source: Any) -> Score:
    owner = next((kind.__name__ for kind in type(source).__mro__ if "score" in vars(kind)), None)
    if owner == "Pipeline":
        return _score(source.steps[-1][1])
    if owner == "BaseSearchCV" and source.scoring is None:
        return _score(source.best_estimator_)
    if owner == "RFE" or (owner == "RFECV" and source.scoring is None):
        return _score(source.estimator_)
    if is_a(source, "FrozenEstimator"):
        return _score(source.estimator)
    if owner is None:
        return "other" if is_a(source, "LGBMRanker") else "usual"
    return _SCORES.get(owner, "other")
