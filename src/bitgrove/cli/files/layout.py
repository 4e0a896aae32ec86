"""Finds a text table's separator and header from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from bitgrove.cli.files.reader import EmptyError, Hints
from bitgrove.errors import InputError
from bitgrove.inputs.batches.cells import MISSING
from bitgrove.inputs.names import loosely

_SEPARATORS = ",;\t| "  # in order of preference
_RECORDS_SEEN = 100
_RULE = re.compile(r"[-+:\s]+")
_NUMBER = re.compile(
    r"\s*([+\-\u2212]?(\d[\d.,'\xa0]*|[.,]\d+)(e[+-]?\d+)?|-?inf|true|false)\s*", re.IGNORECASE
)


class Record(NamedTuple):
    line: int  # its first, counted from 0
    stop: int  # the line after its last
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(cell.strip().lower() not in MISSING for cell in self.cells)

    @property
    def n_numbers(self) -> int:
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)

    @property
    def is_rule(self) -> bool:
        """Whether it is the line that database shells draw under a header."""
        return bool(_RULE.fullmatch("".join(self.cells))) and any(
            "---" in cell for cell in self.cells
        )

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


@dataclass(frozen=True)
class Layout:
    separator: str
    padded: bool  # with spaces after separators
    names: list[str] | None
    width: int
    title_lines: int  # how many lines that are not blank come before the header or the data
    start: int  # the line of the header, or else of the data, counted from 0
    first_line: int  # of data, counted from 0
    doubt: str | None = None  # why the header might be data
    below_header: Record | None = None


def records(text: str, separator: str, padded: bool) -> Iterator[Record]:
    lines = io.StringIO(text, newline="")
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=padded), 0
    for cells in reader:
        yield Record(line, reader.line_num, cells)
        line = reader.line_num


def find_layout(text: str, hints: Hints) -> Layout:
    declared = re.match(r'"?sep=(.)"?[^\w\r\n]*[\r\n]', text)  # for spreadsheets
    separators = hints.separator or (declared[1] if declared else _SEPARATORS)
    readings = []
    for separator in separators:
        seen: list[Record] = []
        with suppress(csv.Error):  # a cell runs on, when read this way
            filled = (r for r in records(text, separator, True) if not r.is_blank)
            seen.extend(islice(filled, bool(declared), _RECORDS_SEEN))
        if seen:
            readings.append(_reading(text, seen, separator, hints))
    if not readings:
        raise EmptyError("there is no data")
    layout = max(readings, key=lambda reading: reading[0])[1]
    if layout.doubt:
        raise InputError(f"{layout.doubt}; say which with --header or --no-header")
    return layout


def _reading(
    text: str, seen: list[Record], separator: str, hints: Hints
) -> tuple[tuple[int, ...], Layout]:
    """The layout with this separator, after how well it explains the text."""
    wanted = set(map(loosely, hints.names)) if hints.header is not False else set()
    matches = [len(wanted.intersection(map(loosely, record.cells))) for record in seen]
    width = Counter(len(record.cells) for record in reversed(seen)).most_common(1)[0][0]
    start = next(at for at, record in enumerate(seen) if not _is_title(record, width))
    best, doubt = matches.index(max(matches)), None
    if matches[best] and not any(_is_data(record, width) for record in seen[:best]):
        start, has_header = best, True
    elif hints.header is False:
        has_header = False
    else:
        start, has_header, doubt = _guess_header(seen, start, width, hints.header)
    first = seen[start]
    width = len(first.cells) if has_header else width
    raw = next(r for r in records(text, separator, False) if r.stop > first.line)
    padded = separator == " " or (len(raw.cells) > 1 and all(c[:1] == " " for c in raw.cells[1:]))
    names = [name.strip() for name in first.cells] if has_header else None
    below = seen[start + 1] if has_header and start + 1 < len(seen) else None
    first_line = below.stop if below and below.is_rule else first.stop if has_header else first.line
    fitting = [record for record in seen[start:] if len(record.cells) == width]
    fit = matches[start], sum(r.n_numbers for r in fitting), len(fitting) * (width > 1)
    return fit, Layout(separator, padded, names, width, start, first.line, first_line, doubt, below)


def _guess_header(
    seen: list[Record], start: int, width: int, is_known: bool | None
) -> tuple[int, bool, str | None]:
    """For columns whose names are not known: where the table starts, and if with a header."""
    for at, record in enumerate(seen):
        named = record.n_filled + (not record.cells[0].strip())  # an index has no name
        if abs(len(record.cells) - width) <= (width > 2) and 2 * named > width:
            if record.n_numbers or at > start + _RECORDS_SEEN // 4:
                break
            if is_known or at + 1 == len(seen) or any(r.n_numbers for r in seen[at + 1 :][:5]):
                return at, True, None
            return at, True, f"line {record.line + 1} could be a header or data"
        if _is_data(record, width):
            break
    cells = [cell.strip() for cell in seen[start].cells]
    counts = [cell for cell in cells if cell] == list(map(str, range(len(cells) - (not cells[0]))))
    if counts and not is_known and cells[0]:
        line = seen[start].line + 1
        return start, True, f"line {line} counts from 0, so it could be a header or data"
    return start, bool(is_known) or counts, None


def _is_title(record: Record, width: int) -> bool:
    """A row of data that has lost some cells is not one: it must be refused, not skipped."""
    return len(record.cells) != width and (
        record.cells[0].startswith("#") or 2 * record.n_numbers < len(record.cells)
    )


def _is_data(record: Record, width: int) -> bool:
    return len(record.cells) == width and 2 * record.n_numbers > record.n_filled
