"""CatBoost's losses: what each makes of raw scores, and the labels of its classes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest import link as steps
from bitgrove.forest.link import Link, LinkStep
from bitgrove.forest.trained import BestRound, Method
from bitgrove.readers.document import Document, parse_json

Info = Mapping[str, Document]

_REGRESSIONS: dict[str, LinkStep] = {
    "Poisson": steps.Exp(),
    "Tweedie": steps.Exp(),
    "RMSEWithUncertainty": steps.Variance(),
}
_PROBABILITIES: dict[str, LinkStep] = {
    "Logloss": steps.Sigmoid(),
    "CrossEntropy": steps.Sigmoid(),
    "Focal": steps.Sigmoid(),
    "MultiClass": steps.Softmax(),
    "MultiClassOneVsAll": steps.Sigmoid(),
    "MultiLogloss": steps.Sigmoid(),
    "MultiCrossEntropy": steps.Sigmoid(),
}
_OF_SEVERAL_LABELS = ("MultiLogloss", "MultiCrossEntropy")
# For these, CatBoost's own regressors and rankers give raw scores.
_UNLINKED = {
    *("RMSE", "RMSPE", "MAE", "MAPE", "LogCosh", "Lq", "Huber", "Expectile", "Cox", "SurvivalAft"),
    *("Quantile", "MultiQuantile", "LogLinQuantile", "MultiRMSE", "MultiRMSEWithMissingValues"),
    *("PairLogit", "PairLogitPairwise", "YetiRank", "YetiRankPairwise", "LambdaMart"),
    *("QueryRMSE", "QuerySoftMax", "QueryCrossEntropy", "GroupQuantile"),
    *("StochasticFilter", "StochasticRank", "Combination"),
}
# These have no link that CatBoost knows of. A sum of models of different losses names none.
_CUSTOM = {
    *("PythonUserDefinedPerObject", "PythonUserDefinedMultiTarget"),
    *("UserPerObjMetric", "UserQuerywiseMetric", ""),
}
_KNOWN = {*_REGRESSIONS, *_PROBABILITIES, *_UNLINKED, *_CUSTOM}


def loss_of(info: Info) -> str:
    if "loss_function" in info:  # where `sum_models` puts it
        loss = _nested(info, "loss_function")
    else:
        loss = _nested(info, "params").get("loss_function", {})
    text = loss.get("type", "").text() if isinstance(loss.value, dict) else loss.text()
    if (name := text.partition(":")[0]) not in _KNOWN:
        raise UnsupportedError(f"CatBoost's loss {name!r:.40} is unknown")
    return name


def regression_output(loss: str, raw: Link) -> Link:
    name = loss.partition(":")[0]
    return raw.then(_REGRESSIONS[name]) if name in _REGRESSIONS else raw


def file_methods(info: Info, raw: Link) -> tuple[dict[str, Method], NDArray[Any] | None]:
    """A file's methods, and its classes."""
    loss = loss_of(info)
    if loss not in _PROBABILITIES:
        return {"predict": Method.of(regression_output(loss, raw))}, None
    output = raw.then(_PROBABILITIES[loss])
    probabilities = output.with_column_per_class()
    methods = {"predict": Method.of(output), "predict_proba": Method.of(probabilities)}
    return methods, _classes(info, probabilities.width)


def classifier_methods(info: Info, raw: Link, classes: NDArray[Any]) -> dict[str, Method]:
    loss = loss_of(info)
    default = steps.Sigmoid() if raw.width == 1 else steps.Softmax()
    probabilities = raw.then(_PROBABILITIES.get(loss, default)).with_column_per_class()
    if loss in _OF_SEVERAL_LABELS:
        labels = Method.of(raw.then(steps.Above(0.0)))
    elif raw.width == 1:
        choice = raw.then(steps.Above(_binary_threshold(info)))
        labels = Method.of(choice, np.resize(classes, 2) if len(classes) else None)
    else:
        labels = Method(raw.then(steps.ArgMax()), (1,), classes)
    return {"predict": labels, "predict_proba": Method.of(probabilities)}


def require_every_class(info: Info, n_outputs: int) -> None:
    """With classes that training never saw, CatBoost pads its answers."""
    declared = _nested(info, "class_params").get("classes_count", 0).integer()
    if declared > n_outputs > 1:
        raise UnsupportedError(f"classes_count={declared}, but training saw {n_outputs} classes")


def best_round(info: Info, n_rounds: int) -> BestRound | None:
    """The record counts from the start of the last training, which `init_model` puts later.

    It outlives `shrink`, so it is dropped if the model is shorter than training left it.
    """
    try:
        metrics = _nested(info, "training")["metrics"]
        count = metrics["best_iteration"].integer(high=n_rounds - 1) + 1
        n_later = len(metrics["learn_metrics_history"].items()) - count
        is_cut = _nested(info, "output_options")["use_best_model"].value
    except ModelError:
        return None
    if is_cut:
        return BestRound(n_rounds)
    return BestRound(n_rounds - n_later) if 0 <= n_later <= n_rounds - count else None


def _binary_threshold(info: Info) -> float:
    if "binclass_probability_threshold" not in info:
        return 0.0
    p = float(info["binclass_probability_threshold"].listed().doubles(1)[0])
    return -math.log(1 / p - 1) if 0 < p < 1 else math.copysign(math.inf, p - 0.5)


def _classes(info: Info, count: int) -> NDArray[Any]:
    parameters = _nested(info, "class_params")
    names = parameters.get("class_names", [])
    if len(names.items()) != count:
        return np.arange(count)
    match parameters.get("class_label_type", "String").text():
        case "Integer":
            return names.integers()
        case "Float":
            return names.doubles()
        case "Boolean":
            return np.array([name.value in (True, "true", "True") for name in names.items()])
    if not all(isinstance(name.value, str | int) for name in names.items()):
        raise ModelError("the model's class_names are not labels")
    return np.array(names.value, object)


def _nested(info: Info, key: str) -> Document:
    """The binary format holds JSON as text."""
    entry = info.get(key, Document({}, key))
    return (
        parse_json(entry.value.encode(errors="replace")) if isinstance(entry.value, str) else entry
    )
