"""Scores Spark DataFrames. Workers need bitgrove, and no training library."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from bitgrove.errors import ArgumentTypeError, OptionError
from bitgrove.inputs.binder import Binder, Route
from bitgrove.inputs.names import find_columns
from bitgrove.model.batches import answer_fields, as_matrix, bound_method
from bitgrove.model.workers import Label, RowKernel, as_arrow, pack_model

__all__ = ["apply", "predict"]

Compute = Callable[[Any, Any], Iterable[Any]]  # from a job and a batch to new columns


def predict(
    model: Any,
    frame: Any,
    *,
    method: str = "predict",
    name: str = "prediction",
    features: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
) -> Any:
    """The `keep` columns, by default all, and the answers of `method` in columns called `name`.

    Features are found by the model's names. If it has none, they are the columns in `features`,
    or else all that are not in `keep`.
    """
    compiled, label, content = pack_model(model)
    trained, kept = compiled.trained, _kept(frame, keep)
    binder = Binder(trained, Route.FILE)
    found = binder.locate(frame.columns, features=features, kept=() if keep is None else kept)
    positions = dict(zip(binder.needed, found, strict=True))
    read = sorted({*kept, *positions.values()})
    names = list(trained.feature_names or map(str, range(trained.n_inputs)))
    slots = [read.index(positions[at]) if at in positions else None for at in range(len(names))]

    def compute(model: Any, batch: Any) -> Iterable[Any]:
        columns = [pa.nulls(len(batch)) if slot is None else batch.column(slot) for slot in slots]
        answer = bound_method(model, method)(pa.record_batch(columns, names=names))
        return map(pa.array, as_matrix(answer).T)

    fields = answer_fields(trained, method, name)
    compute(compiled, _no_rows(frame, read))  # so that unfit columns are refused before any task
    return _map(frame, read, kept, fields, label, content, compute)


def apply(
    kernel: Any,
    frame: Any,
    /,
    *,
    name: str = "result",
    keep: Sequence[str] | None = None,
    **arguments: Any,
) -> Any:
    """The `keep` columns, by default all, and the results of a kernel whose rows are independent.

    Beside `arguments`, the kernel takes the table, or columns of it by their names.
    """
    from pyspark import cloudpickle

    kept, job = _kept(frame, keep), RowKernel(kernel, frame.columns, arguments)
    used = find_columns(job.columns, frame.columns)
    read = sorted({*kept, *used})
    slots = [read.index(at) for at in used]

    def compute(job: RowKernel, batch: Any) -> Iterable[Any]:
        return map(as_arrow, job(batch.select(slots), name).values())

    example = _no_rows(frame, used)
    label, content = job.pack(example, cloudpickle.dumps)
    fields = [pa.field(key, as_arrow(result).type) for key, result in job(example, name).items()]
    return _map(frame, read, kept, fields, label, content, compute)


def _kept(frame: Any, keep: Sequence[str] | None) -> list[int]:
    if not hasattr(frame, "mapInArrow"):
        raise ArgumentTypeError(f"expected a Spark DataFrame, not {type(frame).__name__}")
    if keep is None:
        return list(range(len(frame.columns)))
    return find_columns([keep] if isinstance(keep, str) else keep, frame.columns)


def _no_rows(frame: Any, positions: Sequence[int]) -> Any:
    from pyspark.sql.pandas.types import to_arrow_type

    fields = [frame.schema[at] for at in positions]
    columns = [pa.array([], to_arrow_type(field.dataType)) for field in fields]
    return pa.record_batch(columns, names=[field.name for field in fields])


def _map(
    frame: Any,
    read: list[int],
    kept: list[int],
    fields: list[Any],
    label: Label,
    content: bytes,
    compute: Compute,
) -> Any:
    from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
    from pyspark.sql.types import StructField, StructType

    new = [StructField(field.name, from_arrow_type(_signed(field.type))) for field in fields]
    old = [frame.schema[at] for at in kept]
    for name in {field.name.lower() for field in old} & {field.name.lower() for field in new}:
        raise OptionError(f"there is already a column {name!r}; use `name` or `keep` to avoid it")
    schema, fetch = StructType(old + new), _broadcast(frame.sparkSession, content)
    names, types = schema.names, [to_arrow_type(field.dataType) for field in new]
    slots, read_names = [read.index(at) for at in kept], [frame.columns[at] for at in read]

    def task(batches: Iterable[Any]) -> Iterator[Any]:
        from pyspark import TaskContext

        context = TaskContext.get()
        job = label.unpack(fetch, max(1, int(context.cpus())) if context else 1)
        for batch in batches:
            results = compute(job, batch.rename_columns(read_names))
            made = [column.cast(type) for column, type in zip(results, types, strict=True)]
            yield pa.record_batch([*map(batch.column, slots), *made], names=names)

    # `mapInArrow` looks its input up by name, and would take a dot for a field of a struct.
    plain = [f"c{at}" for at in range(len(frame.columns))]
    return frame.toDF(*plain).select([plain[at] for at in read]).mapInArrow(task, schema)


def _signed(type: Any) -> Any:
    """Spark has no unsigned integers, and one kind of list."""
    if hasattr(type, "value_type"):
        return pa.list_(_signed(type.value_type))
    if pa.types.is_struct(type):
        return pa.struct([field.with_type(_signed(field.type)) for field in type])
    return pa.int64() if pa.types.is_unsigned_integer(type) else type


def _broadcast(session: Any, content: bytes) -> Callable[[], bytes]:
    """Spark Connect has no broadcasts. Its server shares out a large function by itself."""
    if ".connect." in type(session).__module__:
        return lambda: content
    variable = session.sparkContext.broadcast(content)
    return lambda: variable.value
