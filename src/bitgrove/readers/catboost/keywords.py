"""The keywords of CatBoost's predicting methods."""

from collections.abc import Mapping
from typing import Any

from bitgrove.errors import OptionError, UnsupportedError
from bitgrove.forest.link import Exp, Sigmoid, Softmax, Variance
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.readers.requests import Request, run_of_rounds, whole_number, with_defaults

_IGNORED = ("thread_count", "verbose", "task_type")
_COMMON = {"ntree_start": 0, "ntree_end": 0, **dict.fromkeys(_IGNORED)}


def request(trained: TrainedModel, name: str, given: Mapping[str, Any]) -> Request:
    defaults = _COMMON | {"prediction_type": None} if name == "predict" else _COMMON
    values = with_defaults(trained, name, given, **defaults)
    start, end = (whole_number(values[key], key) for key in ("ntree_start", "ntree_end"))
    asked = f"ntree_start={start}, ntree_end={end}"
    rounds = run_of_rounds(trained, start, end or trained.forest.n_rounds, asked)
    if rounds is not None and not rounds:
        raise OptionError(f"{asked} leaves no trees")
    if name == "apply":
        return Request(None, rounds)
    if (kind := values.get("prediction_type")) is None:
        return Request(trained.methods[name], rounds)
    return Request(_method(trained, kind), rounds, takes_log=kind == "LogProbability")


def _method(trained: TrainedModel, kind: object) -> Method:
    methods, raw = trained.methods, trained.methods["predict_raw"].link
    match kind:
        case "RawFormulaVal":
            return methods["predict_raw"]
        case "Probability" | "LogProbability":
            link = raw.then(Sigmoid() if raw.width == 1 else Softmax()).with_column_per_class()
            return methods.get("predict_proba") or Method.of(link)
        case "Class" if "Class" in trained.interface.other_methods:
            return trained.interface.other_methods["Class"]
        case "Class" if methods["predict"].labels is not None:
            return methods["predict"]
        case "Exponent" if raw.width == 1:
            return Method.of(raw.then(Exp()))
        case "RMSEWithUncertainty" if raw.width == 2:
            return Method.of(raw.then(Variance()))
    raise UnsupportedError(f"this CatBoost model has no prediction_type {kind!r:.40}")
