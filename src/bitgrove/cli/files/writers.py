"""Writes batches in each output format. A file appears only when it is whole."""

import json
import math
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bitgrove.cli.files.paths import STANDARD_STREAM
from bitgrove.errors import Error, FileError, OptionError
from bitgrove.runtime.files import replacing

Writer = Callable[[IO[bytes], Any, Iterable[Any]], None]  # of a schema and its record batches

_SUFFIXES = {
    ".txt": "csv",
    ".ndjson": "jsonl",
    ".pq": "parquet",
    ".feather": "arrow",
    ".ipc": "arrow",
}
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def output_format(path: Path, format: str | None) -> str:
    suffix = path.suffix.lower()
    format = format or _SUFFIXES.get(suffix, suffix[1:] or "csv")
    if format not in WRITERS:
        raise OptionError(f"cannot write {format!r}; use --format with {', '.join(WRITERS)}")
    return format


@contextmanager
def open_output(path: Path) -> Iterator[IO[bytes]]:
    """If the block fails, whatever was at `path` stays as it was."""
    try:
        if path == STANDARD_STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
            with open(path, "wb") as file:
                yield file
        else:
            with replacing(path.resolve()) as file:
                yield file
    except (Error, BrokenPipeError):
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from None


def _write_text(separator: str, file: IO[bytes], schema: Any, batches: Iterable[Any]) -> None:
    def lines(columns: Iterable[Any]) -> bytes:
        cells = [_cells(column, separator, file.isatty()) for column in columns]
        rows = pc.binary_join_element_wise(*cells, separator)
        rows = pc.if_else(pc.equal(rows, ""), '""', rows)  # so that no row looks like a blank line
        return _as_lines(rows)

    for field in schema:
        if not _can_be_text(field.type):
            raise OptionError(f"column {field.name!r} holds {field.type}; write Parquet or jsonl")
    header = lines(pa.array([name]) for name in schema.names)
    for batch in batches:  # the header waits, so that a fault in the first batch prints nothing
        file.write(header + lines(batch.columns))
        header = b""
    file.write(header)


def _as_lines(rows: Any) -> bytes:
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
    return bytes(text[0].as_buffer().to_pybytes() + b"\n")


def _can_be_text(type: Any) -> bool:
    try:
        pa.nulls(1, type).cast(pa.string())
    except pa.ArrowException:
        return False
    return not pa.types.is_nested(type) and "binary" not in str(type)


def _cells(column: Any, separator: str, on_terminal: bool) -> Any:
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    text = column.cast(pa.string()).fill_null("")
    if is_number:
        return text
    if on_terminal:  # which would act on them
        text = pc.replace_substring_regex(text, _CONTROLS, "\ufffd")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'["\r\n{separator}]'), quoted, text)


def _write_json_lines(file: IO[bytes], schema: Any, batches: Iterable[Any]) -> None:
    for field in schema:
        if "binary" in str(field.type):
            raise OptionError(f"column {field.name!r} holds {field.type}; write Parquet")
    # A terminal would act on some characters beyond ASCII.
    encode = json.JSONEncoder(ensure_ascii=file.isatty(), separators=(",", ":"), default=str).encode
    keys = [f"{',' if at else '{'}{encode(name)}:" for at, name in enumerate(schema.names)]
    for batch in batches:
        values = [_json_values(column, encode) for column in batch.columns]
        pieces = [piece for pair in zip(keys, values, strict=True) for piece in pair]
        file.write(_as_lines(pc.binary_join_element_wise(*pieces, "}", "")))


def _json_values(column: Any, encode: Callable[[Any], str]) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        column = pc.if_else(pc.is_finite(column), column, None)
        text = pc.replace_substring_regex(column.cast(pa.string()), r"^-?\d+$", r"\0.0")
        return text.fill_null("null")
    is_literal = pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    if any(test(column.type) for test in is_literal):
        return column.cast(pa.string()).fill_null("null")
    values = (column.cast(pa.string()) if _can_be_text(column.type) else column).to_pylist()
    return pa.array([encode(_finite(value)) for value in values], pa.string())


def _finite(value: Any) -> Any:
    """The value, with null for NaN and infinity, which JSON cannot spell."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_finite, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_parquet(file: IO[bytes], schema: Any, batches: Iterable[Any]) -> None:
    from pyarrow.parquet import ParquetWriter

    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_arrow(file: IO[bytes], schema: Any, batches: Iterable[Any]) -> None:
    """A pipe gets the stream format. The file format cannot change dictionaries, so has none."""
    if file.seekable():
        plain = (
            f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema
        )
        schema = pa.schema(plain)
    with (pa.ipc.new_file if file.seekable() else pa.ipc.new_stream)(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))


def _write_npy(file: IO[bytes], schema: Any, batches: Iterable[Any]) -> None:
    """The header needs the number of rows, so they wait in a temporary file."""
    type, rows = schema.types[0], 0
    if not pa.types.is_primitive(type):
        raise OptionError("a .npy file cannot hold labels that are text; write CSV or Parquet")
    with tempfile.TemporaryFile() as body:
        for batch in batches:
            body.write(np.column_stack([np.asarray(column) for column in batch.columns]).data)
            rows += batch.num_rows
        dtype = np.asarray(pa.array([], type)).dtype
        shape = (rows,) if len(schema) == 1 else (rows, len(schema))
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        body.seek(0)
        shutil.copyfileobj(body, file)


SEPARATORS = {"csv": ",", "tsv": "\t"}
TEXT_FORMATS = (*SEPARATORS, "jsonl")
WRITERS: dict[str, Writer] = {
    **{name: partial(_write_text, separator) for name, separator in SEPARATORS.items()},
    "jsonl": _write_json_lines,
    "parquet": _write_parquet,
    "arrow": _write_arrow,
    "npy": _write_npy,
}
