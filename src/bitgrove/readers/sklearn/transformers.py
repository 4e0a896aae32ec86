"""Finds each transformer's reader, and reads those that arrange, select and impute columns."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest.preprocessing.steps import Cast, Equals, Forbid, Replace, Unify
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.refusals import StepsError
from bitgrove.readers.sklearn import contrib, encoders, functions, numeric, scalers
from bitgrove.readers.sklearn.flow import Flow
from bitgrove.readers.sklearn.words import is_nan, plain_words

Reader = Callable[[Any, Flow], None]

REGISTERED: dict[type, Reader] = {}  # by `bitgrove.register`

_LIBRARIES = ("sklearn", "category_encoders", "imblearn")
_CONTAINERS = ("Pipeline", "FeatureUnion", "ColumnTransformer", "FrozenEstimator")
# A subclass may override these, since `transform` does not depend on them, or we call them too.
_HARMLESS = re.compile(
    r"__\w+__|_?(partial_)?fit(_transform|_predict|_resample)?|inverse_transform|set_output"
    r"|[gs]et_params|get_feature_names(_out)?|_more_tags|set_\w+_request"
    r"|_get_tags|_validate_params|get_metadata_routing|score|_get_support_mask"
)


def is_identity(transformer: Any) -> bool:
    if transformer is None or isinstance(transformer, str):
        return transformer in (None, "passthrough")
    is_plain = type(transformer).__name__ == "FunctionTransformer" and _is_own(type(transformer))
    return is_plain and transformer.func is None and not transformer.validate


def transform(transformer: Any, flow: Flow, path: str) -> None:
    """Raises `StepsError` for the first step that cannot be compiled."""
    if is_identity(transformer):
        return
    name = type(transformer).__name__
    try:
        reader = _reader_of(transformer)
        if reader is _container:
            _read_container(transformer, flow, path)
            return
        if reader not in (*REGISTERED.values(), functions.function_transformer):
            require_fitted(transformer, "n_features_in_")
        if getattr(transformer, "n_features_in_", len(flow.origins)) != len(flow.origins):
            raise ModelError(f"the Pipeline's {name} was fitted on another number of columns")
        flow.framed = _gives_frames(transformer)
        reader(transformer, flow)
    except StepsError:
        raise
    except UnsupportedError as error:
        raise StepsError({path: f"({name}): {error}"}) from error
    if not flow.framed:
        flow.steps.append(Unify())


def is_container(source: Any) -> bool:
    return any(x.__name__ in _CONTAINERS and _is_own(x) for x in type(source).__mro__)


def parts_of(source: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The steps in a container that act at prediction, with their paths."""
    if type(source).__name__ == "FrozenEstimator":
        yield path, source.estimator
        return
    skips_samplers = any(x.__module__ == "imblearn.pipeline" for x in type(source).__mro__)
    if is_a(source, "ColumnTransformer"):
        require_fitted(source, "transformers_")
        columns = source._transformer_to_input_indices
        parts = [(name, each) for name, each, _ in source.transformers_ if len(columns[name])]
    else:
        parts = source.steps if is_a(source, "Pipeline") else source.transformer_list
    for name, part in parts:
        is_dropped = isinstance(part, str) and part == "drop"
        if not is_dropped and not (skips_samplers and hasattr(part, "fit_resample")):
            yield f"{path}__{name}" if path else name, part


def require_own_methods(source: Any, parent: type) -> None:
    """Refuses an object that overrides anything by which its parent class transforms."""
    for owner in (source, *type(source).__mro__):
        if owner is source or not (_is_own(owner) or issubclass(parent, owner)):
            for name in getattr(owner, "__dict__", ()):
                is_method = callable(getattr(parent, name, None))
                if is_method and not _HARMLESS.fullmatch(name):
                    raise UnsupportedError(f"{type(source).__name__} has its own {name}")


def _is_own(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _LIBRARIES


def _reader_of(transformer: Any) -> Reader:
    for ancestor in type(transformer).__mro__:
        library = ancestor.__module__.partition(".")[0]
        if reader := REGISTERED.get(ancestor) or _READERS.get(library, {}).get(ancestor.__name__):
            # Libraries have subclasses too, such as the selectors.
            own = (x for x in type(transformer).__mro__ if _is_own(x))
            is_abstract = ancestor.__name__ == "SelectorMixin"
            if not (ancestor in REGISTERED or is_abstract or next(own) is ancestor):
                break
            require_own_methods(transformer, ancestor)
            return reader
    raise UnsupportedError("it is not a known kind of step")


def _gives_frames(transformer: Any) -> bool:
    own = getattr(transformer, "_sklearn_output_config", {}).get("transform")
    return bool((own or sys.modules["sklearn"].get_config()["transform_output"]) != "default")


def _container(source: Any, flow: Flow) -> None:
    _read_container(source, flow, "")


def _read_container(source: Any, flow: Flow, path: str) -> None:
    if type(source).__name__ == "FrozenEstimator" or is_a(source, "Pipeline"):
        for inner, step in parts_of(source, path):
            transform(step, flow, inner)
        return
    parts, branches = list(parts_of(source, path)), []
    columns = getattr(source, "_transformer_to_input_indices", None)
    if columns is not None and source.n_features_in_ != len(flow.origins):
        raise ModelError(f"the Pipeline's {path} was fitted on another number of columns")
    for inner, transformer in parts:
        name = inner.rpartition("__")[2]
        branch = flow.branch(range(len(flow.origins)) if columns is None else columns[name])
        branches.append(branch)
        transform(transformer, branch, inner)
        if (weight := (source.transformer_weights or {}).get(name)) is not None:
            scalers.as_floats(source, branch)
            if isinstance(weight, np.generic):
                raise UnsupportedError("transformer_weights must be Python numbers")
            scalers.apply(branch, "multiply", weight, rounded=True)
    flow.join(branches)
    flow.sparse = bool(getattr(source, "sparse_output_", any(each.sparse for each in branches)))
    flow.framed = _gives_frames(source)
    if not flow.framed:
        flow.steps.append(Unify())


def _selector(selector: Any, flow: Flow) -> None:
    if not _gives_frames(selector):
        flow.steps.append(Unify())
    flow.join([flow.branch(selector.get_support(indices=True))])


def _imputer(imputer: Any, flow: Flow) -> None:
    if flow.sparse:
        raise UnsupportedError("it comes after a sparse step")
    if imputer._fit_dtype.kind == "O":
        flow.steps.append(Cast("float64"))
    else:
        flow.steps.append(
            Unify() if imputer.strategy in ("most_frequent", "constant") else scalers.AS_FLOATS
        )
    missing = _missing_value(imputer, flow)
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


def _missing_indicator(source: Any, flow: Flow) -> None:
    if flow.sparse:
        raise UnsupportedError("it comes after a sparse step")
    [missing] = plain_words([_missing_value(source, flow)])
    values = np.array([flow.numbers(k, [missing])[0] for k in range(len(flow.origins))])
    flow.steps.append(Unify())
    branches = [flow.branch(source.features_).compute(Equals(values[source.features_]))]
    for k in sorted({*range(len(values))} - {*source.features_}) if source.error_on_new else ():
        complaint = f"{flow.name(k)} has a missing value, where MissingIndicator has seen none"
        branches.append(flow.branch([k], Forbid(float(values[k]), complaint)))
    flow.join(branches)
    flow.join([flow.branch(range(len(source.features_)))])
    flow.sparse = source.sparse is True


def _missing_value(source: Any, flow: Flow) -> Any:
    if type(source.missing_values).__name__ != "NAType":
        return source.missing_values
    flow.text.none_is_nan.update(flow.origins)
    return math.nan


# By library, and by the name of a transformer's class or of one of its ancestors.
_READERS: dict[str, dict[str, Reader]] = {
    "sklearn": {
        **dict.fromkeys(_CONTAINERS, _container),
        "SelectorMixin": _selector,
        "SimpleImputer": _imputer,
        "MissingIndicator": _missing_indicator,
        "StandardScaler": scalers.standard,
        "RobustScaler": scalers.robust,
        "MaxAbsScaler": scalers.max_abs,
        "MinMaxScaler": scalers.min_max,
        "OneHotEncoder": encoders.one_hot,
        "OrdinalEncoder": encoders.ordinal,
        "TargetEncoder": encoders.target,
        "FunctionTransformer": functions.function_transformer,
        "Binarizer": numeric.binarizer,
        "KBinsDiscretizer": numeric.discretizer,
        "Normalizer": numeric.normalizer,
        "PCA": numeric.pca,
        "PolynomialFeatures": numeric.polynomial,
        "PowerTransformer": numeric.power_transformer,
        "QuantileTransformer": numeric.quantile_transformer,
        "TruncatedSVD": numeric.truncated_svd,
    },
    "imblearn": {"Pipeline": _container},
    "category_encoders": {f"{name}Encoder": contrib.encoder for name in contrib.ENCODERS},
}
