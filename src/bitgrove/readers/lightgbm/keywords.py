"""The keywords of LightGBM's predicting methods."""

from collections.abc import Mapping
from typing import Any

from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.requests import (
    Request,
    refuse_any,
    run_of_rounds,
    whole_number,
    with_defaults,
)
from bitgrove.readers.rounds import rescaled

_UNSUPPORTED = ("pred_early_stop", "predict_disable_shape_check")
_IGNORED = ("validate_features", "num_threads", "n_jobs", "verbose", "verbosity")
_DEFAULTS = {
    "start_iteration": 0,
    "num_iteration": None,
    **dict.fromkeys(("raw_score", "pred_leaf", "pred_contrib", *_UNSUPPORTED, *_IGNORED), False),
}


def request(trained: TrainedModel, name: str, given: Mapping[str, Any]) -> Request:
    values = with_defaults(trained, name, given, **_DEFAULTS)
    refuse_any(values, *_UNSUPPORTED)
    rounds = _rounds(trained, values["start_iteration"], values["num_iteration"])
    if values["pred_contrib"]:
        width = trained.forest.n_groups * (trained.forest.n_features + 1)
        return Request(None, rounds, row_shape=(width,), explains="contributions")
    if name == "apply" or values["pred_leaf"]:
        return Request(None, rounds)
    method = trained.methods["predict_raw" if values["raw_score"] else name]
    if rounds is not None:
        method = rescaled(method, len(rounds), trained.forest.n_rounds)
    return Request(method, rounds)


def _rounds(trained: TrainedModel, first: object, count: object) -> range | None:
    """LightGBM clips both ends to the rounds that it has, and a count below 1 means all."""
    whole = trained.forest.n_rounds + trained.interface.dropped_rounds
    start = min(max(whole_number(first, "start_iteration"), 0), whole)
    if count is None and not start:
        return None
    length = 0 if count is None else whole_number(count, "num_iteration")
    stop = min(start + length, whole) if length > 0 else whole
    return run_of_rounds(trained, start, stop, f"start_iteration={first}, num_iteration={count}")
