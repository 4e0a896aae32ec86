"""Each library's own keywords for predicting."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.requests import Request, with_defaults
from bitgrove.runtime.toolchain import LOCK

_LIBRARIES = ("xgboost", "lightgbm", "catboost")


class Keywords(TypedDict, total=False):
    """A model takes only those of its own library."""

    # XGBoost
    output_margin: bool
    iteration_range: tuple[int, int] | None
    base_margin: ArrayLike | None
    strict_shape: bool
    predict_type: str
    missing: float
    # XGBoost and LightGBM
    pred_leaf: bool
    pred_contribs: bool
    pred_interactions: bool
    pred_contrib: bool
    validate_features: bool
    # LightGBM
    raw_score: bool
    start_iteration: int
    num_iteration: int | None
    num_threads: int
    n_jobs: int
    verbosity: int
    # CatBoost
    prediction_type: str | None
    ntree_start: int
    ntree_end: int
    thread_count: int
    task_type: str
    # LightGBM and CatBoost
    verbose: int | None


def request_for(trained: TrainedModel, name: str, given: Mapping[str, Any]) -> Request:
    """What the method `name` means by these keywords."""
    if not trained.is_composite and trained.library in _LIBRARIES:
        with LOCK:
            library = import_module(f"bitgrove.readers.{trained.library}.keywords")
        request: Request = library.request(trained, name, given)
        return request
    with_defaults(trained, name, given)
    return Request(None if name == "apply" else trained.methods[name])
