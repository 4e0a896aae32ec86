"""Reads CSV and its relatives as columns of text.

The text is cut into chunks of whole records. Arrow parses a regular chunk; Python's slower parser
takes any other, and finds the line of a row when there is something to say about it.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bitgrove.cli.files.layout import Record, find_layout, records
from bitgrove.cli.files.reader import Batch, Hints, Note, Reader, stand_in_names
from bitgrove.cli.files.text import LONGEST_RECORD, count_lines, in_arrow_memory
from bitgrove.errors import InputError
from bitgrove.inputs.batches.cells import Spelling

_TOTAL = re.compile(r"\W*(grand )?(totals?|sum)\b", re.IGNORECASE)


class DelimitedReader(Reader):
    format = "delimited text"

    def __init__(self, blocks: Iterator[str], hints: Hints, note: Note) -> None:
        csv.field_size_limit(2 * LONGEST_RECORD)
        self.hints, self.note, self._n_skipped = hints, note, 0
        start = next(blocks) + (more := next(blocks, ""))
        self.layout = layout = find_layout(start, hints)
        if layout.title_lines:
            note(f"the table starts at line {layout.start + 1}")
        if layout.below_header and layout.below_header.is_rule:
            note(f"skipped line {layout.below_header.line + 1}, which only underlines the header")
        skipped = sum(map(len, islice(io.StringIO(start, newline=""), layout.first_line)))
        # A small file is one chunk, so that a fault in any row comes before all output.
        self._held = "" if more else start[skipped:]
        self._blocks = chain([start[skipped:]], blocks) if more else blocks
        self.names, self.named = layout.names or stand_in_names(layout.width), bool(layout.names)
        self.types = [pa.string()] * layout.width
        self.spelling = Spelling(hints.decimal, layout.separator != ";", layout.padded)
        # A row may lack the cells that a header's trailing separators make room for.
        self._fewest_cells = max((at + 1 for at, name in enumerate(self.names) if name), default=1)

    def batches(self, wanted: Sequence[int], features: Sequence[int]) -> Iterator[Batch]:
        # A row of empty cells is surely no record if it lacks more than the model's values.
        has_more = any(name for at, name in enumerate(self.names) if at not in set(features))
        policy = self.hints.empty_rows or ("skip" if has_more else None)
        self._point_out_units(features)
        line, text = 0, ""
        for line, text in self._chunks():
            rows = partial(self._rows, text, line, policy)
            columns = self._parse_quickly(text, wanted)
            if columns is None:
                cells = [record.cells for record in rows(counting=True)]
                columns = [pa.array([row[at] for row in cells], pa.string()) for at in wanted]
            if len(columns[0]):
                by_position = dict(zip(wanted, columns, strict=True))
                yield Batch(by_position, len(columns[0]), partial(_place, rows, line))
        body, end, last = text.rstrip().rpartition("\n")
        if _TOTAL.match(last):
            self.note(f"line {line + count_lines(body + end)} looks like a total, but was scored")
        if self._n_skipped:
            self.note(f"skipped {self._n_skipped:,} of the rows, whose cells were all empty")

    def _point_out_units(self, features: Sequence[int]) -> None:
        """Under a header, a row of dashes may be missing values, or say that there are no units."""
        if (row := self.layout.below_header) and not row.is_rule:
            cells = row._replace(cells=[row.cells[at] for at in features if at < len(row.cells)])
            if not cells.is_blank and not cells.n_filled:
                self.note(f"line {row.line + 1} has no values and may be units, but was scored")

    def _chunks(self) -> Iterator[tuple[int, str]]:
        """Whole records, after the number of their first line."""
        line, rest = self.layout.first_line + 1, self._held
        separator, pad = re.escape(self.layout.separator), " *" * self.layout.padded
        trail = " *+" * (self.layout.separator != " ")
        cell = rf'(?:{pad}"[^"]*+(?:""[^"]*+)*+"{trail}|(?!{pad}")[^{separator}\r\n]*+)'
        whole = re.compile(rf"(?:{cell}(?:{separator}{cell})*+(?:\r\n|\n|\r))*+")
        for block in chain(self._blocks, [None]):
            # Line ends wait for what follows them: half a CRLF, or blank lines at the very end.
            text = rest + (block or "")
            stop = len(text.rstrip("\r\n\x1a"))
            if block is None:
                text = text[:stop] + "\n" * bool(stop)
                stop = len(text)
            if '"' in text and (match := whole.match(text, 0, stop)):
                end = match.end()
            else:
                end = max(text.rfind("\n", 0, stop), text.rfind("\r", 0, stop)) + 1
            chunk, rest = text[:end], text[end:]
            if chunk:
                yield line, chunk
                line += count_lines(chunk)
            if len(rest) > LONGEST_RECORD or (block is None and rest):
                cause = "a quote is never closed, or text follows its closing quote"
                raise InputError(f"line {line}: {cause if chr(34) in rest else 'it is too long'}")

    def _parse_quickly(self, text: str, wanted: Sequence[int]) -> list[Any] | None:
        layout, names = self.layout, stand_in_names(self.layout.width)
        if layout.padded or layout.width == 1:
            return None
        data = in_arrow_memory(text)
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                data,
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[at] for at in wanted],
                ),
            )
            columns = [column.combine_chunks() for column in table.columns]
            return None if _has_empty_row(columns) else columns
        return None

    def _rows(
        self, text: str, line: int, policy: str | None, counting: bool = False
    ) -> Iterator[Record]:
        """The records that are rows, each with a cell for every column."""
        width = self.layout.width
        for record in records(text, self.layout.separator, self.layout.padded):
            cells, at = record.cells, line + record.line
            if record.is_blank:
                if len(cells) < self._fewest_cells and width > 1:
                    continue
                if policy is None:
                    raise InputError(
                        f"line {at}: all cells are empty, so it could be a blank row or missing "
                        "values; say which with --empty-rows skip or --empty-rows score"
                    )
                if policy == "skip":
                    self._n_skipped += counting
                    continue
            elif len(cells) < self._fewest_cells or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"line {at}: it has {len(cells)} cells, where {width} are expected"
                )
            cells.extend([""] * (width - len(cells)))
            yield record


def _place(rows: Any, line: int, row: int) -> str:
    return f"line {line + next(islice(rows(), row, None)).line}"


def _has_empty_row(columns: Sequence[Any]) -> bool:
    empty = pa.scalar(True)
    for column in columns:
        empty = pc.and_(empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(empty).as_py():
            return False
    return True
