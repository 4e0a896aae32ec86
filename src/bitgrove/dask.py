"""Scores Dask DataFrames and arrays. Workers need bitgrove, and no training library.

Dask gives each task one core, so a task uses one thread unless it is told otherwise.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bitgrove.errors import ArgumentTypeError, InputError
from bitgrove.inputs.binder import Binder, Route
from bitgrove.model.batches import answer_names, as_matrix, bound_method, method_of
from bitgrove.model.workers import Label, RowKernel, as_arrow, pack_model
from bitgrove.runtime.threads import thread_count

__all__ = ["apply", "predict"]


def predict(
    model: Any,
    data: Any,
    *,
    method: str = "predict",
    name: str = "prediction",
    features: Sequence[str] | None = None,
    threads: int = 1,
) -> Any:
    """The answers of `method`: an array for an array; for a frame, a Series or a frame like it.

    Features are found by the model's names. If it has none, they are the columns in `features`,
    or else all the columns.
    """
    compiled, label, content = pack_model(model)
    trained, threads = compiled.trained, thread_count(threads)
    columns, shipment = answer_names(trained, method, name), _shipment(label, content)
    if _is_array(data):
        if data.ndim != 2:
            raise InputError(f"expected rows of {trained.n_inputs} columns, not shape {data.shape}")
        rows, width = data.rechunk({1: -1}), len(columns)
        example = _predict_block(np.empty((0, data.shape[1]), data.dtype), compiled, method)
        job = label, threads, _predict_block, method
        answers = rows.map_blocks(
            _task, shipment, *job, chunks=(rows.chunks[0], (width,)), meta=example
        )
        return answers if method_of(trained, method).row_shape else answers[:, 0]

    binder = Binder(trained, Route.FILE)
    positions = binder.locate(list(map(str, data.columns)), features=features)
    data = data[[data.columns[at] for at in positions]]
    slots = {feature: slot for slot, feature in enumerate(binder.needed)}
    # A feature that the model does not read needs only some column to hold its place.
    order = [slots.get(feature, 0) for feature in range(trained.n_inputs)]
    settings = method, order, columns
    example = _predict_partition(data._meta, compiled, *settings)
    return _map_partitions(data, example, shipment, label, threads, _predict_partition, *settings)


def apply(
    kernel: Any, data: Any, /, *, name: str = "result", threads: int = 1, **arguments: Any
) -> Any:
    """The results of a kernel whose rows are independent.

    Beside `arguments`, the kernel takes the array, or the frame or columns of it by their names.
    A frame gives a frame with the same index. An array gives an array, or a dict of them.
    """
    import cloudpickle

    threads = thread_count(threads)
    if not _is_array(data):
        job = RowKernel(kernel, list(data.columns), arguments)
        data = data[job.columns]
        label, content = job.pack(data._meta, cloudpickle.dumps)
        example = _apply_partition(data._meta, job, name)
        shipment = _shipment(label, content)
        return _map_partitions(data, example, shipment, label, threads, _apply_partition, name)

    import dask.array

    job, rows = (
        RowKernel(kernel, (), arguments),
        data.rechunk(dict.fromkeys(range(1, data.ndim), -1)),
    )
    no_rows = np.empty((0, *data.shape[1:]), data.dtype)
    label, content = job.pack(no_rows, cloudpickle.dumps)
    run, shipment = dask.delayed(_task, pure=True), _shipment(label, content)
    blocks = [run(b, shipment, label, threads, _apply_block, name) for b in rows.to_delayed().flat]
    results = {
        key: dask.array.concatenate(
            [
                dask.array.from_delayed(block[key], (length, *example.shape[1:]), meta=example)
                for block, length in zip(blocks, rows.chunks[0], strict=True)
            ]
        )
        for key, example in _apply_block(no_rows, job, name).items()
    }
    return results[name] if list(results) == [name] else results


def _is_array(data: Any) -> bool:
    if not hasattr(data, "map_blocks") and not (hasattr(data, "map_partitions") and data.ndim == 2):
        raise ArgumentTypeError(f"expected a Dask DataFrame or array, not {type(data).__name__}")
    return hasattr(type(data), "map_blocks")


def _shipment(label: Label, content: bytes) -> Any:
    """One node of the graph, which each worker fetches once, and which outlives any worker."""
    import dask

    return dask.delayed(content, name=f"bitgrove-{label.digest}", traverse=False)


def _map_partitions(data: Any, example: Any, *task: Any) -> Any:
    return data.map_partitions(_task, *task, meta=example, enforce_metadata=False)


def _task(part: Any, content: bytes, label: Label, threads: int, work: Any, *settings: Any) -> Any:
    return work(part, label.unpack(lambda: content, threads), *settings)


def _predict_block(block: Any, model: Any, method: str) -> Any:
    return as_matrix(bound_method(model, method)(block))


def _predict_partition(
    part: Any, model: Any, method: str, order: list[int], columns: list[str]
) -> Any:
    import pandas

    names = model.trained.feature_names or range(len(order))
    answers = _predict_block(part.iloc[:, order].set_axis(names, axis=1), model, method)
    frame = pandas.DataFrame(answers, part.index, columns)
    return frame[columns[0]] if len(columns) == 1 else frame


def _apply_block(block: Any, job: RowKernel, name: str) -> dict[str, Any]:
    results = job(block, name)
    if not all(isinstance(result, np.ndarray) for result in results.values()):
        raise InputError("a Dask array cannot hold ragged or nested results; use a DataFrame")
    return results


def _apply_partition(part: Any, job: RowKernel, name: str) -> Any:
    import pandas

    results = {
        key: result
        if isinstance(result, np.ndarray) and result.ndim == 1
        else pandas.arrays.ArrowExtensionArray(as_arrow(result))
        for key, result in job(part, name).items()
    }
    return pandas.DataFrame(results, part.index)
