"""`bitgrove predict`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import bitgrove
from bitgrove.cli.data import Data, DataFiles
from bitgrove.cli.files import NamedError
from bitgrove.cli.files.parts import common_type
from bitgrove.cli.files.paths import STANDARD_STREAM
from bitgrove.cli.files.reader import Batch, Reader
from bitgrove.cli.files.writers import SEPARATORS, TEXT_FORMATS, WRITERS, open_output, output_format
from bitgrove.cli.messages import progress, say
from bitgrove.cli.models import refuse_to_overwrite
from bitgrove.cli.reasons import Reasons
from bitgrove.cli.sources import ModelFile
from bitgrove.errors import OptionError
from bitgrove.inputs.batches.converter import for_codes
from bitgrove.inputs.names import shown
from bitgrove.model.batches import answer_columns, answer_fields

_FORMULA = r"^([=@\t\r]|[+-].*[^\d\s.,eE+-])"  # signed numbers are harmless

Scored = tuple[Batch, list[Any]]  # rows, and a column for each answer


@dataclass(frozen=True)
class OutputFile:
    path: Path
    format: str | None
    name: str
    escape_formulas: bool
    contributions: bool = False
    reasons: int = 0


def choose_method(raw: bool, proba: bool) -> str:
    if raw and proba:
        raise OptionError("give --raw or --proba, not both")
    return "predict_raw" if raw else "predict_proba" if proba else "predict"


def run_predict(
    source: ModelFile, file: DataFiles, output: OutputFile, method: str, threads: int | None
) -> None:
    pa.enable_signal_handlers(False)  # they would take a signal that is meant for the command
    format = output_format(output.path, output.format)
    if format == "npy" and (file.keep or output.reasons):
        what = "kept columns" if file.keep else "reasons"
        raise OptionError(f"a .npy file has no room for {what}; write CSV or Parquet")
    for_models = {
        "--raw or --proba": method != "predict",
        "--contributions or --reasons": output.contributions or output.reasons,
        "--features or --categorical": file.features or file.categorical,
    }
    if kernel := source.kernel(threads, refused=for_models):
        refuse_to_overwrite(output.path, source.path, *file.paths)
        _run_kernel(kernel, file, output, format)
        return
    trained = source.compile().trained
    refuse_to_overwrite(output.path, source.path, *file.paths)
    answers = answer_fields(trained, method, output.name)
    model = bitgrove.Model(for_codes(trained), threads)
    makers = [partial(answer_columns, getattr(model, method))]
    if output.contributions or output.reasons:
        reasons = Reasons(trained, output.contributions, output.reasons)
        answers += reasons.fields
        makers.append(partial(reasons.columns, model))
    with file.open(trained.feature_names) as reader:
        data = Data(file, reader, trained)
        _write(reader, data.kept, answers, _scored(data, makers), output, format)


def _run_kernel(kernel: Any, file: DataFiles, output: OutputFile, format: str) -> None:
    from bitgrove.cli.kernels import FileKernel

    job = FileKernel(kernel, output.name)
    with file.open(list(job.types)) as reader:
        kept = file.kept(reader.names)
        answers, scored = job.run(file, reader, kept)
        _write(reader, kept, answers, scored, output, format)


def _scored(data: Data, makers: list[Any]) -> Iterator[Scored]:
    for batch, numbers in data.batches():
        with data.locating(batch):
            answers = [column for make in makers for column in make(numbers)]
        yield batch, answers


def _write(
    reader: Reader,
    kept: Sequence[int],
    answers: list[Any],
    scored: Iterable[Scored],
    output: OutputFile,
    format: str,
) -> None:
    is_text = format in TEXT_FORMATS
    schema = _schema(reader, kept, answers, is_text)
    with open_output(output.path) as out:
        if out.isatty() and not is_text:
            raise OptionError(f"{format} is not for a terminal; name a file with -o")
        shares_terminal = output.path == STANDARD_STREAM and out.isatty()
        with progress(reader.n_rows, wanted=not shares_terminal) as advance:
            batches = _with_kept(scored, kept, schema, is_text, advance)
            if format in SEPARATORS:
                formulas = _Formulas(output.escape_formulas)
                schema, batches = formulas.in_names(schema), map(formulas.in_cells, batches)
            WRITERS[format](out, schema, batches)


def _schema(reader: Reader, kept: Sequence[int], answers: list[Any], is_text: bool) -> Any:
    # A column that has shown only nulls may yet hold anything, and text can hold most.
    types = [pa.string() if pa.types.is_null(type) else type for type in reader.types]
    fields = [pa.field(reader.names[at], types[at]) for at in kept]
    for name in {field.name for field in fields} & {field.name for field in answers}:
        raise OptionError(f"a kept column is called {shown(name)}; pick another name with --name")
    if is_text:  # float32's shortest digits would not equal it when read back as float64
        answers = [f.with_type(pa.float64()) if f.type == pa.float32() else f for f in answers]
    return pa.schema(fields + answers)


def _with_kept(
    scored: Iterable[Scored],
    kept: Sequence[int],
    schema: Any,
    is_text: bool,
    advance: Callable[[int], None],
) -> Iterator[Any]:
    """In text, a kept column's type may change from one batch to the next."""
    fields = list(schema)
    for batch, answers in scored:
        copies = [
            batch.columns[at] if is_text else _as_field(batch, at, field)
            for at, field in zip(kept, fields, strict=False)
        ]
        columns = [x.cast(f.type) for x, f in zip(answers, fields[len(kept) :], strict=True)]
        yield pa.record_batch(copies + columns, names=schema.names)
        advance(batch.rows)


def _as_field(batch: Batch, at: int, field: Any) -> Any:
    if (column := batch.columns[at]).type == field.type:
        return column
    with suppress(pa.ArrowException):
        # Any other cast may lose something: the zeros of "007", or a record's new field.
        plain = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        is_wider = plain in (pa.string(), common_type(column.type, plain))
        if is_wider or _are_numbers(column.type, field.type):
            return column.cast(field.type)
    raise NamedError(
        f"{batch.place(0)} or later: column {shown(field.name)} holds {column.type}, but began as "
        f"{field.type}; write CSV or jsonl, which can hold both"
    )


def _are_numbers(*types: Any) -> bool:
    return all(pa.types.is_integer(type) or pa.types.is_floating(type) for type in types)


class _Formulas:
    """Kept text goes out unchanged unless the user asks, but they hear once of what may run."""

    def __init__(self, escape: bool) -> None:
        self.escape, self.has_told = escape, False

    def in_names(self, schema: Any) -> Any:
        names = self._guard(pa.array(schema.names)).to_pylist()
        return pa.schema(field.with_name(name) for field, name in zip(schema, names, strict=True))

    def in_cells(self, batch: Any) -> Any:
        columns = [self._guard(c) if "string" in str(c.type) else c for c in batch.columns]
        return pa.record_batch(columns, names=batch.schema.names)

    def _guard(self, column: Any) -> Any:
        text = column.cast(pa.string())
        is_formula = pc.match_substring_regex(text, _FORMULA)
        if self.escape:
            return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
        if not self.has_told and (row := pc.index(is_formula, True).as_py()) >= 0:
            self.has_told, value = True, shown(text[row].as_py())
            say(f"note: a spreadsheet would run {value} as a formula; see --escape-formulas")
        return text
