"""The training libraries' own containers, XGBoost's `DMatrix` and CatBoost's `Pool`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ArgumentTypeError, InputError, UnsupportedError
from bitgrove.forest.trained import TrainedModel
from bitgrove.inputs.columns.base import lineage
from bitgrove.runtime.toolchain import LOCK

_LIBRARIES = {"xgboost.DMatrix": "xgboost", "catboost.Pool": "catboost"}


class Dataset(NamedTuple):
    table: Any  # in a form that the binder reads
    base_margin: NDArray[Any] | None = None  # takes the place of the base score
    baseline: NDArray[Any] | None = None  # is added to the finished raw scores


def is_dataset(X: object) -> bool:
    return not lineage(type(X)).isdisjoint(_LIBRARIES)


def open_dataset(X: Any, trained: TrainedModel) -> Dataset:
    """Any other container is passed through as the table."""
    if not is_dataset(X):
        return Dataset(X)
    (library,) = (_LIBRARIES[name] for name in lineage(type(X)).intersection(_LIBRARIES))
    if library != trained.library:
        raise ArgumentTypeError(
            f"a {type(X).__name__} is for {library} models; give this {trained.library} model "
            "the table that it was made from"
        )
    return _open_dmatrix(X, trained) if library == "xgboost" else _open_pool(X, trained)


def labels_of(X: Any) -> Any:
    """The targets that a dataset holds, if any."""
    labels = X.get_label() if is_dataset(X) else None
    return labels if labels is not None and len(labels) else None


def _open_dmatrix(matrix: Any, trained: TrainedModel) -> Dataset:
    rows, margins = matrix.get_data(), matrix.get_base_margin()
    if margins.size % max(1, rows.shape[0]):
        raise InputError(f"the DMatrix has {margins.size} margins for {rows.shape[0]} rows")
    margins = margins.reshape(rows.shape[0], -1) if margins.size else None
    names = matrix.feature_names if trained.feature_names else None
    categories = _categories(matrix) if trained.categories else {}
    for feature, remains in trained.damaged_categories.items():
        name = trained.feature_names[feature] if trained.feature_names else None
        at = names.index(name) if names and name in names else feature
        # XGBoost garbles a DMatrix's words as it did the model's, so only codes can be trusted.
        if at in categories and _stored_text(categories.pop(at)) != remains:
            raise InputError(
                f"column {name or at!r} of the DMatrix has other categories than in training, and "
                "XGBoost stored them damaged; pass the table that it was made from"
            )
    is_in_order = not names or tuple(names) == trained.feature_names
    if is_in_order and not categories and not trained.preprocessing:
        return Dataset(rows, margins)
    return Dataset(_arrow_table(rows, names, categories), margins)


def _categories(matrix: Any) -> dict[int, Any]:
    """The lists that a DMatrix's codes count through. It keeps them since XGBoost 3.1."""
    if not hasattr(matrix, "get_categories"):
        return {}
    lists = matrix.get_categories(export_to_arrow=True).to_arrow()
    return {k: values for k, (_, values) in enumerate(lists) if values is not None}


def _stored_text(words: Any) -> tuple[bytes, tuple[int, ...]] | None:
    """The joined bytes of an Arrow array of strings, and where each begins."""
    if str(words.type) != "string":
        return None
    _, starts, text = words.buffers()
    offsets = np.frombuffer(starts, np.int32, len(words) + 1).tolist()
    return text.to_pybytes()[: offsets[-1]], tuple(offsets)


def _arrow_table(rows: Any, names: list[str] | None, categories: dict[int, Any]) -> Any:
    with LOCK:
        import pyarrow as pa

    entries = rows.tocoo()
    dense = np.full(rows.shape[::-1], np.nan, np.float32)
    dense[entries.col, entries.row] = entries.data
    columns = [pa.array(column, from_pandas=k in categories) for k, column in enumerate(dense)]
    for k, values in categories.items():
        columns[k] = pa.DictionaryArray.from_arrays(columns[k].cast(pa.int32()), values)
    return pa.table(columns, names or [str(k) for k in range(len(columns))])


def _open_pool(pool: Any, trained: TrainedModel) -> Dataset:
    others = (
        pool.get_cat_feature_indices()
        + pool.get_text_feature_indices()
        + pool.get_embedding_feature_indices()
    )
    if others or pool.is_quantized():
        kind = "has features that are not numbers" if others else "is quantized"
        raise UnsupportedError(
            f"CatBoost does not give back the values of a Pool that {kind}; "
            "pass the table that it was made from"
        )
    table, names, baseline = pool.get_features(), pool.get_feature_names(), pool.get_baseline()
    if trained.feature_names and all(names) and tuple(names) != trained.feature_names:
        table = dict(zip(names, table.T, strict=True))
    return Dataset(table, baseline=baseline if baseline.size else None)
