"""XGBoost's objectives: from `base_score` to a margin, and from margins to answers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitgrove import libm
from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest.link import (
    Above,
    ArgMax,
    Cast,
    Exp,
    Expectiles,
    Link,
    LinkStep,
    Sigmoid,
    Softmax,
    Sort,
)
from bitgrove.forest.trained import Method
from bitgrove.readers.document import Document

Scores = NDArray[np.float32]

_EPSILON = 1e-6
_SIGMOID = Sigmoid(exponent_cap=88.7)
_FIRST_TO_SORT_QUANTILES = (3, 4)
_FIRST_TO_LINK_LOGITRAW = (3, 5)


def _logit(p: Scores) -> Scores:
    if not ((p >= 0) & (p <= 1)).all():
        raise ModelError(f"a logistic model's base_score must be a probability, not {p}")
    epsilon = np.float32(_EPSILON)
    return -libm.call("log", 1 / np.clip(p, epsilon, 1 - epsilon) - 1)


def _log(mean: Scores) -> Scores:
    if not (mean >= 0).all():
        raise ModelError(f"base_score must have a logarithm, but is {mean}")
    return libm.call("log", mean)


def _expectile_gaps(expectiles: Scores) -> Scores:
    gaps = np.maximum(np.diff(expectiles) - _EPSILON, _EPSILON)
    inverse_softplus = gaps + libm.call("log", -libm.call("expm1", -gaps))
    return np.concatenate([expectiles[:1], inverse_softplus])


@dataclass(frozen=True)
class _Objective:
    output: tuple[LinkStep, ...] = ()
    to_margin: Callable[[Scores], Scores] = np.asarray
    probability: tuple[LinkStep, ...] | None = None  # for a classifier


_HINGE = (Above(0.0), Cast("float32"))
_PLAIN = ("squarederror", "squaredlogerror", "pseudohubererror", "absoluteerror", "linear")
_LOG_LINKED = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_OBJECTIVES = {
    **{f"reg:{name}": _Objective() for name in _PLAIN},
    **{f"rank:{name}": _Objective() for name in ("pairwise", "ndcg", "map")},
    **{name: _Objective((Exp(),), _log) for name in _LOG_LINKED},
    "reg:quantileerror": _Objective(),
    "reg:expectileerror": _Objective((Expectiles(_EPSILON),), _expectile_gaps),
    "reg:logistic": _Objective((_SIGMOID,), _logit),
    "binary:logistic": _Objective((_SIGMOID,), _logit, probability=(_SIGMOID,)),
    "binary:logitraw": _Objective(probability=(_SIGMOID,)),
    "binary:hinge": _Objective(_HINGE, probability=_HINGE),
    "multi:softprob": _Objective((Softmax(),), probability=(Softmax(),)),
    "multi:softmax": _Objective((ArgMax(), Cast("float32")), probability=(Softmax(),)),
}


def base_margin(objective: str, base_score: Document, n_groups: int, linked: bool) -> Scores:
    if objective not in _OBJECTIVES:
        raise UnsupportedError(f"XGBoost's objective {objective!r} is unknown")
    scores = Document(base_score.text().strip("[] ").split(","), base_score.path).singles()
    if len(scores) not in (1, n_groups):
        base_score.refuse(f"has {len(scores)} values for {n_groups} outputs")
    scores = np.resize(scores, n_groups)
    with np.errstate(all="ignore"):
        return _OBJECTIVES[objective].to_margin(scores) if linked else scores


def booster_methods(objective: str, n_groups: int, version: tuple[int, ...]) -> dict[str, Method]:
    raw = Link(n_groups, np.dtype(np.float32))
    output = raw.then(*_OBJECTIVES[objective].output)
    if objective == "reg:quantileerror" and n_groups > 1 and version >= _FIRST_TO_SORT_QUANTILES:
        output = raw.then(Sort())
    methods = {"predict_raw": Method.of(raw), "predict": Method.of(output)}
    if (probability := _OBJECTIVES[objective].probability) is not None:
        methods["predict_proba"] = Method.of(raw.then(*probability).with_column_per_class())
    return methods


def classifier_methods(
    objective: str, n_groups: int, n_classes: int, version: tuple[int, ...]
) -> dict[str, Method]:
    """`XGBClassifier` takes whatever the objective puts out for probabilities."""
    raw = Link(n_groups, np.dtype(np.float32))
    output = raw.then(*_OBJECTIVES[objective].output)
    if objective == "multi:softmax":
        output, label = raw.then(Softmax()), raw.then(ArgMax(), Cast("int32"))
    elif n_groups == 1:
        label = output.then(Above(0.5))
    elif n_classes == 2:  # a column for each of several labels
        label = output.then(Above(0.5), Cast("float64"))
    else:
        label = output.then(ArgMax())
    if objective == "binary:logitraw" and version >= _FIRST_TO_LINK_LOGITRAW:
        output = raw.then(Sigmoid())  # the labels still compare margins with a half
    return {
        "predict_raw": Method.of(raw),
        "predict": Method.of(label),
        "predict_proba": Method.of(output.with_column_per_class()),
    }
