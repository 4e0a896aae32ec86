"""The keywords of XGBoost's predicting methods."""

from collections.abc import Mapping
from typing import Any

from bitgrove.errors import ArgumentTypeError, OptionError
from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.requests import (
    Request,
    refuse_any,
    run_of_rounds,
    whole_number,
    with_defaults,
)

_UNSUPPORTED = ("approx_contribs", "training")
_KINDS = ("output_margin", "pred_leaf", "pred_contribs", "pred_interactions")
_COMMON = {"iteration_range": None, "base_margin": None, "validate_features": True}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "predict": _COMMON | dict.fromkeys((*_KINDS, "strict_shape", *_UNSUPPORTED), False),
    "inplace_predict": _COMMON | {"predict_type": "value", "missing": None, "strict_shape": False},
    "predict_proba": _COMMON,
    "apply": {"iteration_range": None},
}


def request(trained: TrainedModel, name: str, given: Mapping[str, Any]) -> Request:
    values = {
        **_DEFAULTS["predict"],
        **_DEFAULTS["inplace_predict"],
        **with_defaults(trained, name, given, **_DEFAULTS.get(name, {})),
    }
    refuse_any(values, *_UNSUPPORTED)
    if values["predict_type"] not in ("value", "margin"):
        raise OptionError(f'predict_type is "value" or "margin", not {values["predict_type"]!r}')
    # Only a booster has `inplace_predict`, so it answers as the wrapper's booster does.
    is_wrapper = trained.interface.is_wrapper and name != "inplace_predict"
    if name == "inplace_predict" and values["iteration_range"] is None:
        values["iteration_range"] = 0, 0
    rounds = _rounds(trained, values["iteration_range"], is_wrapper)
    is_raw, ignores_names = values["output_margin"], not values["validate_features"]
    if name == "apply" or values["pred_leaf"]:
        if others := [kind for kind in _KINDS if values[kind] and kind != "pred_leaf"]:
            raise OptionError(f"{others[0]} and pred_leaf cannot both be set")
        shape = _leaf_shape(trained, rounds, values["strict_shape"])
        return Request(None, rounds, row_shape=shape, ignores_names=ignores_names)
    if values["pred_contribs"] or values["pred_interactions"]:
        return _explaining(trained, values, rounds)
    if is_raw or values["predict_type"] == "margin":
        method = trained.methods["predict_raw"]
    elif name == "inplace_predict":
        method = trained.interface.other_methods.get(name, trained.methods["predict"])
    else:
        method = trained.methods[name]
    return Request(
        method,
        rounds,
        values["base_margin"],
        (method.link.width,) if values["strict_shape"] else None,
        missing=values["missing"],
        ignores_names=ignores_names,
    )


def _explaining(trained: TrainedModel, values: Mapping[str, Any], rounds: range | None) -> Request:
    has_pairs, forest = values["pred_interactions"], trained.forest
    if has_pairs and values["pred_contribs"]:
        raise OptionError("pred_contribs and pred_interactions cannot both be set")
    strict_shape = (forest.n_groups, *[forest.n_features + 1] * (2 if has_pairs else 1))
    return Request(
        None,
        rounds,
        values["base_margin"],
        strict_shape if values["strict_shape"] else None,
        ignores_names=not values["validate_features"],
        explains="interactions" if has_pairs else "contributions",
    )


def _rounds(trained: TrainedModel, pair: Any, is_wrapper: bool) -> range | None:
    if pair is None:
        return None
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ArgumentTypeError(f"iteration_range must be a pair of rounds, not {pair!r:.40}")
    start, stop = (whole_number(end, "iteration_range") for end in pair)
    if not stop and is_wrapper:  # which then ignores the start too
        return None
    stop = stop or trained.forest.n_rounds + trained.interface.dropped_rounds
    return run_of_rounds(trained, start, stop, f"iteration_range={pair}")


def _leaf_shape(trained: TrainedModel, rounds: range | None, is_strict: bool) -> tuple[int, ...]:
    forest = trained.forest
    if rounds is not None and rounds.start:
        raise OptionError("for leaves, XGBoost's iteration_range must start at 0")
    n_rounds = forest.n_rounds if rounds is None else len(rounds)
    n_trees = int(forest.round_start[n_rounds])
    if not is_strict:
        return () if n_trees == 1 else (n_trees,)
    n_groups = forest.n_groups // forest.leaf_values.shape[1]
    return n_rounds, n_groups, n_trees // max(1, n_rounds * n_groups)
