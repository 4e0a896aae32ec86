"""scikit-learn's encoders. All their options come down to one look-up for each column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.forest.preprocessing.steps import Cast, Forbid, LookUp, OneHot, Step
from bitgrove.readers.sklearn.flow import Flow
from bitgrove.readers.sklearn.words import plain_words

_NO_COLUMN = -1.0
_REFUSED = -np.inf  # which no encoder gives


def one_hot(encoder: Any, flow: Flow) -> None:
    dropped, branches = encoder._drop_idx_after_grouping, []
    for column, width in enumerate(encoder._n_features_outs):
        codes = _codes(encoder, column)
        unknown = _NO_COLUMN
        if encoder.handle_unknown in ("infrequent_if_exist", "warn") and _is_grouped(
            encoder, column
        ):
            unknown = codes[encoder._infrequent_indices[column][0]]
        codes = np.append(codes, unknown)
        if dropped is not None and (drop := dropped[column]) is not None:
            codes = np.where(codes == drop, _NO_COLUMN, codes - (codes > drop))
        steps = _look_up(encoder, flow, column, codes[:-1], codes[-1])
        branches.append(flow.branch([column]).compute(*steps, OneHot(int(width)), width=width))
    flow.join(branches)
    flow.steps.append(Cast(np.dtype(encoder.dtype).name))
    flow.sparse = bool(encoder.sparse_output)


def ordinal(encoder: Any, flow: Flow) -> None:
    branches = []
    for column in range(len(encoder.categories_)):
        codes = _codes(encoder, column)
        if column in encoder._missing_indices:
            codes[encoder._missing_indices[column]] = encoder.encoded_missing_value
        # Integer types cut off fractions. Cast, below, rounds to float32.
        codes = codes.astype(encoder.dtype).astype(np.float64)
        steps = _look_up(encoder, flow, column, codes, encoder.unknown_value)
        levels = np.append(codes, np.float64(encoder.unknown_value))
        branches.append(flow.branch([column]).compute(*steps).with_levels(levels))
    flow.join(branches)
    flow.steps.append(Cast(np.dtype(encoder.dtype).name))


def target(encoder: Any, flow: Flow) -> None:
    means, branches = np.atleast_1d(encoder.target_mean_), []
    for k, encodings in enumerate(encoder.encodings_):
        column, class_ = divmod(k, len(means))
        keys = flow.categories(column, plain_words(encoder.categories_[column]))
        step = LookUp(keys, np.array(encodings, np.float64), float(means[class_]))
        branches.append(flow.branch([column]).compute(step))
    flow.join(branches)


def has_own_encoder(estimator: Any) -> bool:
    """Whether it is a tree or a forest that was given `categorical_features`."""
    return vars(estimator).get("_categorical_encoder") is not None


def encode_own_columns(estimator: Any, flow: Flow) -> None:
    """Such an estimator encodes its categorical columns, and keeps all columns in their order."""
    categorical = flow.branch(np.flatnonzero(estimator.is_categorical_))
    others = flow.branch(np.flatnonzero(~estimator.is_categorical_))
    ordinal(estimator._categorical_encoder, categorical)
    flow.join([categorical, others])
    flow.join([flow.branch(np.argsort(categorical.taken + others.taken))])


def _is_grouped(encoder: Any, column: int) -> bool:
    return bool(encoder._infrequent_enabled and encoder._infrequent_indices[column] is not None)


def _codes(encoder: Any, column: int) -> NDArray[np.float64]:
    """Each category's code, where the infrequent ones share one."""
    codes = np.arange(len(encoder.categories_[column]), dtype=np.float64)
    if _is_grouped(encoder, column):
        grouped = encoder._default_to_infrequent_mappings[column]
        codes[: len(grouped)] = grouped
    return codes


def _look_up(
    encoder: Any, flow: Flow, column: int, codes: NDArray[np.float64], unknown: float
) -> tuple[Step, ...]:
    keys = flow.categories(column, plain_words(encoder.categories_[column]))
    if encoder.handle_unknown != "error":
        return (LookUp(keys, codes, float(unknown)),)
    complaint = f"{flow.name(column)} has a category that {type(encoder).__name__} has not seen"
    return LookUp(keys, codes, _REFUSED), Forbid(_REFUSED, complaint)
