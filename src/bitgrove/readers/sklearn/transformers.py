"""Transformers as steps, each with scikit-learn's own order of operations and precision."""

import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest.preprocessing.steps import Arithmetic, Cast, Equals, Replace, Unify
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn import encoders
from bitgrove.readers.sklearn.attributes import require_unchanged, version
from bitgrove.readers.sklearn.flow import Flow
from bitgrove.readers.sklearn.words import is_nan, plain_words

_AS_FLOATS = Unify(integers="float64")
_FIRST_TO_ROUND_ITS_MEANS = (1, 8)  # before it, StandardScaler met float32 data in float64


def is_identity(transformer: Any) -> bool:
    if is_a(transformer, "FunctionTransformer"):
        return transformer.func is None
    return transformer is None or transformer == "passthrough"


def transform(transformer: Any, flow: Flow) -> None:
    if is_identity(transformer):
        return
    name = type(transformer).__name__
    if name == "FrozenEstimator":
        transform(transformer.estimator, flow)
        return
    readers = [reader for ancestor, reader in _READERS.items() if is_a(transformer, ancestor)]
    if not readers:
        raise UnsupportedError(f"the Pipeline's step {name} cannot be compiled")
    require_unchanged(transformer, "transform")
    if name not in ("Pipeline", "FeatureUnion"):
        require_fitted(transformer, "n_features_in_")
        if transformer.n_features_in_ != len(flow.origins):
            raise ModelError(f"the Pipeline's {name} was fitted on another number of columns")
    readers[0](transformer, flow)
    if name != "Pipeline":
        flow.framed = _gives_frames(transformer)
        if not flow.framed:
            flow.steps.append(Unify())


def _gives_frames(transformer: Any) -> bool:
    own = getattr(transformer, "_sklearn_output_config", {}).get("transform")
    return bool((own or sys.modules["sklearn"].get_config()["transform_output"]) != "default")


def _pipeline(pipeline: Any, flow: Flow) -> None:
    for _, step in pipeline.steps:
        transform(step, flow)


def _column_transformer(source: Any, flow: Flow) -> None:
    columns = source._transformer_to_input_indices
    _side_by_side(source, flow, [(n, each, columns[n]) for n, each, _ in source.transformers_])
    flow.sparse = bool(source.sparse_output_)


def _feature_union(source: Any, flow: Flow) -> None:
    columns = range(len(flow.origins))
    _side_by_side(source, flow, [(n, each, columns) for n, each in source.transformer_list])


def _side_by_side(source: Any, flow: Flow, parts: Iterable[tuple[str, Any, Any]]) -> None:
    branches = []
    for name, transformer, columns in parts:
        if transformer != "drop" and len(columns):
            branches.append(branch := flow.branch(columns))
            transform(transformer, branch)
            if (weight := (source.transformer_weights or {}).get(name)) is not None:
                _as_floats(source, branch)
                if isinstance(weight, np.generic):
                    raise UnsupportedError("transformer_weights must be Python numbers")
                _apply(branch, "multiply", weight, rounded=True)
    flow.join(branches)
    flow.sparse = any(branch.sparse for branch in branches)


def _selector(selector: Any, flow: Flow) -> None:
    if not _gives_frames(selector):
        flow.steps.append(Unify())
    flow.join([flow.branch(selector.get_support(indices=True))])


def _imputer(imputer: Any, flow: Flow) -> None:
    if flow.sparse:
        raise UnsupportedError("a SimpleImputer after a sparse step cannot be compiled")
    if imputer._fit_dtype.kind == "O":
        flow.steps.append(Cast("float64"))
    else:
        flow.steps.append(
            Unify() if imputer.strategy in ("most_frequent", "constant") else _AS_FLOATS
        )
    missing = imputer.missing_values
    if type(missing).__name__ == "NAType":
        missing = math.nan
        flow.text.none_is_nan.update(flow.origins)
    statistics = plain_words(imputer.statistics_)
    kept = [imputer.keep_empty_features or not is_nan(value) for value in statistics]
    fill_type = getattr(imputer, "_fill_dtype", object)
    fills = iter(plain_words(imputer.statistics_[kept].astype(fill_type)))
    pairs = [[*plain_words([missing]), next(fills) if keep else math.nan] for keep in kept]
    old, new = np.array([flow.numbers(column, pair) for column, pair in enumerate(pairs)]).T
    branches = [flow.branch(np.flatnonzero(kept), Replace(old[kept], new[kept]))]
    if imputer.add_indicator:
        marked = imputer.indicator_.features_
        branches.append(flow.branch(marked).compute(Equals(old[marked])))
    flow.join(branches)
    flow.steps.append(Unify())


def _standard_scaler(scaler: Any, flow: Flow) -> None:
    rounded = version() >= _FIRST_TO_ROUND_ITS_MEANS
    _centre_and_divide(scaler, flow, scaler.mean_ if scaler.with_mean else None, rounded)


def _robust_scaler(scaler: Any, flow: Flow) -> None:
    _centre_and_divide(scaler, flow, scaler.center_)


def _max_abs_scaler(scaler: Any, flow: Flow) -> None:
    _centre_and_divide(scaler, flow, None)
    if getattr(scaler, "clip", False):
        _clip(flow, -1.0, 1.0)


def _min_max_scaler(scaler: Any, flow: Flow) -> None:
    _as_floats(scaler, flow)
    _apply(flow, "multiply", scaler.scale_)
    _apply(flow, "add", scaler.min_)
    if scaler.clip:
        _clip(flow, *scaler.feature_range)


def _centre_and_divide(scaler: Any, flow: Flow, centre: Any, rounded: bool = False) -> None:
    _as_floats(scaler, flow)
    if centre is not None:
        _apply(flow, "subtract", centre, rounded)
    if scaler.scale_ is not None and flow.sparse:
        _apply(flow, "multiply", 1 / scaler.scale_)
    elif scaler.scale_ is not None:
        _apply(flow, "divide", scaler.scale_, rounded)


def _clip(flow: Flow, low: float, high: float) -> None:
    _apply(flow, "maximum", low, rounded=True)
    _apply(flow, "minimum", high, rounded=True)


def _as_floats(user: Any, flow: Flow) -> None:
    flow.require_numbers(type(user).__name__)
    flow.compute(_AS_FLOATS)


def _apply(flow: Flow, function: str, operands: ArrayLike, rounded: bool = False) -> None:
    values = np.full(len(flow.origins), operands, np.float64)
    flow.compute(Arithmetic(function, values, rounded, np.asarray(operands).dtype.itemsize < 8))


# By the name of a transformer's class, or of one of its ancestors.
_READERS: dict[str, Callable[[Any, Flow], None]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _feature_union,
    "SelectorMixin": _selector,
    "SimpleImputer": _imputer,
    "StandardScaler": _standard_scaler,
    "RobustScaler": _robust_scaler,
    "MaxAbsScaler": _max_abs_scaler,
    "MinMaxScaler": _min_max_scaler,
    "OneHotEncoder": encoders.one_hot,
    "OrdinalEncoder": encoders.ordinal,
}
