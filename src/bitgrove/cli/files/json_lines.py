"""Reads JSON Lines: an object on each line, whose keys are the columns.

Arrow parses a chunk of lines whose values have the types seen so far. Python's slower parser takes
any other chunk, which gives the new types, or the line that is at fault.
"""

import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from bitgrove.cli.files.reader import Batch, Hints, Note, Reader
from bitgrove.cli.files.text import LONGEST_RECORD, in_arrow_memory
from bitgrove.errors import InputError
from bitgrove.inputs.names import loosely, shown

_SAMPLE = 1000  # lines that show the keys, and values that show a key's type


class JsonLinesReader(Reader):
    format, omits_nulls = "JSON Lines", True

    def __init__(self, blocks: Iterable[str], hints: Hints, note: Note) -> None:
        self.note, chunks = note, _chunks(blocks)
        first = next(chunks)
        self._chunks = chain([first], chunks)
        samples = _samples(_objects(*first), hints.names)
        self.names = [*samples]
        self.types: list[Any] = [_column(values).type for values in samples.values()]

    def expect(self, names: Sequence[str]) -> None:
        more = [name for name in names if name not in self.names]
        self.names, self.types = [*self.names, *more], self.types + [pa.null()] * len(more)

    def batches(self, wanted: Sequence[int], features: Sequence[int]) -> Iterator[Batch]:
        # Arrow would drop the inner keys that the sample lacked, and a copy must have them.
        is_plain = not any(pa.types.is_nested(self.types[at]) for at in {*wanted} - {*features})
        unseen = set(features)
        for line, text in self._chunks:
            columns = self._parse_quickly(text, wanted) if is_plain else None
            if columns is None:
                columns = self._parse_slowly(line, text, wanted)
            unseen -= {at for at, x in zip(wanted, columns, strict=True) if x.null_count < len(x)}
            by_position = dict(zip(wanted, columns, strict=True))
            yield Batch(by_position, len(columns[0]), partial(_place, line, text))
        for at in sorted(unseen):
            self.note(f"no line has a value for {shown(self.names[at])}")

    def _parse_quickly(self, text: str, wanted: Sequence[int]) -> list[Any] | None:
        n_lines = text.count("\n") + 1
        if not text.startswith("{") or text.count("\n{") + 1 != n_lines:
            return None
        data = in_arrow_memory(text)
        schema = pa.schema((self.names[at], self.types[at]) for at in wanted)
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            table = pyarrow.json.read_json(
                data,
                pyarrow.json.ReadOptions(block_size=len(data) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
            if table.num_rows == n_lines:
                return [column.combine_chunks() for column in table.columns]
        return None

    def _parse_slowly(self, line: int, text: str, wanted: Sequence[int]) -> list[Any]:
        names = [self.names[at] for at in wanted]
        rows = [[*map(each.get, names)] for each in _objects(line, text)]
        columns = [_column(values) for values in zip(*rows, strict=True)]
        for at, column in zip(wanted, columns, strict=True):
            if column.null_count < len(column):
                self.types[at] = column.type
        return columns


def _chunks(blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Whole lines that are not all blank, after the number of the first."""
    newlines, line, rest = io.IncrementalNewlineDecoder(None, translate=True), 1, ""
    for block in chain(blocks, ["\n"]):
        text, end, rest = (rest + newlines.decode(block)).rpartition("\n")
        if body := text.rstrip(" \t\n\x1a"):
            yield line, body
        line += text.count("\n") + len(end)
        if len(rest) > LONGEST_RECORD:
            raise InputError(f"line {line}: it is longer than {LONGEST_RECORD:,} characters")


def _lines(first: int, text: str) -> Iterator[tuple[int, str]]:
    return ((line, each) for line, each in enumerate(text.split("\n"), first) if each.strip())


def _place(first: int, text: str, row: int) -> str:
    return f"line {next(islice(_lines(first, text), row, None))[0]}"


def _objects(first: int, text: str) -> Iterator[dict[str, Any]]:
    for line, each in _lines(first, text):
        try:
            value = json.loads(each.removeprefix("\ufeff"))  # as where files were joined
        except json.JSONDecodeError as error:
            raise InputError(
                f"line {line}, character {error.colno}: {error.msg.removesuffix(' at')}; "
                "each line must be one whole JSON object"
            ) from None
        except (RecursionError, ValueError):
            raise InputError(
                f"line {line}: it nests too deeply, or has too long a number"
            ) from None
        if not isinstance(value, dict):
            raise InputError(f"line {line}: {shown(each.strip())} is not a JSON object")
        yield value


def _samples(objects: Iterable[dict[str, Any]], expected: Sequence[str]) -> dict[str, list[Any]]:
    """Some values of each key. Writers leave nulls out, so an expected key is sought further."""
    samples: dict[str, list[Any]] = defaultdict(list)
    awaited = set(map(loosely, expected))
    for count, each in enumerate(objects):
        if count >= _SAMPLE and not awaited:
            break
        for key, value in each.items():
            if len(values := samples[key]) < _SAMPLE and value is not None:
                if not values:
                    awaited.discard(loosely(key))
                values.append(value)
    if not samples:
        raise InputError("its objects have no keys")
    return samples


def _column(values: Sequence[Any]) -> Any:
    """Values that have no type in common, such as numbers and "NA", become text."""
    with suppress(pa.ArrowException, OverflowError):
        if not {bool, float} <= set(map(type, values)):  # Arrow would make true a 1
            return pa.array(values)
    text = [x if x is None or isinstance(x, str) else json.dumps(x) for x in values]
    return pa.array(text, pa.string())
