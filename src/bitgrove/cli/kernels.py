"""Saved kernels on the command line. The types that one was saved for say how to read text."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bitgrove.cli.data import DataFiles
from bitgrove.cli.files import NamedError
from bitgrove.cli.files.parts import concatenated
from bitgrove.cli.files.reader import Batch, Reader
from bitgrove.dataflow.schema import Scalar, describe
from bitgrove.errors import InputError, OptionError, UnsupportedError
from bitgrove.inputs.batches.cells import CellError, Spelling
from bitgrove.inputs.batches.numbers import Numbers
from bitgrove.inputs.columns.arrow import is_string
from bitgrove.inputs.names import find_columns, shown
from bitgrove.language.kernels import Kernel
from bitgrove.model.workers import RowKernel, as_arrow
from bitgrove.program.export.interface import outputs_of


def facts_of(kernel: Kernel) -> Iterator[tuple[str, str]]:
    variant, _ = kernel._variant_for((), {})
    yield "kernel", kernel._name
    for name, schema in variant.schemas.items():
        yield "argument", f"{name}: {describe(schema)}"
    graph = variant.compiled.graph
    for name, output in outputs_of(graph.assembly):
        yield "result", f"{name}: {describe(Scalar(graph.outputs[output.values].dtype))}"
    for node in variant.compiled.planners:
        yield "forest", f"{node.forest.n_trees:,} trees, {node.forest.n_features:,} features"


class FileKernel:
    """One argument takes the table, or each takes the column of its name. `types` are Arrow's."""

    def __init__(self, kernel: Kernel, name: str) -> None:
        self._name, parameters = name, inspect.signature(kernel).parameters
        example = {
            k: x
            for k, x in kernel._example().items()
            if parameters[k].default is parameters[k].empty
        }
        rows = {key: x[0] if isinstance(x, list | np.ndarray) else x for key, x in example.items()}
        row, *others = [*rows.values()] or [None]
        row = row if isinstance(row, dict) and not others else rows
        if not row or (row is rows and any(isinstance(x, dict) for x in rows.values())):
            raise UnsupportedError(
                f"{kernel} must take one table, or only columns, and have defaults for the rest"
            )
        self.types = {
            key: pa.array([x.tolist() if isinstance(x, np.ndarray) else x]).type
            for key, x in row.items()
        }
        self._kernel = RowKernel(kernel, [*row], {}, kernel._threads)

    def run(
        self, file: DataFiles, reader: Reader, kept: Sequence[int]
    ) -> tuple[list[Any], Iterator[tuple[Batch, list[Any]]]]:
        """The fields of the results, and each batch with its results."""
        positions = dict(zip(self.types, find_columns([*self.types], reader.names), strict=True))
        numbers, places = Numbers(reader.spelling or Spelling()), [*positions.values()]
        batches = (
            self._typed(batch, positions, reader, numbers)
            for batch in reader.batches(sorted({*places, *kept}), places)
        )
        nothing: dict[Any, Any] = {at: pa.array([], type) for at, type in enumerate(reader.types)}
        nothing |= {name: pa.array([], type) for name, type in self.types.items()}
        first = next(batches, None) or Batch(nothing, 0, str)
        every = chain([first], batches)
        if not self._kernel.is_row_wise(self._table(first)):
            file.note("the kernel's rows depend on one another, so all are read at once")
            every = chain([_whole([*every])])
        results = ((batch, self._results(batch, bool(kept))) for batch in every)
        batch, answers = next(results)
        fields = [pa.field(name, column.type) for name, column in answers.items()]
        scored = ((x, [*own.values()]) for x, own in chain([(batch, answers)], results))
        return fields, (each for each in scored if len(each[1][0]))

    def _table(self, batch: Batch) -> Any:
        return pa.table({name: batch.columns[name] for name in self.types})

    def _results(self, batch: Batch, keeps: bool) -> dict[str, Any]:
        results = {
            str(k): as_arrow(x) for k, x in self._kernel(self._table(batch), self._name).items()
        }
        lengths = set(map(len, results.values()))
        if len(lengths) > 1:
            raise UnsupportedError("the kernel's results differ in length, so they make no table")
        if keeps and lengths != {batch.rows}:
            raise OptionError("the kernel gives no result for each row, so no column can be kept")
        return results

    def _typed(
        self, batch: Batch, positions: Mapping[str, int], reader: Reader, numbers: Numbers
    ) -> Batch:
        """Adds the kernel's columns, by name."""
        columns = {name: batch.columns[at] for name, at in positions.items()}
        if reader.spelling or reader.omits_nulls:
            numbers.learn(
                x for k, x in columns.items() if _is_number(self.types[k]) and is_string(x.type)
            )
            for name, at in positions.items():
                try:
                    columns[name] = _as_type(
                        columns[name], self.types[name], reader.spelling, numbers, at
                    )
                except CellError as error:
                    raise NamedError(
                        f"{batch.place(error.row)}, column {shown(name)}: {error}"
                    ) from None
        return Batch({**batch.columns, **columns}, batch.rows, batch.place)


def _whole(batches: Sequence[Batch]) -> Batch:
    try:
        return concatenated(batches)
    except pa.ArrowException as error:
        raise InputError(f"a column changes its type: {error!s:.200}") from None


def _is_number(type: Any) -> bool:
    return bool(
        pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type)
    )


def _as_type(column: Any, type: Any, spelling: Spelling | None, numbers: Numbers, at: int) -> Any:
    """Of a text file's column. In CSV, an empty cell is null."""
    if column.type == type and not spelling:
        return column
    if spelling:
        column = pc.utf8_trim_whitespace(column) if spelling.padded else column
        column = pc.if_else(pc.equal(column, ""), None, column)
    if is_string(column.type) and _is_number(type):
        with suppress(pa.ArrowInvalid):
            if pa.types.is_integer(type):  # which a float might round
                return column.cast(type)
        column = numbers.parse(column, at)
    try:
        return _converted(column, type)
    except _MISFITS:
        row = next((k for k in range(len(column)) if not _fits(column[k : k + 1], type)), 0)
        reason = f"{shown(column[row].as_py())} is not {type}, which the kernel was saved for"
        raise CellError(reason, row) from None


_MISFITS = pa.ArrowException, TypeError, OverflowError


def _converted(column: Any, type: Any) -> Any:
    """A cast would refuse the records that lack a field, or have more."""
    if pa.types.is_nested(type):
        return pa.array(column.to_pylist(), type)
    return column.cast(type, safe=not pa.types.is_floating(type))


def _fits(column: Any, type: Any) -> bool:
    with suppress(*_MISFITS):
        return _converted(column, type) is not None
    return False
