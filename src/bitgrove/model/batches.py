"""Scores Arrow batches from files and clusters, and gives the answers as named columns."""

from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from bitgrove.errors import InputError, OptionError
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.inputs.batches.cells import CellError
from bitgrove.model.contributions import by_column, column_names


def method_of(trained: TrainedModel, name: str) -> Method:
    if name == "contributions":
        return by_column(trained)
    if name not in trained.methods:
        raise OptionError(f"this model has no {name}; it has {', '.join(trained.methods)}")
    return trained.methods[name]


def bound_method(model: Any, name: str) -> Any:
    return (
        partial(model.contributions, by="column")
        if name == "contributions"
        else getattr(model, name)
    )


def answer_names(trained: TrainedModel, method: str, name: str) -> list[str]:
    """`name`, or for several columns, `name` and each one's class or number."""
    width, classes = method_of(trained, method).link.width, trained.classes
    if method == "contributions":
        columns = column_names(trained)
        columns.append(next(x for n in count() if (x := "bias" + "_" * n) not in columns))
        outputs = _numbered(name, classes, width // len(columns))
        return [f"{output}_{column}" for output in outputs for column in columns]
    return _numbered(name, classes if trained.methods[method].labels is None else None, width)


def _numbered(name: str, classes: Any, width: int) -> list[str]:
    if width == 1:
        return [name]
    if _has_a_class_each(classes, width):
        return [f"{name}_{label}" for label in np.asarray(classes).tolist()]
    return [f"{name}_{number}" for number in range(width)]


def _has_a_class_each(classes: Any, width: int) -> bool:
    is_flat = isinstance(classes, np.ndarray) and classes.shape == (width,)
    return is_flat and all(np.ndim(label) == 0 for label in classes)


def answer_fields(trained: TrainedModel, method: str, name: str) -> list[Any]:
    each = method_of(trained, method)
    type = pa.array(np.empty(0, each.link.dtype) if each.labels is None else each.labels).type
    return [pa.field(column, type) for column in answer_names(trained, method, name)]


def as_matrix(answer: Any) -> Any:
    """Any method's answer, as rows x columns."""
    answer = np.column_stack(answer) if isinstance(answer, list) else answer
    return answer.reshape(len(answer), int(np.prod(answer.shape[1:])))


def answer_columns(predict: Any, batch: Any) -> list[Any]:
    """If the model refuses a value, the error says in which row."""
    try:
        answer = predict(batch)
    except InputError as error:
        raise _first_refusal(predict, batch, error) from None
    return [pa.array(column) for column in as_matrix(answer).T]


def _first_refusal(predict: Any, batch: Any, error: InputError) -> CellError:
    """Kernels say what they refuse but not where, so this bisects."""
    start, stop = 0, batch.num_rows
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            predict(batch.slice(start, middle - start))
            start = middle
        except InputError as earlier:
            stop, error = middle, earlier
    return CellError(str(error), start)
