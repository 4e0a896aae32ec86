"""`bitgrove predict`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import bitgrove
from bitgrove.cli.data import Data, DataFile
from bitgrove.cli.files import STANDARD_STREAM
from bitgrove.cli.files.writers import TEXT_FORMATS, WRITERS, open_output, output_format
from bitgrove.cli.messages import progress, say
from bitgrove.cli.models import Rounds, refuse_to_overwrite
from bitgrove.cli.reasons import Reasons
from bitgrove.errors import OptionError
from bitgrove.inputs.batches.converter import for_codes
from bitgrove.inputs.names import shown
from bitgrove.model.batches import answer_columns, answer_fields

_FORMULA = r"^([=@\t\r]|[+-].*[^\d\s.,eE+-])"  # signed numbers are harmless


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
    source: Path,
    file: DataFile,
    output: OutputFile,
    method: str,
    missing: float | None,
    rounds: Rounds,
    threads: int | None,
) -> None:
    pa.enable_signal_handlers(False)  # they would take a signal that is meant for the command
    format = output_format(output.path, output.format)
    if format == "npy" and (file.keep or output.reasons):
        what = "kept columns" if file.keep else "reasons"
        raise OptionError(f"a .npy file has no room for {what}; write CSV or Parquet")
    refuse_to_overwrite(output.path, source, file.path)
    trained = bitgrove.compile(source, missing=missing, rounds=rounds).trained
    answers = answer_fields(trained, method, output.name)
    model = bitgrove.Model(for_codes(trained), threads)
    makers = [partial(answer_columns, getattr(model, method))]
    if output.contributions or output.reasons:
        reasons = Reasons(trained, output.contributions, output.reasons)
        answers += reasons.fields
        makers.append(partial(reasons.columns, model))
    is_text = format in TEXT_FORMATS
    with file.open(trained) as data, open_output(output.path) as out:
        if out.isatty() and not is_text:
            raise OptionError(f"{format} is not for a terminal; name a file with -o")
        schema = _schema(data, answers, is_text)
        shares_terminal = output.path == STANDARD_STREAM and out.isatty()
        with progress(data.reader.n_rows, wanted=not shares_terminal) as advance:
            batches = _scored(data, makers, schema, advance)
            if is_text:
                formulas = _Formulas(output.escape_formulas)
                schema, batches = formulas.in_names(schema), map(formulas.in_cells, batches)
            WRITERS[format](out, schema, batches)


def _schema(data: Data, answers: list[Any], is_text: bool) -> Any:
    kept = [pa.field(data.reader.names[at], data.reader.types[at]) for at in data.kept]
    for name in {field.name for field in kept} & {field.name for field in answers}:
        raise OptionError(f"a kept column is called {shown(name)}; pick another name with --name")
    if is_text:  # float32's shortest digits would not equal it when read back as float64
        answers = [f.with_type(pa.float64()) if f.type == pa.float32() else f for f in answers]
    return pa.schema(kept + answers)


def _scored(
    data: Data, makers: list[Any], schema: Any, advance: Callable[[int], None]
) -> Iterator[Any]:
    for batch, numbers in data.batches():
        with data.locating(batch):
            answers = [column for make in makers for column in make(numbers)]
        kept = [batch.columns[at] for at in data.kept]
        yield pa.record_batch(kept + answers, names=schema.names).cast(schema)
        advance(batch.rows)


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
