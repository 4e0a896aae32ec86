"""A run of rows that lies in one chunk of every column, as the buffers that native code reads."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.dataflow.schema import CODE, CODES, DIGITS, ITEM, LABEL, Path, Scalar, Storage, spell
from bitgrove.inputs.columns.arrow import damage_reported, encoded
from bitgrove.inputs.nested import arrow
from bitgrove.inputs.nested.arguments import Arguments


class StringPool:
    """Numbers the strings of one call, starting with those written in the kernel."""

    def __init__(self, literals: Iterable[str]) -> None:
        self.codes = {label: code for code, label in enumerate(literals)}

    def code(self, label: str) -> int:
        return self.codes.setdefault(label, len(self.codes))

    @property
    def labels(self) -> list[str]:
        return list(self.codes)


@dataclass(frozen=True, slots=True)
class ColumnBuffer:
    data: Any  # a number or a NumPy array
    first_bit: int = 0
    codes: NDArray[Any] | None = None  # for labels, what each position in `data` stands for


class Segment:
    """Rows `start` to `stop` of the top-level arrays in `cut`, and the whole of any other."""

    def __init__(
        self, arguments: Arguments, cut: Collection[Path] = (), start: int = 0, stop: int = 0
    ) -> None:
        self.arguments, self.cut, self.start, self.stop = arguments, cut, start, stop
        self._found: dict[Path, Any] = {}
        self._offsets: dict[Path, NDArray[Any]] = {}

    def offsets(self, path: Path) -> NDArray[Any]:
        """Of the lists at `path`. Their items are numbered from the first offset on."""
        if path not in self._offsets:
            self._offsets[path], self._found[(*path, ITEM)] = arrow.open_lists(self._at(path), path)
        return self._offsets[path]

    def column(self, path: Path, scalar: Scalar, strings: StringPool) -> ColumnBuffer:
        found = self._at(path)
        if scalar.storage is Storage.REGISTER:
            if found is None:
                return ColumnBuffer(0)
            return ColumnBuffer(strings.code(found) if scalar.dtype == LABEL else found)
        if hasattr(found, "strides"):  # NumPy's, or on a GPU
            return ColumnBuffer(found)
        found = arrow.widened(found, scalar)
        if scalar.storage is Storage.BITS:
            return ColumnBuffer(*arrow.bits(arrow.decoded(found, path), validity=False))
        if scalar.dtype != LABEL:
            return ColumnBuffer(arrow.numbers(arrow.decoded(found, path)))
        positions, labels = arrow.dictionary(arrow.decoded(found, path), path)
        return ColumnBuffer(positions, codes=np.array([*map(strings.code, labels), 0], CODE))

    def validity(self, path: Path, scalar: Scalar) -> ColumnBuffer:
        if scalar.storage is Storage.REGISTER:
            return ColumnBuffer(self._at(path) is not None)
        return ColumnBuffer(*arrow.bits(arrow.decoded(self._at(path), path), validity=True))

    def _at(self, path: Path) -> Any:
        if path in self._found:
            return self._found[path]
        if path in self.arguments.columns:
            self._found[path] = self._rows(path, self.arguments.columns[path])
        elif path[-1] == ITEM:
            self._found[path] = arrow.rectangular_items(self._at(path[:-1]))
            if self._found[path] is None:
                self.offsets(path[:-1])
        elif path[-1] == CODES:
            self._found[path] = encoded(self._at(path[:-1]), spell(path)).indices.cast("int32")
        elif path[-1] == DIGITS:
            self._found[path] = arrow.digits(self._at(path[:-1]), path)
        else:
            self._found[path] = arrow.field(self._at(path[:-1]), path[-1])
        return self._found[path]

    def _rows(self, path: Path, column: Any) -> Any:
        is_cut = bool(self.cut) and top_level(path) in self.cut
        if not hasattr(column, "chunks"):
            return column[self.start : self.stop] if is_cut else column
        if is_cut:
            width = len(column) // self.arguments.extents[top_level(path)]  # if flat from NumPy
            column = column.slice(self.start * width, (self.stop - self.start) * width)
        chunks = [chunk for chunk in column.chunks if len(chunk)]
        if len(chunks) == 1:
            return chunks[0]
        with damage_reported(spell(path)):
            column.validate(full=True)
            return column.combine_chunks()


def top_level(path: Path) -> Path:
    """The outermost array on a path."""
    return path[: path.index(ITEM)] if ITEM in path else path


def split(arguments: Arguments, arrays: Collection[Path]) -> list[Segment]:
    """Cuts top-level arrays of one length wherever a column starts a new chunk, if any does."""
    edges = {0}
    for path, column in arguments.columns.items():
        if getattr(column, "num_chunks", 0) > 1 and top_level(path) in arrays:
            edges.update(accumulate(map(len, column.chunks)))
    if len(edges) <= 2:
        return []
    return [Segment(arguments, arrays, *bounds) for bounds in pairwise(sorted(edges))]
